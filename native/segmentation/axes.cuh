// The taps of a linear resize, in tables that tabulate_taps.cu writes. Every array has three
// spatial axes here, of which a signal or an image leaves the first ones with one pixel.
//
// The outputs that have the same two taps on an axis form a cell. Cell 0 holds those before the
// centre of pixel 0, and cell i + 1 the others whose low tap is pixel i.
#pragma once
#include "common/reduce.cuh"
#include "common/values.cuh"

enum : int { Z, Y, X, AXES };

// The low tap's weight is never zero. At the last pixel, both taps are that pixel.
template <class Real> struct alignas(16) Taps {
  Real weights[2];
  int32 pixels[2];
};

struct Range {
  int32 first, end;
};

// Outputs of one cell. An empty run starts at 0, so that its first output's taps can be read.
struct Run {
  int32 first, count;

  __device__ static Run within(Range cell, int32 skipped, int32 most) {
    const int32 count = lesser(cell.end - cell.first - skipped, most);
    return count > 0 ? Run{cell.first + skipped, count} : Run{0, 0};
  }
};

struct Axis {
  Param<int32> inputs, outputs;
  Param<int64> taps_at, starts_at;  // in bytes from the start of the tables
  Divisor<int32> parts;             // runs for each cell

  template <class Real> __device__ const Taps<Real>& taps(const char* tables, int32 output) const {
    return reinterpret_cast<const Taps<Real>*>(tables + taps_at)[output];
  }

  // The outputs of the cells from `first` up to `end`.
  __device__ Range cells(const char* tables, int32 first, int32 end) const {
    const int32* starts = reinterpret_cast<const int32*>(tables + starts_at);
    return {load(starts + first), load(starts + end)};
  }

  // Each cell is cut into runs of up to MOST outputs. With MOST = 1, each output is a run.
  template <int MOST> __device__ Run run(const char* tables, int32 index) const {
    if constexpr (MOST == 1) return {index, 1};
    const int32 part = parts.split(index);
    return Run::within(cells(tables, index, index + 1), part * MOST, MOST);
  }
};

// The taps of a run. Outputs past its end repeat the first.
template <class Real, int MOST> struct RunTaps {
  int32 pixels[2];
  Real weights[MOST][2];

  __device__ RunTaps(const Axis& axis, const char* tables, Run run) {
    const Taps<Real>* first = &axis.taps<Real>(tables, run.first);
    assign(pixels, first->pixels);
#pragma unroll
    for (int i = 0; i < MOST; ++i) assign(weights[i], first[i < run.count ? i : 0].weights);
  }
};

// A weight of zero skips its value, which may be infinite.
template <class Real> __device__ inline Real blend(const Real (&weights)[2], Real low, Real high) {
  return add_unless_zero(weights[1], high, multiply(weights[0], low));
}

// The adjoint of `blend`.
template <class Real>
__device__ inline void spread(const Real (&weights)[2], Real value, Real& low, Real& high) {
  low = multiply_add(weights[0], value, low);
  high = add_unless_zero(weights[1], value, high);
}

template <class Index>
__device__ inline Index offset_of(const Strides<AXES, Index>& strides, Index image, int32 z,
                                  int32 y, int32 x) {
  return image * strides.image + z * strides.axis[Z] + y * strides.axis[Y] + x * strides.axis[X];
}
