#!/usr/bin/env bash
# Usage: benchmarks/peers/install_infinity.sh
# Installs the rerank server infinity-emb in an environment of its own, and prints its python.
# It is the serving benchmark's peer, and needs older libraries than the other peers.
set -euo pipefail
# shellcheck source=benchmarks/peers/environment.sh
source "$(dirname "$0")/environment.sh"
show_help_if_asked "$@"

add_packages() {
  peer_pip install 'infinity-emb[optimum,server,torch]==0.0.78' 'torch==2.13.*'
}

install_peer infinity
