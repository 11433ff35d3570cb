// Moves boxes of an image between global and shared memory, for the tiled depthwise kernels.
//
// A box keeps the image's type and order. A planar box is (channels, layers, rows, columns), and an
// interleaved one is (layers, rows, columns, WARP channels). Its layers and rows may be spaced
// apart in the image. The *run* is the axis that is contiguous in both memories.
//
// A thread takes one place in the run and goes down the rows, so that it finds that place only
// once. Where there are fewer places than threads, the rows are shared out several `ways`.
#pragma once
#include "common/reduce.cuh"
#include "convolution/convolution.cuh"

template <class T> constexpr int CHUNK = 16 / sizeof(T);  // elements in the widest access

template <class Index> struct Corner {
  Index image, channel, at[3];
};

template <class Index> struct Box {
  Strides<3, Index> strides;  // these three describe the image
  Param<Index> channels, size[3];
  Param<Index> spacing[2];
  Param<int> channel_pitch, pitch[2];  // in shared memory
  Divisor<int> columns, ways, layers;  // a planar box counts its columns in units
  Param<int> rows, items;
};

// The part of a box that one thread moves: UNIT elements of the run, in every `ways`-th row.
template <class Index, bool INTERLEAVED, int UNIT> struct Column {
  const Box<Index>& box;
  int row, place;
  Index y, along, offset;
  bool is_inside;  // on the axes other than the height and the run

  __device__ Column(const Box<Index>& own, const Corner<Index>& corner, int item) : box(own) {
    constexpr uint32 UNITS = INTERLEAVED ? WARP / UNIT : 1;
    int rest = item / UNITS;
    const int column = box.columns.split(rest) * (INTERLEAVED ? 1 : UNIT);
    row = box.ways.split(rest);
    const int layer = box.layers.split(rest), lane = INTERLEAVED ? item % UNITS * UNIT : rest;
    place = layer * box.pitch[DEPTH] + row * box.pitch[HEIGHT] +
            (INTERLEAVED ? column * WARP + lane : column + lane * box.channel_pitch);

    const Index z = corner.at[DEPTH] + layer * box.spacing[DEPTH], x = corner.at[WIDTH] + column;
    const Index channel = corner.channel + lane;
    y = corner.at[HEIGHT] + row * box.spacing[HEIGHT];
    along = INTERLEAVED ? channel : x;
    offset = box.strides.offset({corner.image, {z, y, 0}}) + along +
             (INTERLEAVED ? x * box.strides.axis[WIDTH] : channel * box.strides.inner);
    is_inside = is_index(z, box.size[DEPTH].value) &&
                (INTERLEAVED ? is_index(x, box.size[WIDTH].value) : channel < box.channels);
  }

  __device__ bool is_done() const { return row >= box.rows; }

  // Whether element i of the unit is in the image.
  __device__ bool has(int i) const {
    const Index length = INTERLEAVED ? box.channels : box.size[WIDTH];
    return is_inside && is_index(y, box.size[HEIGHT].value) && is_index(along + i, length);
  }

  __device__ void next_row() {
    const Index rows = box.ways.value * box.spacing[HEIGHT];
    row += box.ways.value;
    place += box.ways.value * box.pitch[HEIGHT];
    y += rows;
    offset += rows * box.strides.axis[HEIGHT];
  }
};

// Several rows' loads are under way before the first is stored.
template <int PACK, class T, class Own>
__device__ inline void load_through_registers(T* shared, const T* image, Own column) {
  constexpr int BATCH = 4, PACKS = CHUNK<T> / PACK;
  for (Own stored = column; !stored.is_done();) {
    Pack<T, PACK> packs[BATCH][PACKS] = {};
#pragma unroll
    for (int b = 0; b < BATCH; ++b, column.next_row()) {
#pragma unroll
      for (int i = 0; i < PACKS; ++i)
        if (!column.is_done() && column.has(i * PACK))
          packs[b][i] = Pack<T, PACK>::load(image + column.offset + i * PACK);
    }
#pragma unroll
    for (int b = 0; b < BATCH; ++b, stored.next_row()) {
      uint4 chunk;
      memcpy(&chunk, packs[b], sizeof chunk);
      if (!stored.is_done()) *reinterpret_cast<uint4*>(shared + stored.place) = chunk;
    }
  }
}

// How an image is accessed. The run's length and a box's start in it are multiples of PACK.
// IS_ASYNC needs sm_80, and packs of 4 bytes or more.
template <bool INTERLEAVED, int PACK, bool IS_ASYNC> struct Access {
  // What is outside the image becomes zeros. `finish_loads` must follow.
  template <class T, class Index>
  __device__ static void load(T* shared, const T* image, const Box<Index>& box,
                              const Corner<Index>& corner) {
#pragma unroll 1
    for (int item = threadIdx.x; item < box.items; item += blockDim.x) {
      Column<Index, INTERLEAVED, CHUNK<T>> column(box, corner, item);
      if constexpr (IS_ASYNC) {
#pragma unroll 2
        for (; !column.is_done(); column.next_row()) {
#pragma unroll
          for (int i = 0; i < CHUNK<T>; i += PACK)
            start_copy_or_zero<PACK * sizeof(T)>(shared + column.place + i,
                                                 image + column.offset + i, column.has(i));
        }
      } else {
        load_through_registers<PACK>(shared, image, column);
      }
    }
  }

  __device__ static void finish_loads() { finish_copies<IS_ASYNC>(); }

  // Neighbouring threads take neighbouring packs, so that they write whole sectors.
  template <class T, class Index>
  __device__ static void store(const T* shared, T* image, const Box<Index>& box,
                               const Corner<Index>& corner) {
#pragma unroll 1
    for (int item = threadIdx.x; item < box.items; item += blockDim.x) {
      Column<Index, INTERLEAVED, PACK> column(box, corner, item);
#pragma unroll 2
      for (; !column.is_done(); column.next_row())
        if (column.has(0))
          reinterpret_cast<const Pack<T, PACK>*>(shared + column.place)
              ->store(image + column.offset);
    }
  }
};
