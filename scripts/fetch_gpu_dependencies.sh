#!/bin/bash
# Fills a folder with what check_gpu.sh needs on a machine that has no network: unpacked Debian
# packages in DIR/usr, and wheels in DIR/wheels. Needs apt and pip, but not root.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
read -ra PACKAGES <<<"pkgconf $(sed -En "s/^(libraries|$(uname -m))://p" "$root/debian-packages.txt" | xargs)"
# Just what the stages import. Of the other tests' packages, one has no wheel and one is huge.
TEST_WHEELS=(ml_dtypes pytest pytest-xdist tqdm)
PYTHON_VERSION=3.12
LIMIT_MB=50

if [ $# -ne 1 ] || [[ $1 == -* ]]; then
  echo "Usage: $0 DIR" >&2
  exit 2
fi
if [ -e "$1" ] && [ -n "$(ls -A "$1")" ]; then
  echo "$1 already holds something. Delete it, or name a new folder." >&2
  exit 2
fi
destination=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/tree
"$root/scripts/unpack_packages.sh" "$tree" "$(dpkg --print-architecture)" "${PACKAGES[@]}"

# gflags' CMake package refuses to load without its static libraries.
find "$tree" -name '*.a' ! -name 'libgflags*' -delete
find "$tree/usr/share/doc" ! -type d ! -name copyright -delete
rm -rf "$tree"/usr/share/{man,lintian}
find "$tree" -xtype l -delete
find "$tree" -type d -empty -delete

# The first pip to read dependency groups is 25.1.
python3 -m venv "$work/venv"
pip=("$work/venv/bin/python" -m pip --quiet --disable-pip-version-check)
"${pip[@]}" install 'pip>=25.1'
"${pip[@]}" download --dest "$tree/wheels" --only-binary=:all: --python-version $PYTHON_VERSION \
  --group "$root/pyproject.toml:build" --group "$root/pyproject.toml:demo" "${TEST_WHEELS[@]}"
rm "$tree"/wheels/numpy-*.whl  # The machine's PyTorch needs its own.

size=$(du -sm "$tree" | cut -f1)
if [ "$size" -ge $LIMIT_MB ]; then
  echo "These take $size MB, and the limit is $LIMIT_MB. Leave out more in $0." >&2
  exit 1
fi
mkdir -p "$destination"
cp -a "$tree/." "$destination"
echo "Wrote $size MB to $destination."
