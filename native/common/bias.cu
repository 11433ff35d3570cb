// Adds a bias to a dense image, in place.
//
// A block takes BIAS_PACKS consecutive runs of blockDim.x packs. Blocks go from the end of the
// image, which the convolution before has left in cache. PACK divides the image's size.
#include "common/tiling.cuh"

constexpr int BIAS_PACKS = 4;

// What a pack is known to hold.
enum class Run { one_channel, consecutive_channels, anything };

template <class T, class Index> struct BiasParams {
  T* image;
  const T* bias;
  Param<Index> blocks, packs;
  Divisor<Index> plane;  // the elements per channel and run: 1 for channels-last
  Divisor<Index> channels;

  __device__ Index channel(Index element) const {
    plane.split(element);
    return channels.split(element);
  }
};

// A channel for each value needs more registers than the compiler allows itself. 0 leaves it free.
template <class T, class Index, int PACK, Run RUN>
__global__ void __launch_bounds__(MAX_THREADS, RUN == Run::anything ? 4 : 0)
    add_bias(const BiasParams<T, Index> p) {
  using Values = Pack<T, PACK>;
  if (is_spare_block<Index>(p.blocks)) return;
  const Index first = (p.blocks - 1 - block_index<Index>()) * BIAS_PACKS * blockDim.x + threadIdx.x;
  Values* image = reinterpret_cast<Values*>(p.image);
  Values packs[BIAS_PACKS];
#pragma unroll
  for (int i = 0; i < BIAS_PACKS; ++i)
    if (first + i * Index(blockDim.x) < p.packs) packs[i] = image[first + i * blockDim.x];
#pragma unroll
  for (int i = 0; i < BIAS_PACKS; ++i) {
    const Index pack = first + i * blockDim.x;
    if (pack >= p.packs) break;
    const T* own = p.bias + p.channel(pack * PACK);
    const Values bias =
        RUN == Run::consecutive_channels ? Values::load(own) : Values::repeat(load(own));
    T sums[PACK];
#pragma unroll
    for (int c = 0; c < PACK; ++c) {
      const T term = RUN == Run::anything ? load(p.bias + p.channel(pack * PACK + c)) : bias[c];
      sums[c] =
          convert<T>(multiply_add(Sum<T>(1), convert<Sum<T>>(packs[i][c]), convert<Sum<T>>(term)));
    }
    image[pack] = Values::of(sums);
  }
}
