// The fine image from each coarse pixel's products with every tap, plus a bias.
//
// Threads are laid over the fine pixels as Tile describes, and each takes CHANNELS channels,
// blockDim.x apart. At most TAPS taps of an axis reach one pixel. There is no dilation.
#include "common/tiling.cuh"

constexpr int AXES = 3;

template <class Index> struct OverlapAxis {
  Divisor<Index> stride;
  Param<Index> low, coarse, kernel;
  Param<Index> pixel_stride, tap_stride;  // of the products
};

template <class T, class Product, class Index> struct OverlapParams {
  const Product* products;
  const T* bias;  // may be null
  T* fine;
  Tiling<AXES, Index> tiling;
  Strides<AXES, Index> fine_strides;
  OverlapAxis<Index> axes[AXES];
  Param<Index> first_image, channels;
  Param<Index> image_stride, channel_stride;  // of the products
};

// The terms that reach one place on an axis.
template <int TAPS, class Index> struct Terms {
  Index offset[TAPS];
  bool exists[TAPS];

  __device__ Terms(Index at, const OverlapAxis<Index>& axis) {
    Index last = at + axis.low;
    const Index phase = axis.stride.split(last);
#pragma unroll
    for (int k = 0; k < TAPS; ++k) {
      const Index pixel = last - k, tap = phase + k * axis.stride.value;
      exists[k] = is_index(pixel, axis.coarse) && tap < axis.kernel;
      offset[k] = exists[k] ? pixel * axis.pixel_stride + tap * axis.tap_stride : 0;
    }
  }
};

template <class T, class Product, class Index, int CHANNELS, int DEEP, int TALL, int WIDE>
__global__ void __launch_bounds__(MAX_THREADS)
    overlap_add(const OverlapParams<T, Product, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const Tile<AXES, Index, 1, true> tile(p.tiling);
  const auto& pixel = tile.outputs[0];
  const Terms<DEEP, Index> z(pixel.at[0], p.axes[0]);
  const Terms<TALL, Index> y(pixel.at[1], p.axes[1]);
  const Terms<WIDE, Index> x(pixel.at[2], p.axes[2]);
  const Index first = tile.chunk * CHANNELS * blockDim.x + threadIdx.x;

  Sum<T> sums[CHANNELS];
#pragma unroll
  for (int c = 0; c < CHANNELS; ++c) {
    const Index channel = lesser<Index>(first + c * blockDim.x, p.channels - 1);
    const Product* from = p.products + (pixel.image * p.image_stride + channel * p.channel_stride);
    sums[c] = p.bias ? convert<Sum<T>>(load(p.bias + channel)) : 0;
#pragma unroll
    for (int term = 0; term < DEEP * TALL * WIDE; ++term) {
      const int i = term / (TALL * WIDE), j = term / WIDE % TALL, k = term % WIDE;
      Sum<T> product;
      load_or_zero<1>(&product, from + (z.offset[i] + y.offset[j] + x.offset[k]),
                      z.exists[i] && y.exists[j] && x.exists[k]);
      sums[c] = multiply_add(Sum<T>(1), product, sums[c]);
    }
  }
  T* to = p.fine + (p.first_image * p.fine_strides.image + p.fine_strides.offset(pixel));
#pragma unroll
  for (int c = 0; c < CHANNELS; ++c) {
    const Index channel = first + c * blockDim.x;
    if (pixel.live && channel < p.channels)
      store(to + channel * p.fine_strides.inner, convert<T>(sums[c]));
  }
}
