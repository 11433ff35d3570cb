// Filters any view with no tables: each element of the target finds its own weights. It serves
// small calls, axes that are nearly the whole array, and extreme ratios.
#include "common/long_sums.cuh"
#include "resize/elements.cuh"

// This lane's share of the sum over RANK axes. The lanes take turns along the last one.
template <int RANK, int LANES, class Source, class Taps, class Index>
__device__ Sum<Source> sum_taps(const Source* from, const Taps* taps,
                                const FilteredAxis<Index>* axes) {
  using Real = Sum<Source>;
  Real sum[1] = {};
  Totals<Real, 1, (LANES > 1)> totals;  // one lane has few taps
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
    if (weight != 0) sum[0] = multiply_add(weight, value, sum[0]);
    totals.template carry_if_due<1>(sum, k / LANES);
  }
  totals.finish(sum);
  return sum[0];
}

// LANES neighbouring threads (one, or a warp) share an element.
template <class Weighting, class Source, class Target, class Index, int RANK, bool TRANSPOSED,
          int LANES>
__global__ void __launch_bounds__(MAX_THREADS)
    filter_elements(const ElementsParams<Source, Target, Sum<Source>, Index, RANK> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const Index index = block_index<Index>() * (MAX_THREADS / LANES) + threadIdx.x / LANES;
  if (index >= p.elements) return;
  const Element<Weighting, Sum<Source>, Index, RANK> element(p, index, TRANSPOSED);
  const auto own =
      sum_taps<RANK, LANES>(p.source + element.source_offset, element.taps, p.filtered);
  const auto sum = p.headroom.template restored<Target>(sum_over_lanes(own, LANES));
  if (threadIdx.x % LANES == 0) store(p.target + element.target_offset, convert<Target>(sum));
}
