// Interpolation filters. _core/filters.py has the same ones for the reference.
//
// A filter has SUPPORT taps on each axis, BEFORE of which lie before the whole part of the
// position. From the fraction that the whole part leaves, it gives the weight of tap k, and that
// weight's first and second derivatives.
#pragma once
#include "common/numeric.cuh"

struct Nearest {
  static constexpr int SUPPORT = 1, BEFORE = 0;
  template <class T> __device__ static T whole_part(T position) { return rint(position); }
  template <class T> __device__ static T weight(int k, T t) { return 1; }
  template <class T> __device__ static T slope(int k, T t) { return 0; }
  template <class T> __device__ static T curvature(int k, T t) { return 0; }
};

struct Linear {
  static constexpr int SUPPORT = 2, BEFORE = 0;
  template <class T> __device__ static T whole_part(T position) { return floor(position); }
  template <class T> __device__ static T weight(int k, T t) { return k == 0 ? 1 - t : t; }
  template <class T> __device__ static T slope(int k, T t) { return k == 0 ? -1 : 1; }
  template <class T> __device__ static T curvature(int k, T t) { return 0; }
};

// Keys's cubic convolution, with his `a` in quarters. Taps 2 and 3 mirror taps 1 and 0.
template <int QUARTERS> struct Keys {
  static constexpr int SUPPORT = 4, BEFORE = 1;
  static constexpr double KEYS_A = QUARTERS / 4.0;
  template <class T> __device__ static T whole_part(T position) { return floor(position); }

  template <class T> __device__ static T weight(int k, T fraction) {
    const T a = KEYS_A, t = k < 2 ? fraction : 1 - fraction;
    return k == 1 || k == 2 ? ((a + 2) * t - (a + 3)) * t * t + 1 : a * t * (t - 1) * (t - 1);
  }

  template <class T> __device__ static T slope(int k, T fraction) {
    const T a = KEYS_A, t = k < 2 ? fraction : 1 - fraction, sign = k < 2 ? 1 : -1;
    return sign *
           (k == 1 || k == 2 ? (3 * (a + 2) * t - 2 * (a + 3)) * t : a * (3 * t - 1) * (t - 1));
  }

  template <class T> __device__ static T curvature(int k, T fraction) {
    const T a = KEYS_A, t = k < 2 ? fraction : 1 - fraction;
    return k == 1 || k == 2 ? 6 * (a + 2) * t - 2 * (a + 3) : a * (6 * t - 4);
  }
};

using Cubic = Keys<-3>;
using CatmullRom = Keys<-2>;

// The B-spline of a degree from 0 to 5. For an even degree, the fraction is from -1/2 to 1/2.
template <int DEGREE> struct BSpline {
  static constexpr int SUPPORT = DEGREE + 1, BEFORE = DEGREE / 2;
  static constexpr double ROUNDING = DEGREE % 2 ? 0 : 0.5;

  template <class T> __device__ static T whole_part(T position) {
    return floor(DEGREE % 2 ? position : position + T(ROUNDING));
  }

  // of[j][n] multiplies u^n in the jth piece of the spline, where u runs from 0 to 1.
  struct Pieces {
    double of[SUPPORT][SUPPORT];
  };

  // The recurrence of Cox and de Boor, and then the derivatives.
  __host__ __device__ static constexpr Pieces pieces(int derivatives) {
    Pieces now = {{{1}}};
    for (int degree = 1; degree <= DEGREE; ++degree) {
      Pieces next = {};
      for (int j = 0; j < degree; ++j) {
        for (int n = 0; n < degree; ++n) {
          const double share = now.of[j][n] / degree;
          next.of[j][n] += j * share, next.of[j][n + 1] += share;
          next.of[j + 1][n] += (degree - j) * share, next.of[j + 1][n + 1] -= share;
        }
      }
      now = next;
    }
    for (int d = 0; d < derivatives; ++d)
      for (int j = 0; j < SUPPORT; ++j)
        for (int n = 0; n < SUPPORT; ++n)
          now.of[j][n] = n < DEGREE ? (n + 1) * now.of[j][n + 1] : 0;
    return now;
  }

  template <int DERIVATIVES, int PIECE, int N, class T> __device__ static T horner(T u) {
    constexpr T coefficient = pieces(DERIVATIVES).of[PIECE][N];
    if constexpr (N >= DEGREE - DERIVATIVES)
      return coefficient;
    else if constexpr (coefficient == 0)
      return horner<DERIVATIVES, PIECE, N + 1>(u) * u;
    else
      return horner<DERIVATIVES, PIECE, N + 1>(u) * u + coefficient;
  }

  // The first taps mirror the last ones, so that a small weight is a plain power, and accurate.
  template <int DERIVATIVES, int PIECE = 0, class T> __device__ static T at(int k, T fraction) {
    if constexpr (PIECE < DEGREE / 2)
      if (k != PIECE && k != DEGREE - PIECE) return at<DERIVATIVES, PIECE + 1>(k, fraction);
    const bool is_mirrored = 2 * k < DEGREE;
    const T u =
        is_mirrored ? T(1 - ROUNDING) - fraction : (DEGREE % 2 ? fraction : fraction + T(ROUNDING));
    const T value = horner<DERIVATIVES, PIECE, 0>(u);
    return is_mirrored && DERIVATIVES % 2 ? -value : value;
  }

  template <class T> __device__ static T weight(int k, T t) { return at<0>(k, t); }
  template <class T> __device__ static T slope(int k, T t) { return at<1>(k, t); }
  template <class T> __device__ static T curvature(int k, T t) { return at<2>(k, t); }
};

// Three lobes. Only resizing uses it, which needs no derivatives.
struct Lanczos {
  static constexpr int SUPPORT = 6, BEFORE = 2;
  static constexpr double PI = 3.14159265358979323846;

  template <class T> __device__ static T sinc(T x) { return x == 0 ? 1 : sinpi(x) / (T(PI) * x); }

  template <class T> __device__ static T weight(int k, T fraction) {
    const T distance = fraction + (BEFORE - k);
    return sinc(distance) * sinc(distance / (SUPPORT / 2));
  }
};
