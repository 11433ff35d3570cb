// A box of dx in shared memory. A block sums its points' taps there and adds the box to dx once,
// which takes a fraction of the atomics. The sums are plain float additions.
//
// A point's cell is the pixel of its first tap. Points of different cells never meet at the same
// tap, so they need only a barrier from one tap to the next. Of the points that share a cell, the
// first to arrive takes the others over from a linked list.
//
// Blocks are (1, MAX_THREADS), and all threads make every call. Axes are shorter than 2^24.
#pragma once
#include "sampling/box.cuh"
#include "sampling/sampler.cuh"

constexpr int QUAD = 4;          // floats in the widest atomic
constexpr int MAX_OVERFLOW = 3;  // times the capacity; a block that spreads wider gets no window

// Rows become whole quads. In 2-D their number is odd, which spreads a column over the banks.
template <int RANK> __device__ inline void align_to_quads(Box<RANK>& box) {
  box.align(QUAD);
  if (RANK == 2 && box.extent(1) % (2 * QUAD) == 0) box.high[1] += QUAD;
}

// Cuts off the margins, where a turned or sheared tile has the fewest points.
template <int RANK> __device__ inline void shrink_to(int cells, Box<RANK>& box) {
  while (box.volume() > cells) {
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      const int cut = a < RANK - 1 ? (box.extent(a) + 12) / 16 : box.extent(a) / 32 * QUAD;
      if (box.volume() > cells) box.low[a] += cut, box.high[a] -= cut;
    }
  }
}

// dx has CHANNELS planes, or one with the channels INTERLEAVED. The memory takes at most BYTES.
template <class S, class W, int CHANNELS, bool INTERLEAVED, int BYTES> struct Window {
  using Index = typename S::Index;
  using Taps = Point<S, W>;
  static constexpr int RANK = S::RANK, TAPS = S::TAPS;
  static constexpr int PLANES = INTERLEAVED ? 1 : CHANNELS, DEPTH = CHANNELS / PLANES;
  static constexpr int NOBODY = 0;  // the lists count threads from 1

  struct ListedPoint {
    float fraction[RANK], dy[CHANNELS];
    int next;
  };

  static constexpr int OTHER_BYTES =
      MAX_THREADS * sizeof(ListedPoint) + sizeof(typename Box<RANK>::OfWarps);
  static constexpr int CELLS = (BYTES - OTHER_BYTES) / (4 * (CHANNELS + 1)) / QUAD * QUAD;

  struct alignas(16) Memory {
    float sums[PLANES][CELLS * DEPTH];
    int latest[CELLS];  // the head of each cell's list
    ListedPoint listed_points[MAX_THREADS];
    typename Box<RANK>::OfWarps boxes;
  };
  static_assert(sizeof(Memory) <= BYTES && CELLS >= power(4, RANK - 1) * 32, "or shrink_to stalls");

  Memory& memory = dynamic_shared<Memory>();
  Box<RANK> box;
  int cells;

  __device__ Window() {
    constexpr int CLEARED = (CHANNELS + 1) * CELLS / QUAD;  // the sums and the lists
    const uint32 thread = threadIdx.y % MAX_THREADS;
#pragma unroll
    for (int i = 0; i < CLEARED; i += MAX_THREADS)
      if (i + thread < CLEARED) reinterpret_cast<uint4*>(&memory)[i + thread] = {};
  }

  // Puts the window over the block's taps. `own` has those of this thread's points.
  __device__ void place(Box<RANK> own) {
    box = own;
    box.unite_in_block(memory.boxes, threadIdx.y);
    align_to_quads(box);
    if (box.volume() > MAX_OVERFLOW * CELLS) box = {};
    shrink_to(CELLS, box);
    cells = box.volume();
  }

  // Whether the point's taps are neighbours in the window. If so, `cell` is the first.
  __device__ bool holds(const Taps& point, int& cell) const {
    bool all = true;
    uint32 offset = 0;  // it may wrap around for a point that is not held
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      const auto& index = point.taps[a].index;
      all &= index[0] >= box.low[a] && index[TAPS - 1] <= box.high[a];
#pragma unroll
      for (int k = 1; k < TAPS; ++k) all &= index[k] == index[0] + k;
      offset = offset * box.extent(a) + (index[0] - box.low[a]);
    }
    cell = offset;
    return all;
  }

  __device__ static void spread(const ListedPoint& listed,
                                float (&sums)[Taps::ALL_TAPS][CHANNELS]) {
    Taps point = {};
#pragma unroll
    for (int a = 0; a < RANK; ++a) point.taps[a].fraction = listed.fraction[a];
#pragma unroll
    for (int number = 0; number < Taps::ALL_TAPS; ++number) {
#pragma unroll
      for (int c = 0; c < CHANNELS; ++c)
        sums[number][c] += point.tap(number, {}).weight * listed.dy[c];
    }
  }

  __device__ void add_at_tap(int cell, int number, const float (&values)[CHANNELS]) {
    int offset = 0;
#pragma unroll
    for (int a = 0; a < RANK; ++a) offset = offset * box.extent(a) + Taps::digit(number, a);
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c)
      memory.sums[c / DEPTH][(cell + offset) * DEPTH + c % DEPTH] += values[c];
  }

  // Adds one point for each thread that is `held`.
  __device__ void add(bool held, int cell, const Taps& point,
                      const Vector<float, 1> (&dy)[CHANNELS]) {
    if (cells == 0) return;
    const int self = threadIdx.y + 1;
    ListedPoint own;
#pragma unroll
    for (int a = 0; a < RANK; ++a) own.fraction[a] = point.taps[a].fraction;
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) own.dy[c] = dy[c].at[0];
    own.next = held ? atomicExch(memory.latest + cell, self) : NOBODY;
    const bool owns_cell = held && own.next == NOBODY;
    if (own.next != NOBODY) memory.listed_points[self - 1] = own;
    __syncthreads();

    float sums[Taps::ALL_TAPS][CHANNELS] = {};
    if (owns_cell) {
      spread(own, sums);
#pragma unroll 1
      for (int other = memory.latest[cell]; other != self;
           other = memory.listed_points[other - 1].next)
        spread(memory.listed_points[other - 1], sums);
      memory.latest[cell] = NOBODY;
    }
#pragma unroll
    for (int number = 0; number < Taps::ALL_TAPS; ++number) {
      if (owns_cell) add_at_tap(cell, number, sums[number]);
      __syncthreads();
    }
  }

  // Adds the window to an image of dx, RUN floats at a time. RUN divides the image's rows.
  template <int RUN>
  __device__ void flush(float* dx, const Strides<RANK, Index>& strides,
                        const Image<S>& image) const {
#pragma unroll 1
    for (int first = threadIdx.y * RUN; first < cells * DEPTH; first += MAX_THREADS * RUN) {
      Index offset = 0;
      bool inside = true;
      int rest = first;
#pragma unroll
      for (int a = RANK - 1; a >= 0; --a) {
        const int depth = a == RANK - 1 ? DEPTH : 1, extent = box.extent(a) * depth;
        const int outer = a == 0 ? 0 : __fdividef(rest + 0.5f, extent);
        const Index at = rest - outer * extent + box.low[a] * depth;
        inside &= is_index(at, image.axes[a].size * depth);
        offset += a == RANK - 1 ? at : at * strides.axis[a];
        rest = outer;
      }
#pragma unroll
      for (int plane = 0; plane < PLANES; ++plane) {
        const auto run = *reinterpret_cast<const Pack<float, RUN>*>(memory.sums[plane] + first);
        float values[RUN];
        bool any = false;
#pragma unroll
        for (int i = 0; i < RUN; ++i) any |= (values[i] = run[i]) != 0;
        if (inside && any) atomic_add(dx + (offset + plane * strides.inner), values);
      }
    }
  }
};
