// y[i] = the sum over k of weights[k] * x[i + k - before], along one axis. segments.cuh has the
// thread layout. A filter that is too long for the tile goes through it a chunk of taps at a time.
//
// float64 sums round each product and add them in SciPy's order, so they have its bits. That
// matters for an integer result, whose fraction is cut off.
//
// No array is empty, all are aligned, and y overlaps nothing.
#include "common/headroom.cuh"
#include "common/long_sums.cuh"
#include "filtering/sums.cuh"
#include "spline/results.cuh"

// For a box, the weights are all 1 / taps. Only float64 sums make use of a symmetry.
enum class Kind { general, symmetric, antisymmetric, box };

constexpr int TAPS_AT_ONCE = 16;  // whose float32 terms are unrolled

template <class Value_, class Result_, class Real_, class Index_, int AXES_, Kind KIND_,
          bool READS_ALONG_, bool WRITES_ALONG_, bool IS_FAR_, bool IS_LONG_, bool IS_ASYNC_,
          int RUN_>
struct Filter {
  using Value = Value_;
  using Result = Result_;
  using Real = Real_;
  using Index = Index_;
  static constexpr int AXES = AXES_, RUN = RUN_;
  static constexpr Kind KIND = KIND_;
  static constexpr bool READS_ALONG = READS_ALONG_, WRITES_ALONG = WRITES_ALONG_;
  static constexpr bool IS_FAR = IS_FAR_, IS_LONG = IS_LONG_, IS_NARROW = IS_SAME<Real, float>;
  static constexpr bool IS_ASYNC = IS_ASYNC_;  // for float32 pixels and sums, from sm_80 on
  static constexpr bool IS_LIGHT = IS_NARROW && sizeof(Index) == 4 && !IS_FAR && !IS_LONG;
  static constexpr int MAX_WARPS = IS_ASYNC ? 8 : 16, BLOCKS = !IS_LIGHT ? 1 : IS_ASYNC ? 3 : 2;
};

template <class F> struct FilterParams {
  using Real = typename F::Real;
  const typename F::Value* x;
  const double* weights;  // a row for float64 sums, then one for float32 sums
  typename F::Result* y;
  Lines<typename F::Index, F::AXES> lines;
  Edges<typename F::Index> edges;
  Param<int> taps, before, chunk;
  // A place in shared memory has this many values for the weights or a box's totals, then a tile.
  Param<int> tile_start, place_size;
  Param<Real> fill, scale, count, inverse;  // the scale of the weights is 1 / the headroom
  Headroom<Real> headroom;
};

// The samples that some of the taps read, and their weights.
template <class Real> struct Taps {
  const Real* samples;
  Real* weights;
};

template <class F> struct Stage {
  using Real = typename F::Real;
  using Index = typename F::Index;
  const FilterParams<F>& p;
  const Segment<Index> own;
  bool is_used = false;

  __device__ Real* place(int number) const {
    return &dynamic_shared<Real>() + number * p.place_size;
  }

  // Stages `count` taps from `tap` on in that place, or else the whole filter in the first.
  __device__ Taps<Real> fetch(int tap, int count, int number = 0) {
    const bool is_whole = p.taps <= p.chunk;
    Real* start = place(is_whole ? 0 : number);
    if (!is_whole || !is_used) {
      if (is_used) __syncthreads();
      stage(start, is_whole ? 0 : tap, is_whole ? p.taps.value : count);
      __syncthreads();
    }
    is_used = true;
    const int skipped = is_whole ? tap : 0, row = threadIdx.y * F::RUN + skipped;
    return {start + p.tile_start + row * PITCH + threadIdx.x, start + skipped};
  }

  __device__ void stage(Real* start, int tap, int count) const {
    for_each_column<F::READS_ALONG, LANES_ALONG<typename F::Value>>(
        start + p.tile_start, own, [&](Segment<Index> segment, Real* column, int row, int step) {
          fill_column(segment, tap, count, column, row, step);
        });
    if constexpr (F::KIND != Kind::box) {
#pragma unroll 1
      for (int k = threadIdx.y * WARP + threadIdx.x; k < count; k += blockDim.y * WARP) {
        const Real weight = load(p.weights + (F::IS_NARROW ? p.taps.value : 0) + tap + k);
        start[k] = F::IS_NARROW ? multiply(weight, p.scale) : weight;
      }
    }
    finish_copies<F::IS_ASYNC>();
  }

  // The rows from `begin` to `end` are pixels of the line, and the others lie past its ends.
  __device__ void fill_column(Segment<Index> segment, int tap, int count, Real* column, int own_row,
                              int step) const {
    const Index size = p.lines.size, x_step = p.lines.x_step, top = segment.first + tap - p.before;
    const int outputs = lesser<Index>(size - segment.first, blockDim.y * F::RUN);
    const int rows = outputs ? outputs + count - 1 : 0;
    const int begin = lesser<Index>(greater<Index>(-top, 0), rows);
    const int end = lesser<Index>(greater<Index>(size - top, begin), rows), first = begin + own_row;
    const auto* line = p.x + segment.x;
    copy_rows<F::IS_ASYNC>(column + first * PITCH, line + (top + first) * int64(x_step),
                           end - first, step, x_step);
#pragma unroll 1
    for (int n = own_row; n < rows - (end - begin); n += step) {
      const int row = n < begin ? n : n + (end - begin);
      const Index pixel = p.edges.template pixel<F::IS_FAR>(top + row, size);
      if (is_index(pixel, size))
        copy_sample<F::IS_ASYNC>(column + row * PITCH, line + pixel * x_step);
      else
        column[row * PITCH] = p.fill;
    }
  }
};

template <class F, class Real>
__device__ inline void sum_in_any_order(Stage<F>& stage, Real (&sums)[F::RUN]) {
  const FilterParams<F>& p = stage.p;
  Totals<Real, F::RUN, F::IS_LONG> totals;
#pragma unroll 1
  for (int tap = 0; tap < p.taps; tap += p.chunk) {
    const int count = lesser<int>(p.chunk, p.taps - tap);
    const Taps<Real> own = stage.fetch(tap, count);
    if constexpr (F::KIND == Kind::box) {
      add_box(sums, own.samples, count, F::IS_NARROW ? p.scale.value : 1, own.weights);
    } else {
      for_each_term<TAPS_AT_ONCE, F::RUN>(count, [&](int k, int r) {
        sums[r] = multiply_add(own.weights[k], sample_at(own.samples, k + r), sums[r]);
      });
    }
    totals.carry(sums);
  }
  totals.finish(sums);
}

// SciPy starts with the last tap, or with the centre of a symmetric filter. It then adds the other
// taps in order, or their pairs from the outside in.
template <class F>
__device__ inline void sum_in_scipys_order(Stage<F>& stage, double (&sums)[F::RUN]) {
  constexpr bool IS_PAIRED = F::KIND != Kind::general;
  const FilterParams<F>& p = stage.p;
  const int lead = IS_PAIRED ? p.taps / 2 : p.taps - 1;
  const Taps<double> first = stage.fetch(lead, 1);
#pragma unroll
  for (int r = 0; r < F::RUN; ++r) sums[r] = multiply(sample_at(first.samples, r), *first.weights);
#pragma unroll 1
  for (int tap = 0; tap < lead; tap += p.chunk) {
    const int count = lesser<int>(p.chunk, lead - tap);
    const Taps<double> left = stage.fetch(tap, count);
    const Taps<double> right = IS_PAIRED ? stage.fetch(p.taps - tap - count, count, 1) : left;
    for_each_term<F::RUN / 2, F::RUN>(count, [&](int k, int r) {
      double value = sample_at(left.samples, k + r);
      if constexpr (IS_PAIRED) {
        const double other = sample_at(right.samples, count - 1 - k + r);
        value = F::KIND == Kind::symmetric ? value + other : value - other;
      }
      sums[r] += multiply(value, left.weights[k]);
    });
  }
}

// As C converts a float64: an integer type loses the fraction, and wraps around.
template <class Result, class Real> __device__ inline Result cast(Real sum) {
  if constexpr (IS_FLOAT<Result>)
    return convert<Result>(sum);
  else if constexpr (IS_SAME<Result, uint64>)
    return sum < 0 ? uint64(saturated<int64>(sum)) : saturated<uint64>(sum);
  else
    return Result(saturated<int64>(sum));
}

template <class F>
__global__ void __launch_bounds__(F::MAX_WARPS* WARP, F::BLOCKS)
    filter_lines(const FilterParams<F> p) {
  using Real = typename F::Real;
  using Index = typename F::Index;
  using Result = typename F::Result;
  if (is_spare_block<Index>(p.lines.blocks)) return;
  Stage<F> stage = {p, p.lines.own_segment(blockDim.y * F::RUN)};
  Real sums[F::RUN] = {};
  if constexpr (F::IS_NARROW || F::KIND == Kind::box)
    sum_in_any_order(stage, sums);
  else
    sum_in_scipys_order(stage, sums);

  const auto finished = [&](Real sum) {
    if constexpr (F::KIND == Kind::box) sum = mean_of(sum, p.count, p.inverse);
    if constexpr (F::IS_NARROW) sum = p.headroom.template restored<Result>(sum);
    return cast<Result>(sum);
  };
  write_sums<F::WRITES_ALONG>(sums, stage.place(0) + p.tile_start, stage.own, p.y,
                              p.lines.size.value, p.lines.y_step.value, finished);
}
