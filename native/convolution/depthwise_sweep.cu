// Depthwise expansion and correlation for dilation 1, multiplier 1 and small kernels.
//
// A thread owns a strip of a fine row, and one phase (index modulo the stride) of the height and of
// the depth. Every row of that phase meets the same few weights, so they stay in registers while
// the thread sweeps down the rows, with a window of the coarse rows that it needs sliding beside
// it. Threads are numbered by strip, height phase, depth phase, split and plane, the first the
// fastest. A job is a run of rows at one depth of one image; a thread does every `splits`-th job.
//
// Both images are dense and in the same order. No array is empty.
#include "convolution/convolution.cuh"

template <class T, class Index> struct SweepParams {
  ConvParams<T, Index> conv;
  Divisor<Index> strips, splits, runs, depths;
  Divisor<Index> row_channels;  // 1 for planes
  Param<Index> run_rows, jobs;
  // The partial sums per split and weight: one per strip, or per stride of pixels.
  Param<Index> columns;
  Strides<3, Index> partial_strides;  // `image` steps the parts, `inner` the channels
};

// A strip type says which of a coarse row's SLOTS and a kernel row's WEIGHTS meet at tap j of its
// element v. It moves its fine elements PACK at a time, and WEIGHT_PACK weights at a time.

// SIZE pixels of one plane, in whole packs. They are whole strides or, to expand by a stride longer
// than a pack, an even share of one that meets one coarse pixel per tap. PHASE is the low padding
// modulo the lesser of SIZE and STRIDE.
template <class T_, class Index_, int SIZE_, int PACK_, int KERNEL, int STRIDE, int PHASE>
struct PlanarStrip {
  using T = T_;
  using Index = Index_;
  static constexpr int SIZE = SIZE_, PACK = PACK_, TAPS = (KERNEL + STRIDE - 1) / STRIDE;
  static constexpr int PHASES = lesser(SIZE, STRIDE), SLOTS = (SIZE - 1 + PHASE) / PHASES + TAPS;
  static constexpr int WEIGHTS = SIZE < STRIDE ? TAPS * SIZE : KERNEL, WEIGHT_PACK = 1;
  static_assert(SIZE % STRIDE == 0 || (STRIDE % SIZE == 0 && KERNEL % STRIDE == 0 && PHASE == 0));

  __device__ static constexpr int weight(int v, int j) { return (v + PHASE) % PHASES + j * PHASES; }
  __device__ static constexpr int slot(int v, int j) { return (v + PHASE) / PHASES + TAPS - 1 - j; }

  Index number, plane, first_column, first_tap;

  __device__ PlanarStrip(const SweepParams<T, Index>& p, Index strip, Index channel)
      : number(strip), plane(channel) {
    const Index padded = strip * SIZE + p.conv.axes[WIDTH].low;
    first_column = padded / STRIDE - (TAPS - 1);
    first_tap = SIZE < STRIDE ? padded % STRIDE : 0;
  }

  __device__ Index channel(int) const { return plane; }
  __device__ Index column(int) const { return number; }

  __device__ Index tap(const SweepParams<T, Index>&, int i) const {
    return first_tap + i % PHASES + i / PHASES * STRIDE;
  }

  __device__ bool exists(const SweepParams<T, Index>&, int) const { return true; }

  template <bool AHEAD>
  __device__ void load_row(const SweepParams<T, Index>& p, const T* row, bool exists,
                           Sum<T>* slots) const {
#pragma unroll
    for (int i = 0; i < SLOTS; ++i)
      load_or_zero<1, AHEAD>(slots + i, row + first_column + i,
                             exists && is_index(first_column + i, p.conv.axes[WIDTH].coarse.value));
  }
};

// SIZE elements of a channels-last row, in groups of GROUP that are known to lie in one pixel.
// The weights are channels-last too.
template <class T_, class Index_, int SIZE_, int GROUP, int TAPS_> struct InterleavedStrip {
  using T = T_;
  using Index = Index_;
  static constexpr int SIZE = SIZE_, PACK = SIZE, TAPS = TAPS_, GROUPS = SIZE / GROUP;
  static constexpr int SLOTS = TAPS * SIZE, WEIGHTS = SLOTS, WEIGHT_PACK = GROUP;

  __device__ static constexpr int weight(int v, int j) { return j * SIZE + v; }
  __device__ static constexpr int slot(int v, int j) { return j * SIZE + v; }

  Index channels[GROUPS], phases[GROUPS], columns[GROUPS], offsets[GROUPS];
  bool inside[GROUPS][TAPS];

  __device__ InterleavedStrip(const SweepParams<T, Index>& p, Index strip, Index) {
    const auto& axis = p.conv.axes[WIDTH];
#pragma unroll
    for (int g = 0; g < GROUPS; ++g) {
      Index pixel = strip * SIZE + g * GROUP;
      channels[g] = p.row_channels.split(pixel);
      Index coarse = pixel + axis.low;
      phases[g] = axis.stride.split(coarse);
      offsets[g] = coarse * p.row_channels.value + channels[g];
      columns[g] = pixel;
      axis.stride.split(columns[g]);
#pragma unroll
      for (int j = 0; j < TAPS; ++j)
        inside[g][j] = is_index(coarse - j, axis.coarse.value) && exists(p, weight(g * GROUP, j));
    }
  }

  __device__ Index channel(int i) const { return channels[i % SIZE / GROUP] + i % GROUP; }
  __device__ Index column(int i) const { return columns[i % SIZE / GROUP]; }

  __device__ Index tap(const SweepParams<T, Index>& p, int i) const {
    return phases[i % SIZE / GROUP] + i / SIZE * p.conv.axes[WIDTH].stride.value;
  }

  __device__ bool exists(const SweepParams<T, Index>& p, int i) const {
    return tap(p, i) < p.conv.axes[WIDTH].kernel;
  }

  template <bool AHEAD>
  __device__ void load_row(const SweepParams<T, Index>& p, const T* row, bool exists,
                           Sum<T>* slots) const {
#pragma unroll
    for (int j = 0; j < TAPS; ++j) {
#pragma unroll
      for (int g = 0; g < GROUPS; ++g)
        load_or_zero<GROUP, AHEAD>(slots + slot(g * GROUP, j),
                                   row + (offsets[g] - j * p.row_channels.value),
                                   exists && inside[g][j]);
    }
  }
};

// One phase of the depth or the height: fine index `phase + i * stride` meets coarse index
// `shift + i - j` at tap `first_tap + j * stride`.
template <class Index, class AxisTaps> struct Phase {
  const ConvAxis<Index>& axis;
  Index phase, first_tap, shift, stride;

  __device__ Phase(const ConvAxis<Index>& own, Index& thread)
      : axis(own), phase(axis.stride.split(thread)), stride(axis.stride.value) {
    shift = phase + axis.low;
    first_tap = axis.stride.split(shift);
  }

  __device__ Index tap(int j) const { return first_tap + j * stride; }
  __device__ bool has(int j) const { return AxisTaps::has(j, first_tap, axis); }
};

template <class Strip, class DepthTaps, class HeightTaps> struct Sweep {
  using T = typename Strip::T;
  using Index = typename Strip::Index;
  using Real = Sum<T>;
  static constexpr int DEPTH_TAPS = DepthTaps::COUNT, HEIGHT_TAPS = HeightTaps::COUNT;
  using Weights = Real[DEPTH_TAPS][HEIGHT_TAPS][Strip::WEIGHTS];

  const SweepParams<T, Index>& p;
  Index number;  // these are in the order in which they are split off the thread's number
  Phase<Index, HeightTaps> height;
  Phase<Index, DepthTaps> depth;
  Index split;
  Strip strip;
  Index plane;
  Real window[DEPTH_TAPS][HEIGHT_TAPS][Strip::SLOTS];

  __device__ Sweep(const SweepParams<T, Index>& params, Index thread)
      : p(params),
        number(p.strips.split(thread)),
        height(p.conv.axes[HEIGHT], thread),
        depth(p.conv.axes[DEPTH], thread),
        split(p.splits.split(thread)),
        strip(p, number, thread),
        plane(thread) {}

  // Whether the pack at element v of the strip is within the row.
  __device__ bool is_live(int v) const {
    return v == 0 || number * Strip::SIZE + v < p.conv.axes[WIDTH].fine * p.row_channels.value;
  }

  // Calls visit(d, h, i, offset, exists) for every STEP-th weight, addressed by `strides`.
  template <int STEP, class Visit>
  __device__ void for_each_weight(const Strides<3, Index>& strides, Index channel_stride,
                                  Visit visit) const {
#pragma unroll
    for (int d = 0; d < DEPTH_TAPS; ++d) {
#pragma unroll
      for (int h = 0; h < HEIGHT_TAPS; ++h) {
#pragma unroll
        for (int i = 0; i < Strip::WEIGHTS; i += STEP) {
          const OutputPoint<3, Index> tap = {0, {depth.tap(d), height.tap(h), strip.tap(p, i)}};
          visit(d, h, i, strides.offset(tap) + strip.channel(i) * channel_stride,
                depth.has(d) && height.has(h) && strip.exists(p, i));
        }
      }
    }
  }

  // Calls visit(v, weight, coarse value) for every product that the current fine row has.
  template <class Visit> __device__ void for_each_product(Weights& weights, Visit visit) const {
#pragma unroll
    for (int d = 0; d < DEPTH_TAPS; ++d) {
#pragma unroll
      for (int h = 0; h < HEIGHT_TAPS; ++h) {
        if (!height.has(h)) continue;
#pragma unroll
        for (int i = 0; i < Strip::TAPS * Strip::SIZE; ++i) {
          const int v = i % Strip::SIZE, j = i / Strip::SIZE;
          if (Strip::weight(v, j) < Strip::WEIGHTS)
            visit(v, weights[d][h][Strip::weight(v, j)], window[d][h][Strip::slot(v, j)]);
        }
      }
    }
  }

  __device__ void slide(const T* image, Index coarse_depth, Index coarse_row) {
    const auto& c = p.conv;
#pragma unroll
    for (int d = 0; d < DEPTH_TAPS; ++d) {
#pragma unroll
      for (int i = (HEIGHT_TAPS - 1) * Strip::SLOTS - 1; i >= 0; --i)
        window[d][i / Strip::SLOTS + 1][i % Strip::SLOTS] =
            window[d][i / Strip::SLOTS][i % Strip::SLOTS];
      const bool exists = depth.has(d) && is_index(coarse_depth - d, c.axes[DEPTH].coarse.value) &&
                          is_index(coarse_row, c.axes[HEIGHT].coarse.value);
      const Index offset = (coarse_depth - d) * c.coarse_strides.axis[DEPTH] +
                           coarse_row * c.coarse_strides.axis[HEIGHT];
      constexpr bool AHEAD = DEPTH_TAPS > 1;  // which pays in volumes only
      strip.template load_row<AHEAD>(p, image + offset, exists, window[d][0]);
    }
  }

  // Calls visit(the strip in the fine row) for each row of a job, with the window in place.
  template <int UNROLL, class Visit> __device__ void run(Index job, Visit visit) {
    const auto& c = p.conv;
    const Index first = p.runs.split(job) * p.run_rows, layer = p.depths.split(job);
    const OutputPoint<3, Index> pixel = {
        job, {depth.phase + layer * depth.stride, height.phase + first * height.stride, 0}};
    Index rows = c.axes[HEIGHT].fine - pixel.at[HEIGHT] + height.stride - 1;
    if (pixel.at[DEPTH] >= c.axes[DEPTH].fine || rows < height.stride) return;
    c.axes[HEIGHT].stride.split(rows);
    rows = lesser<Index>(rows, p.run_rows);

    const T* image = c.coarse + (job * c.coarse_strides.image + plane * c.coarse_strides.inner);
    T* fine = c.fine +
              (c.fine_strides.offset(pixel) + plane * c.fine_strides.inner + number * Strip::SIZE);
#pragma unroll
    for (int i = 1 - HEIGHT_TAPS; i < 0; ++i)
      slide(image, depth.shift + layer, height.shift + first + i);
    static_assert(IS_SAFE_UNROLL<UNROLL>);
#pragma unroll UNROLL
    for (Index i = 0; i < rows; ++i) {
      slide(image, depth.shift + layer, height.shift + first + i);
      visit(fine + i * (height.stride * c.fine_strides.axis[HEIGHT]));
    }
  }
};

// A thread has one job.
template <class Strip, class DepthTaps, class HeightTaps, int UNROLL, int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS)
    expand(const SweepParams<typename Strip::T, typename Strip::Index> p) {
  using Own = Sweep<Strip, DepthTaps, HeightTaps>;
  using Real = typename Own::Real;
  using Index = typename Own::Index;
  const auto& c = p.conv;
  if (global_thread<Index>() >= c.threads) return;
  Own sweep(p, global_thread<Index>());

  typename Own::Weights weights;
  sweep.template for_each_weight<Strip::WEIGHT_PACK>(
      c.weight_strides, c.weight_strides.image, [&](int d, int h, int i, Index at, bool exists) {
        load_or_zero<Strip::WEIGHT_PACK>(&weights[d][h][i], c.weight + at, exists);
      });
  Real bias[Strip::SIZE];
  load_bias(bias, c.bias, sweep.strip);
  sweep.template run<UNROLL>(sweep.split, [&](typename Own::T* fine) {
    Real sums[Strip::SIZE];
#pragma unroll
    for (int v = 0; v < Strip::SIZE; ++v) sums[v] = bias[v];
    sweep.for_each_product(weights, [&](int v, Real weight, Real coarse) {
      sums[v] = multiply_add(weight, coarse, sums[v]);
    });
#pragma unroll
    for (int v = 0; v < Strip::SIZE; v += Strip::PACK)
      if (sweep.is_live(v)) store_sums<Strip::PACK>(fine + v, sums + v);
  });
}

// Each thread leaves its own partial sums, for sums.cu to add up in a fixed order.
template <class Strip, class DepthTaps, class HeightTaps, int UNROLL, int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS)
    correlate(const SweepParams<typename Strip::T, typename Strip::Index> p) {
  using Own = Sweep<Strip, DepthTaps, HeightTaps>;
  using Real = typename Own::Real;
  using Index = typename Own::Index;
  if (global_thread<Index>() >= p.conv.threads) return;
  Own sweep(p, global_thread<Index>());

  typename Own::Weights sums = {};
#pragma unroll 1
  for (Index job = sweep.split; job < p.jobs; job += p.splits.value) {
    sweep.template run<UNROLL>(job, [&](const typename Own::T* fine) {
      Real values[Strip::SIZE];
#pragma unroll
      for (int v = 0; v < Strip::SIZE; v += Strip::PACK)
        load_or_zero<Strip::PACK>(values + v, fine + v, sweep.is_live(v));
      sweep.for_each_product(
          sums, [&](int v, Real& sum, Real coarse) { sum = multiply_add(values[v], coarse, sum); });
    });
  }
  constexpr int STEP = lesser<int>(Strip::WEIGHT_PACK, 16 / sizeof(Real));
  sweep.template for_each_weight<STEP>(
      p.partial_strides, p.partial_strides.inner, [&](int d, int h, int i, Index at, bool exists) {
        const Index part = sweep.split * p.columns + sweep.strip.column(i);
        if (exists)
          store_sums<STEP>(p.conv.partial_sums + (at + part * p.partial_strides.image),
                           &sums[d][h][i]);
      });
}
