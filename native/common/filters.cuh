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
