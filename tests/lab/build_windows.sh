#!/usr/bin/env bash
# Makes a Windows Python that runs under Wine, with our extension and runner cross-built into it.
# It needs wine, g++-mingw-w64-x86-64-posix, micromamba, and a Python that has nanobind.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
lab=$(cd "$1" && pwd)
python=${2:-python3}
packages=$lab/python/Lib/site-packages
export WINEPREFIX=$lab/prefix WINEDEBUG=-all

project() { "$python" -c "from importlib import metadata; print($1)"; }

if [ ! -e "$lab/fetched" ]; then
  micromamba create --quiet --yes --prefix "$lab/python" --platform win-64 --channel conda-forge \
    python=3.12 >/dev/null
  # pip judges markers by this machine, so colorama is named, and what has a marker is left out.
  mapfile -t needed < <(project '*(r for r in metadata.requires("ortbench_native") if ";" not in r), sep="\n"')
  "$python" -m pip install --quiet --no-compile --platform win_amd64 --python-version 3.12 \
    --only-binary=:all: --upgrade --target "$packages" colorama "${needed[@]}"
  WINEDLLOVERRIDES='mscoree,mshtml=' wineboot --init >/dev/null 2>&1
  # Wine 8 lacks functions that NumPy and Python's platform module call.
  for name in ucrtbase msvcp140 msvcp140_1 vcruntime140 vcruntime140_1; do
    cp "$lab/python/$name.dll" "$WINEPREFIX/drive_c/windows/system32/"
  done
  rm -f "$lab/python/DLLs/_wmi.pyd"
  touch "$lab/fetched"
fi

nanobind=$("$python" -c 'import nanobind; print(nanobind.source_dir())')/..
version=$(project 'metadata.version("ortbench_native")')
cmake -S "$root/tests/lab/windows" -B "$lab/build" -G Ninja -DCMAKE_SYSTEM_NAME=Windows \
  -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix -DCMAKE_BUILD_TYPE=None -DORTBENCH_WERROR=ON \
  -DNANOBIND="$nanobind" -DWINDOWS_PYTHON="$lab/python" -DVERSION="$version" >/dev/null
cmake --build "$lab/build" | tail -n 40
touch "$lab/built"
