#!/bin/bash
# Installs PaddlePaddle 1.8.5, on the Python 3.7 that it needs, into build/paddle. It judges the
# Fluid fixtures and is a peer in the benchmark. Needs micromamba, and Linux on x86-64.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/build/paddle
[[ $prefix/installed -nt scripts/paddle_requirements.txt ]] && exit

echo "Installing PaddlePaddle 1.8.5 into build/paddle" >&2
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
  python=3.7 pip
pip=("$prefix/bin/python" -m pip --disable-pip-version-check install --quiet)
"${pip[@]}" --requirement scripts/paddle_requirements.txt
"${pip[@]}" --no-deps paddlepaddle==1.8.5
touch "$prefix/installed"
