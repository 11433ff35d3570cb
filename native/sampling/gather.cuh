// Shared by the kernels that gather dx from the sorted points. Their bits repeat on every run.
//
// Here PACK > 1 promises adjacent, aligned channels in dy, and PACKED_Y promises them in dx.
#pragma once
#include "common/gathering.cuh"
#include "sampling/cells.cuh"

template <class S> struct GatherParams {
  using Index = typename S::Index;
  const typename S::Value* dy;
  Index* starts;
  const Entry<S>* entries;
  Index* hot;  // the cells of those pixels
  typename S::Value* dx;
  Tiling<S::RANK, Index> tiling;
  Divisor<Index> chunks;
  Image<S> image;
  Strides<S::RANK, Index> cells, dx_strides;
  Param<Index> dy_channel_stride;
  Param<Index> first_channel;  // the one that dy starts with. The last is `image.channels` - 1.
  Param<Index> counters;       // where `starts` has two zeroed counts of `hot`, past the cells
  Param<Index> most_hot;
};

// A thread's channels of one pixel: UNROLL packs, `step` channels apart.
template <class S, class W> struct Share {
  using Index = typename S::Index;
  using Real = typename S::Real;
  static constexpr int COUNT = W::UNROLL * W::PACK, RUNS = Run<S>::COUNT;
  const GatherParams<S>& p;
  OutputPoint<S::RANK, Index> pixel;
  Index first, step;

  __device__ static Share of_hot_pixel(const GatherParams<S>& p, Index cell, Index first) {
    OutputPoint<S::RANK, Index> pixel = {cell};
#pragma unroll
    for (int a = S::RANK - 1; a >= 0; --a) pixel.at[a] = p.tiling.extent[a].split(pixel.image);
    return {p, pixel, p.first_channel + first, W::PACK};
  }

  __device__ Index cell() const { return p.cells.offset(pixel); }

  __device__ bool has(int u) const { return W::ONE_ROUND || first + u * step < p.image.channels; }

  __device__ Run<S> run(int number) const { return {number, pixel, p.image, p.cells, p.starts}; }

  // Whether the entry touches the pixel. If so, it gives the weight and dy.
  __device__ bool read(const Entry<S>& entry, Real& weight, Real (&dy)[COUNT]) const {
    const Index stride = W::PACK > 1 ? 1 : p.dy_channel_stride.value;
    const typename S::Value* from = p.dy + (entry.offset + (first - p.first_channel) * stride);
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u)
      load_or_zero<W::PACK>(dy + u * W::PACK, from + u * step * stride, has(u));
    return touches<W>(entry, pixel, p.image, weight);
  }

  __device__ void write(const Real (&sums)[COUNT]) const {
    constexpr int STORED = W::PACKED_Y ? W::PACK : 1;
    typename S::Value* to = p.dx + p.dx_strides.offset(pixel);
#pragma unroll
    for (int i = 0; i < COUNT; i += STORED) {
      const Index channel = first + i / W::PACK * step + i % W::PACK;
      if (has(i / W::PACK)) store_sums<STORED>(to + channel * p.dx_strides.inner, sums + i);
    }
  }
};
