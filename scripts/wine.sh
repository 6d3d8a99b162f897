#!/usr/bin/env bash
# Runs the Windows CPython of .venv-windows under Wine: scripts/wine.sh -m pytest tests/files
# `make test-windows` sets that interpreter up. This needs root, debootstrap and unshare.
#
# Wine before version 10 cannot load fastcrc, so Wine comes from a small Debian 13 in the user's cache folder.
set -euo pipefail
cd "$(dirname "$0")/.."
system=${XDG_CACHE_HOME:-$HOME/.cache}/tfwire/wine

if [ ! -e "$system/.ready" ]; then
  mkdir -p "$system"
  debootstrap --variant=minbase --include=wine,wine64 trixie "$system" >/dev/null
  touch "$system/.ready"
fi

# The mounts and the processes below exist only in namespaces of their own, and end with this script.
if [ "${1:-}" != --inside ]; then
  exec unshare --mount --pid --fork --kill-child scripts/wine.sh --inside "$@"
fi
shift
mkdir -p "$system/project" "$system/samples"
mount -t proc proc "$system/proc"
mount --rbind /sys "$system/sys"
mount --rbind /dev "$system/dev"
mount -t tmpfs tmpfs "$system/tmp"
mount --bind . "$system/project"
# One for each checkout, so that two can run side by side.
prefix=/root/prefix-$(pwd | cksum | cut -d' ' -f1)
settings=(
  HOME=/root PATH=/usr/bin:/bin LANG=C.UTF-8 WINEDEBUG=-all
  "WINEPREFIX=$prefix" XDG_RUNTIME_DIR=/tmp
  # For the browsers that tests/browser/programs.py lends.
  "TFWIRE_CHROMIUM_URL=${TFWIRE_CHROMIUM_URL:-}" "TFWIRE_GECKODRIVER_PORT=${TFWIRE_GECKODRIVER_PORT:-}"
  "TFWIRE_DRIVE_C=$system$prefix/drive_c"
  # NumPy crashes on Wine's own C library. The other two would offer to download .NET and a browser engine.
  'WINEDLLOVERRIDES=ucrtbase=n,b;mscoree=;mshtml='
  'WINEPATH=Z:\project\.venv-windows\python\Library\bin'
  'PYTHONPATH=Z:\project\src' 'PYTHONPYCACHEPREFIX=Z:\project\.venv-windows\bytecode'
)
if [ -n "${TFWIRE_SAMPLES:-}" ]; then
  mount --bind "$TFWIRE_SAMPLES" "$system/samples"
  settings+=('TFWIRE_SAMPLES=Z:\samples')
fi
# Through a pipe, since Windows CPython cannot start with some kinds of Unix file as its output.
chroot "$system" env -i -C /project "${settings[@]}" \
  sh -c 'wine .venv-windows/python/python.exe "$@"; status=$?; wineserver -k; exit $status' - "$@" </dev/null 2>&1 | cat
