#!/bin/bash
# Unpacks Debian packages for an architecture, with what they depend on, into DIR/usr. It leaves out
# the C and C++ runtimes, which come with the compiler. Needs apt, but not root.
set -euo pipefail

TOOLCHAIN=(libc6-dev libstdc++6)

if [ $# -lt 3 ]; then
  echo "Usage: $0 DIR ARCHITECTURE PACKAGE..." >&2
  exit 2
fi
tree=$1
architecture=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/debs" "$tree"

# With lists of its own and an empty status, apt acts as if nothing were installed.
apt() {
  apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null \
    -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" \
    -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" "$@"
}
with_dependencies() {
  apt --simulate --no-install-recommends install "$@" | awk '$1 == "Inst" { print $2 }' | sort
}

apt update
with_dependencies "$@" >"$work/wanted"
with_dependencies "${TOOLCHAIN[@]}" >"$work/toolchain"
mapfile -t names < <(comm -23 "$work/wanted" "$work/toolchain")
echo "Unpacking ${names[*]}"
(cd "$work/debs" && apt download "${names[@]}")
for deb in "$work"/debs/*.deb; do dpkg-deb --extract "$deb" "$tree"; done

# Some packages still use /lib, and reach it from /usr/lib by absolute links.
if [ -d "$tree/lib" ]; then
  cp -a "$tree/lib" "$tree/usr" && rm -r "${tree:?}/lib"
fi
find "$tree" -type l -lname '/*' | while read -r link; do
  target=$(readlink "$link")
  ln -sfr "$tree/usr${target#/usr}" "$link"
done
