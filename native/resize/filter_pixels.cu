// Filters a small image with many channels in one launch, with no tables.
//
// A warp takes a chunk of one pixel's channels, and each lane ITEMS packs of those, a warp's width
// apart. Each lane finds one tap, and the lanes then pass these round. The chunks are the slowest
// axis, so that a block has neighbouring pixels, which share their taps. Channels are dense in both
// arrays, and make whole, aligned packs.
#include "common/values.cuh"
#include "resize/elements.cuh"

constexpr int TAPS_AT_ONCE = 4;

// Few enough blocks to leave registers for the loads of TAPS_AT_ONCE taps. Going backward, each
// weight may need a total too.
template <class Weighting, bool TRANSPOSED>
constexpr int RESIDENT_BLOCKS = Weighting::HAS_TOTALS && TRANSPOSED ? 2 : 3;

template <class Real, class Index> struct Tap {
  Real weight;
  Index offset;

  __device__ Tap of_lane(int lane) const {
    return {__shfl_sync(WHOLE_WARP, weight, lane), __shfl_sync(WHOLE_WARP, offset, lane)};
  }
};

// One of the pixel's `count` taps over all its axes. Those past the last have no weight.
template <class Weighting, class Real, class Index, int RANK>
__device__ Tap<Real, Index> find_tap(const Element<Weighting, Real, Index, RANK>& pixel,
                                     const FilteredAxis<Index>* axes, uint32 number, uint32 count) {
  Tap<Real, Index> tap{Real(number < count), pixel.source_offset};
#pragma unroll
  for (int a = RANK - 1; a >= 0; --a) {
    const Span<Index> span = pixel.taps[a].span;
    const Index k = number % uint32(span.count);
    number /= uint32(span.count);
    tap.weight *= pixel.taps[a].weight(k);
    tap.offset += (span.first + k) * axes[a].source_step;
  }
  return tap;
}

template <class Weighting, class Source, class Target, class Index, int RANK, bool TRANSPOSED,
          int PACK, int ITEMS>
__global__ void __launch_bounds__(MAX_THREADS, (RESIDENT_BLOCKS<Weighting, TRANSPOSED>))
    filter_pixels(const ElementsParams<Source, Target, Sum<Source>, Index, RANK> p) {
  using Real = Sum<Source>;
  constexpr int STEP = WARP * PACK;
  const Index index = block_index<Index>() * WARPS + threadIdx.x / WARP;
  if (index >= p.elements) return;
  const Element<Weighting, Real, Index, RANK> pixel(p, index, TRANSPOSED);
  const int lane = threadIdx.x % WARP;
  const Index channel = pixel.last_index * STEP * ITEMS + lane * PACK;
  uint32 count = 1;
#pragma unroll
  for (const auto& taps : pixel.taps) count *= taps.span.count;

  Real sums[ITEMS][PACK] = {};
  Tap<Real, Index> own;
#pragma unroll 1
  for (uint32 first = 0; first < count; first += TAPS_AT_ONCE) {
    if (first % WARP == 0) own = find_tap(pixel, p.filtered, first + lane, count);
#pragma unroll
    for (int k = 0; k < TAPS_AT_ONCE; ++k) {
      const Tap<Real, Index> tap = own.of_lane(first % WARP + k);
#pragma unroll
      for (int i = 0; i < ITEMS; ++i) {
        Real values[PACK];
        const Index own_channel = lesser<Index>(channel + i * STEP, p.channels - PACK);
        unpack(values, Pack<Source, PACK>::load(p.source + (tap.offset + own_channel)));
        add_tap<MAY_BE_NAN<Source>>(sums[i], tap.weight, values);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    p.headroom.template restore<Target>(sums[i]);
    if (channel + i * STEP < p.channels)
      store_rounded<PACK>(p.target + (pixel.target_offset + channel + i * STEP), sums[i]);
  }
}
