// The source of positions for map_coordinates. affine_map.cuh has that of affine_transform.
//
// A source is made once per thread, and offers
//   locate(i, position)                  the position of the run's point i, as SciPy rounds it
//   find_interior(image, cells, missed)  quickly, the cells of a full run
// The second gives false unless all the cells are interior. At orders 0 and 1 it may also give
// any interior cell for a point that reads nothing, and set that point's bit in `missed`.
#pragma once
#include "spline/outputs.cuh"
#include "spline/spline.cuh"

// Whether a position is strictly between those that have a tap outside. Not so for NaN.
template <class S, class Position>
__device__ inline bool is_well_inside(Position position, const SplineImage<S>& image, int axis) {
  const double reach = S::Filter::BEFORE;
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
