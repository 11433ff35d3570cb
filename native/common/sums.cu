// One stage of a sum per channel over a dense array, in a fixed order. Each gives a (parts,
// channels) array, which is the result if there is one part, and else the input of sum_columns.
#include "common/reduce.cuh"

template <class From, class To, class Index> struct SumParams {
  const From* from;
  To* to;
  Param<Index> blocks, parts;
  Param<Index> count;     // of the rows, or of a channel's packs
  Param<Index> width;     // the channels
  Divisor<Index> across;  // blocks per part
  Divisor<Index> plane;   // packs per channel and image
};

template <class From, int PACK>
__device__ inline void accumulate(Sum<From> (&sums)[PACK], const From* from) {
  const auto pack = Pack<From, PACK>::load(from);
#pragma unroll
  for (int c = 0; c < PACK; ++c) sums[c] += convert<Sum<From>>(pack[c]);
}

// From (images, channels, plane). A block of whole warps takes one part of one channel.
template <class From, class To, class Index, int PACK>
__global__ void __launch_bounds__(MAX_THREADS) sum_planes(const SumParams<From, To, Index> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  Index part = block_index<Index>();
  const Index channel = p.across.split(part);
  Sum<From> sums[PACK] = {}, own[1] = {};
#pragma unroll 4
  for (int64 i = part * blockDim.x + threadIdx.x; i < p.count; i += p.parts * blockDim.x) {
    Index image = i;
    const Index pack = p.plane.split(image);
    accumulate(sums, p.from + ((image * p.width + channel) * p.plane.value + pack) * PACK);
  }
#pragma unroll
  for (int c = 0; c < PACK; ++c) own[0] += sums[c];
  const auto sum = sum_over_block(own);
  if (threadIdx.x == 0) p.to[part * p.width + channel] = convert<To>(sum);
}

// From (rows, channels). threadIdx.x runs along the packs of a row and threadIdx.y, a power of two,
// down the rows of one part.
template <class From, class To, class Index, int PACK>
__global__ void __launch_bounds__(MAX_THREADS) sum_columns(const SumParams<From, To, Index> p) {
  __shared__ Sum<From> shared[PACK][MAX_THREADS];
  if (is_spare_block<Index>(p.blocks)) return;
  Index part = block_index<Index>();
  const Index column = (p.across.split(part) * blockDim.x + threadIdx.x) * PACK;
  Sum<From> sums[PACK] = {};
  if (column < p.width) {
#pragma unroll 4
    for (int64 row = part * blockDim.y + threadIdx.y; row < p.count; row += p.parts * blockDim.y)
      accumulate(sums, p.from + (Index(row) * p.width + column));
  }
  for (int half = blockDim.y / 2; half > 0; half /= 2) {
#pragma unroll
    for (int c = 0; c < PACK; ++c)
      if (threadIdx.y / half == 1) shared[c][thread_index()] = sums[c];
    __syncthreads();
#pragma unroll
    for (int c = 0; c < PACK; ++c)
      if (threadIdx.y < half) sums[c] += shared[c][thread_index() + half * blockDim.x];
  }
#pragma unroll
  for (int c = 0; c < PACK; ++c)
    if (threadIdx.y == 0 && column < p.width)
      p.to[part * p.width + column + c] = convert<To>(sums[c]);
}

template <class From, class To, class Index> struct FoldParams {
  const From* from;
  To* to;
  Param<Index> count;  // of the results
  Divisor<Index> width;
};

// From (parts, FOLD, channels), with a thread for each result.
template <class From, class To, class Index, int FOLD>
__global__ void __launch_bounds__(MAX_THREADS) sum_folds(const FoldParams<From, To, Index> p) {
  const Index result = block_index<Index>() * MAX_THREADS + threadIdx.x;
  if (result >= p.count) return;
  Index part = result;
  const Index channel = p.width.split(part);
  Sum<From> sum[1] = {};
#pragma unroll
  for (int k = 0; k < FOLD; ++k)
    accumulate(sum, p.from + ((part * FOLD + k) * p.width.value + channel));
  p.to[result] = convert<To>(sum[0]);
}
