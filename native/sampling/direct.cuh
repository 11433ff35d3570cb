// The sampler, reading x where it is.
//
// Threads are laid out as Tile describes. A thread finds the taps of its outputs once, then walks
// its lane's share of the block's chunk of channels. Each round issues all of its loads before its
// first store, which is what keeps enough bytes in flight. Most warps are away from the edges, and
// take a path with no padding and no predicates. Those with scattered points read in columns.
//
// Blocks are whole warps. With UNROLL > 1, a round of UNROLL * PACK * blockDim.x channels divides
// both the chunk and the channel count.
#pragma once
#include "sampling/columns.cuh"

template <class W, class Value, class Index>
__device__ inline void write(Value* to, Index channel_stride, Pack<Value, W::PACK> pixel) {
  if constexpr (W::PACKED_Y) {
    pixel.store(to);
  } else {
#pragma unroll
    for (int c = 0; c < W::PACK; ++c) store(to + c * channel_stride, pixel[c]);
  }
}

// This lane's share of a chunk of channels, at COUNT points.
template <int COUNT, bool READS, class S, class W, class Index>
__device__ inline void sample_chunk(const Point<S, W>* points,
                                    const OutputPoint<S::RANK, Index>* outputs, Index chunk,
                                    const ForwardParams<S>& p) {
  const Index first = chunk * p.chunk_channels + threadIdx.x * W::PACK, step = blockDim.x * W::PACK;
  const Index end = lesser<Index>((chunk + 1) * p.chunk_channels, p.image.channels);
  const Index x_step = step * p.image.strides.inner, y_step = step * p.y_strides.inner;
  const typename S::Value* from[COUNT];
  typename S::Value* to[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    from[i] =
        p.x + (points[i].corner(outputs[i].image, p.image.strides) + first * p.image.strides.inner);
    to[i] = p.y + (p.y_strides.offset(outputs[i]) + first * p.y_strides.inner);
  }
#pragma unroll 1
  for (Index channel = first; W::ONE_ROUND || channel < end; channel += W::UNROLL * step) {
    Pack<typename S::Value, W::PACK> pixels[W::UNROLL][COUNT];
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u) {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) {
        pixels[u][i] = READS ? sample(points[i], from[i], p) : constant(points[i], p);
        from[i] += x_step;
      }
    }
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u) {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) {
        write<W>(to[i], p.y_strides.inner.value, pixels[u][i]);
        to[i] += y_step;
      }
    }
    if (W::ONE_ROUND) break;
  }
}

// TOGETHER says that a thread has registers for a round of all its points.
template <bool TOGETHER, class S, class W>
__device__ inline void sample_directly(const OutputPoints<S, W>& own, const ForwardParams<S>& p) {
  if constexpr (IS_SAME<typename S::Filter, Linear> && W::PACK == 1 && S::Source::ANY_TILING) {
    if (blockDim.x == 1 && is_scattered(own)) {
#pragma unroll
      for (int i = 0; i < W::POINTS; ++i) sample_in_columns(own, i, p);
      return;
    }
  }
  Point<S, W> points[W::POINTS];
  if (TOGETHER && own.all_interior(p.image)) {
#pragma unroll
    for (int i = 0; i < W::POINTS; ++i) points[i].place_in_interior(own.positions[i]);
    sample_chunk<W::POINTS, true>(points, own.tile.outputs, own.tile.chunk, p);
    return;
  }
  // One point at a time, since the taps of several need more predicates than a thread has.
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    points[i].place(own.positions[i], p.image);
    if (!own.tile.outputs[i].live) continue;
    if (points[i].reads())
      sample_chunk<1, true>(points + i, own.tile.outputs + i, own.tile.chunk, p);
    else
      sample_chunk<1, false>(points + i, own.tile.outputs + i, own.tile.chunk, p);
  }
}
