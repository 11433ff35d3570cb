#!/usr/bin/env bash
# Usage: scripts/sanitize.sh [memcheck|racecheck|initcheck] [PYTEST OPTIONS]
# Reruns the kernels' GPU tests under compute-sanitizer, with CuPy's pool off so that overruns show.
# Without the name of a tool, it runs all three.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
prepare test
cd "$ROOT"

files=(tests/{sampling,convolution,deformable,nearest,resize,segmentation,spline,filtering,scipy_switch,dask_front,attention,shuffle,all_operators} tests/runtime/test_stress.py)
tools=(memcheck racecheck initcheck) status=0
shards=$(env -u OMP_NUM_THREADS nproc)  # nproc reports that variable if it is set
if [[ " ${tools[*]} " == *" ${1:-} "* ]]; then
  tools=("$1")
  shift
fi

# The tools lose track of launches that many threads make at once.
export DASK_SCHEDULER=synchronous

for tool in "${tools[@]}"; do
  # Only memcheck can follow cuDNN's convolution engines. On sm_90, racecheck crashes in them, and
  # initcheck misses some of their writes.
  options=(--no-engines) jobs=()
  if [ "$tool" = memcheck ]; then options=(); fi
  # racecheck reports races inside cuBLAS's own kernels when a sum is long.
  if [ "$tool" = racecheck ]; then options+=(--ignore tests/all_operators/test_matrix_products.py); fi
  for shard in $(seq "$shards"); do
    # Saving Python's backtraces would keep their frames alive, with all of their arrays.
    compute-sanitizer --tool "$tool" --show-backtrace no --report-api-errors no --error-exitcode 1 \
      "$PYTHON" -m pytest -q -x -p no:cacheprovider -m "gpu and not huge and not unsanitized" \
      --require-gpu --no-pool "${options[@]}" --shard "$shard/$shards" "$@" --ignore tests/convolution/test_engines.py "${files[@]}" &
    jobs+=($!)
  done
  result=passed
  for job in "${jobs[@]}"; do wait "$job" || { result=FAILED status=1; }; done
  echo "$tool $result"
done
exit $status
