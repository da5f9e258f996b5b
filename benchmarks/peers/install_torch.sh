#!/usr/bin/env bash
# Usage: benchmarks/peers/install_torch.sh
# Installs PyTorch, sentence-transformers and ONNX Runtime in an environment of their own, and prints
# its python. They are the BERT tests' oracle and the benchmark's peers; DeText itself never needs them.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/../../run_scripts/common.sh"
show_help_if_asked "$@"

peer="$DETEXT_TOOLS/peer-torch"
if [[ ! -e "$peer/installed" ]]; then
  echo "Installing PyTorch into $peer (several GB, once)" >&2
  "${PYTHON:-python3}" -m venv --clear "$peer"
  "$peer/bin/python" -m pip install -q uv >&2
  export UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-true}
  "$peer/bin/uv" pip install -q --python "$peer/bin/python" 'torch==2.13.*' 'sentence-transformers[train]==6.3.*' \
    onnx onnxruntime
  touch "$peer/installed"
fi
echo "$peer/bin/python"
