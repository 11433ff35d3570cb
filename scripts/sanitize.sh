#!/usr/bin/env bash
# Usage: scripts/sanitize.sh [memcheck|racecheck|initcheck] [PYTEST OPTIONS]
# Runs the kernels' GPU tests under compute-sanitizer, with CuPy's pool off so that overruns show.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare test
cd "$ROOT"

# A sanitizer for each share of the tests, side by side.
shards=$(nproc) jobs=() status=0
for shard in $(seq "$shards"); do
  compute-sanitizer --tool "${1:-memcheck}" --report-api-errors no --error-exitcode 1 \
    "$PYTHON" -m pytest -q -x -p no:cacheprovider -m "gpu and not huge" --require-gpu --no-pool \
    --shard "$shard/$shards" tests/test_backends.py tests/test_*_edges.py tests/test_sampling_routes.py tests/test_dense_kernels.py "${@:2}" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
