#!/usr/bin/env bash
# Usage: scripts/demo.sh [PHOTO] [--output PNG]. Sets itself up on a fresh machine.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare demo
exec "$PYTHON" "$ROOT/scripts/demo.py" "$@"
