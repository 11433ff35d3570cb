// The sampler's gradients for few channels, with dx summed through a Window.
//
// A block of (1, MAX_THREADS) threads takes a tile of outputs. Its threads are WIDTH along the last
// axis and, in 3-D, HEIGHT along the middle one. The rest lie along the first, where each has
// POINTS neighbouring outputs. A point that the window does not hold goes straight to dx, so any
// grid is right. dx is dense and aligned to a quad. The mode is not nearest.
#include "sampling/backward.cuh"
#include "sampling/window.cuh"

template <int CHANNELS_, bool INTERLEAVED_, int WIDTH_, int HEIGHT_, int BYTES_>
struct WindowShape {
  static constexpr int CHANNELS = CHANNELS_, WIDTH = WIDTH_, HEIGHT = HEIGHT_, BYTES = BYTES_;
  static constexpr bool INTERLEAVED = INTERLEAVED_;
};

template <class B, int POINTS, int RANK, class Index>
__device__ inline OutputPoint<RANK, Index> first_output(const Tiling<RANK, Index>& tiling) {
  OutputPoint<RANK, Index> output = {block_index<Index>()};
  int thread = threadIdx.y;
#pragma unroll
  for (int a = RANK - 1; a >= 0; --a) {
    const int threads = a == RANK - 1 ? B::WIDTH
                        : a > 0       ? B::HEIGHT
                                      : MAX_THREADS / (B::WIDTH * B::HEIGHT);
    output.at[a] = tiling.tiles[a].split(output.image) * threads + uint32(thread) % threads;
    thread = uint32(thread) / threads;
  }
  output.at[0] *= POINTS;
  return output;
}

template <int RANK, class Index>
__device__ inline OutputPoint<RANK, Index> nth_output(OutputPoint<RANK, Index> output, int i,
                                                      const Tiling<RANK, Index>& tiling) {
  output.at[0] += i;
  output.live = true;
#pragma unroll
  for (int a = 0; a < RANK; ++a) {
    output.live &= output.at[a] < tiling.extent[a].value;
    output.at[a] = lesser<Index>(output.at[a], tiling.extent[a].value - 1);
  }
  return output;
}

// As Point::scatter for one channel, but neighbours in a row share an atomic where they can.
template <class S, class W, class Index>
__device__ inline void scatter_in_pairs(const Point<S, W>& point, float* dx, Index corner,
                                        const Strides<S::RANK, Index>& strides, float dy) {
#pragma unroll
  for (int number = 0; number < point.ALL_TAPS; number += 2) {
    const auto left = point.tap(number, strides), right = point.tap(number + 1, strides);
    const float values[] = {left.weight * dy, right.weight * dy};
    const Index at = corner + left.offset;
    if (left.inside && right.inside && right.offset == left.offset + 1 && at % 2 == 0) {
      atomic_add(dx + at, values);
    } else {
      if (left.inside) atomicAdd(dx + at, values[0]);
      if (right.inside) atomicAdd(dx + (corner + right.offset), values[1]);
    }
  }
}

// What a thread keeps of an output until the window is in place.
template <class S, class B> struct Pending {
  typename S::Position position[S::RANK];
  Vector<float, 1> dy[B::CHANNELS];
  bool reads;
};

template <class S, class W, class B, class Index>
__device__ inline void scatter_directly(const Point<S, W>& point, Index start,
                                        const Pending<S, B>& own, const BackwardParams<S>& p) {
#pragma unroll
  for (int c = 0; c < B::CHANNELS; ++c) {
    const Index corner = point.corner(0, p.dx_strides) + start + c * p.dx_strides.inner;
    if constexpr (!B::INTERLEAVED)
      scatter_in_pairs(point, p.dx, corner, p.dx_strides, own.dy[c].at[0]);
    else
      point.scatter(p.dx + corner, p.dx_strides, own.dy[c]);
  }
}

// Finds an output's taps, adds them to `reach`, and with SLOPES gives the position's gradient.
template <bool INTERIOR, bool SLOPES, class W, class S, class B, class Index>
__device__ inline void survey(const OutputPoint<S::RANK, Index>& output, Pending<S, B>& own,
                              Box<S::RANK>& reach, float (&dposition)[S::RANK],
                              const BackwardParams<S>& p) {
  Point<S, W> point;
  if constexpr (INTERIOR)
    point.place_in_interior(own.position);
  else
    point.place(own.position, p.image);
  own.reads = output.live && point.reads();
  if (INTERIOR || own.reads) {
#pragma unroll
    for (int a = 0; a < S::RANK; ++a)
      reach.include(a, point.taps[a].index[0], point.taps[a].index[0] + S::TAPS - 1);
    if constexpr (SLOPES)
      point.add_slopes(p.x + point.corner(output.image, p.image.strides), p.image.strides.inner,
                       own.dy, p.image, dposition);
  }
  point.apply_gains(dposition);
}

// A linear position on the first pixel's centre is interior, but may be clamped and have no gain.
template <class S, class B>
__device__ inline bool is_plain(const Pending<S, B>& own, const Image<S>& image) {
  bool all = true;
#pragma unroll
  for (int a = 0; a < S::RANK; ++a)
    all &= is_interior<typename S::Filter>(own.position[a], image.axes[a]) &
           (S::ALL_ZEROS || own.position[a] > 0);
  return all;
}

template <class S, class W, class B, bool DSOURCE>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS)
    sample_windowed(const BackwardParams<S> p) {
  using Index = typename S::Index;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const auto first = first_output<B, W::POINTS>(p.tiling);
  typename S::Source source(p.source);
  source.read(p.coordinates, first.image);
  Pending<S, B> pending[W::POINTS];
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    const auto output = nth_output(first, i, p.tiling);
    const typename S::Value* dy = p.dy + p.dy_strides.offset(output);
#pragma unroll
    for (int c = 0; c < B::CHANNELS; ++c)
      pending[i].dy[c] = {convert<float>(load(dy + c * p.dy_strides.inner))};
    source.locate(output, pending[i].position);
  }

  Window<S, W, B::CHANNELS, B::INTERLEAVED, B::BYTES> window;
  Box<S::RANK> reach;
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    const auto output = nth_output(first, i, p.tiling);
    float dposition[S::RANK] = {};
    if (__all_sync(WHOLE_WARP, is_plain(pending[i], p.image)))
      survey<true, DSOURCE, W>(output, pending[i], reach, dposition, p);
    else
      survey<false, DSOURCE, W>(output, pending[i], reach, dposition, p);
    if constexpr (DSOURCE) source.add_gradient(output, dposition, p.gradient, p.dsource);
  }
  if constexpr (DSOURCE) source.finish_gradient(p.gradient, p.dsource);
  window.place(reach);

  const auto start = first.image * p.dx_strides.image + p.dx_copies.own_offset();  // in dx
#pragma unroll 1
  for (int i = 0; i < W::POINTS; ++i) {
    Point<S, W> point;
    point.place(pending[0].position, p.image);
    int cell;
    const bool held = window.holds(point, cell) && pending[0].reads;
    if (pending[0].reads && !held) scatter_directly(point, start, pending[0], p);
    window.add(held, cell, point, pending[0].dy);
    // They move up, since an index that is not a constant would take them out of registers.
#pragma unroll
    for (int j = 1; j < W::POINTS; ++j) pending[j - 1] = pending[j];
  }

  float* dx = p.dx + start;
  if (p.image.axes[S::RANK - 1].size % QUAD == 0)
    window.template flush<QUAD>(dx, p.dx_strides, p.image);
  else
    window.template flush<1>(dx, p.dx_strides, p.image);
}
