# shellcheck shell=bash
# Shared by the run scripts; not a command of its own.

DETEXT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
DETEXT_VENV=${DETEXT_VENV:-$DETEXT_ROOT/.venv}
# Whatever is slow to build or fetch is kept here, outside the checkout.
DETEXT_TOOLS=${DETEXT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/detext/tools}

die() {
  echo "error: $*" >&2
  exit 2
}

# A script's help is the comment at its top.
show_help_if_asked() {
  case "${1:-}" in
    -h | --help)
      sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
      exit 0
      ;;
  esac
}

# use_environment [EXTRA]: creates or refreshes the virtual environment and puts it first on PATH.
use_environment() {
  local python=${PYTHON:-python3} extra=${1:-} wanted stamp
  stamp="$DETEXT_VENV/installed-${extra:-base}"
  wanted=$(echo "$DETEXT_ROOT" | cat - "$DETEXT_ROOT/pyproject.toml" "$DETEXT_ROOT/constraints.txt" | cksum)
  if [[ ! -x "$DETEXT_VENV/bin/python" ]]; then
    "$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 14))' ||
      die "DeText needs Python 3.10 to 3.13. Set PYTHON to one."
    "$python" -m venv "$DETEXT_VENV"
  fi
  export PATH="$DETEXT_VENV/bin:$PATH"
  if [[ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]]; then
    echo "Installing DeText into $DETEXT_VENV (a few minutes, once)" >&2
    python -m pip install -q -c "$DETEXT_ROOT/constraints.txt" -e "$DETEXT_ROOT${extra:+[$extra]}" >&2 ||
      die "The install failed; see pip's message above."
    echo "$wanted" | tee "$stamp" >"$DETEXT_VENV/installed-base" # An extra includes the base.
  fi
}

# count_from FLAG VALUE ...: prints VALUE, which must be a whole number.
count_from() {
  [[ ${2:-} =~ ^[0-9]+$ ]] || die "$1 needs a whole number."
  echo $((10#$2))
}
