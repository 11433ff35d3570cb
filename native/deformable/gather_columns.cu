// dx from the columns' gradient with bits that repeat, by the sort of sorting.cuh and the gather of
// gathering.cuh. It adds to sums that are zeroed beforehand.
//
// The kernel's elements are dealt into LISTS lists, so that few pixels are hot even under a large
// kernel. Cells are numbered as (images of this launch, offset groups, lists, pixels). A point's
// cell is the pixel of its first tap that is inside.
#include "common/hot_pixels.cuh"
#include "deformable/points.cuh"

template <class D> struct alignas(16) Entry {
  typename D::Real mask, fractions[D::RANK];
  typename D::Index row_part, at[D::RANK];
};

template <class D> struct SortParams {
  using Index = typename D::Index;
  Inputs<D> in;
  Index *starts, *arrivals, *listed;
  Entry<D>* entries;
  Layer<D> layer;
  Param<Index> first_image, count;
  Divisor<Index> outputs;
  Param<Pass> pass;
};

// A thread takes one point, and neighbouring threads take neighbouring outputs.
template <class D, int LISTS>
__global__ void __launch_bounds__(MAX_THREADS) sort_offsets(const SortParams<D> p) {
  using Index = typename D::Index;
  const Index index = block_index<Index>() * MAX_THREADS + threadIdx.x;
  if (index >= p.count) return;
  Index element = index;
  const Index row = p.outputs.split(element), group = p.layer.groups.split(element);
  const auto output = p.layer.output(row);
  const PlacedPoint<D> point(p.in, p.layer, output, group, element);
  if (!point.inside) return;
  const Index list =
      ((output.image - p.first_image) * p.layer.groups.value + group) * LISTS + element % LISTS;
  Index cell = list * p.layer.image_pixels;
  Entry<D> entry = {point.mask, {}, p.layer.row_part(row, element)};
#pragma unroll
  for (int a = 0; a < D::RANK; ++a) {
    cell += greater<Index>(point.at[a], 0) * p.layer.axes[a].pixel_step;
    entry.fractions[a] = point.fractions[a], entry.at[a] = point.at[a];
  }
  SortedPoint<Index> sorted;
  sorted.look_up(p, cell, index);
  sorted.record(p, [&] { return entry; });
}

template <class D> struct GatherParams {
  using Index = typename D::Index;
  const typename D::Column* dcolumns;
  Index* starts;
  const Entry<D>* entries;
  Index* hot;
  typename D::Real* sums;
  Layer<D> layer;
  Param<Index> first_image, count;
  Divisor<Index> chunks, pixels[D::RANK];
  Param<Index> counters, most_hot;
};

// A pack of one group of one pixel. The gather numbers those as (images, groups, pixels).
template <class D, int LISTS, int PACK> struct Share {
  using Index = typename D::Index;
  using Real = typename D::Real;
  static constexpr int COUNT = PACK, LINES = D::TAPS / 2, RUNS = LISTS * LINES;
  const GatherParams<D>& p;
  Index number, first, at[D::RANK], first_cell, offset, channel_part;

  __device__ Share(const GatherParams<D>& p, Index number, Index first)
      : p(p), number(number), first(first) {
    Index plane = number;
#pragma unroll
    for (int a = D::RANK - 1; a >= 0; --a) at[a] = p.pixels[a].split(plane);
    const Index pixel = number - plane * p.layer.image_pixels;
    first_cell = plane * LISTS * p.layer.image_pixels + pixel;
    offset = (p.first_image * p.layer.groups.value * p.layer.image_pixels + number) *
                 p.layer.group_channels +
             first;
    channel_part =
        p.layer.channel_part(p.layer.groups.split(plane) * p.layer.group_channels + first);
  }

  __device__ static Share of_hot_pixel(const GatherParams<D>& p, Index number, Index first) {
    return {p, number, first};
  }

  __device__ Index cell() const { return number; }

  // In one list: this cell and the one to its left, in this line or one of those just before it.
  __device__ EntryRun<Index> run(int run_number) const {
    const int tap = 2 * (run_number % LINES);
#pragma unroll
    for (int a = 0; a < D::RANK - 1; ++a)
      if (at[a] < D::side(tap, a)) return {0, 0};
    const Index* start =
        p.starts + (first_cell + run_number / LINES * p.layer.image_pixels - p.layer.distance(tap));
    return {load(start - (at[D::RANK - 1] > 0)), load(start + 1)};
  }

  __device__ bool read(const Entry<D>& entry, Real& weight, Real (&dy)[COUNT]) const {
    load_or_zero<PACK>(dy, p.dcolumns + (entry.row_part + channel_part), true);
    bool touches = true;
    weight = entry.mask;
#pragma unroll
    for (int a = 0; a < D::RANK; ++a) {
      weight *= Linear::weight(at[a] != entry.at[a], entry.fractions[a]);
      touches &= at[a] - entry.at[a] < Linear::SUPPORT;
    }
    return touches;
  }

  // Most pixels get nothing from a launch on a part of an image.
  __device__ void write(const Real (&sums)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
      if (sums[i] != 0) p.sums[offset + i] += sums[i];
  }
};

// A thread takes one Share, and neighbouring threads the same pixel's.
template <class D, int LISTS, int PACK>
__global__ void __launch_bounds__(MAX_THREADS) gather_columns(const GatherParams<D> p) {
  auto number = block_index<typename D::Index>() * MAX_THREADS + int32(threadIdx.x);
  if (number >= p.count) return;
  const auto first = p.chunks.split(number) * PACK;
  gather_pixel(Share<D, LISTS, PACK>(p, number, first));
}

// Threads are laid out as hot_pixels.cuh describes.
template <class D, int LISTS, int PACK>
__global__ void __launch_bounds__(MAX_THREADS, 1) gather_hot_columns(const GatherParams<D> p) {
  sum_hot_pixels<Share<D, LISTS, PACK>>(p);
}
