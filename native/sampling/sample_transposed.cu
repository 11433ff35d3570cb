// The sampler from a channels-last x to a channels-first y, with whole cache lines on both sides.
//
// Threads are laid out as Tile describes, with one lane and one output each, and a chunk is LANES
// packs of channels. A warp hands its outputs to groups of LANES threads, UNROLL per group at a
// time, and transposes the values in shared memory. Blocks are whole warps. PACK divides the
// channel count.
#include "sampling/forward.cuh"

template <class S, class W, int LANES> struct TransposedValues {
  static constexpr int CHANNELS = LANES * W::PACK;
  static constexpr int PITCH = WARP + 4 / lesser<int>(sizeof(typename S::Value), 4);  // a bank more
  typename S::Value at[CHANNELS][PITCH];
};

// Samples a pack of channels at the outputs of the warp's threads from `first` on.
template <bool INTERIOR, int LANES, class S, class W, class Index>
__device__ inline void sample_round(const OutputPoints<S, W>& own, int first, Index channel,
                                    const ForwardParams<S>& p,
                                    TransposedValues<S, W, LANES>& transposed) {
  constexpr int GROUPS = WARP / LANES;
  const int group = thread_index() % WARP / LANES, lane = thread_index() % LANES;
  typename Point<S, W>::Pixel pixels[W::UNROLL];
#pragma unroll
  for (int u = 0; u < W::UNROLL; ++u) {
    Point<S, W> point;
    const Index corner =
        own.template borrow<INTERIOR>(0, first + u * GROUPS + group, p.image, point);
    pixels[u] = sample(point, p.x + (corner + channel), p);
    if (!point.reads()) pixels[u] = constant(point, p);
  }
#pragma unroll
  for (int u = 0; u < W::UNROLL; ++u) {
#pragma unroll
    for (int c = 0; c < W::PACK; ++c)
      transposed.at[lane * W::PACK + c][first + u * GROUPS + group] = pixels[u][c];
  }
}

template <class S, class W, int LANES, int THREADS>
__global__ void __launch_bounds__(THREADS, W::BLOCKS) sample_transposed(const ForwardParams<S> p) {
  using Index = typename S::Index;
  using Transposed = TransposedValues<S, W, LANES>;
  constexpr int ROUND = W::UNROLL * WARP / LANES;
  static_assert(W::POINTS == 1 && WARP % ROUND == 0);
  __shared__ Transposed of_warp[THREADS / WARP];
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  Transposed& transposed = of_warp[thread_index() / WARP];
  const int thread = thread_index() % WARP;
  const OutputPoints<S, W> own(p);
  const Index first = own.tile.chunk * Transposed::CHANNELS, count = p.image.channels - first;
  const Index channel = first + lesser<Index>(thread % LANES * W::PACK, count - W::PACK);

  const uint32 edges = __ballot_sync(WHOLE_WARP, !own.is_interior(0, p.image));
#pragma unroll 1
  for (int owner = 0; owner < WARP; owner += ROUND) {
    if (edges >> owner & WHOLE_WARP >> (WARP - ROUND))
      sample_round<false>(own, owner, channel, p, transposed);
    else
      sample_round<true>(own, owner, channel, p, transposed);
  }
  __syncwarp();

  if (!own.tile.outputs[0].live) return;
  typename S::Value* to =
      p.y + (p.y_strides.offset(own.tile.outputs[0]) + first * p.y_strides.inner);
  const auto write = [&](int c) { store(to + c * p.y_strides.inner, transposed.at[c][thread]); };
  if (count >= Transposed::CHANNELS) {
#pragma unroll
    for (int c = 0; c < Transposed::CHANNELS; ++c) write(c);
  } else {
#pragma unroll 1
    for (int c = 0; c < count; ++c) write(c);
  }
}
