// dx from the columns' gradient by atomics, into sums that are zeroed beforehand.
//
// About as many points as the kernel has elements share their taps, and atomics would bound the
// time. So a block takes a square of outputs, a few elements and some channels of one offset group,
// and sorts those points in shared memory by their first tap. A team of LANES threads then sums one
// bin's points, with its lanes along the channels, and adds to memory once. Any offsets are right;
// smooth or small ones are faster.
#include "common/bins.cuh"
#include "deformable/points.cuh"

constexpr int TILE_SIDE = 16;
constexpr int AT_ONCE = 4;                      // points whose gradients a thread loads
constexpr int SLICE_SHIFT = 11 * BIN_ROW + 11;  // which keeps a volume's slices in different bins
constexpr int ONE_FILLED = 1 << 16;  // lets one prefix sum count the points and the filled bins

template <class D> struct ScatterParams {
  using Index = typename D::Index;
  Inputs<D> in;
  const typename D::Column* dcolumns;
  typename D::Real* sums;
  Layer<D> layer;
  Param<Index> blocks;
  Param<Index> first_row;  // of the line of outputs in which the launch starts: 0 or less
  Param<Index> chunk_channels;
  Divisor<Index> chunks, parts, across;  // of a group's channels, of the elements, and of a line
};

template <class D, int ELEMENTS> struct SortedPoints {
  using Index = typename D::Index;
  Point<D> points[ELEMENTS * MAX_THREADS];  // by element and thread
  Index row_parts[MAX_THREADS];             // of the first element
  uint16 order[ELEMENTS * MAX_THREADS];     // by bin
  uint16 starts[BINS + 1];                  // in `order`, of the bins that are filled
  int32 bins[BINS];

  // Gives how many bins are filled.
  __device__ int sort(const ScatterParams<D>& p, Index row, Index group, Index first_element) {
    const OutputPoint<D::RANK, Index> output = p.layer.output(row);
    int32 own_bins[ELEMENTS], arrivals[ELEMENTS];
    clear_bins(bins);
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i) {
      const Index element = lesser<Index>(first_element + i, p.layer.elements.value - 1);
      const PlacedPoint<D> point(p.in, p.layer, output, group, element);
      own_bins[i] = point.inside && element == first_element + i ? bin_of(point) : NO_BIN;
      points[i * MAX_THREADS + threadIdx.x] = point;
    }
    row_parts[threadIdx.x] = p.layer.row_part(output.live ? row : 0, first_element);
    count_in_bins(bins, own_bins, arrivals);
    const int filled = counts_to_starts();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i)
      if (own_bins[i] >= 0) order[bins[own_bins[i]] + arrivals[i]] = i * MAX_THREADS + threadIdx.x;
    __syncthreads();
    return filled;
  }

  __device__ static int32 bin_of(const PlacedPoint<D>& point) {
    const uint32 slice = D::RANK == 3 ? uint32(point.at[0]) * SLICE_SHIFT : 0;
    return (slice + uint32(point.at[D::RANK - 2]) * BIN_ROW +
            uint32(point.at[D::RANK - 1]) % BIN_ROW) %
           BINS;
  }

  __device__ int counts_to_starts() {
    int32 *own = bins + threadIdx.x * BINS_PER_THREAD, counts[BINS_PER_THREAD], sum = 0, total;
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; ++i) sum += counts[i] = own[i] ? own[i] + ONE_FILLED : 0;
    int32 before = sum_before(sum, total);
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; before += counts[i++]) {
      own[i] = before % ONE_FILLED;
      if (counts[i]) starts[before / ONE_FILLED] = own[i];
    }
    if (threadIdx.x == 0) starts[total / ONE_FILLED] = total % ONE_FILLED;
    return total / ONE_FILLED;
  }
};

// Sums the points from `at` on that have the same taps, adds them to memory, and gives their end.
template <int PACK, class D, class List, class Index>
__device__ inline int add_alike(const ScatterParams<D>& p, const List& list, int at, int end,
                                Index group, Index c) {
  using Real = typename D::Real;
  const Index step = p.layer.group_channels;
  const Place<const typename D::Column, Index> dcolumns = {p.dcolumns,
                                                           p.layer.channel_part(group * step + c)};
  const Point<D> taps = list.points[list.order[at]];
  Real sums[D::TAPS][PACK] = {};
  for (bool is_alike = true; is_alike && at < end;) {
    uint32 numbers[AT_ONCE];
    Pack<typename D::Column, PACK> packs[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      numbers[i] = list.order[lesser(at + i, end - 1)];
      const Index row_part = list.row_parts[numbers[i] % MAX_THREADS] +
                             Index(numbers[i] / MAX_THREADS) * p.layer.bundle.value;
      packs[i] = packs[i].load((dcolumns + row_part).address());
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i, ++at) {
      const Point<D> point = list.points[numbers[i]];
      is_alike = point.first == taps.first && point.inside == taps.inside;
      if (!is_alike || at == end) break;
      Real values[PACK];
      unpack(values, packs[i]);
#pragma unroll
      for (int tap = 0; tap < D::TAPS; ++tap)
        add_tap<false>(sums[tap], point.mask * tap_weight<D>(point.fractions, tap), values);
    }
  }
  const Place<Real, Index> first = {p.sums, taps.first * step + c};
#pragma unroll
  for (int tap = 0; tap < D::TAPS; ++tap)
    if (taps.has(tap)) atomic_add((first + p.layer.distance(tap) * step).address(), sums[tap]);
  return at;
}

template <class D, int ELEMENTS, int LANES, int PACK>
__global__ void __launch_bounds__(MAX_THREADS, D::IS_WIDE || D::RANK == 3 ? 2 : 3)
    scatter_columns(const ScatterParams<D> p) {
  using Index = typename D::Index;
  auto& list = dynamic_shared<SortedPoints<D, ELEMENTS>>();
  if (is_spare_block<Index>(p.blocks)) return;
  Index tile = block_index<Index>();
  const Index first = p.chunks.split(tile) * p.chunk_channels;
  const Index last = lesser<Index>(first + p.chunk_channels, p.layer.group_channels);
  const Index group = p.layer.groups.split(tile), part = p.parts.split(tile);
  const Index column = p.across.split(tile) * TILE_SIDE + threadIdx.x % TILE_SIDE;
  const Index line = tile * TILE_SIDE + threadIdx.x / TILE_SIDE,
              width = p.layer.axes[D::RANK - 1].outputs.value;
  const Index row = column < width ? p.first_row + line * width + column : -1;
  const int filled = list.sort(p, row, group, part * ELEMENTS);
#pragma unroll 1
  for (int bin = threadIdx.x / LANES; bin < filled; bin += MAX_THREADS / LANES) {
#pragma unroll 1
    for (Index c = first + threadIdx.x % LANES * PACK; c < last; c += LANES * PACK) {
#pragma unroll 1
      for (int at = list.starts[bin], end = list.starts[bin + 1]; at < end;)
        at = add_alike<PACK>(p, list, at, end, group, c);
    }
  }
}
