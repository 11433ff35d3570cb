// Keeps a weighted sum of huge pixels finite, such as one of the lowest float, a no-data marker.
//
// Partial sums can pass the largest float where the result does not. So a kernel divides its
// weights or its pixels by a power of two, the headroom, and multiplies the finished sum by it.
// That changes no bit of a result, unless it is nearly subnormal. _core/headroom.py has the host's
// side.
#pragma once
#include "common/numeric.cuh"

// The pixel types that reach the end of their sums' range.
template <class T>
constexpr bool MAY_OVERFLOW = IS_SAME<T, float> || IS_SAME<T, double> || IS_SAME<T, bfloat16>;

// A result that is out of range by less than this share is so only by its rounding errors.
template <class Real> constexpr Real OVERFLOW_GUARD = IS_SAME<Real, float> ? 0x1p-14 : 0x1p-40;

template <class Real> struct Headroom {
  Param<Real> factor;
  Param<Real> limit;  // past which a sum gives an infinite result

  __device__ static constexpr Headroom of(Real factor) {
    return {{factor}, {LARGEST<Real> / factor * (1 + OVERFLOW_GUARD<Real>)}};
  }

  // For a result of a narrower type, the conversion rounds those errors away.
  template <class Result> __device__ Real restored(Real sum) const {
    const bool saturates = IS_SAME<Result, Real> && fabs(sum) <= limit;
    return saturates ? multiply_saturating(sum, factor) : multiply(sum, factor);
  }

  template <class Result, int N> __device__ void restore(Real (&sums)[N]) const {
#pragma unroll
    for (Real& sum : sums) sum = restored<Result>(sum);
  }
};

// False if any of the sums is infinite or NaN, and sometimes if they are only huge.
template <class Real, int N> __device__ inline bool are_in_range(const Real (&sums)[N]) {
  Real total = sums[0];
#pragma unroll
  for (int i = 1; i < N; ++i) total += sums[i];
  return isfinite(total);
}
