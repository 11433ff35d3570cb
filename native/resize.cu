// Nearest resize and its gradient. Both gather, by way of a table for each spatial axis.
//
// One axis without a table is the layers. A thread works out where its ITEMS places among the other
// axes read from, once, and then does the same places in each of its block's layers, LAYERS at a
// time. A block takes ITEMS consecutive runs of MAX_THREADS places. No array is empty.
#include "tiling.cuh"

template <class Index> struct ResizeAxis {
  Divisor<Index> count;  // of the target
  Word<Index> from, to;  // strides, in elements
  Word<Index> table;     // where its entries start
};

// Bit a of TABLED says that axis a has a table.
template <class T, class Index, int AXES, int TABLED> struct ResizeParams {
  const T* from;
  T* to;
  const Index* tables;
  Word<Index> blocks, places, layers, block_layers, from_layer, to_layer;
  Divisor<Index> place_blocks;
  ResizeAxis<Index> axes[AXES];  // the fastest first

  __device__ static constexpr bool has_table(int a) { return TABLED >> a & 1; }

  __device__ Index entry(int a, Index at) const {
    return has_table(a) ? load(tables + (axes[a].table + at)) : at;
  }

  // Splits a place into its index on each axis, and gives its offset in the target.
  __device__ Index locate(Index place, Index (&at)[AXES]) const {
    Index offset = 0;
#pragma unroll
    for (int a = 0; a < AXES; ++a) {
      at[a] = a == AXES - 1 ? place : axes[a].count.split(place);
      offset += at[a] * axes[a].to;
    }
    return offset;
  }
};

// A block's layers, and a thread's first place.
template <class Index, int ITEMS> struct Share {
  Index first_layer, end_layer, first_place;

  template <class Params> __device__ explicit Share(const Params& p) {
    Index block = block_index<Index>();
    first_place = p.place_blocks.split(block) * (ITEMS * MAX_THREADS) + threadIdx.x;
    first_layer = block * p.block_layers;
    end_layer = lesser<Index>(first_layer + p.block_layers, p.layers);
  }
};

// A table holds the source index of each target index. A place is a pack of PACK elements that are
// consecutive in the target; with IN_ROW they differ on the first axis alone.
template <class T, class Index, int AXES, int TABLED, int ITEMS, int LAYERS, int PACK, bool IN_ROW>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    resize_forward(const ResizeParams<T, Index, AXES, TABLED> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const Share<Index, ITEMS> share(p);
  Index from[ITEMS][PACK] = {}, to[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    const Index first = lesser<Index>(share.first_place + i * MAX_THREADS, p.places - 1) * PACK;
    Index at[AXES];
    to[i] = p.locate(first, at);
#pragma unroll
    for (int e = 0; e < PACK; ++e) {
      if (e > 0 && IN_ROW) ++at[0];
      if (e > 0 && !IN_ROW) p.locate(first + e, at);
#pragma unroll
      for (int a = 0; a < AXES; ++a) from[i][e] += p.entry(a, at[a]) * p.axes[a].from;
    }
  }
#pragma unroll 1
  for (Index layer = share.first_layer; layer < share.end_layer; layer += LAYERS) {
    T values[LAYERS][ITEMS][PACK];
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
      const T* source = p.from + lesser<Index>(layer + l, share.end_layer - 1) * p.from_layer;
#pragma unroll
      for (int e = 0; e < ITEMS * PACK; ++e)
        values[l][e / PACK][e % PACK] = load(source + from[e / PACK][e % PACK]);
    }
#pragma unroll
    for (int n = 0; n < LAYERS * ITEMS; ++n) {
      const int l = n / ITEMS, i = n % ITEMS;
      if (layer + l < share.end_layer && share.first_place + i * MAX_THREADS < p.places)
        Pack<T, PACK>::of(values[l][i]).store(p.to + ((layer + l) * p.to_layer + to[i]));
    }
  }
}

// Adds the box of source elements from axis AXIS down, in each of the layers.
template <int AXIS, int WIDE, class Params, class T, class Index, int AXES, int LAYERS, int PACK>
__device__ inline void add_box(const Params& p, const T* (&layers)[LAYERS], Index offset,
                               const Index (&begin)[AXES], const Index (&end)[AXES],
                               Sum<T> (&sums)[LAYERS][PACK]) {
  if constexpr (AXIS < 0) {
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
      const auto pack = Pack<T, PACK * WIDE>::load(layers[l] + offset);
#pragma unroll
      for (int e = 0; e < PACK * WIDE; ++e)
        sums[l][e / WIDE] = multiply_add(Sum<T>(1), convert<Sum<T>>(pack[e]), sums[l][e / WIDE]);
    }
  } else if constexpr (Params::has_table(AXIS)) {
#pragma unroll 2
    for (Index at = begin[AXIS]; at < end[AXIS]; ++at)
      add_box<AXIS - 1, WIDE>(p, layers, offset + at * p.axes[AXIS].from, begin, end, sums);
  } else {
    add_box<AXIS - 1, WIDE>(p, layers, offset + begin[AXIS] * p.axes[AXIS].from, begin, end, sums);
  }
}

// Entries i and i + 1 of a table bound the source indices that target index i sums. A place is a
// pack of PACK elements along the first axis, which then has no table: each element sums WIDE
// adjacent source elements there. A block has at most LAYERS layers.
template <class T, class Index, int AXES, int TABLED, int LAYERS, int PACK, int WIDE>
__global__ void __launch_bounds__(MAX_THREADS)
    resize_backward(const ResizeParams<T, Index, AXES, TABLED> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const Share<Index, 1> share(p);
  if (share.first_place >= p.places) return;
  Index at[AXES], begin[AXES], end[AXES];
  const Index to = p.locate(share.first_place * PACK, at);
#pragma unroll
  for (int a = 0; a < AXES; ++a) {
    begin[a] = p.entry(a, at[a]);
    end[a] = p.entry(a, at[a] + 1);
  }
  const T* layers[LAYERS];
#pragma unroll
  for (int l = 0; l < LAYERS; ++l)
    layers[l] = p.from + lesser<Index>(share.first_layer + l, share.end_layer - 1) * p.from_layer;
  Sum<T> sums[LAYERS][PACK] = {};
  add_box<AXES - 1, WIDE>(p, layers, Index(0), begin, end, sums);
#pragma unroll
  for (int l = 0; l < LAYERS; ++l)
    if (share.first_layer + l < share.end_layer)
      store_sums<PACK>(p.to + ((share.first_layer + l) * p.to_layer + to), sums[l]);
}
