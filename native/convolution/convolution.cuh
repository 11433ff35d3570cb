// What the depthwise kernels share. A convolution relates a coarse array and a fine one:
//   fine index = coarse index * stride + tap * dilation - low
// It expands (the transposed convolution), contracts (its adjoint) or correlates (the weight's
// gradient). There are always three spatial axes here, the missing ones of size 1.
#pragma once
#include "common/tiling.cuh"

enum { DEPTH, HEIGHT, WIDTH };

template <class Index> struct ConvAxis {
  Param<Index> coarse, fine, kernel, dilation, low;
  Divisor<Index> stride;
};

template <class T, class Index> struct ConvParams {
  T *coarse, *fine;
  const T *weight, *bias;  // bias may be null
  Sum<T>* partial_sums;    // where a further launch makes the result
  ConvAxis<Index> axes[3];
  Strides<3, Index> coarse_strides, fine_strides;
  Strides<3, Index> weight_strides;  // `image` steps coarse channels, `inner` a group's fine ones
  Param<Index> threads;
};

// The taps that one phase of an axis has: COUNT, or one fewer for some phases if the stride does
// not divide the kernel. A missing tap must be skipped, since a zero weight could meet an infinity.
template <int COUNT_, bool RAGGED> struct Taps {
  static constexpr int COUNT = COUNT_;

  template <class Index>
  __device__ static bool has(int j, Index first, const ConvAxis<Index>& axis) {
    return !RAGGED || j < COUNT - 1 || first + j * axis.stride.value < axis.kernel;
  }
};

template <class Index> __device__ inline Index global_thread() {
  return block_index<Index>() * blockDim.x + threadIdx.x;
}

template <class Strip, class T>
__device__ inline void load_bias(Sum<T> (&to)[Strip::SIZE], const T* bias, const Strip& strip) {
#pragma unroll
  for (int v = 0; v < Strip::SIZE; ++v) to[v] = 0;
  if (!bias) return;
#pragma unroll
  for (int v = 0; v < Strip::SIZE; ++v) to[v] = convert<Sum<T>>(load(bias + strip.channel(v)));
}
