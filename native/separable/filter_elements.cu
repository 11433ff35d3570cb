// Filters any view with no tables: each element of the target finds its own weights. It serves
// small calls, axes that are nearly the whole array, and extreme ratios.
#include "common/reduce.cuh"
#include "separable/weights.cuh"

constexpr int ARRAY_AXES = 5;

template <class Index> struct ArrayAxis {
  Divisor<Index> size;  // in the target
  Param<Index> source_step, target_step;
  Param<int> filter;  // its place among the filtered axes, or -1. Then source_step is 0.
};

template <class Index> struct FilteredAxis {
  Param<Index> source_step;
  AxisMap<Index> map;
};

template <class Source, class Target, class Real, class Index, int RANK> struct ElementsParams {
  const Source* source;
  Target* target;
  const Real* totals;
  Param<Index> blocks, elements;
  ArrayAxis<Index> axes[ARRAY_AXES];  // the fastest first
  FilteredAxis<Index> filtered[RANK];
};

// This lane's share of the sum over RANK axes. The lanes take turns along the last one.
template <int RANK, int LANES, class Source, class Taps, class Index>
__device__ Sum<Source> sum_taps(const Source* from, const Taps* taps,
                                const FilteredAxis<Index>* axes) {
  using Real = Sum<Source>;
  Real sum = 0;
#pragma unroll 1
  for (Index k = RANK == 1 ? threadIdx.x % LANES : 0; k < taps->span.count;
       k += RANK == 1 ? LANES : 1) {
    const Source* tap = from + (taps->span.first + k) * axes->source_step;
    Real value;
    if constexpr (RANK == 1)
      value = convert<Real>(load(tap));
    else
      value = sum_taps<RANK - 1, LANES>(tap, taps + 1, axes + 1);
    const Real weight = taps->weight(k);
    if (weight != 0) sum = multiply_add(weight, value, sum);
  }
  return sum;
}

// LANES neighbouring threads (one, or a warp) share an element.
template <class Weighting, class Source, class Target, class Index, int RANK, bool TRANSPOSED,
          int LANES>
__global__ void __launch_bounds__(MAX_THREADS)
    filter_elements(const ElementsParams<Source, Target, Sum<Source>, Index, RANK> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  Index rest = block_index<Index>() * (MAX_THREADS / LANES) + threadIdx.x / LANES;
  if (rest >= p.elements) return;
  Index from = 0, to = 0, targets[RANK] = {};
#pragma unroll
  for (const ArrayAxis<Index>& axis : p.axes) {
    const Index at = axis.size.split(rest);
    from += at * axis.source_step, to += at * axis.target_step;
#pragma unroll
    for (int a = 0; a < RANK; ++a)
      if (axis.filter == a) targets[a] = at;
  }

  ComputedTaps<Weighting, Sum<Source>, Index> taps[RANK];
#pragma unroll
  for (int a = 0; a < RANK; ++a) taps[a] = {p.filtered[a].map, p.totals, targets[a], TRANSPOSED};
  const auto sum = sum_over_lanes(sum_taps<RANK, LANES>(p.source + from, taps, p.filtered), LANES);
  if (threadIdx.x % LANES == 0) store(p.target + to, convert<Target>(sum));
}
