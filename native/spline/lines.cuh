// The lines along one axis of an array, as the prefilter reads and writes them.
//
// The source may be the target, so no load may go through the read-only cache.
#pragma once
#include "common/headroom.cuh"
#include "common/tiling.cuh"
#include "common/values.cuh"
#include "spline/results.cuh"

template <class Index> struct LineAxis {
  Divisor<Index> size;  // in the target
  Param<Index> source_step, target_step;
  Param<Index> margin;                   // by which the target goes past the source on each side
  Param<int> fills_before, fills_after;  // whether that margin holds the fill, or repeats the edge
};

// There are AXES axes across the lines, the fastest first. Only with PADS has any axis a margin.
template <class Source_, class Target_, class Real_, class Index_, int AXES, bool PADS>
struct Lines {
  using Source = Source_;
  using Target = Target_;
  using Real = Real_;
  using Index = Index_;

  struct Params {
    Param<Index> blocks, count;
    LineAxis<Index> along, across[AXES];
    Param<Real> fill;
    // The first pass makes room for the sums of all, and the last may take it back. Else they
    // are 1.
    Param<Real> scale_down;
    Headroom<Real> headroom;

    template <int N> __device__ void make_room(Real (&samples)[N]) const {
      if (scale_down == 1) return;
#pragma unroll
      for (Real& sample : samples) sample = multiply(sample, scale_down);
    }

    template <int N> __device__ void restore(Real (&sums)[N]) const {
      if (MAY_OVERFLOW<Target> && headroom.factor != 1) headroom.template restore<Target>(sums);
    }
  };

  struct Line {
    const Params& p;
    Place<const Source, Index> source;
    Place<Target, Index> target;
    bool is_filled = false;

    __device__ Line(const Params& p, const Source* from, Target* to, Index number) : p(p) {
      Index source_offset = 0, target_offset = 0;
#pragma unroll
      for (int a = 0; a < AXES; ++a) {
        const Index at = a == AXES - 1 ? number : p.across[a].size.split(number);
        source_offset += in_source(at, p.across[a], is_filled) * p.across[a].source_step;
        target_offset += at * p.across[a].target_step;
      }
      source = {from, source_offset}, target = {to, target_offset};
    }

    __device__ Index in_source(Index at, const LineAxis<Index>& axis, bool& filled) const {
      if (!PADS) return at;
      const Index within =
          greater<Index>(lesser(at, axis.size.value - 1 - axis.margin), axis.margin);
      filled |= (axis.fills_before && at < within) || (axis.fills_after && at > within);
      return within - axis.margin;
    }

    __device__ Real read(Index at) const {
      bool filled = is_filled;
      const Real value =
          convert<Real>(*(source + in_source(at, p.along, filled) * p.along.source_step).address());
      return filled ? p.fill.value : value;
    }

    __device__ void write(Index at, Real value) const {
      *(target + at * p.along.target_step).address() = truncated<Target>(value);
    }
  };
};
