// Nearest resize and its gradient. Both gather, by way of an index map for each spatial axis.
//
// One axis without a map is the layers. A thread works out where its ITEMS places among the other
// axes read from, once, and then does the same places in each of its block's layers, LAYERS at a
// time. A block takes ITEMS consecutive runs of MAX_THREADS places. No array is empty.
#include "common/long_sums.cuh"
#include "common/tiling.cuh"
#include "nearest/index_map.cuh"

template <class Index> struct ResizeAxis {
  Divisor<Index> count;   // of the target
  Param<Index> from, to;  // strides, in elements
  IndexMap<Index> map;
};

// Digit a of MAPS, in base 4, is the MapKind of axis a.
template <class T, class Index, int AXES, int MAPS> struct ResizeParams {
  const T* from;
  T* to;
  Param<Index> blocks, places, layers, block_layers, from_layer, to_layer;
  Divisor<Index> place_blocks;
  ResizeAxis<Index> axes[AXES];  // the fastest first

  __device__ static constexpr MapKind kind(int a) { return MapKind(MAPS / power(4, a) % 4); }

  __device__ static constexpr bool is_first_mapped(int a) {
    return kind(a) != UNMAPPED && MAPS % power(4, a) == 0;
  }

  // The offset in the source that the target reads at these indices, from axis A on.
  template <int A = 0> __device__ Index source_offset(const Index (&at)[AXES]) const {
    if constexpr (A == AXES)
      return 0;
    else
      return axes[A].map.template source<kind(A)>(at[A]) * axes[A].from + source_offset<A + 1>(at);
  }

  // The box of a gradient's source that the target sums at these indices, from axis A on.
  template <int A = 0>
  __device__ void find_box(const Index (&at)[AXES], Index* begin, Index* end) const {
    axes[A].map.template readers<kind(A)>(at[A], begin[A], end[A]);
    if constexpr (A + 1 < AXES) find_box<A + 1>(at, begin, end);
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

template <int REPEAT, class T, class Index, int PACK>
__device__ inline void gather(T (&values)[PACK], const T* source, const Index (&offsets)[PACK]) {
  if constexpr (REPEAT > 0) {
    const auto pack = Pack<T, PACK / REPEAT>::load(source + offsets[0]);
#pragma unroll
    for (int e = 0; e < PACK; ++e) values[e] = pack[e / REPEAT];
  } else {
#pragma unroll
    for (int e = 0; e < PACK; ++e) values[e] = load(source + offsets[e]);
  }
}

// A place is a pack of PACK elements that are consecutive in the target; with IN_ROW they differ on
// the first axis alone. With REPEAT > 0 they are an aligned pack of the source, each element that
// many times.
template <class T, class Index, int AXES, int MAPS, int ITEMS, int LAYERS, int PACK, bool IN_ROW,
          int REPEAT>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    resize_forward(const ResizeParams<T, Index, AXES, MAPS> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const Share<Index, ITEMS> share(p);
  Index from[ITEMS][PACK], to[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    const Index first = lesser<Index>(share.first_place + i * MAX_THREADS, p.places - 1) * PACK;
    Index at[AXES];
    to[i] = p.locate(first, at);
#pragma unroll
    for (int e = 0; e < PACK; ++e) {
      if (e > 0 && IN_ROW) ++at[0];
      if (e > 0 && !IN_ROW) p.locate(first + e, at);
      from[i][e] = p.source_offset(at);
    }
  }
#pragma unroll 1
  for (Index layer = share.first_layer; layer < share.end_layer; layer += LAYERS) {
    T values[LAYERS][ITEMS][PACK];
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
      const T* source = p.from + lesser<Index>(layer + l, share.end_layer - 1) * p.from_layer;
#pragma unroll
      for (int i = 0; i < ITEMS; ++i) gather<REPEAT>(values[l][i], source, from[i]);
    }
#pragma unroll
    for (int n = 0; n < LAYERS * ITEMS; ++n) {
      const int l = n / ITEMS, i = n % ITEMS;
      if (layer + l < share.end_layer && share.first_place + i * MAX_THREADS < p.places)
        Pack<T, PACK>::of(values[l][i]).store(p.to + ((layer + l) * p.to_layer + to[i]));
    }
  }
}

// Sums a box of source elements in each of a thread's layers. A thread loads LOADED elements at a
// time.
template <class Params, class T, class Index, int AXES, int LAYERS, int PACK, int WIDE, int LOADED,
          int TOGETHER, bool IS_LONG>
struct BoxSum {
  const Params& p;
  const T* layers[LAYERS];
  Index begin[AXES], end[AXES];
  Sum<T> sums[LAYERS][PACK];
  Totals<Sum<T>, PACK, IS_LONG> totals[LAYERS];
  uint32 terms;  // in each sum so far, modulo 2^32

  template <int STEP> __device__ void end_step() {
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) totals[l].template carry_if_due<STEP * WIDE>(sums[l], terms);
    terms += STEP * WIDE;
  }

  __device__ void add_elements(Index offset, bool exists) {
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
      Sum<T> values[PACK * WIDE];
#pragma unroll
      for (int e = 0; e < PACK * WIDE; e += LOADED)
        load_or_zero<LOADED>(values + e, layers[l] + offset + e, exists);
#pragma unroll
      for (int e = 0; e < PACK * WIDE; ++e)
        sums[l][e / WIDE] = multiply_add(Sum<T>(1), values[e], sums[l][e / WIDE]);
    }
  }

  // The innermost loop takes TOGETHER indices a step, so that it waits for memory once for them
  // all, even where some lanes have fewer than others.
  template <int AXIS = AXES - 1> __device__ void add(Index offset, bool exists) {
    if constexpr (AXIS < 0) {
      add_elements(offset, exists);
    } else if constexpr (Params::kind(AXIS) != UNMAPPED) {
      constexpr int STEP = Params::is_first_mapped(AXIS) ? TOGETHER : 1;
#pragma unroll 1
      for (Index at = begin[AXIS]; at < end[AXIS]; at += STEP) {
        add<AXIS - 1>(offset + at * p.axes[AXIS].from, exists);
#pragma unroll
        for (int k = 1; k < STEP; ++k)
          add<AXIS - 1>(offset + lesser<Index>(at + k, end[AXIS] - 1) * p.axes[AXIS].from,
                        at + k < end[AXIS]);
        if constexpr (Params::is_first_mapped(AXIS)) end_step<STEP>();
      }
    } else {
      add<AXIS - 1>(offset + begin[AXIS] * p.axes[AXIS].from, exists);
    }
  }
};

// Each target element sums the source elements that read it going forward. A place is a pack of
// PACK elements along the first axis, which then has no map: each element sums WIDE adjacent source
// elements there. A block has at most LAYERS layers.
template <class T, class Index, int AXES, int MAPS, int LAYERS, int PACK, int WIDE, int LOADED,
          int TOGETHER, bool IS_LONG>
__global__ void __launch_bounds__(MAX_THREADS)
    resize_backward(const ResizeParams<T, Index, AXES, MAPS> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const Share<Index, 1> share(p);
  if (share.first_place >= p.places) return;
  BoxSum<decltype(p), T, Index, AXES, LAYERS, PACK, WIDE, LOADED, TOGETHER, IS_LONG> box = {p};
  Index at[AXES];
  const Index to = p.locate(share.first_place * PACK, at);
  p.find_box(at, box.begin, box.end);
#pragma unroll
  for (int l = 0; l < LAYERS; ++l)
    box.layers[l] =
        p.from + lesser<Index>(share.first_layer + l, share.end_layer - 1) * p.from_layer;
  box.add(0, true);
#pragma unroll
  for (int l = 0; l < LAYERS; ++l) {
    box.totals[l].finish(box.sums[l]);
    if (share.first_layer + l < share.end_layer)
      store_sums<PACK>(p.to + ((share.first_layer + l) * p.to_layer + to), box.sums[l]);
  }
}
