#!/usr/bin/env bash
# Usage: benchmarks/peers/install_openvino.sh
# Installs OpenVINO, NNCF and ONNX Runtime in an environment of their own, and prints its python.
# They are the serving benchmark's stock runtimes; DeText itself never needs this environment.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/../../run_scripts/common.sh"
show_help_if_asked "$@"

peer="$DETEXT_TOOLS/peer-openvino"
if [[ ! -e "$peer/installed" ]]; then
  echo "Installing OpenVINO into $peer (1 GB, once)" >&2
  "${PYTHON:-python3}" -m venv --clear "$peer"
  "$peer/bin/python" -m pip install -q uv >&2
  "$peer/bin/uv" pip install -q --python "$peer/bin/python" 'openvino==2026.5.*' 'nncf==3.4.*' \
    onnx onnxruntime 'tokenizers<1'
  # Without this package, OpenVINO and NNCF use a stub that sends nothing.
  "$peer/bin/uv" pip uninstall -q --python "$peer/bin/python" openvino-telemetry
  touch "$peer/installed"
fi
echo "$peer/bin/python"
