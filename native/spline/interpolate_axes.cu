// y = the spline of x, where the position on each axis depends on that axis's index alone.
//
// Threads are laid out as Run describes, with a band of rows of the axis WALKED in place of a
// point. A thread finds its taps on the other axes once, and walks down the band. It sums those
// taps once for each row of x, and keeps the last few sums in registers. The block finds the rows'
// taps first.
//
// The filtered resize works alike, but needs an output's taps to be neighbours, and outputs to
// come in the order of their taps. SciPy's modes give neither.
//
// The image's axis 0 is the walked one. Its others are the axes in the bit mask GATHERED, in order.
// Those in BOUNDED have been interpolated by an earlier launch, and only say if a point is outside.
#include "spline/outputs.cuh"
#include "spline/spline.cuh"

constexpr int MAX_BAND = 64;
constexpr int ROWS_IN_FLIGHT = 4;  // for orders 0 and 1, whose rows share too little to be kept
constexpr int PREFETCH_ROWS = 8;

// Output i lies at (i + before) * step + after, but not past `most`.
struct LineMap {
  double before, step, after, most;

  __device__ double position(double i) const {
    return fmin(multiply(i + load(&before), load(&step)) + load(&after), load(&most));
  }
};

template <class S, int AXES> struct AxesParams {
  using Index = typename S::Index;
  const typename S::Value* x;
  const LineMap* maps;
  typename S::Result* y;
  Outputs<AXES, Index> outputs;  // whose walked axis counts bands
  Param<Index> rows, row_step;   // in y
  Param<int> band;
  Param<int> map[AXES];        // each axis's place in `maps`
  Param<double> origin[AXES];  // with IS_REGION, the index of y's first element
  Axis<Index, double> axes[AXES];
  SplineImage<S> image;

  __device__ bool find(int axis, Index i, Cell<S>& cell) const {
    return image.find(maps[map[axis]].position(S::IS_REGION ? i + origin[axis] : i), axes[axis],
                      cell);
  }
};

// One row of y. Where the walked axis is only copied, it has one tap.
template <class S, int TAPS> struct alignas(16) Row {
  typename S::Real weight[TAPS];
  typename S::Index offset[TAPS], first;
  bool inside[TAPS], reads;
};

template <bool INTERPOLATES, bool IS_BOUNDED, class S, int AXES, int TAPS>
__device__ inline void find_row(Row<S, TAPS>& row, typename S::Index i,
                                const AxesParams<S, AXES>& p) {
  Cell<S> cell;
  row.reads = !(INTERPOLATES || IS_BOUNDED) || p.find(p.outputs.WALKED, i, cell);
  row.first = INTERPOLATES ? cell.first : i;
#pragma unroll
  for (int k = 0; k < TAPS; ++k) {
    const auto& axis = p.image.axes[0];
    row.offset[k] = (INTERPOLATES ? p.image.pixel(row.first + k, 0) : i) * p.image.strides.axis[0];
    row.inside[k] = !INTERPOLATES || p.image.is_inside(row.first + k, axis);
    row.weight[k] = INTERPOLATES ? S::Filter::weight(k, cell.fraction) : 1;
    if (S::HAS_HEADROOM && S::RANK == 1) row.weight[k] /= POINT_HEADROOM;  // it is the last axis
  }
}

// A thread's column of the band. With INTERIOR, none of its taps across the rows needs folding.
template <class S, class W, int TAPS, bool INTERIOR> struct Column {
  using Real = typename S::Real;
  using Result = typename S::Result;
  using OwnRow = Row<S, TAPS>;
  const SplineImage<S>& image;
  const typename S::Value* x;
  Point<S, W> point;

  __device__ Column(const SplineImage<S>& image, const typename S::Value* layer,
                    const Cell<S> (&cells)[S::RANK])
      : image(image) {
    set_taps<INTERIOR, 1>(point, cells, image);
    x = layer + point.corner(0, image.strides);
  }

  __device__ Real across(const OwnRow& row, int k) const {
    const Real sum = point.template interpolate<1>({x + row.offset[k]}, image).at[0];
    return row.inside[k] ? sum : S::RANK == 1 ? image.fill.value : image.summed_fill();
  }

  __device__ Result down(const OwnRow& row, const Real (&sums)[TAPS]) const {
    Real sum = multiply(row.weight[0], sums[0]);
#pragma unroll
    for (int k = 1; k < TAPS; ++k) sum = multiply_add(row.weight[k], sums[k], sum);
    return image.result(sum);
  }

  __device__ Result value(const OwnRow& row) const {
    if constexpr (MOVES_BITS<S>) {
      return load(x + row.offset[0]);
    } else {
      Real sums[TAPS];
#pragma unroll
      for (int k = 0; k < TAPS; ++k) sums[k] = across(row, k);
      return down(row, sums);
    }
  }

  // `rows` go on to a multiple of ROWS_IN_FLIGHT.
  template <class Index>
  __device__ void walk_afresh(const OwnRow* rows, int count, Result* y, Index step) const {
    constexpr int AT_ONCE = S::TAPS > 2 ? 1 : ROWS_IN_FLIGHT;
#pragma unroll 1
    for (int i = 0; i < count; i += AT_ONCE) {
      Result values[AT_ONCE];
      prefetch(x + rows[lesser(i + PREFETCH_ROWS, count - 1)].offset[TAPS - 1]);
#pragma unroll
      for (int r = 0; r < AT_ONCE; ++r) values[r] = value(rows[i + r]);
#pragma unroll
      for (int r = 0; r < AT_ONCE; ++r)
        if (i + r < count)
          store(y + (i + r) * step, rows[i + r].reads ? values[r] : image.beyond.value);
    }
  }

  template <class Index>
  __device__ void walk_keeping(const OwnRow* rows, int count, Result* y, Index step) const {
    Real sums[TAPS] = {};
    Index held = rows[0].first - TAPS;  // the first tap of `sums`
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const OwnRow& row = rows[i];
      const Index ahead = row.first - held;
      held = row.first;
      prefetch(x + rows[lesser(i + PREFETCH_ROWS, count - 1)].offset[TAPS - 1]);
#pragma unroll 1
      for (int k = is_index(ahead, Index(TAPS)) ? TAPS - ahead : 0; k < TAPS; ++k) {
#pragma unroll
        for (int older = 1; older < TAPS; ++older) sums[older - 1] = sums[older];
        sums[TAPS - 1] = across(row, k);
      }
      store(y + i * step, row.reads ? down(row, sums) : image.beyond.value);
    }
  }

  template <class Index>
  __device__ void walk(const OwnRow* rows, int count, Result* y, Index step) const {
    if constexpr (TAPS > 2)
      walk_keeping(rows, count, y, step);
    else
      walk_afresh(rows, count, y, step);
  }
};

// Finds the thread's cells on the gathered axes. Gives whether its column reads the image.
template <uint32 GATHERED, uint32 BOUNDED, class S, int AXES>
__device__ inline bool find_column(const AxesParams<S, AXES>& p,
                                   const typename S::Index (&at)[AXES], Cell<S> (&cells)[S::RANK]) {
  bool reads = true;
  int gathered = 0;
#pragma unroll
  for (int a = 0; a < AXES; ++a) {
    if (a == p.outputs.WALKED || !((GATHERED | BOUNDED) >> a & 1)) continue;
    Cell<S> cell;
    reads &= p.find(a, at[a], cell);
    if (GATHERED >> a & 1) cells[++gathered] = cell;
  }
  return reads;
}

template <class S, class W, int AXES, bool INTERPOLATES_ROWS, uint32 GATHERED, uint32 BOUNDED>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS)
    interpolate_axes(const AxesParams<S, AXES> p) {
  using Index = typename S::Index;
  constexpr int TAPS = INTERPOLATES_ROWS ? S::TAPS : 1, WALKED = Outputs<AXES, Index>::WALKED;
  __shared__ Row<S, TAPS> rows[MAX_BAND];
  if (is_spare_block<Index>(p.outputs.tiling.blocks)) return;
  const Run<AXES, Index, 1> run(p.outputs);
  const Index first = run.at[WALKED] * p.band;
  const int count = lesser<Index>(p.band, p.rows - first), threads = blockDim.y * blockDim.z;
#pragma unroll 1
  for (int i = thread_index(); i < lesser(count + ROWS_IN_FLIGHT - 1, MAX_BAND); i += threads)
    find_row<INTERPOLATES_ROWS, (BOUNDED >> WALKED & 1)>(rows[i], first + lesser(i, count - 1), p);

  Cell<S> cells[S::RANK];
  const bool reads = find_column<GATHERED, BOUNDED>(p, run.at, cells);
  bool is_interior = true;
#pragma unroll
  for (int a = 1; a < S::RANK; ++a) is_interior &= p.image.is_interior(cells[a], p.image.axes[a]);
  is_interior = __all_sync(WHOLE_WARP, is_interior || !reads);
  __syncthreads();
  if (!run.count) return;

  const Index step = p.row_step;
  const auto* x = p.x + run.offset(p.outputs.x_step);
  auto* y = p.y + (run.offset(p.outputs.y_step) + first * step);
  if (!reads) {
    for (int i = 0; i < count; ++i) store(y + i * step, p.image.beyond.value);
  } else if (is_interior) {
    Column<S, W, TAPS, true>(p.image, x, cells).walk(rows, count, y, step);
  } else {
    Column<S, W, TAPS, false>(p.image, x, cells).walk(rows, count, y, step);
  }
}
