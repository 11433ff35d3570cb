// Sums the pixels that gathering.cuh lists as hot, whose entries are in no fixed order.
//
// Blocks are (WARP, WARPS), and any number of them serves. A team of threads takes one
// Share at a time, and goes over its entries twice.
#pragma once
#include "common/gathering.cuh"
#include "common/reduce.cuh"

// Every thread of the team gets the values of all, combined by `in_warp`.
template <Team TEAM, class T, class InWarp> __device__ inline T over_team(T value, InWarp in_warp) {
  value = in_warp(value);
  if constexpr (TEAM == FOR_A_BLOCK) {
    __shared__ T of_warp[WARPS];
    if (threadIdx.x == 0) of_warp[threadIdx.y] = value;
    __syncthreads();
    value = in_warp(threadIdx.x < WARPS ? of_warp[threadIdx.x] : 0);
    __syncthreads();
  }
  return value;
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

  template <Team TEAM> __device__ double total() const {
    const auto sum = [](double value) { return sum_over_lanes(value, WARP); };
    const double high = over_team<TEAM>(coarse, sum), low = over_team<TEAM>(fine, sum);
    return isfinite(high) ? (high + low) * unit : isnan(high) ? not_a_number<double>() : high;
  }
};

// Calls visit(i, term) for this thread's part of the terms of each channel.
template <int THREADS, class Share, class Visit>
__device__ inline void visit_terms(const Share& own, Visit visit) {
  using Index = typename Share::Index;
  constexpr int IN_FLIGHT = 2, COUNT = Share::COUNT;
#pragma unroll 1
  for (int number = 0; number < Share::RUNS; ++number) {
    const auto run = own.run(number);
#pragma unroll 1
    for (Index first = run.begin + thread_index() % THREADS; first < run.end;
         first += IN_FLIGHT * THREADS) {
      decltype(load_entry(own.p.entries)) entries[IN_FLIGHT];
      typename Share::Real weights[IN_FLIGHT], dy[IN_FLIGHT][COUNT];
      bool counts[IN_FLIGHT];
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k)
        entries[k] = load_entry(own.p.entries + lesser<Index>(first + k * THREADS, run.end - 1));
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k)
        counts[k] = own.read(entries[k], weights[k], dy[k]) && first + k * THREADS < run.end;
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) visit(i, counts[k] ? weights[k] * dy[k][i] : 0);
      }
    }
  }
}

template <Team TEAM, class Share> __device__ inline void sum_pixel(const Share& own) {
  using Real = typename Share::Real;
  constexpr int COUNT = Share::COUNT, THREADS = TEAM == FOR_A_WARP ? WARP : MAX_THREADS;
  Real largest[COUNT] = {}, results[COUNT];
  visit_terms<THREADS>(own, [&](int i, Real term) { largest[i] = fmax(largest[i], fabs(term)); });
  OrderlessSum sums[COUNT];
  const double count = count_entries(own);
#pragma unroll
  for (int i = 0; i < COUNT; ++i)
    sums[i].prepare(over_team<TEAM>(largest[i], [](Real own) { return greatest_in_warp(own); }),
                    count);
  visit_terms<THREADS>(own, [&](int i, Real term) { sums[i].add(term); });
#pragma unroll
  for (int i = 0; i < COUNT; ++i) results[i] = sums[i].template total<TEAM>();
  if (thread_index() % THREADS == 0) own.write(results);
}

template <Team TEAM, class Share, class Params>
__device__ inline void sum_pixels(const Params& p, int64 team, int64 teams) {
  using Index = typename Share::Index;
  const int64 jobs = int64(*hot_count(p, TEAM)) * p.chunks.value;
  for (int64 job = team; job < jobs; job += teams) {
    Index place = job;
    const Index first = p.chunks.split(place) * Share::COUNT;
    sum_pixel<TEAM>(Share::of_hot_pixel(p, hot_pixel(p, TEAM, place), first));
  }
}

template <class Share, class Params> __device__ inline void sum_hot_pixels(const Params& p) {
  const int64 block = block_index<int64>(), blocks = gridDim.x * gridDim.y;
  sum_pixels<FOR_A_BLOCK, Share>(p, block, blocks);
  sum_pixels<FOR_A_WARP, Share>(p, block * WARPS + threadIdx.y, blocks * WARPS);
}
