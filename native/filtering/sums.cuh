// The sums of a thread's run of outputs over some of a filter's taps, from a tile of samples.
// `samples` points at the one that the first output reads with the first of those taps.
#pragma once
#include "filtering/segments.cuh"

// Calls term(tap, r) for each tap in order, and each output. Within a group of taps, the compiler
// reads each sample once. No tap is padded, since a zero weight would spread a NaN.
template <int GROUP, int RUN, class Term>
__device__ inline void for_each_term(int taps, Term term, int tap = 0) {
#pragma unroll 1
  for (; tap + GROUP <= taps; tap += GROUP) {
#pragma unroll
    for (int n = 0; n < GROUP * RUN; ++n) term(tap + n / RUN, n % RUN);
  }
  if constexpr (GROUP > 1) for_each_term<GROUP / 2, RUN>(taps, term, tap);
}

template <class Real> __device__ inline Real sample_at(const Real* samples, int row) {
  return samples[row * PITCH];
}

// This keeps subnormal values, which a plain float32 addition would flush to zero.
template <class Real> __device__ inline Real plus(Real a, Real b, Real scale_of_a = 1) {
  return multiply_add(scale_of_a, a, b);
}

// In four sums, whose rounding errors are smaller than those of one.
template <class Real> __device__ inline Real sum_of_totals(const Real* totals, int count) {
  Real parts[4] = {};
#pragma unroll 1
  for (; count > 0; count -= 4, totals += 4 * WARP) {
#pragma unroll
    for (int n = 0; n < 4; ++n) parts[n] = plus(n < count ? totals[n * WARP] : Real(0), parts[n]);
  }
  return plus(plus(parts[0], parts[1]), plus(parts[2], parts[3]));
}

// Of each sample times `scale`, at a cost that hardly grows with the taps. Each window is the end
// of the thread's own run of samples, a middle that all its outputs share, and the start of a later
// run. Nothing is subtracted, so neither a NaN nor a huge pixel acts outside its windows.
// All threads must call it. `totals` has a row of WARP values for each run of the tile.
template <int RUN, class Real>
__device__ inline void add_box(Real (&sums)[RUN], const Real* samples, int taps, Real scale,
                               Real* totals) {
  const auto with_sample = [&](Real sum, int row) {
    return plus(sample_at(samples, row), sum, scale);
  };
  if (taps < RUN) {
    return for_each_term<RUN / 2, RUN>(
        taps, [&](int tap, int r) { sums[r] = with_sample(sums[r], tap + r); });
  }
  const int warp = threadIdx.y, warps = blockDim.y, runs = taps / RUN;
  totals += warp * WARP + threadIdx.x;
#pragma unroll 1
  for (int later = 1; warp + later < warps + runs - 1; later += warps) {
    Real total = 0;
#pragma unroll
    for (int r = 0; r < RUN; ++r) total = with_sample(total, later * RUN + r);
    totals[later * WARP] = total;
  }
  __syncthreads();
  // The middle comes last, since small terms would lose their digits in it.
  const Real middle = sum_of_totals(totals + WARP, runs - 1);
  Real before = 0, after = 0;
#pragma unroll 2
  for (int row = runs * RUN; row < taps; ++row) after = with_sample(after, row);
#pragma unroll
  for (int r = 0; r < RUN; ++r) {
    if (r) after = with_sample(after, taps + r - 1);
    sums[r] = plus(after, sums[r]);
  }
#pragma unroll
  for (int r = RUN - 1; r >= 0; --r) {
    before = with_sample(before, r);
    sums[r] = plus(plus(before, sums[r]), middle);
  }
}

// Rounded as a division is, so that the mean of equal whole numbers is that number.
__device__ inline float mean_of(float sum, float count, float inverse) {
  const float rough = multiply(sum, inverse);
  const float mean = multiply_add(multiply_add(rough, -count, sum), inverse, rough);
  return mean == mean ? mean : rough;  // which is infinite then, or NaN too
}

__device__ inline double mean_of(double sum, double count, double) { return sum / count; }
