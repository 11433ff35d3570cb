// What the sampler's forward kernels share. No array is empty, and y overlaps nothing.
#pragma once
#include "sampling/sampler.cuh"

template <class S> struct ForwardParams {
  const typename S::Value* x;
  const typename S::Source::Stored* coordinates;
  typename S::Value* y;
  Tiling<S::RANK, typename S::Index> tiling;
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, typename S::Index> y_strides;
  Param<typename S::Index> chunk_channels;  // a multiple of the pack
  Param<typename S::Value> undefined;       // what a NaN position gives
};

// The value of a point that does not read the image.
template <class S, class W>
__device__ inline auto constant(const Point<S, W>& point, const ForwardParams<S>& p) {
  return Point<S, W>::Pixel::repeat(point.undefined ? p.undefined : p.image.fill);
}

// The value of one that does. It is safe to call for any point.
template <class S, class W>
__device__ inline auto sample(const Point<S, W>& point, const typename S::Value* corner,
                              const ForwardParams<S>& p) {
  if constexpr (IS_SAME<typename S::Filter, Nearest>) {
    return point.nearest({corner}, p.image);
  } else {
    const auto sum = point.interpolate({corner}, p.image);
    typename S::Value values[W::PACK];
#pragma unroll
    for (int c = 0; c < W::PACK; ++c) values[c] = point.result(sum.at[c]);
    return Point<S, W>::Pixel::of(values);
  }
}
