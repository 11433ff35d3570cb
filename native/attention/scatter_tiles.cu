// dvalue by atomics, into sums that are zeroed beforehand.
//
// Atomics would bound the time, so a block merges those of its queries first. It takes one head of
// MAX_THREADS queries, a few points of each at a time, and sorts these in shared memory by where
// they fall. Each team of LANES threads then walks a part of the sorted list, and adds to memory
// only as the taps change. Any locations are right; compact ones are faster.
#include "attention/points.cuh"
#include "common/bins.cuh"
#include "common/values.cuh"

constexpr int AT_ONCE = 2;  // samples whose dy a thread loads

template <class A> struct ScatterParams {
  using Index = typename A::Index;
  Inputs<A> in;
  const typename A::Value* dy;
  typename A::Real* sums;
  Sizes<Index> sizes;
  Divisor<Index> tiles;
};

template <class A> struct SortedSamples {
  struct alignas(16) Place {
    Corners<typename A::Index> corners;
    typename A::Index dy_offset;
  };
  struct alignas(16) Weights {
    typename A::Real of_tap[4];
  };
  static constexpr int MAX_BYTES = 32 * 1024;
  static constexpr int POINTS = MAX_BYTES / MAX_THREADS / (sizeof(Place) + sizeof(Weights));
  Place places[POINTS * MAX_THREADS];
  Weights weights[POINTS * MAX_THREADS];
  int32 bins[BINS];

  // Sorts each thread's POINTS points from `first` on, and gives how many of all have taps.
  template <class Index>
  __device__ int sort(const ScatterParams<A>& p, const Query<Index>& query, Index first) {
    Place own_places[POINTS];
    Weights own_weights[POINTS];
    int32 own_bins[POINTS], arrivals[POINTS];
    clear_bins(bins);
#pragma unroll
    for (int i = 0; i < POINTS; ++i) {
      const Point<A> point(p.in, p.sizes, {p.in, p.sizes, query.row, first + i});
      const uint32 column = uint32(point.across.index[0]) % BIN_ROW;
      const uint32 bin = uint32(point.down.index[0]) * BIN_ROW + column + uint32(point.level.start);
      own_bins[i] = query.live && point.corners.has_any() ? int32(bin % BINS) : NO_BIN;
      own_places[i] = {point.corners, query.row * p.sizes.channels};
#pragma unroll
      for (int k = 0; k < 4; ++k) own_weights[i].of_tap[k] = point.tap_weight(k);
    }
    count_in_bins(bins, own_bins, arrivals);  // which also ends the walks over the previous list
    const int count = counts_to_starts();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < POINTS; ++i) {
      if (own_bins[i] < 0) continue;
      const int32 at = bins[own_bins[i]] + arrivals[i];
      places[at] = own_places[i], weights[at] = own_weights[i];
    }
    __syncthreads();
    return count;
  }

  __device__ int counts_to_starts() {
    int32 *own = bins + threadIdx.x * BINS_PER_THREAD, counts[BINS_PER_THREAD], sum = 0, total;
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; ++i) sum += counts[i] = own[i];
    int32 start = sum_before(sum, total);
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; start += counts[i++]) own[i] = start;
    return total;
  }
};

// What a thread has summed for the four taps of its latest samples.
template <class Real, class Index, int PACK> struct HeldSums {
  Pixels<Real, Index> pixels;
  Corners<Index> corners = {0, 0};
  Real sums[4][PACK] = {};

  __device__ void flush_column(int column) {
#pragma unroll
    for (int k = column; k < corners.COUNT; k += 2) {
      if (corners.has(k)) atomic_add(pixels.at(corners.pixel(k)), sums[k]);
      clear(sums[k]);
    }
  }

  // One pixel to the right, the right column stays as the left one.
  __device__ void move_to(Corners<Index> next) {
    constexpr Index LEFT = 0b0101, WIDTH = ~Index(0b1111);
    if (next.first == corners.first && next.shape == corners.shape) return;
    const Index shifted = (corners.shape & WIDTH) | (corners.shape >> 1 & LEFT);
    flush_column(0);
    if (next.first != corners.first + 1 || (next.shape & (WIDTH | LEFT)) != shifted)
      flush_column(1);
#pragma unroll
    for (int k = 0; k < corners.COUNT; k += 2) assign(sums[k], sums[k + 1]), clear(sums[k + 1]);
    corners = next;
  }
};

template <int PACK, class A, class Index>
__device__ inline void walk(const ScatterParams<A>& p, const SortedSamples<A>& list, int begin,
                            int end, Index head_start, Index channel) {
  using Real = typename A::Real;
  HeldSums<Real, Index, PACK> latest = {{p.sums + (head_start + channel), p.sizes}};
  const typename A::Value* own_dy = p.dy + channel;
#pragma unroll 1
  for (int first = begin; first < end; first += AT_ONCE) {
    typename SortedSamples<A>::Place places[AT_ONCE];
    Pack<typename A::Value, PACK> packs[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      places[i] = list.places[lesser(first + i, end - 1)];
      packs[i] = packs[i].load(own_dy + places[i].dy_offset);
    }
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      if (i > 0 && first + i >= end) break;
      const auto weights = list.weights[first + i];
      Real dy[PACK];
      unpack(dy, packs[i]);
      latest.move_to(places[i].corners);
#pragma unroll
      for (int k = 0; k < 4; ++k) add_tap<false>(latest.sums[k], weights.of_tap[k], dy);
    }
  }
  latest.flush_column(0), latest.flush_column(1);
}

template <class A, int LANES, int PACK, int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS) scatter_tiles(const ScatterParams<A> p) {
  using Index = typename A::Index;
  constexpr int TEAMS = MAX_THREADS / LANES;
  __shared__ SortedSamples<A> list;
  if (is_spare_block<Index>(p.sizes.blocks)) return;
  const auto query =
      Query<Index>::template of<1>(p.sizes, p.in.table, p.tiles, threadIdx.x, MAX_THREADS);
#pragma unroll 1
  for (Index first = 0; first < p.sizes.points.value; first += list.POINTS) {
    const int count = list.sort(p, query, first);
    // An odd share spreads the teams over the banks.
    const int share = (count + TEAMS - 1) / TEAMS | 1;
    const int begin = threadIdx.x / LANES * share, end = lesser(begin + share, count);
#pragma unroll 1
    for (Index c = threadIdx.x % LANES * PACK; c < p.sizes.channels; c += LANES * PACK)
      walk<PACK>(p, list, begin, end, query.head_start, c);
  }
}
