// The sampler's gradients for few channels, with dx summed through a Window.
//
// A block of (1, MAX_THREADS) threads takes a brick of sites. Its threads are WIDTH along the last
// axis and, in 3-D, HEIGHT along the middle one. The rest lie along the first, where each has
// POINTS neighbouring sites. A point that the window does not hold goes straight to dx, so any grid
// is right. dx is dense and aligned to a quad.
#include "backward.cuh"
#include "window.cuh"

template <int CHANNELS_, bool INTERLEAVED_, int WIDTH_, int HEIGHT_, int BYTES_> struct Brick {
  static constexpr int CHANNELS = CHANNELS_, WIDTH = WIDTH_, HEIGHT = HEIGHT_, BYTES = BYTES_;
  static constexpr bool INTERLEAVED = INTERLEAVED_;
};

template <class B, int POINTS, int RANK, class Index>
__device__ inline Site<RANK, Index> first_site(const Tiling<RANK, Index>& tiling) {
  Site<RANK, Index> site = {block_index<Index>()};
  int thread = threadIdx.y;
#pragma unroll
  for (int a = RANK - 1; a >= 0; --a) {
    const int threads = a == RANK - 1 ? B::WIDTH
                        : a > 0       ? B::HEIGHT
                                      : MAX_THREADS / (B::WIDTH * B::HEIGHT);
    site.at[a] = tiling.tiles[a].split(site.image) * threads + uint32(thread) % threads;
    thread = uint32(thread) / threads;
  }
  site.at[0] *= POINTS;
  return site;
}

template <int RANK, class Index>
__device__ inline Site<RANK, Index> nth_site(Site<RANK, Index> site, int i,
                                             const Tiling<RANK, Index>& tiling) {
  site.at[0] += i;
  site.live = true;
#pragma unroll
  for (int a = 0; a < RANK; ++a) {
    site.live &= site.at[a] < tiling.extent[a].value;
    site.at[a] = lesser<Index>(site.at[a], tiling.extent[a].value - 1);
  }
  return site;
}

// As Point::splat for one channel, but neighbours in a row share an atomic where they can.
template <class S, class W, class Index>
__device__ inline void splat_in_pairs(const Point<S, W>& point, float* dx, Index corner,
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

template <class B, class S, class W, class Index>
__device__ inline void splat_directly(const Point<S, W>& point, Index image,
                                      const float (&dy)[B::CHANNELS], const BackwardParams<S>& p) {
#pragma unroll
  for (int c = 0; c < B::CHANNELS; ++c) {
    const Index corner = point.corner(image, p.dx_strides) + c * p.dx_strides.inner;
    if constexpr (S::TAPS > 1 && !B::INTERLEAVED)
      splat_in_pairs(point, p.dx, corner, p.dx_strides, dy[c]);
    else
      point.splat(p.dx + corner, p.dx_strides, {dy[c]});
  }
}

template <int CHANNELS, class S, class W, class Index>
__device__ inline void add_slopes(const Point<S, W>& point, Index image,
                                  const float (&dy)[CHANNELS], const BackwardParams<S>& p,
                                  float (&dposition)[S::RANK]) {
  const Index corner = point.corner(image, p.image.strides);
#pragma unroll
  for (int c = 0; c < CHANNELS; ++c) {
    const auto jet =
        point.differentiate({p.x + (corner + c * p.image.strides.inner)}, p.image, {dy[c]});
#pragma unroll
    for (int a = 0; a < S::RANK; ++a) dposition[a] += jet.slope[a];
  }
}

// The taps' box of the positions.
template <class S, class W>
__device__ inline Box<S::RANK> reach(const typename S::Position (&positions)[W::POINTS][S::RANK],
                                     const Image<S>& image) {
  Box<S::RANK> box;
#pragma unroll
  for (const auto& position : positions) {
    Point<S, W> point;
    point.place(position, image);
#pragma unroll
    for (int a = 0; a < S::RANK; ++a)
      if (point.reads())
        box.include(a, point.taps[a].index[0], point.taps[a].index[0] + S::TAPS - 1);
  }
  return box;
}

template <class S, class W, class B, bool DSOURCE>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS)
    sample_windowed(const BackwardParams<S> p) {
  using Index = typename S::Index;
  constexpr int RANK = S::RANK;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const auto first = first_site<B, W::POINTS>(p.tiling);
  typename S::Source source(p.source);
  source.read(p.coordinates, first.image);
  typename S::Position positions[W::POINTS][RANK];
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) source.locate(nth_site(first, i, p.tiling), positions[i]);
  Window<S, W, B::CHANNELS, B::INTERLEAVED, B::BYTES> window(reach<S, W>(positions, p.image));

#pragma unroll 1
  for (int i = 0; i < W::POINTS; ++i) {
    const auto site = nth_site(first, i, p.tiling);
    float dy[B::CHANNELS], dposition[RANK] = {};
#pragma unroll
    for (int c = 0; c < B::CHANNELS; ++c)
      dy[c] = convert<float>(load(p.dy + (p.dy_strides.offset(site) + c * p.dy_strides.inner)));
    Point<S, W> point;
    point.place(positions[0], p.image);
    // The positions move up, since an index that is not a constant would take them out of
    // registers.
#pragma unroll
    for (int j = 1; j < W::POINTS; ++j)
      memcpy(positions[j - 1], positions[j], sizeof(positions[j]));

    const bool reads = site.live && point.reads();
    if constexpr (DSOURCE) {
      if (S::MODE != Mode::nearest && reads) add_slopes(point, site.image, dy, p, dposition);
      point.apply_gains(dposition);
      source.add_gradient(site, dposition, p.gradient, p.dsource);
    }
    int cell;
    const bool held = window.holds(point, cell) && reads;
    if (reads && !held) splat_directly<B>(point, site.image, dy, p);
    window.add(held, cell, point, dy);
  }

  float* dx = p.dx + first.image * p.dx_strides.image;
  if (p.image.axes[RANK - 1].size % QUAD == 0)
    window.template flush<QUAD>(dx, p.dx_strides, p.image);
  else
    window.template flush<1>(dx, p.dx_strides, p.image);
  if constexpr (DSOURCE) source.finish_gradient(p.gradient, p.dsource);
}
