#!/usr/bin/env bash
# Usage: ./setup.sh [EXTRAS]     for example: ./setup.sh test,lint
#
# Installs raysst into .venv (or $VENV). Without an NVIDIA GPU it takes torch's CPU build, which
# spares about 3 GB of CUDA. PYTHON names the interpreter, 3.11 or later.
set -euo pipefail
cd "$(dirname "$0")"
venv=${VENV:-.venv}
torch=torch==2.13.0

[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
pip() { "$venv/bin/python" -m pip --disable-pip-version-check --quiet "$@"; }
pip install uv

if [ "$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then
  # A wheel that is installed, or that pip is set up to find on disk, comes before a download.
  pip install --no-deps --no-index "$torch" 2>/dev/null ||
    pip install --no-deps --index-url https://download.pytorch.org/whl/cpu "$torch"
fi
"$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" \
  "$torch" --editable ".${1:+[$1]}"
