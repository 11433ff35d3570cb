// From a position along one axis, in pixels, to the taps that it reads and their weights.
#pragma once
#include "common/filters.cuh"

enum class Padding { zeros, border, reflection, wrap };

constexpr int FAR_OUTSIDE = 3;  // pixels past an edge centre, from where no tap is inside

// Position holds every index of the axis exactly.
template <class Index, class Position> struct Axis {
  Param<Index> size;
  Param<Index> period;     // of reflection or wrap; 1 at least
  Param<Position> last;    // size - 1
  Param<Position> mirror;  // where reflection turns: 0 or -0.5
};

template <class Filter, class Index, class Real> struct AxisTaps {
  static constexpr int COUNT = Filter::SUPPORT;
  Index index[COUNT];
  bool inside[COUNT];  // nothing else permits an access
  Real fraction;       // of the way between the two middle taps
  Real gain;           // d(fraction) / d(position): 1, -1 where reflected, 0 where clamped
  bool undefined;      // the position is NaN, or infinite on a periodic axis

  __device__ bool any_inside() const {
    bool any = false;
#pragma unroll
    for (int k = 0; k < COUNT; ++k) any |= inside[k];
    return any;
  }

  __device__ Real weight(int k) const { return Filter::weight(k, fraction); }
  __device__ Real slope(int k) const { return Filter::slope(k, fraction); }
  __device__ Real curvature(int k) const { return Filter::curvature(k, fraction); }
};

__host__ __device__ constexpr bool is_periodic(Padding padding) {
  return padding == Padding::reflection || padding == Padding::wrap;
}

// fmod, skipping its cost for the usual value that is already small.
template <class Position> __device__ inline Position reduce(Position value, Position period) {
  return fabs(value) < period ? value : fmod(value, period);
}

template <class Index, class Position, class Real>
__device__ inline Position reflect(Position position, const Axis<Index, Position>& axis,
                                   Real& gain) {
  const Position period = Index(axis.period), distance = position - axis.mirror;
  const Position phase = reduce<Position>(fabs(distance), period);
  const bool returning = 2 * phase >= period;
  gain = (distance < 0) != returning ? -1 : 1;
  return (returning ? period - phase : phase) + axis.mirror;
}

// Indices of consecutive taps on a periodic axis, from the whole position of the first.
template <Padding PADDING, class Index, class Position, int COUNT>
__device__ inline void fold_taps(Index (&index)[COUNT], Position whole, int before,
                                 const Axis<Index, Position>& axis) {
  const Index period = axis.period;
  Index phase = Index(reduce<Position>(whole, period)) - before;
  if (phase < 0) phase += period;
  const Index turn = axis.mirror < 0 ? period - 1 : period;
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    index[k] = PADDING == Padding::wrap || phase < axis.size ? phase : turn - phase;
    phase = phase + 1 == period ? 0 : phase + 1;
  }
}

// Whether all of a position's taps are inside the axis, so that no padding applies. Not so for NaN.
template <class Filter, class Index, class Position>
__device__ inline bool is_interior(Position position, const Axis<Index, Position>& axis) {
  constexpr int AFTER = Filter::SUPPORT - Filter::BEFORE - 1;
  if constexpr (AFTER == 0) return position >= Filter::BEFORE && position <= axis.last;
  if constexpr (AFTER == 1) return position >= Filter::BEFORE && position < axis.last;
  return position >= Filter::BEFORE && position < axis.last - (AFTER - 1);
}

// The same taps as find_taps gives for an interior position, at a fraction of the cost. The gain
// alone may differ, on the first pixel's centre.
template <class Filter, class Index, class Real, class Position>
__device__ inline AxisTaps<Filter, Index, Real> interior_taps(Position position) {
  const Position whole = Filter::whole_part(position);
  AxisTaps<Filter, Index, Real> taps = {{}, {}, Real(position - whole), 1, false};
#pragma unroll
  for (int k = 0; k < Filter::SUPPORT; ++k) {
    taps.index[k] = Index(whole) + (k - Filter::BEFORE);
    taps.inside[k] = true;
  }
  return taps;
}

// As in PyTorch, border and reflection move the position for nearest and linear sampling, and move
// each tap for wider filters. Any position is safe, NaN included.
template <class Filter, Padding PADDING, class Real, class Index, class Position>
__device__ inline AxisTaps<Filter, Index, Real> find_taps(Position position,
                                                          const Axis<Index, Position>& axis) {
  constexpr int COUNT = Filter::SUPPORT, BEFORE = Filter::BEFORE;
  constexpr bool CLAMPS = PADDING == Padding::border || PADDING == Padding::reflection;
  constexpr bool MOVES_POSITION = CLAMPS && COUNT <= 2;
  constexpr bool FOLDS_TAPS = is_periodic(PADDING) && !MOVES_POSITION;

  AxisTaps<Filter, Index, Real> taps;
  taps.gain = 1;
  taps.undefined = is_periodic(PADDING) ? !isfinite(position) : isnan(position);
  if (is_periodic(PADDING) && taps.undefined) position = 0;
  if constexpr (MOVES_POSITION) {
    if constexpr (PADDING == Padding::reflection) position = reflect(position, axis, taps.gain);
    if (position <= 0 || position >= axis.last) taps.gain = 0;
    position = clamp<Position>(position, 0, axis.last);
  } else if constexpr (!FOLDS_TAPS) {
    position = clamp<Position>(position, -FAR_OUTSIDE, axis.last + FAR_OUTSIDE);
  }

  const Position whole = Filter::whole_part(position);
  taps.fraction = position - whole;
  if constexpr (FOLDS_TAPS) fold_taps<PADDING>(taps.index, whole, BEFORE, axis);
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    Index& index = taps.index[k];
    if constexpr (!FOLDS_TAPS) index = Index(whole) + (k - BEFORE);
    if constexpr (PADDING == Padding::border && !MOVES_POSITION)
      index = index < 0 ? 0 : lesser<Index>(index, axis.size - 1);
    const bool may_leave = PADDING == Padding::zeros || (MOVES_POSITION && k == 1);
    taps.inside[k] = !may_leave || is_index(index, axis.size.value);
  }
  // Taps that are all one pixel have no slope, though their rounded weights would leave a trace.
  if (COUNT > 2 && PADDING == Padding::border && taps.index[0] == taps.index[COUNT - 1])
    taps.gain = 0;
  return taps;
}

// Changes what find_taps gave for a non-finite position to what PyTorch's CUDA kernel does.
//
// Its cubic weights are NaN, and so is all that they touch. With the other filters it reads nothing
// or the first pixel, as find_taps has it, but drops the point from the gradients.
template <Padding PADDING, bool BACKWARD, class Filter, class Index, class Real, class Position>
__device__ inline void follow_pytorch(AxisTaps<Filter, Index, Real>& taps, Position position,
                                      const Axis<Index, Position>& axis) {
  constexpr int COUNT = Filter::SUPPORT;
  if constexpr (COUNT > 2) {
    taps.undefined = !isfinite(position);
    if (taps.undefined) taps.fraction = not_a_number<Real>();
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
      if (PADDING == Padding::reflection && taps.undefined) taps.index[k] = 0;
  } else {
    const bool is_one_pixel = PADDING == Padding::reflection && axis.period == 1;
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
      if (BACKWARD && taps.undefined && !is_one_pixel) taps.inside[k] = false;
    taps.undefined = false;
  }
}
