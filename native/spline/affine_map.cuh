// A float64 matrix as a source of positions, with a row for each interpolated axis. positions.cuh
// says what a source offers.
//
// Most GPUs are slow in float64. So a block first puts the matrix into fixed point, in which
// positions are finer than float32 sums can show. Only a run that comes near an edge, or at order 0
// near a tie, is worked out again as SciPy rounds it.
#pragma once
#include "spline/positions.cuh"

// A position in fixed point has 32 bits on each side of it.
constexpr int64 FIXED_ONE = int64(1) << 32, MAX_FIXED = 1 << 30;
// More than it can differ from SciPy's below MAX_FIXED: about 2e-6 of a pixel.
constexpr int64 FIXED_GUARD = 1 << 13;

// An entry of the matrix. It has 32 further bits, since an index multiplies its error.
struct alignas(16) FixedEntry {
  int64 coarse;
  uint32 fine;
  int fits;

  // It fits if its product with any index up to `reach` stays within `limit`.
  __device__ static FixedEntry of(double value, double reach, double limit) {
    if (!(fabs(value) * reach < limit)) return {0, 0, false};
    const double scaled = value * FIXED_ONE, whole = floor(scaled);
    return {int64(whole), uint32(int64((scaled - whole) * FIXED_ONE)), true};
  }

  __device__ int64 times(uint32 index) const { return coarse * index + __umulhi(fine, index); }
};

template <int AXES_> struct AffineMap {
  static constexpr int AXES = AXES_;
  using Stored = double;

  template <class S> struct Params {
    Param<int> row[S::RANK], column[AXES + 1];  // the last column is the offset
    Param<int64> origin[AXES];                  // with IS_REGION, the index of y's first element
    Param<double> reach[AXES + 1];  // no index is larger. Huge if one may not fit in 32 bits.
  };

  template <class S, class OwnRun> struct Reader {
    static constexpr int WALKED = OwnRun::WALKED, POINTS = OwnRun::POINTS, COLUMNS = AXES + 1;
    static constexpr bool HAS_FIXED_POINT =
        POINTS > 2 && (S::TAPS == 1 || IS_SAME<typename S::Real, float>);
    // Adding this to a position makes its whole part the pixel that its taps are counted from.
    static constexpr int64 ROUNDING = S::Filter::ROUNDING * FIXED_ONE;
    using Cells = Cell<S>[POINTS][S::RANK];
    using Fixed = int64[S::RANK];
    const Params<S>& p;
    const double* matrix;
    const OwnRun run;
    const FixedEntry* table = nullptr;

    // All of the block's threads must make one.
    __device__ Reader(const Params<S>& p, const double* data, const OwnRun& run)
        : p(p), matrix(data), run(run) {
      if constexpr (HAS_FIXED_POINT) {
        __shared__ FixedEntry entries[S::RANK * COLUMNS];
        for (int e = thread_index(); thread_index() < WARP && e < S::RANK * COLUMNS; e += WARP)
          entries[e] = fixed_entry(e / COLUMNS, e % COLUMNS);
        __syncthreads();
        table = entries;
      }
    }

    // Indexing the parameters at run time would copy them to local memory.
    __device__ FixedEntry fixed_entry(int row, int column) const {
      int place = 0;
      double reach = 0;
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) place += r == row ? p.row[r].value : 0;
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) {
        if (c == column) place += p.column[c], reach = p.reach[c];
      }
      return FixedEntry::of(load(matrix + place), reach, MAX_FIXED / COLUMNS);
    }

    __device__ double entry(int row, int column) const {
      return load(matrix + (p.row[row] + p.column[column]));
    }

    __device__ auto index(int axis, int i = 0) const {
      const auto own = run.at[axis] + (axis == WALKED ? i : 0);
      if constexpr (S::IS_REGION)
        return own + p.origin[axis];
      else
        return own;
    }

    // Each product and each sum is rounded, in this order.
    __device__ double coordinate(int i, int row) const {
      double sum = entry(row, AXES);
#pragma unroll
      for (int a = 0; a < AXES; ++a) sum += multiply(double(index(a, i)), entry(row, a));
      return sum;
    }

    __device__ void locate(int i, double (&position)[S::RANK]) const {
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) position[r] = coordinate(i, r);
    }

    __device__ bool find_interior(const SplineImage<S>& image, Cells& cells, uint32& missed) const {
      if constexpr (HAS_FIXED_POINT) {
        return step_in_fixed_point(image, cells, missed);
      } else {
        double positions[POINTS][S::RANK];
#pragma unroll
        for (int i = 0; i < POINTS; ++i) locate(i, positions[i]);
        return interior_cells(positions, image, cells);
      }
    }

    // The run is a straight line, so it is interior if its two ends are.
    __device__ bool step_in_fixed_point(const SplineImage<S>& image, Cells& cells,
                                        uint32& missed) const {
      constexpr int64 REACH = S::Filter::BEFORE * FIXED_ONE + FIXED_GUARD;
      Fixed start, stride;
      bool fits = true, is_interior = true;
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) {
        const FixedEntry* row = table + r * COLUMNS;
        start[r] = row[AXES].coarse + image.margin * FIXED_ONE, stride[r] = row[WALKED].coarse;
#pragma unroll
        for (int a = 0; a < AXES; ++a) start[r] += row[a].times(index(a));
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) fits &= row[c].fits;
        const int64 end = start[r] + (POINTS - 1) * stride[r], last = last_of(image, r);
        is_interior &= lesser(start[r], end) > REACH && greater(start[r], end) < last - REACH;
      }
      if (!fits || !(is_interior || (S::TAPS <= 2 && find_missed(image, start, stride, missed))))
        return false;
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) step_along(r, start[r], stride[r], image, missed, cells);
      return true;
    }

    // Sets the cells' entries for one axis of the image.
    __device__ void step_along(int axis, int64 start, int64 stride, const SplineImage<S>& image,
                               uint32 missed, Cells& cells) const {
      bool is_near_tie = false;
#pragma unroll
      for (int i = 0; i < POINTS; ++i) {
        const int64 fixed = start + ROUNDING + i * stride;
        cells[i][axis] = {int32(fixed >> 32) - S::Filter::BEFORE,
                          float(uint32(fixed)) * (1.0f / FIXED_ONE) - float(S::Filter::ROUNDING)};
        is_near_tie |= uint32(fixed + FIXED_GUARD) < uint32(2 * FIXED_GUARD);
      }
      if (S::TAPS == 1 && is_near_tie) {
#pragma unroll
        for (int i = 0; i < POINTS; ++i)
          cells[i][axis].first = Cell<S>::at(coordinate(i, axis)).first + image.margin;
      }
#pragma unroll
      for (int i = 0; i < POINTS; ++i) {
        if (missed >> i & 1) cells[i][axis].first = image.start[axis];
      }
    }

    // The position of an axis's last pixel, or else one that is past every position.
    __device__ static int64 last_of(const SplineImage<S>& image, int axis) {
      return lesser<int64>(image.axes[axis].size - 1, 3 * MAX_FIXED / 2) * FIXED_ONE;
    }

    // At orders 0 and 1 under "constant", a point is interior or reads nothing, unless it is on the
    // very edge. Gives false for that, and in the other modes.
    __device__ static bool find_missed(const SplineImage<S>& image, const Fixed& start,
                                       const Fixed& stride, uint32& missed) {
      uint32 doubtful = 0;
#pragma unroll
      for (int r = 0; r < S::RANK; ++r) {
        if (image.mode != Mode::constant || image.count[r] < 2) return false;
        const int64 last = last_of(image, r);
#pragma unroll
        for (int i = 0; i < POINTS; ++i) {
          const int64 fixed = start[r] + i * stride[r];
          missed |= uint32(!is_index(fixed + FIXED_GUARD, last + 2 * FIXED_GUARD)) << i;
          doubtful |= uint32(!is_index(fixed - FIXED_GUARD, last - 2 * FIXED_GUARD)) << i;
        }
      }
      return doubtful == missed;
    }
  };
};
