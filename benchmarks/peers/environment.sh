# shellcheck shell=bash
# Shared by the peers' install scripts; not a command of its own.
# shellcheck source=run_scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../run_scripts/common.sh"

base_python() {
  echo "${PYTHON:-python3}"
}

# install_peer NAME: makes the peer's environment, once, with the script's `add_packages`. Prints its python.
install_peer() {
  peer="$DETEXT_TOOLS/peer-$1"
  if [[ ! -e "$peer/installed" ]]; then
    echo "Installing the peer $1 into $peer (up to several GB, once)" >&2
    "$(base_python)" -m venv --clear "$peer"
    "$peer/bin/python" -m pip install -q uv >&2
    add_packages
    touch "$peer/installed"
  fi
  echo "$peer/bin/python"
}

# peer_pip install|uninstall ARGUMENTS
peer_pip() {
  UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-true} "$peer/bin/uv" pip "$1" -q --python "$peer/bin/python" "${@:2}"
}
