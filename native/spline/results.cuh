// From sums to the result's type, as SciPy converts them. results.py has the same for the
// reference.
#pragma once
#include "common/numeric.cuh"

template <class T>
constexpr bool IS_FLOAT =
    IS_SAME<T, float> || IS_SAME<T, double> || IS_SAME<T, float16> || IS_SAME<T, bfloat16>;
template <class Integer> constexpr bool IS_SIGNED = Integer(-1) < Integer(1);

// A sum that is a whole number but for its rounding errors must not be cut down to the next one.
constexpr double TRUNCATION_GUARD = 1e-9;

// Towards zero, and into the range of the integer type. NaN gives 0.
template <class Integer, class Real> __device__ inline Integer saturated(Real value) {
  constexpr Integer HIGHEST = ~uint64(0) >> (64 - 8 * sizeof(Integer) + IS_SIGNED<Integer>);
  constexpr Integer LOWEST = IS_SIGNED<Integer> ? -HIGHEST - 1 : 0;
  if constexpr (sizeof(Integer) <= 2) {  // whose ends are exact in Real, which saves the branches
    const int32 whole = fmin(fmax(value, Real(LOWEST)), Real(HIGHEST));
    return IS_SIGNED<Integer> && isnan(value) ? 0 : whole;
  } else {
    if (value >= Real(HIGHEST)) return HIGHEST;
    return value > Real(LOWEST) ? Integer(value) : isnan(value) ? 0 : LOWEST;
  }
}

// For coefficients. An integer type loses the fraction, and wraps around.
template <class Result, class Real> __device__ inline Result truncated(Real sum) {
  if constexpr (IS_FLOAT<Result>)
    return convert<Result>(sum);
  else
    return Result(saturated<int64>(sum + (sum < 0 ? -TRUNCATION_GUARD : TRUNCATION_GUARD)));
}

// For interpolated values. An integer is rounded, with halves away from zero.
template <class Result, class Real> __device__ inline Result rounded(Real sum) {
  if constexpr (IS_FLOAT<Result> || IS_SAME<Result, bool>)
    return truncated<Result>(sum);
  else
    return saturated<Result>(sum + Real(IS_SIGNED<Result> && sum < 0 ? -0.5 : 0.5));
}
