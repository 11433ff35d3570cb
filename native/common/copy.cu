// Copies between any strides, converting the type on the way.
#include "common/copy.cuh"

constexpr int TRANSPOSE_TILE = 32;

// Threads are laid out as Items describes, and an item is one element.
template <class From, class To, class Index, int AXES, int ITEMS>
__global__ void __launch_bounds__(MAX_THREADS) copy(const CopyParams<From, To, Index, AXES> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const Items<Index, ITEMS> items(p);
  From values[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) values[i] = load(p.from() + items.from[i]);
#pragma unroll
  for (int i = 0; i < ITEMS; ++i)
    if (items.live[i]) p.to()[items.to[i]] = convert<To>(values[i]);
}

template <class From, class To, class Index, int AXES> struct TransposeParams {
  CopyParams<From, To, Index, AXES> copy;
  Divisor<Index> tiles[2];
};

// For arrays whose fastest axes differ: axis 0 is the target's and axis 1 the source's. A block of
// (TRANSPOSE_TILE, MAX_THREADS / TRANSPOSE_TILE) threads transposes one square tile in shared
// memory.
template <class From, class To, class Index, int AXES>
__global__ void __launch_bounds__(MAX_THREADS)
    transpose(const TransposeParams<From, To, Index, AXES> t) {
  constexpr int ROWS = MAX_THREADS / TRANSPOSE_TILE;
  __shared__ From tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
  const auto& p = t.copy;
  if (is_spare_block<Index>(p.blocks)) return;
  Index rest = block_index<Index>(), source = 0, target = 0;
  const Index first0 = t.tiles[0].split(rest) * TRANSPOSE_TILE;
  const Index first1 = t.tiles[1].split(rest) * TRANSPOSE_TILE;
  const Index count0 = p.axes[0].count.value, count1 = p.axes[1].count.value;
  p.advance(rest, 2, source, target);
#pragma unroll
  for (int row = 0; row < TRANSPOSE_TILE; row += ROWS) {
    const Index i0 = lesser<Index>(first0 + row + threadIdx.y, count0 - 1);
    const Index i1 = lesser<Index>(first1 + threadIdx.x, count1 - 1);
    tile[row + threadIdx.y][threadIdx.x] =
        load(p.from() + (source + i0 * p.axes[0].from + i1 * p.axes[1].from));
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < TRANSPOSE_TILE; row += ROWS) {
    const Index i0 = first0 + threadIdx.x, i1 = first1 + row + threadIdx.y;
    if (i0 < count0 && i1 < count1)
      p.to()[target + i0 * p.axes[0].to + i1 * p.axes[1].to] =
          convert<To>(tile[threadIdx.x][row + threadIdx.y]);
  }
}
