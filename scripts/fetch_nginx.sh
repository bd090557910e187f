#!/bin/bash
# Unpacks the distribution's nginx into a folder, for the server's tests. Installing the package
# would also start a service on port 80.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. The test behind a proxy runs only if nginx is on PATH." >&2
  exit 0
fi
destination=$(realpath -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The machine's lists of packages may be old or absent, and only root can update them.
apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)")
if ! "${apt[@]}" download nginx 2>/dev/null; then
  mkdir -p lists/partial
  apt+=(-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work")
  "${apt[@]}" update
  "${apt[@]}" download nginx
fi
dpkg-deb --extract nginx_*.deb tree
mkdir -p "$(dirname "$destination")"
mv tree "$destination"
