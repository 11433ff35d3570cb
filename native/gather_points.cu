// dx from the sorted points, with the same bits on every run.
//
// gather_points lays its threads over the pixels as Tile describes. Each image comes once for every
// chunk of UNROLL * PACK * blockDim.x channels, so that scattered points find their planes of dy in
// cache. It leaves the crowded pixels to gather_crowds, whose warps take a pixel and a few channels
// at a time.
//
// Here PACK > 1 promises adjacent, aligned channels in dy, and PACKED_Y promises them in dx.
#include "cells.cuh"

template <class S> struct GatherParams {
  using Index = typename S::Index;
  const typename S::Value* dy;
  Index* starts;
  const Entry<S>* entries;
  Index* crowded;  // the cells of those pixels
  typename S::Value* dx;
  Tiling<S::RANK, Index> tiling;
  Divisor<Index> chunks;
  Image<S> image;
  Strides<S::RANK, Index> cells, dx_strides;
  Word<Index> dy_channel_stride;
  Word<Index> counter;  // the place in `starts`, past the cells and zeroed, that counts `crowded`
};

// A thread's channels of one pixel: UNROLL packs, `step` channels apart.
template <class S, class W> struct Share {
  using Index = typename S::Index;
  using Real = typename S::Real;
  static constexpr int COUNT = W::UNROLL * W::PACK;
  const GatherParams<S>& p;
  Site<S::RANK, Index> pixel;
  Index first, step;

  __device__ bool has(int u) const { return W::ONE_ROUND || first + u * step < p.image.channels; }

  __device__ Run<S> run(int number) const { return {number, pixel, p.image, p.cells, p.starts}; }

  // Whether the entry touches the pixel. If so, it gives the weight and dy.
  __device__ bool read(const Entry<S>& entry, Real& weight, Real (&dy)[COUNT]) const {
    Point<S, W> point;
    point.place(entry.position, p.image);
    const Index stride = W::PACK > 1 ? 1 : p.dy_channel_stride.value;
    const typename S::Value* from = p.dy + (entry.offset + first * stride);
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u)
      load_or_zero<W::PACK>(dy + u * W::PACK, from + u * step * stride, has(u));
    return touches(point, pixel, weight);
  }

  __device__ void write(const Real (&sums)[COUNT]) const {
    constexpr int STORED = W::PACKED_Y ? W::PACK : 1;
    typename S::Value* to = p.dx + p.dx_strides.offset(pixel);
#pragma unroll
    for (int i = 0; i < COUNT; i += STORED) {
      const Index channel = first + i / W::PACK * step + i % W::PACK;
      if (has(i / W::PACK)) store_sums<STORED>(to + channel * p.dx_strides.inner, sums + i);
    }
  }
};

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) gather_points(const GatherParams<S> p) {
  using Index = typename S::Index;
  constexpr int COUNT = Share<S, W>::COUNT;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  auto pixel = Tile<S::RANK, Index, 1, true>(p.tiling).sites[0];
  if (!pixel.live) return;
  const Index step = blockDim.x * W::PACK;
  const Index first = p.chunks.split(pixel.image) * W::UNROLL * step + threadIdx.x * W::PACK;
  const Share<S, W> own = {p, pixel, first, step};

  typename S::Real sums[COUNT] = {};
  Run<S> next = own.run(0);
#pragma unroll 1
  for (int number = 1; number <= Run<S>::COUNT; ++number) {
    const Run<S> run = next;
    if (number < Run<S>::COUNT) next = own.run(number);
    if (run.end - run.begin > MAX_SORTED) {
      if (first == 0) p.crowded[atomic_increment(p.starts + p.counter)] = p.cells.offset(pixel);
      return;
    }
#pragma unroll 1
    for (Index at = run.begin; at < run.end; ++at) {
      typename S::Real weight, dy[COUNT];
      if (!own.read(Entry<S>::load(p.entries + at), weight, dy)) continue;
#pragma unroll
      for (int i = 0; i < COUNT; ++i) sums[i] = multiply_add(weight, dy[i], sums[i]);
    }
  }
  own.write(sums);
}

// A sum whose bits do not depend on the order of its terms. Each term is split into a multiple of a
// coarse step and one of a fine step. The steps are large enough for both sums to be exact, and
// what is dropped of a term is below count^2 / 2^96 times the largest.
struct OrderlessSum {
  double unit, scale, coarse_shift, fine_shift, coarse = 0, fine = 0;

  __device__ void prepare(double largest, double count) {
    unit = clamp(largest, 0x1p-1020, 0x1p1020);
    scale = 1 / unit;
    coarse_shift = count * 0x1p6;  // a scaled term is at most 2^4
    fine_shift = count * coarse_shift * 0x1p-50;
    coarse_shift = with_half(coarse_shift);
    fine_shift = with_half(fine_shift);
  }

  // 1.5 times the power of two at or below `value`. Adding it rounds to the last bit of that
  // binade.
  __device__ static double with_half(double value) {
    return __longlong_as_double((__double_as_longlong(value) >> 52 << 1 | 1) << 51);
  }

  __device__ void add(double term) {
    const double scaled = multiply(term, scale), rounded = (scaled + coarse_shift) - coarse_shift;
    coarse += rounded;
    fine += ((scaled - rounded) + fine_shift) - fine_shift;
  }

  __device__ double over_warp() const {
    const double high = sum_over_lanes(coarse, WARP), low = sum_over_lanes(fine, WARP);
    return isfinite(high) ? (high + low) * unit : isnan(high) ? not_a_number<double>() : high;
  }
};

// Calls visit(i, term) for this thread's part of the terms of each channel. Gives the entries'
// count.
template <class S, class W, class Visit>
__device__ inline double visit_terms(const Share<S, W>& own, Visit visit) {
  using Index = typename S::Index;
  constexpr int IN_FLIGHT = 2, COUNT = Share<S, W>::COUNT;
  Index count = 0;
#pragma unroll 1
  for (int number = 0; number < Run<S>::COUNT; ++number) {
    const Run<S> run = own.run(number);
    count += run.end - run.begin;
#pragma unroll 1
    for (Index first = run.begin + threadIdx.x; first < run.end; first += IN_FLIGHT * WARP) {
      typename S::Real weights[IN_FLIGHT], dy[IN_FLIGHT][COUNT];
      bool counts[IN_FLIGHT];
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k) {
        const Index at = first + k * WARP;
        const auto entry = Entry<S>::load(own.p.entries + lesser<Index>(at, run.end - 1));
        counts[k] = own.read(entry, weights[k], dy[k]) && at < run.end;
      }
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) visit(i, counts[k] ? weights[k] * dy[k][i] : 0);
      }
    }
  }
  return count;
}

// Blocks are (WARP, any), and any number of them serves. `chunks` counts those of Share::COUNT.
template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS) gather_crowds(const GatherParams<S> p) {
  using Index = typename S::Index;
  using Real = typename S::Real;
  constexpr int COUNT = Share<S, W>::COUNT;
  const int64 jobs = int64(p.starts[p.counter]) * p.chunks.value;
  const int64 warps = gridDim.x * gridDim.y * blockDim.y;
  for (int64 job = block_index<int64>() * blockDim.y + threadIdx.y; job < jobs; job += warps) {
    Index place = job;
    const Index first = p.chunks.split(place) * COUNT;
    Share<S, W> own = {p, {p.crowded[place]}, first, W::PACK};
#pragma unroll
    for (int a = S::RANK - 1; a >= 0; --a)
      own.pixel.at[a] = p.tiling.extent[a].split(own.pixel.image);

    Real largest[COUNT] = {}, results[COUNT];
    const double count =
        visit_terms(own, [&](int i, Real term) { largest[i] = fmax(largest[i], fabs(term)); });
    OrderlessSum sums[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) sums[i].prepare(greatest_in_warp(largest[i]), count);
    visit_terms(own, [&](int i, Real term) { sums[i].add(term); });
#pragma unroll
    for (int i = 0; i < COUNT; ++i) results[i] = sums[i].over_warp();
    if (threadIdx.x == 0) own.write(results);
  }
}
