// Sums of any number of terms, whose rounding errors are those of a short sum.
//
// A thread adds to its sums as usual, and after every CARRY_TERMS terms or so moves them into
// totals. What a total cannot hold stays behind in the sum, as in Kahan's summation.
#pragma once
#include "common/numeric.cuh"

constexpr int CARRY_TERMS = 32;

// Unless IS_LONG, it does nothing and takes no registers.
template <class Real, int N, bool IS_LONG> struct Totals {
  Real at[N] = {};

  // Additions go through multiply_add, which keeps subnormal values.
  __device__ void carry(Real (&sums)[N]) {
#pragma unroll
    for (int i = 0; IS_LONG && i < N; ++i) {
      const Real total = multiply_add(Real(1), sums[i], at[i]);
      const Real gained = multiply_add(Real(-1), at[i], total);
      sums[i] = isfinite(total) ? multiply_add(Real(-1), gained, sums[i]) : 0;
      at[i] = total;
    }
  }

  // For the end of a loop's step, which has added STEP terms from the one at `first` on.
  template <int STEP, class Index> __device__ void carry_if_due(Real (&sums)[N], Index first) {
    if (IS_LONG && uint32(first) % CARRY_TERMS >= CARRY_TERMS - STEP) carry(sums);
  }

  __device__ void finish(Real (&sums)[N]) const {
#pragma unroll
    for (int i = 0; IS_LONG && i < N; ++i) sums[i] = multiply_add(Real(1), at[i], sums[i]);
  }
};
