// SciPy's interpolation in the terms of the sampler core: its modes find the taps, and the core's
// Point sums them. boundaries.py has the same modes for the reference.
//
// The mode is a run-time value, since only the points near an edge look at it.
#pragma once
#include "sampling/sampler.cuh"
#include "spline/results.cuh"

enum class Mode { constant, grid_constant, nearest, mirror, reflect, wrap, grid_wrap };

// What is computed, as Sampler says it for grid_sample. A tap that is not inside reads the fill.
// With IS_REGION, x and y are boxes of larger arrays, by whose indices and edges the positions go.
template <class Value_, class Result_, class Real_, class Index_, int RANK_, int ORDER,
          bool IS_REGION_>
struct Spline {
  using Value = Value_;
  using Result = Result_;
  using Real = Real_;
  using Fill = Real_;
  using Index = Index_;
  using Position = double;
  using Filter = BSpline<ORDER>;
  struct Source {
    static constexpr Rules RULES = Rules::own;
  };
  static constexpr int RANK = RANK_, TAPS = Filter::SUPPORT;
  static constexpr bool ALL_ZEROS = true, IS_REGION = IS_REGION_, HAS_HEADROOM = TAPS > 2;
  __host__ __device__ static constexpr Padding padding(int) { return Padding::zeros; }
};

// Where a position lies on one axis: its first tap, before any is folded into the axis.
template <class S> struct Cell {
  typename S::Index first;
  typename S::Real fraction;

  template <class Position> __device__ static Cell at(Position position) {
    const Position whole = S::Filter::whole_part(position);
    return {typename S::Index(whole) - S::Filter::BEFORE, typename S::Real(position - whole)};
  }
};

template <class S> struct SplineImage : Image<S> {
  using Index = typename S::Index;
  using OwnAxis = Axis<Index, double>;  // whose period and mirror are those of the taps
  Param<Mode> mode;
  Param<int> margin;                 // the pixels that the prefilter has added on each side
  Param<typename S::Result> beyond;  // the value of a point that reads nothing
  // With IS_REGION, the pixels that x holds. They may go on from an axis's end to its start.
  Param<Index> start[S::RANK], count[S::RANK];
  // POINT_HEADROOM, times that by which x and the fill have been divided.
  Headroom<typename S::Real> headroom;

  // The fill, where it stands in for a point's sum over its last axes.
  __device__ typename S::Real summed_fill() const {
    return S::HAS_HEADROOM ? multiply(this->fill, typename S::Real(1) / POINT_HEADROOM)
                           : this->fill;
  }

  __device__ typename S::Result result(typename S::Real sum) const {
    using Result = typename S::Result;
    return rounded<Result>(S::HAS_HEADROOM ? headroom.template restored<Result>(sum) : sum);
  }

  // Where the mode puts a position that is not between the first and the last pixel, or NaN.
  // At order 0, the direction of each mirroring decides a tie.
  __device__ double moved(double position, const OwnAxis& axis) const {
    const double last = axis.last, size = last + 1;
    if (mode == Mode::constant || isnan(position)) return not_a_number<double>();
    if (mode <= Mode::nearest) return clamp<double>(position, -S::TAPS, last + S::TAPS);
    if (last == 0) return isinf(position) ? not_a_number<double>() : 0;
    const double period = mode == Mode::wrap ? last : Index(axis.period);
    const double phase = reduce(position, period), shift = mode == Mode::reflect;
    if (mode >= Mode::wrap) return position < 0 ? phase + period : phase;
    if (position > 0) return phase >= size ? period - phase - shift : phase;
    const bool has_turned = mode == Mode::reflect ? phase < -size : phase <= -last;
    return has_turned ? phase + period : -phase - shift;
  }

  // Whether the position reads the axis at all. If not, its cell is one that is safe to read.
  __device__ bool find(double position, const OwnAxis& axis, Cell<S>& cell) const {
    position += margin;
    if (!(position >= 0 && position <= axis.last)) position = moved(position, axis);
    cell = Cell<S>::at(isnan(position) ? 0 : position);
    const bool misses = cell.first + S::TAPS <= 0 || cell.first >= axis.size;
    return !isnan(position) && !(mode == Mode::grid_constant && misses);
  }

  // The pixel that any index repeats. Under grid_constant, that counts only if `is_inside`.
  __device__ Index folded(Index index, const OwnAxis& axis) const {
    if (is_index(index, axis.size.value)) return index;
    if (mode == Mode::grid_constant || mode == Mode::nearest) return index < 0 ? 0 : axis.size - 1;
    const Index period = axis.period;
    Index phase = index;  // which is seldom more than one period away
#pragma unroll 1
    while (!is_index(phase, period)) phase += phase < 0 ? period : -period;
    return phase < axis.size ? phase : period - phase - (mode == Mode::reflect);
  }

  // Where x holds a pixel. One that it lacks is read only for points that do not use it.
  __device__ Index stored(Index pixel, int a) const {
    if constexpr (!S::IS_REGION) return pixel;
    return lesser<Index>(pixel - start[a] + (pixel < start[a] ? this->axes[a].size.value : 0),
                         count[a] - 1);
  }

  __device__ Index pixel(Index index, int a) const {
    return stored(folded(index, this->axes[a]), a);
  }

  __device__ bool is_inside(Index index, const OwnAxis& axis) const {
    return mode != Mode::grid_constant || is_index(index, axis.size.value);
  }

  __device__ static bool is_interior(Cell<S> cell, const OwnAxis& axis) {
    return cell.first >= 0 && cell.first + S::TAPS <= axis.size;
  }
};

// Gives the point its taps. With INTERIOR, none needs folding. The caller sees to the first LOOPED
// axes by itself, and on those the point's corner is at 0.
template <bool INTERIOR, int LOOPED, class S, class W>
__device__ inline void set_taps(Point<S, W>& point, const Cell<S> (&cells)[S::RANK],
                                const SplineImage<S>& image) {
#pragma unroll
  for (int a = 0; a < LOOPED; ++a) point.taps[a].index[0] = 0;
#pragma unroll
  for (int a = LOOPED; a < S::RANK; ++a) {
    point.taps[a].fraction = cells[a].fraction;
#pragma unroll
    for (int k = 0; k < S::TAPS; ++k) {
      const auto index = cells[a].first + k;
      point.taps[a].index[k] =
          INTERIOR ? image.stored(cells[a].first, a) + k : image.pixel(index, a);
      point.taps[a].inside[k] = INTERIOR || image.is_inside(index, image.axes[a]);
    }
  }
}

// At order 0, a value that keeps its type keeps its bits.
template <class S>
constexpr bool MOVES_BITS = S::TAPS == 1 && IS_SAME<typename S::Value, typename S::Result>;
