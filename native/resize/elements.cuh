// What the two kernels that need no tables share: they find a target's taps from its index.
#pragma once
#include "common/headroom.cuh"
#include "common/reduce.cuh"
#include "resize/weights.cuh"

constexpr int ARRAY_AXES = 5;

template <class Index> struct ArrayAxis {
  Divisor<Index> size;  // in the target
  Param<Index> source_step, target_step;
  Param<int> filter;  // its place among the filtered axes, or -1. Then source_step is 0.
};

template <class Index> struct FilteredAxis {
  Param<Index> source_step;
  AxisMap<Index> map;
};

template <class Source, class Target, class Real, class Index, int RANK> struct ElementsParams {
  const Source* source;
  Target* target;
  const Real* totals;
  Param<Index> blocks, elements;
  Param<Index> channels;  // for filter_pixels
  Headroom<Real> headroom;
  ArrayAxis<Index> axes[ARRAY_AXES];  // the fastest first
  FilteredAxis<Index> filtered[RANK];
};

// One element of the target. Its offset in the source leaves out the filtered axes.
template <class Weighting, class Real, class Index, int RANK> struct Element {
  Index source_offset = 0, target_offset = 0;
  Index last_index;  // along the slowest axis
  ComputedTaps<Weighting, Real, Index> taps[RANK];

  template <class Params> __device__ Element(const Params& p, Index rest, bool transposed) {
    Index targets[RANK] = {};
#pragma unroll
    for (const ArrayAxis<Index>& axis : p.axes) {
      const Index at = last_index = axis.size.split(rest);
      source_offset += at * axis.source_step, target_offset += at * axis.target_step;
#pragma unroll
      for (int a = 0; a < RANK; ++a)
        if (axis.filter == a) targets[a] = at;
    }
#pragma unroll
    for (int a = 0; a < RANK; ++a) taps[a] = {p.filtered[a].map, p.totals, targets[a], transposed};
  }
};
