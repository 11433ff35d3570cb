// Copies between arrays of one shape and any strides. `copy` and `transpose` can convert the type.
// The arrays are not empty and do not overlap.
#include "tiling.cuh"

constexpr int TRANSPOSE_TILE = 32;

template <class Index> struct CopyAxis {
  Divisor<Index> count;
  Word<Index> from, to;  // strides, in elements
};

template <class From, class To, class Index, int AXES> struct CopyParams {
  const From* from_base;
  To* to_base;
  Word<int64> from_start, to_start;  // the first elements
  Word<Index> blocks, count;         // `count` is the product of the axes' counts
  CopyAxis<Index> axes[AXES];        // the fastest first

  __device__ const From* from() const { return from_base + from_start; }
  __device__ To* to() const { return to_base + to_start; }

  // Moves two offsets on to item `index` of the axes from `first` on.
  __device__ void advance(Index index, int first, Index& from_offset, Index& to_offset) const {
#pragma unroll
    for (int a = first; a < AXES; ++a) {
      const Index at = a == AXES - 1 ? index : axes[a].count.split(index);
      from_offset += at * axes[a].from;
      to_offset += at * axes[a].to;
    }
  }
};

// A thread's share of the items, when a block takes ITEMS consecutive runs of MAX_THREADS.
// An item past the end is not live, and repeats the last.
template <class Index, int ITEMS> struct Items {
  Index from[ITEMS] = {}, to[ITEMS] = {};
  bool live[ITEMS];

  template <class Params> __device__ explicit Items(const Params& p) {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      const Index item = (block_index<Index>() * ITEMS + i) * MAX_THREADS + threadIdx.x;
      p.advance(lesser<Index>(item, p.count - 1), 0, from[i], to[i]);
      live[i] = item < p.count;
    }
  }
};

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
// (TRANSPOSE_TILE, MAX_THREADS / TRANSPOSE_TILE) threads turns one square tile in shared memory.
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

// For one side that interleaves a few STREAMS element by element, and another that keeps them
// apart. An item is a pack from each stream, or STREAMS consecutive packs of the interleaved side.
template <class T, class Index, int AXES, int STREAMS> struct StreamParams {
  CopyParams<T, T, Index, AXES> copy;
  Word<Index> stream[STREAMS];  // offsets on the side that keeps them apart
};

// Neighbouring threads' loads are STREAMS packs apart, which the L1 cache makes up for.
template <class T, class Index, int AXES, int ITEMS, int STREAMS, int PACK>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    deinterleave(const StreamParams<T, Index, AXES, STREAMS> s) {
  const auto& p = s.copy;
  if (is_spare_block<Index>(p.blocks)) return;
  const Items<Index, ITEMS> items(p);
  Pack<T, PACK> run[ITEMS][STREAMS];
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i)
    run[i / STREAMS][i % STREAMS] =
        Pack<T, PACK>::load(p.from() + items.from[i / STREAMS] + i % STREAMS * PACK);
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i) {
    const int item = i / STREAMS, stream = i % STREAMS;
    T values[PACK];
#pragma unroll
    for (int e = 0; e < PACK; ++e)
      values[e] = run[item][(e * STREAMS + stream) / PACK][(e * STREAMS + stream) % PACK];
    if (items.live[item])
      Pack<T, PACK>::of(values).store(p.to() + (items.to[item] + s.stream[stream]));
  }
}

// Stores that far apart would each fill part of a sector, so the packs change hands in shared
// memory.
template <class T, class Index, int AXES, int ITEMS, int STREAMS, int PACK>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    interleave(const StreamParams<T, Index, AXES, STREAMS> s) {
  __shared__ Pack<T, PACK> runs[ITEMS * MAX_THREADS]
                               [STREAMS | 1];  // an odd pitch spreads the banks
  __shared__ Index targets[ITEMS * MAX_THREADS];
  const auto& p = s.copy;
  if (is_spare_block<Index>(p.blocks)) return;
  const Items<Index, ITEMS> items(p);
  Pack<T, PACK> packs[ITEMS][STREAMS];
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i)
    packs[i / STREAMS][i % STREAMS] =
        Pack<T, PACK>::load(p.from() + (items.from[i / STREAMS] + s.stream[i % STREAMS]));
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i) {
    const int item = i / STREAMS, k = i % STREAMS, owner = item * MAX_THREADS + threadIdx.x;
    T values[PACK];
#pragma unroll
    for (int e = 0; e < PACK; ++e)
      values[e] = packs[item][(k * PACK + e) % STREAMS][(k * PACK + e) / STREAMS];
    runs[owner][k] = Pack<T, PACK>::of(values);
    if (k == 0) targets[owner] = items.to[item];
  }
  __syncthreads();
  const Index live = p.count - block_index<Index>() * (ITEMS * MAX_THREADS);
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i) {
    const uint32 pack = i * MAX_THREADS + threadIdx.x, owner = pack / STREAMS, k = pack % STREAMS;
    if (Index(owner) < live) runs[owner][k].store(p.to() + (targets[owner] + Index(k * PACK)));
  }
}
