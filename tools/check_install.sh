#!/usr/bin/env bash
# Installs a wheel, an sdist or a URL into a clean environment outside the checkout, and runs the demo there.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

.venv/bin/python -m venv "$folder"
[[ $1 == *.whl ]] && path=$folder/bin || path=$PATH  # a wheel must need no compiler
PATH=$path "$folder/bin/pip" install -q "$1"
cd "$folder"
PATH=$path bin/python -c "import minigrad.models"
PATH=$path bin/minigrad demo
