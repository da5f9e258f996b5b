#!/usr/bin/env bash
# Usage: benchmarks/peers/install_openvino.sh
# Installs OpenVINO, NNCF and ONNX Runtime in an environment of their own, and prints its python.
# They are the serving benchmark's stock runtimes; DeText itself never needs this environment.
set -euo pipefail
# shellcheck source=benchmarks/peers/environment.sh
source "$(dirname "$0")/environment.sh"
show_help_if_asked "$@"

add_packages() {
  peer_pip install 'openvino==2026.5.*' 'nncf==3.4.*' onnx onnxruntime 'tokenizers<1'
  # Without this package, OpenVINO and NNCF use a stub that sends nothing.
  peer_pip uninstall openvino-telemetry
}

install_peer openvino
