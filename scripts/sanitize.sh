#!/usr/bin/env bash
# Usage: scripts/sanitize.sh [memcheck|racecheck|initcheck] [PYTEST OPTIONS]
# Runs the kernels' GPU tests under compute-sanitizer, with CuPy's pool off so that overruns show.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare test
cd "$ROOT"
logs=$(mktemp -d)
trap 'rm -r "$logs"' EXIT
status=0
compute-sanitizer --tool "${1:-memcheck}" --target-processes all --report-api-errors no \
  --error-exitcode 1 --log-file "$logs/log" \
  "$PYTHON" -m pytest -q -n auto -m "gpu and not huge" --require-gpu --no-pool \
  tests/test_backends.py tests/test_*_edges.py "${@:2}" || status=$?
cat "$logs/log"
exit $status
