#!/usr/bin/env bash
# Usage: run_scripts/benchmark.sh [speed|quality|pretrained|trees|improving|distributed|clicks|teacher|latency|serving|scale|soak] [--json FILE] [options]
# Runs a benchmark (by default speed) on the public data in DETEXT_DATA; see docs/performance.md.
# Add --help after the benchmark's name for its options.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/common.sh"
show_help_if_asked "$@"

name=speed
if [[ $# -gt 0 && $1 != -* ]]; then
  name=$1
  shift
fi
[[ -e $DETEXT_ROOT/benchmarks/$name.py || -e $DETEXT_ROOT/benchmarks/$name/__main__.py ]] ||
  die "There is no benchmark named $name. See --help."
use_environment benchmark
exec "$DETEXT_ROOT/run_scripts/on_loopback.sh" \
  python -c 'import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name="__main__")' \
  "$DETEXT_ROOT" "benchmarks.$name" "$@"
