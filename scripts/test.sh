#!/usr/bin/env bash
# Usage: scripts/test.sh [PYTEST OPTIONS]. Sets itself up on a fresh machine; needs no GPU.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare test
cd "$ROOT"
exec "$PYTHON" -m pytest -n auto --dist loadgroup "$@"
