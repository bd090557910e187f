#!/bin/sh
# Installs those of the named Debian or Ubuntu packages that are missing.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. If the build fails, install your system's packages for: $*" >&2
  exit 0
fi

known=$(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)
missing=
for package; do
  echo "$known" | grep -qxF "$package installed" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" -ne 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and there is no sudo. As root, run: apt-get install$missing" >&2
    exit 1
  fi
  as_root=sudo
fi

echo "Installing:$missing"
# One unreachable source fails the update, though the others may well have the packages.
$as_root apt-get update -qq || echo "Some package lists were not updated. Trying anyway." >&2
# shellcheck disable=SC2086  # Each package is a word of its own.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
