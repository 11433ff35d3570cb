// dvalue by the sort of sorting.cuh and the gather of gathering.cuh.
//
// A point's cell is the pixel of its first tap that is inside. Cells are numbered as (N, heads, S).
#include "attention/points.cuh"
#include "common/hot_pixels.cuh"

template <class A> struct alignas(16) Entry {
  typename A::Position x, y;
  typename A::Real weight;
  typename A::Index dy_offset;
};

template <class A> struct SortParams {
  using Index = typename A::Index;
  Inputs<A> in;
  Index *starts, *arrivals, *listed;
  Entry<A>* entries;
  Sizes<Index> sizes;
  Divisor<Index> queries;
  Param<Index> count;
  Param<Pass> pass;
};

// A thread takes one point.
template <class A>
__global__ void __launch_bounds__(MAX_THREADS) sort_samples(const SortParams<A> p) {
  using Index = typename A::Index;
  const Index index = block_index<Index>() * MAX_THREADS + threadIdx.x;
  if (index >= p.count) return;
  Index row = index;
  const Index number = p.sizes.points.split(row);
  const Point<A> point(p.in, p.sizes, {p.in, p.sizes, row, number});
  if (!point.corners.has_any()) return;
  Index image = row;
  const Index head = p.sizes.heads.split(image);
  p.queries.split(image);
  const Index pixel = point.corners.pixel(2 * !point.down.inside[0] + !point.across.inside[0]);
  SortedPoint<Index> sorted;
  sorted.look_up(p, (image * p.sizes.heads.value + head) * p.sizes.pixels.value + pixel, index);
  sorted.record(p,
                [&] { return Entry<A>{point.x, point.y, point.weight, row * p.sizes.channels}; });
}

template <class A> struct GatherParams {
  using Index = typename A::Index;
  LevelTable<Index> table;
  const typename A::Value* dy;
  Index* starts;
  const Entry<A>* entries;
  Index* hot;
  typename A::Value* dvalue;
  Sizes<Index> sizes;
  Divisor<Index> chunks;
  Param<Index> count, counters, most_hot;
};

// ITEMS packs of one head of one pixel, evenly spread over its channels. A pixel that belongs to no
// level has no entries.
template <class A, int PACK, int ITEMS> struct Share {
  using Index = typename A::Index;
  using Real = typename A::Real;
  static constexpr int COUNT = PACK * ITEMS, RUNS = 2;
  const GatherParams<A>& p;
  Index own_cell, first, offset;
  Index x = 0, y = 0, width = 0;

  __device__ Share(const GatherParams<A>& p, Index cell, Index first)
      : p(p), own_cell(cell), first(first) {
    const Index pixel = p.sizes.pixels.split(cell), head = p.sizes.heads.split(cell);
    offset = (cell * p.sizes.pixels.value + pixel) * p.sizes.pixel_step + head * p.sizes.channels;
#pragma unroll 1
    for (Index number = 0; number < p.sizes.levels && !width; ++number) {
      const Level<Index> level = load_entry(p.table.of_level(number));
      x = pixel - level.start;
      if (x < level.height * level.width) width = level.width;
    }
    if (width) y = x / width, x -= y * width;
  }

  __device__ static Share of_hot_pixel(const GatherParams<A>& p, Index cell, Index first) {
    return {p, cell, first};
  }

  __device__ Index cell() const { return own_cell; }
  __device__ Index channel(int item) const { return first + item * p.chunks.value * PACK; }

  // This cell and the one to its left, in this row and then in the one above.
  __device__ EntryRun<Index> run(int number) const {
    if (!width || y < number) return {0, 0};
    const Index* start = p.starts + (own_cell - number * width);
    return {load(start - (x > 0)), load(start + 1)};
  }

  __device__ bool read(const Entry<A>& entry, Real& weight, Real (&dy)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i)
      load_or_zero<PACK>(dy + i * PACK, p.dy + (entry.dy_offset + channel(i)), true);
    const auto across = interior_taps<Linear, Index, Real>(entry.x);
    const auto down = interior_taps<Linear, Index, Real>(entry.y);
    const Index column = x - across.index[0], row = y - down.index[0];
    weight = entry.weight * down.weight(row) * across.weight(column);
    return column < across.COUNT && row < down.COUNT;
  }

  __device__ void write(const Real (&sums)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i)
      store_sums<PACK>(p.dvalue + (offset + channel(i)), sums + i * PACK);
  }
};

// A thread takes one Share, and neighbouring threads the same pixel's.
template <class A, int PACK, int ITEMS>
__global__ void __launch_bounds__(MAX_THREADS) gather_value(const GatherParams<A> p) {
  auto cell = block_index<typename A::Index>() * MAX_THREADS + int32(threadIdx.x);
  if (cell >= p.count) return;
  const auto first = p.chunks.split(cell) * PACK;
  gather_pixel(Share<A, PACK, ITEMS>(p, cell, first));
}

// Threads are laid out as hot_pixels.cuh describes.
template <class A, int PACK, int ITEMS>
__global__ void __launch_bounds__(MAX_THREADS, 1) gather_hot_value(const GatherParams<A> p) {
  sum_hot_pixels<Share<A, PACK, ITEMS>>(p);
}
