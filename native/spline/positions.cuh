// The sources of positions for affine_transform and map_coordinates.
//
// A source is made once per thread, and offers
//   locate(i, position)                  the position of the run's point i, as SciPy rounds it
//   find_interior(image, cells, missed)  quickly, the cells of a full run
// The second gives false unless all the cells are interior. At order 1 it may also give any
// interior cell for a point that reads nothing, and set that point's bit in `missed`.
#pragma once
#include "spline/outputs.cuh"
#include "spline/spline.cuh"

// Whether a position is more than `guard` away from those that have a tap outside. Not so for NaN.
template <class S, class Position>
__device__ inline bool is_well_inside(Position position, const SplineImage<S>& image, int axis,
                                      double guard = 0) {
  const double reach = S::Filter::BEFORE + guard;
  return position > Position(reach - image.margin) &&
         position < Position(image.axes[axis].last - reach - image.margin);
}

template <class S, int POINTS, class Position>
__device__ inline bool interior_cells(const Position (&positions)[POINTS][S::RANK],
                                      const SplineImage<S>& image,
                                      Cell<S> (&cells)[POINTS][S::RANK]) {
  bool all = true;
#pragma unroll
  for (int n = 0; n < POINTS * S::RANK; ++n)
    all &= is_well_inside(positions[n / S::RANK][n % S::RANK], image, n % S::RANK);
  if (!all) return false;
#pragma unroll
  for (int n = 0; n < POINTS * S::RANK; ++n) {
    Cell<S>& cell = cells[n / S::RANK][n % S::RANK];
    cell = Cell<S>::at(positions[n / S::RANK][n % S::RANK]);
    cell.first += image.margin;
  }
  return true;
}

// An array of coordinates, whose first axis holds their components. Position holds them exactly.
template <int AXES_, class Stored_, class Position> struct Coordinates {
  static constexpr int AXES = AXES_;
  using Stored = Stored_;

  template <class S> struct Params {
    Param<typename S::Index> component[S::RANK], step[AXES];
  };

  template <class S, class OwnRun> struct Reader {
    const Params<S>& p;
    const Stored* first;

    __device__ Reader(const Params<S>& p, const Stored* data, const OwnRun& run)
        : p(p), first(data + run.offset(p.step)) {}

    template <class To> __device__ void locate(int i, To (&position)[S::RANK]) const {
#pragma unroll
      for (int a = 0; a < S::RANK; ++a)
        position[a] = convert<To>(load(first + (i * p.step[OwnRun::WALKED] + p.component[a])));
    }

    template <int POINTS>
    __device__ bool find_interior(const SplineImage<S>& image, Cell<S> (&cells)[POINTS][S::RANK],
                                  uint32& missed) const {
      Position positions[POINTS][S::RANK];
#pragma unroll
      for (int i = 0; i < POINTS; ++i) locate(i, positions[i]);
      return interior_cells(positions, image, cells);
    }
  };
};

// A float64 matrix, with a row for each interpolated axis.
template <int AXES_> struct AffineMap {
  static constexpr int AXES = AXES_;
  using Stored = double;

  // Positions in fixed point have 32 bits on each side of it. A run's steps add up to less error
  // than the guard.
  static constexpr double ONE = 4294967296.0, MAX_FIXED = 1 << 30, FIXED_GUARD = 1e-6;

  template <class S> struct Params {
    Param<int> row[S::RANK], column[AXES], offset_column;
    Param<double> origin[AXES];  // with IS_REGION, the index of y's first element
  };

  template <class S, class OwnRun> struct Reader {
    static constexpr int WALKED = OwnRun::WALKED;
    const Params<S>& p;
    const double* matrix;
    const OwnRun run;

    __device__ Reader(const Params<S>& p, const double* data, const OwnRun& run)
        : p(p), matrix(data), run(run) {}

    __device__ double entry(int row, int column) const {
      return load(matrix + (p.row[row] + column));
    }

    // Each product and each sum is rounded, in this order.
    __device__ void locate(int i, double (&position)[S::RANK]) const {
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) {
        position[r] = entry(r, p.offset_column);
#pragma unroll
        for (int a = 0; a < AXES; ++a) {
          const double index = run.at[a] + (a == WALKED ? i : 0);
          position[r] +=
              multiply(S::IS_REGION ? index + p.origin[a] : index, entry(r, p.column[a]));
        }
      }
    }

    template <int POINTS>
    __device__ bool find_interior(const SplineImage<S>& image, Cell<S> (&cells)[POINTS][S::RANK],
                                  uint32& missed) const {
      if constexpr (S::TAPS > 1 && POINTS > 2 && IS_SAME<typename S::Real, float>) {
        return step_in_fixed_point(image, cells, missed);
      } else {
        double positions[POINTS][S::RANK];
#pragma unroll
        for (int i = 0; i < POINTS; ++i) locate(i, positions[i]);
        return interior_cells(positions, image, cells);
      }
    }

    // Integer additions are finer than float32 sums can show, and most GPUs are slow in float64.
    // The run is a straight line, so it is interior if its two ends are.
    template <int POINTS>
    __device__ bool step_in_fixed_point(const SplineImage<S>& image,
                                        Cell<S> (&cells)[POINTS][S::RANK], uint32& missed) const {
      constexpr float ROUNDING = S::Filter::ROUNDING;
      double first[S::RANK];
      int64 start[S::RANK], stride[S::RANK];
      locate(0, first);
      bool is_interior = true;
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) {
        const double step = entry(r, p.column[WALKED]), last = first[r] + (POINTS - 1) * step;
        if (!(fabs(first[r]) + fabs(last) + image.axes[r].last < MAX_FIXED)) return false;
        is_interior &= is_well_inside(first[r], image, r, FIXED_GUARD) &
                       is_well_inside(last, image, r, FIXED_GUARD);
        start[r] = (first[r] + (image.margin + double(ROUNDING))) * ONE, stride[r] = step * ONE;
      }
      if (!is_interior && !(S::TAPS == 2 && find_missed<POINTS>(image, start, stride, missed)))
        return false;
#pragma unroll
      for (int n = 0; n < POINTS * S::RANK; ++n) {
        const int i = n / S::RANK, r = n % S::RANK;
        const int64 fixed = start[r] + i * stride[r];
        cells[i][r] = {int32(fixed >> 32) - S::Filter::BEFORE,
                       float(uint32(fixed)) * float(1 / ONE) - ROUNDING};
        if (missed >> i & 1) cells[i][r].first = image.start[r];
      }
      return true;
    }

    // At order 1 under "constant", a point is interior or reads nothing, unless it is on the very
    // edge. Gives false for that, and in the other modes.
    template <int POINTS>
    __device__ static bool find_missed(const SplineImage<S>& image, const int64 (&start)[S::RANK],
                                       const int64 (&stride)[S::RANK], uint32& missed) {
      constexpr int64 GUARD = FIXED_GUARD * ONE;
      uint32 doubtful = 0;
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) {
        if (image.mode != Mode::constant || image.count[r] < S::TAPS) return false;
        const int64 last = int64(image.axes[r].size - 1) << 32;
#pragma unroll
        for (int i = 0; i < POINTS; ++i) {
          const int64 fixed = start[r] + i * stride[r];
          missed |= uint32(!is_index(fixed + GUARD, last + 2 * GUARD)) << i;
          doubtful |= uint32(!is_index(fixed - GUARD, last - 2 * GUARD)) << i;
        }
      }
      return doubtful == missed;
    }
  };
};
