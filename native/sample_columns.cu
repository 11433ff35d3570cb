// Linear sampling of planes, with a point's left and right taps read by neighbouring threads. One
// load then covers half as many points, and so half as many cache lines where the points are turned
// or scattered. The bits are those of sample_forward.
//
// Threads are laid out as Tile describes, with one lane. Within a warp, threads 2j and 2j + 1 share
// the sites of threads j and 16 + j: each reads its column of both, and finishes one.
//
// Blocks are whole warps. UNROLL divides both the chunk and the channel count.
#include "forward.cuh"

// A thread's half of two sites, from one channel to the next.
template <class S, class W, bool INTERIOR> struct Columns {
  using Index = typename S::Index;
  using Value = typename S::Value;
  using Real = typename S::Real;
  using Cursor = typename Point<S, W>::template Cursor<const Value>;
  static constexpr int LAST = S::RANK - 1;

  bool right;
  Point<S, W> points[2];
  Cursor from[2];
  Value* to;
  bool live;

  __device__ void place(const Sites<S, W>& own, int i, Index channel, const ForwardParams<S>& p) {
    const int pair = thread_index() % WARP / 2;
    right = thread_index() % 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const Index corner =
          own.template borrow<INTERIOR>(i, pair + h * WARP / 2, p.image, points[h]);
      const Cursor first = {p.x + (corner + channel * p.image.strides.inner)};
      const Cursor a = points[h].template step<LAST>(first, 0, p.image.strides);
      const Cursor b = points[h].template step<LAST>(first, 1, p.image.strides);
      from[h] = {right ? b.at : a.at, right ? b.inside : a.inside, right ? b.filled : a.filled};
    }
    const int owner = pair + right * WARP / 2;
    const Index offset = __shfl_sync(WHOLE_WARP, p.y_strides.offset(own.tile.sites[i]), owner);
    to = p.y + (offset + channel * p.y_strides.inner);
    live = INTERIOR || __shfl_sync(WHOLE_WARP, int(own.tile.sites[i].live), owner);
  }

  __device__ void read(Real (&columns)[2], const ForwardParams<S>& p) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      columns[h] = points[h].template interpolate<LAST>(from[h], p.image).at[0];
      from[h].at += p.image.strides.inner;
    }
  }

  __device__ void write(const Real (&columns)[2], const ForwardParams<S>& p) {
    Point<S, W> own;  // what is needed of the one that this thread finishes
    own.taps[LAST].fraction = right ? points[1].taps[LAST].fraction : points[0].taps[LAST].fraction;
    own.undefined = right ? points[1].undefined : points[0].undefined;
    own.outside = right ? points[1].outside : points[0].outside;
    const Real other = __shfl_xor_sync(WHOLE_WARP, right ? columns[0] : columns[1], 1);
    const Real left_part = multiply(own.taps[LAST].weight(0), right ? other : columns[0]);
    const Real sum = multiply_add(own.taps[LAST].weight(1), right ? columns[1] : other, left_part);
    if (live) store(to, own.reads() ? convert<Value>(sum) : constant(own, p)[0]);
    to += p.y_strides.inner;
  }
};

// The block's chunk of channels at COUNT of each thread's sites, from number `site` on.
template <bool INTERIOR, int COUNT, class S, class W>
__device__ inline void sample_chunk(const Sites<S, W>& own, int site, const ForwardParams<S>& p) {
  using Index = typename S::Index;
  const Index first = own.tile.chunk * p.chunk_channels;
  const Index end = lesser<Index>(first + p.chunk_channels, p.image.channels);
  Columns<S, W, INTERIOR> pairs[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) pairs[i].place(own, site + i, first, p);
#pragma unroll 1
  for (Index channel = first; W::ONE_ROUND || channel < end; channel += W::UNROLL) {
    typename S::Real columns[W::UNROLL][COUNT][2];
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u) {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) pairs[i].read(columns[u][i], p);
    }
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u) {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) pairs[i].write(columns[u][i], p);
    }
    if (W::ONE_ROUND) break;
  }
}

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) sample_columns(const ForwardParams<S> p) {
  if (is_spare_block<typename S::Index>(p.tiling.blocks)) return;
  const Sites<S, W> own(p);
  if (own.all_interior(p.image)) return sample_chunk<true, W::POINTS>(own, 0, p);
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) sample_chunk<false, 1>(own, i, p);
}
