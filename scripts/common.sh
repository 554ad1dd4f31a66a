# shellcheck shell=bash
# What every script needs: where things are, and how to speak. Source it.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
ASSIZE_TOOLS=${ASSIZE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/assize-tools}
[[ $ASSIZE_TOOLS == /* ]] || ASSIZE_TOOLS=$PWD/$ASSIZE_TOOLS
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:/sbin
export ROOT ASSIZE_TOOLS PATH

say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 2
}

has() { command -v "$1" >/dev/null; }
