#!/usr/bin/env bash
# Usage: run_scripts/test.sh [--slow | --cluster] [pytest arguments]
# Sets up .venv, then runs ruff, mypy, import-linter, shellcheck and the quick tests.
# With --slow it runs only the tests that are marked as slow; OpenSearch's need Java, Maven, micromamba and unzip.
# With --cluster it builds Horovod and runs only the tests that start several processes, HDFS and YARN,
# all on loopback; those need a C++ compiler, a JDK and Maven. The report's tests need Chromium.
# The tests on public data need DETEXT_DATA (docs/performance.md); without it they skip and say so.
# So do the tests that submit jobs to YARN, without TonY's jar in TONY_JAR (docs/yarn.md).
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/common.sh"
show_help_if_asked "$@"
use_environment dev
cd "$DETEXT_ROOT"

case ${1:-} in
  --slow)
    exec pytest -n 2 -m 'slow and not cluster' "${@:2}"
    ;;
  --cluster)
    run_scripts/install_horovod.sh
    # One more worker than CI has cores, because many of these tests wait for a time-out.
    exec pytest -n 3 -m cluster "${@:2}"
    ;;
esac

ruff check
ruff format --check
mypy
lint-imports
shellcheck -x .ci/run run_scripts/*.sh run_scripts/local_yarn/*.sh benchmarks/peers/*.sh
pytest -n 2 -m 'not slow and not cluster' "$@"
