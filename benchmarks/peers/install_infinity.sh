#!/usr/bin/env bash
# Usage: benchmarks/peers/install_infinity.sh
# Installs the rerank server infinity-emb in an environment of its own, and prints its python.
# It is the serving benchmark's peer, and needs older libraries than the other peers.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/../../run_scripts/common.sh"
show_help_if_asked "$@"

peer="$DETEXT_TOOLS/peer-infinity"
if [[ ! -e "$peer/installed" ]]; then
  echo "Installing infinity-emb into $peer (several GB, once)" >&2
  "${PYTHON:-python3}" -m venv --clear "$peer"
  "$peer/bin/python" -m pip install -q uv >&2
  "$peer/bin/uv" pip install -q --python "$peer/bin/python" 'infinity-emb[optimum,server,torch]==0.0.78' 'torch==2.13.*'
  touch "$peer/installed"
fi
echo "$peer/bin/python"
