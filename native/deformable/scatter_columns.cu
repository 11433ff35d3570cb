// dx from the columns' gradient by atomics, into sums that are zeroed beforehand.
//
// About as many points as the kernel has elements share their taps, and atomics would bound the
// time. So a block takes a square of outputs, one offset group and a few elements, and sorts those
// points in shared memory by their first tap. A team of LANES threads then sums one bin's points,
// with its lanes along the channels, and adds to memory once. Any offsets are right; smooth or
// small ones are faster.
#include "deformable/points.cuh"

constexpr int TILE_SIDE = 16;
constexpr int BIN_ROW = 32, BINS = BIN_ROW * BIN_ROW;  // an image wraps round a square of bins
constexpr int BINS_PER_THREAD = BINS / MAX_THREADS;
constexpr int SLICE_SHIFT = 11 * BIN_ROW + 11;  // which keeps a volume's slices in different bins
constexpr int ONE_FILLED = 1 << 16;  // lets one prefix sum count the points and the filled bins

template <class D> struct ScatterParams {
  using Index = typename D::Index;
  Inputs<D> in;
  const typename D::Column* dcolumns;
  typename D::Real* sums;
  Layer<D> layer;
  Param<Index> blocks;
  Param<Index> first_row;        // of the line of outputs in which the launch starts: 0 or less
  Divisor<Index> parts, across;  // of the elements, and tiles along a line
};

template <class D> struct alignas(8) Sample : Point<D> {
  typename D::Index row_part;
};

template <class D, int ELEMENTS> struct SortedSamples {
  using Index = typename D::Index;
  Sample<D> samples[ELEMENTS * MAX_THREADS];  // where their threads put them
  uint16 order[ELEMENTS * MAX_THREADS];       // by bin
  uint16 starts[BINS + 1];                    // in `order`, of the bins that are filled
  int32 bins[BINS];

  // Gives how many bins are filled.
  __device__ int sort(const ScatterParams<D>& p, Index row, Index group, Index first_element) {
    const OutputPoint<D::RANK, Index> output = p.layer.output(row);
    int32 own_bins[ELEMENTS], arrivals[ELEMENTS];
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; ++i) bins[i * MAX_THREADS + threadIdx.x] = 0;
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i) {
      const Index element = lesser<Index>(first_element + i, p.layer.elements - 1);
      const PlacedPoint<D> point(p.in, p.layer, output, group, element);
      own_bins[i] = point.inside && element == first_element + i ? bin_of(point) : -1;
      samples[i * MAX_THREADS + threadIdx.x] = {point,
                                                p.layer.row_part(output.live ? row : 0, element)};
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i)
      if (own_bins[i] >= 0) arrivals[i] = atomic_increment(bins + own_bins[i]);
    __syncthreads();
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

template <class Real, int PACK>
__device__ inline void add_atomically(Real* to, const Real (&sums)[PACK]) {
  constexpr int AT_ONCE = lesser<int>(PACK, 16 / sizeof(Real));
#pragma unroll
  for (int i = 0; i < PACK; i += AT_ONCE) {
    Real part[AT_ONCE];
    memcpy(part, sums + i, sizeof(part));
    atomic_add(to + i, part);
  }
}

// Sums the samples from `at` on that have the same taps, adds them to memory, and gives their end.
template <int PACK, class D, class List, class Index>
__device__ inline int add_alike(const ScatterParams<D>& p, const List& list, int at, int end,
                                Index channel) {
  using Real = typename D::Real;
  using Columns = Pack<typename D::Column, PACK>;
  const Place<const typename D::Column, Index> dcolumns = {p.dcolumns,
                                                           p.layer.channel_part(channel)};
  const Point<D> taps = list.samples[list.order[at]];
  Real sums[D::TAPS][PACK] = {};
  Sample<D> next = list.samples[list.order[at]];
  Columns loaded = Columns::load((dcolumns + next.row_part).address());
  do {
    const Sample<D> sample = next;
    Real values[PACK];
    unpack(values, loaded);
    if (++at < end) {
      next = list.samples[list.order[at]];
      loaded = Columns::load((dcolumns + next.row_part).address());
    }
#pragma unroll
    for (int tap = 0; tap < D::TAPS; ++tap)
      add_tap<false>(sums[tap], sample.mask * tap_weight<D>(sample.fractions, tap), values);
  } while (at < end && next.first == taps.first && next.inside == taps.inside);

  const Place<Real, Index> first = {p.sums, taps.first * p.layer.channels + channel};
#pragma unroll
  for (int tap = 0; tap < D::TAPS; ++tap)
    if (taps.has(tap))
      add_atomically((first + p.layer.distance(tap) * p.layer.channels).address(), sums[tap]);
  return at;
}

template <class D, int ELEMENTS, int LANES, int PACK, int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS) scatter_columns(const ScatterParams<D> p) {
  using Index = typename D::Index;
  auto& list = dynamic_shared<SortedSamples<D, ELEMENTS>>();
  if (is_spare_block<Index>(p.blocks)) return;
  Index tile = block_index<Index>();
  const Index group = p.layer.groups.split(tile), part = p.parts.split(tile);
  const Index column = p.across.split(tile) * TILE_SIDE + threadIdx.x % TILE_SIDE;
  const Index line = tile * TILE_SIDE + threadIdx.x / TILE_SIDE,
              width = p.layer.axes[D::RANK - 1].outputs.value;
  const Index row = column < width ? p.first_row + line * width + column : -1;
  const int filled = list.sort(p, row, group, part * ELEMENTS);
#pragma unroll 1
  for (int bin = threadIdx.x / LANES; bin < filled; bin += MAX_THREADS / LANES) {
#pragma unroll 1
    for (Index c = threadIdx.x % LANES * PACK; c < p.layer.group_channels; c += LANES * PACK) {
#pragma unroll 1
      for (int at = list.starts[bin], end = list.starts[bin + 1]; at < end;)
        at = add_alike<PACK>(p, list, at, end, group * p.layer.group_channels + c);
    }
  }
}
