// Prepares a call's weights on the GPU, so that a new size costs the host nothing.
#include "common/reduce.cuh"
#include "resize/table.cuh"

constexpr int MAX_AXES = 3;
constexpr int MAX_TABLES = MAX_AXES + 1;  // rows that scatter need both directions

template <class Real> struct TotalsParams {
  Real* totals;
  Param<int64> count;
  AxisMap<int64> maps[MAX_AXES];  // in the order of their totals; spare ones repeat the last
};

// A warp adds up the weights of one output.
template <class Weighting, class Real>
__global__ void __launch_bounds__(MAX_THREADS) total_weights(const TotalsParams<Real> p) {
  const int64 index = block_index<int64>() * WARPS + threadIdx.x / WARP;
  if (index >= p.count) return;
  int axis = 0;
#pragma unroll
  for (int a = 1; a < MAX_AXES; ++a)
    if (index >= p.maps[a].totals) axis = a;
  const AxisMap<int64>& map = p.maps[axis];
  const double own =
      add_weights<Weighting, Real>(map, index - map.totals, threadIdx.x % WARP, WARP);
  const double total = sum_over_lanes(own, WARP);
  if (threadIdx.x % WARP == 0) p.totals[index] = total;
}

struct TableJob {
  Param<int32> first_block, weights, targets, interleave;
  Param<int> transposed;
  Divisor<int32> slots;
  TablePlace place;
  AxisMap<int32> map;
};

template <class Real> struct TabulateParams {
  char* tables;
  const Real* totals;
  TableJob jobs[MAX_TABLES];  // in the order of their blocks; spare ones repeat the last
};

// A thread finds one weight. A table has fewer than 2^31 of them.
template <class Weighting, class Real>
__global__ void __launch_bounds__(MAX_THREADS) tabulate_weights(const TabulateParams<Real> p) {
  int own = 0;
#pragma unroll
  for (int j = 1; j < MAX_TABLES; ++j)
    if (int32(blockIdx.x) >= p.jobs[j].first_block) own = j;
  const TableJob& job = p.jobs[own];
  const int32 index = (blockIdx.x - job.first_block) * MAX_THREADS + threadIdx.x;
  if (index >= job.weights) return;
  int32 group = index / GROUP<Real>;
  const int32 target = job.slots.split(group), k = group * GROUP<Real> + index % GROUP<Real>;
  if (target >= job.targets) return;

  const ComputedTaps<Weighting, Real, int32> taps(job.map, p.totals, target, job.transposed);
  const int32 slot = slot_of(target, job.interleave, job.place.slots);
  if (k == 0) reinterpret_cast<Span<int32>*>(p.tables + job.place.spans)[slot] = taps.span;
  Real* weights = reinterpret_cast<Real*>(p.tables + job.place.weights);
  weights[index + (slot - target) * GROUP<Real>] = k < taps.span.count ? taps.weight(k) : 0;
}
