#!/usr/bin/env bash
# Usage: benchmarks/peers/install_detext.sh
# Installs LinkedIn's DeText 3.2.0 in an environment of its own, and prints that environment's python.
# It needs Python 3.8: name one in PYTHON38, or have python3.8, pyenv's 3.8 or micromamba at hand.
set -euo pipefail
# shellcheck source=benchmarks/peers/environment.sh
source "$(dirname "$0")/environment.sh"
show_help_if_asked "$@"

base_python() {
  local candidate
  for candidate in "${PYTHON38:-}" python3.8 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.8.*/bin/python; do
    if "$candidate" -c '' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  command -v micromamba >/dev/null || die "DeText 3.2.0 needs Python 3.8. Set PYTHON38 to one."
  micromamba create -q -y -p "$DETEXT_TOOLS/python38" -c conda-forge python=3.8 >&2
  echo "$DETEXT_TOOLS/python38/bin/python"
}

add_packages() {
  peer_pip install tensorflow==2.4.1 tensorflow-text==2.4.3 tensorflow-addons==0.12.1 tensorflow-hub==0.12.0 \
    smart-arg==0.4 numpy==1.19.5 protobuf==3.17.3 setuptools gin-config sentencepiece pyyaml
  # What these ask for beyond that is never imported, and some of it no longer installs.
  peer_pip install --no-deps detext==3.2.0 tensorflow-ranking==0.3.3 tf-models-official==2.4.0 \
    tensorflow-serving-api==2.5.2
}

install_peer detext
