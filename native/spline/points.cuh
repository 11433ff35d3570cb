// What the kernels share that interpolate point by point. No array is empty, and y overlaps
// nothing.
#pragma once
#include "spline/affine_map.cuh"

// The limit for a point near an edge, where each tap's offset takes a register. An interior point
// may have twice as many.
constexpr int MAX_UNROLLED_TAPS = 32;

template <class S> __host__ __device__ constexpr int looped_axes(int unrolled_taps) {
  int looped = 0;
  while (power(S::TAPS, S::RANK - looped) > unrolled_taps) ++looped;
  return looped;
}

template <class S, class Source> struct PointParams {
  const typename S::Value* x;
  const typename Source::Stored* positions;
  typename S::Result* y;
  Outputs<Source::AXES, typename S::Index> outputs;
  typename Source::template Params<S> source;
  SplineImage<S> image;
};

// A thread's run of W::POINTS outputs, and what it reads and writes for them.
template <class S, class Source, class W> struct SplinePoints {
  using OwnRun = Run<Source::AXES, typename S::Index, W::POINTS>;
  using Result = typename S::Result;
  using Real = typename S::Real;
  using Cells = Cell<S>[S::RANK];
  const PointParams<S, Source>& p;
  const OwnRun run;
  const typename Source::template Reader<S, OwnRun> source;
  const typename S::Value* x;
  Result* y;

  __device__ explicit SplinePoints(const PointParams<S, Source>& p)
      : p(p),
        run(p.outputs),
        source(p.source, p.positions, run),
        x(p.x + run.offset(p.outputs.x_step)),
        y(p.y + run.offset(p.outputs.y_step)) {}

  __device__ bool find_interior(Cells (&cells)[W::POINTS], uint32& missed) const {
    return run.count == W::POINTS && source.find_interior(p.image, cells, missed);
  }

  // Whether point i reads the image.
  __device__ bool find(int i, Cells& cells) const {
    double position[S::RANK];
    source.locate(i, position);
    bool reads = true;
#pragma unroll
    for (int a = 0; a < S::RANK; ++a)
      reads = reads && p.image.find(position[a], p.image.axes[a], cells[a]);
    return reads;
  }

  template <bool INTERIOR> __device__ Result value(int i, const Cells& cells) const {
    constexpr int LOOPED = looped_axes<S>((INTERIOR ? 2 : 1) * MAX_UNROLLED_TAPS);
    Point<S, W> point;
    set_taps<INTERIOR, LOOPED>(point, cells, p.image);
    const auto* corner =
        x + (i * p.outputs.x_step[OwnRun::WALKED] + point.corner(0, p.image.strides));
    if constexpr (MOVES_BITS<S>)
      return load(corner);
    else
      return p.image.result(sum_taps<LOOPED>(point, corner, cells));
  }

  // Sums the taps of the first LOOPED axes in loops, and those of the other axes unrolled.
  template <int LOOPED, int AXIS = 0>
  __device__ Real sum_taps(const Point<S, W>& point, const typename S::Value* corner,
                           const Cells& cells) const {
    if constexpr (AXIS == LOOPED) {
      return point.template interpolate<AXIS>({corner}, p.image).at[0];
    } else {
      const auto& axis = p.image.axes[AXIS];
      Real sum = 0;
#pragma unroll 1
      for (int k = 0; k < S::TAPS; ++k) {
        const auto index = cells[AXIS].first + k;
        const auto* layer = corner + p.image.pixel(index, AXIS) * p.image.strides.axis[AXIS];
        const Real part = sum_taps<LOOPED, AXIS + 1>(point, layer, cells);
        sum = multiply_add(S::Filter::weight(k, cells[AXIS].fraction),
                           p.image.is_inside(index, axis) ? part : p.image.summed_fill(), sum);
      }
      return sum;
    }
  }

  __device__ void write(int i, Result value) const {
    store(y + i * p.outputs.y_step[OwnRun::WALKED], value);
  }

  // For any positions. With SORTS, the interior points among them have quicker code of their own.
  template <bool SORTS> __device__ void sample_one_by_one() const {
#pragma unroll 1
    for (int i = 0; i < run.count; ++i) {
      Cells cells;
      if (!find(i, cells)) {
        write(i, p.image.beyond);
        continue;
      }
      bool is_interior = true;
#pragma unroll
      for (int a = 0; a < S::RANK; ++a)
        is_interior &= p.image.is_interior(cells[a], p.image.axes[a]);
      if (SORTS && is_interior)
        write(i, value<SORTS>(i, cells));
      else
        write(i, value<false>(i, cells));
    }
  }
};
