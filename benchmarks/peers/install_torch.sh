#!/usr/bin/env bash
# Usage: benchmarks/peers/install_torch.sh
# Installs PyTorch, sentence-transformers and ONNX Runtime in an environment of their own, and prints
# its python. They are the BERT tests' oracle and the benchmark's peers; DeText itself never needs them.
set -euo pipefail
# shellcheck source=benchmarks/peers/environment.sh
source "$(dirname "$0")/environment.sh"
show_help_if_asked "$@"

add_packages() {
  peer_pip install 'torch==2.13.*' 'sentence-transformers[train]==6.3.*' onnx onnxruntime
}

install_peer torch
