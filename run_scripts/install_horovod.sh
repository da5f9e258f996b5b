#!/usr/bin/env bash
# Usage: run_scripts/install_horovod.sh
# Builds Horovod (Gloo, no MPI) against the environment's TensorFlow, and installs it there.
# The build needs a C++ compiler and takes about 4 CPU-minutes; its wheel is kept in DETEXT_TOOLS.
# DETEXT_VENV names the environment. HOROVOD_* build variables, as for NCCL, pass through.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/common.sh"
show_help_if_asked "$@"
use_environment

version=0.28.1
# A wheel fits one Python, one TensorFlow and one set of build variables.
fit=$(python -c 'import importlib.metadata as m, sys; print(sys.implementation.cache_tag, m.version("tensorflow"), sep="-")')
options=$({ env | grep '^HOROVOD_' || true; } | sort | cksum | cut -d' ' -f1)
wheels="$DETEXT_TOOLS/horovod-$version-$fit-$options"

build_wheel() {
  command -v c++ >/dev/null || die "Building Horovod needs a C++ compiler. On Debian: apt-get install g++ make"
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  echo "Building Horovod $version (a few minutes, once)" >&2
  # Horovod's build files are too old for CMake 4.
  python -m pip install -q setuptools wheel 'cmake<4'
  export HOROVOD_WITH_TENSORFLOW=1 HOROVOD_WITH_GLOO=1 HOROVOD_WITHOUT_MPI=1
  export HOROVOD_WITHOUT_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1
  MAKEFLAGS="-j$(getconf _NPROCESSORS_ONLN)"
  export MAKEFLAGS
  python -m pip download -q --no-deps --no-build-isolation --no-binary horovod -d "$work" "horovod==$version"
  tar -xzf "$work/horovod-$version.tar.gz" -C "$work"
  local sources=$work/horovod-$version
  # This file serves XLA on GPUs only, and includes headers that TensorFlow no longer ships.
  : >"$sources/horovod/tensorflow/xla_mpi_ops.cc"
  # The same code, sooner: no debug symbols, and only the copy of Gloo that TensorFlow's library links.
  sed -i.orig "s/'RelWithDebInfo'/'Release'/" "$sources/setup.py"
  sed -i.orig 's|add_subdirectory(third_party/gloo|& EXCLUDE_FROM_ALL|' "$sources/CMakeLists.txt"
  python -m pip wheel -q --no-deps --no-build-isolation -w "$work/wheels" "$sources"
  mkdir -p "$DETEXT_TOOLS"
  mv "$work/wheels" "$wheels"
}

[[ -d "$wheels" ]] || build_wheel
python -m pip install -q "$wheels"/horovod-*.whl
echo "Horovod $version is installed in $DETEXT_VENV" >&2
