// y = x sampled at the positions that a grid or a matrix gives.
//
// Threads are laid out as Tile describes. A thread finds the taps of its sites once, then walks its
// lane's share of the block's chunk of channels. Each round issues all of its loads before its
// first store, which is what keeps enough bytes in flight. Most warps are away from the edges, and
// take a path with no padding and no predicates.
//
// Blocks are whole warps. No array is empty, and y overlaps nothing. With UNROLL > 1, a round of
// UNROLL * PACK * blockDim.x channels divides both the chunk and the channel count.
#include "sampler.cuh"

template <class S> struct ForwardParams {
  const typename S::Value* x;
  const typename S::Source::Stored* coordinates;
  typename S::Value* y;
  Tiling<S::RANK, typename S::Index> tiling;
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, typename S::Index> y_strides;
  Word<typename S::Index> chunk_channels;  // a multiple of the pack
  Word<typename S::Value> undefined;       // what a NaN position gives
};

template <class S, class W>
__device__ inline auto sample(const Point<S, W>& point, const typename S::Value* corner,
                              const ForwardParams<S>& p) {
  using Pixel = typename Point<S, W>::Pixel;
  Pixel pixel;
  if constexpr (S::MODE == Mode::nearest) {
    pixel = point.nearest({corner}, p.image);
  } else {
    const auto sum = point.interpolate({corner}, p.image);
    typename S::Value values[W::PACK];
#pragma unroll
    for (int c = 0; c < W::PACK; ++c) values[c] = convert<typename S::Value>(sum.at[c]);
    pixel = Pixel::of(values);
  }
  const Pixel constant = Pixel::repeat(point.undefined ? p.undefined : p.image.fill);
  return point.undefined || point.outside ? constant : pixel;
}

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
template <int COUNT, class S, class W, class Index>
__device__ inline void sample_chunk(const Point<S, W>* points, const Site<S::RANK, Index>* sites,
                                    Index chunk, const ForwardParams<S>& p) {
  const Index first = chunk * p.chunk_channels + threadIdx.x * W::PACK, step = blockDim.x * W::PACK;
  const Index end = lesser<Index>((chunk + 1) * p.chunk_channels, p.image.channels);
  const Index x_step = step * p.image.strides.inner, y_step = step * p.y_strides.inner;
  const typename S::Value* from[COUNT];
  typename S::Value* to[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    from[i] =
        p.x + (points[i].corner(sites[i].image, p.image.strides) + first * p.image.strides.inner);
    to[i] = p.y + (p.y_strides.offset(sites[i]) + first * p.y_strides.inner);
  }
#pragma unroll 1
  for (Index channel = first; W::ONE_ROUND || channel < end; channel += W::UNROLL * step) {
    Pack<typename S::Value, W::PACK> pixels[W::UNROLL][COUNT];
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u) {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) {
        pixels[u][i] = sample(points[i], from[i], p);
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

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) sample_forward(const ForwardParams<S> p) {
  if (is_spare_block<typename S::Index>(p.tiling.blocks)) return;
  const Sites<S, W> own(p);
  Point<S, W> points[W::POINTS];
  if (own.all_interior(p.image)) {
#pragma unroll
    for (int i = 0; i < W::POINTS; ++i) points[i].place_in_interior(own.positions[i]);
    sample_chunk<W::POINTS>(points, own.tile.sites, own.tile.chunk, p);
    return;
  }
  // One point at a time, since the taps of several need more predicates than a thread has.
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    points[i].place(own.positions[i], p.image);
    if (own.tile.sites[i].live) sample_chunk<1>(points + i, own.tile.sites + i, own.tile.chunk, p);
  }
}
