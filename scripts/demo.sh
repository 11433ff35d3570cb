#!/usr/bin/env bash
# Usage: scripts/demo.sh [PHOTO] [--output PNG]. Sets itself up on a fresh machine.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
if ! prepare demo; then
  [ -n "$DRIVER" ] || exit 1
  echo "The GPU stack could not be installed, so the demo goes on without it." >&2
  prepare demo cpu
fi
exec "$PYTHON" "$ROOT/scripts/demo.py" "$@"
