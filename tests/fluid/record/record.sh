#!/bin/bash
# record.sh [CASE...]: records the fixtures with real Paddle, which it installs under build/.
set -euo pipefail
cd "$(dirname "$0")/../../.."

scripts/install_paddle.sh
build/paddle/bin/python tests/fluid/record/record.py "$@"
