// Depthwise contraction for dilation 1, multiplier 1 and small kernels.
//
// A thread sums a strip of ROWS neighbouring coarse rows in registers. It goes through the fine
// rows one phase of the height's stride at a time, so that each row it loads serves several
// sums. Threads are numbered by strip, run of rows, depth, plane and image, the first the fastest.
//
// Both images are dense and in the same order. No array is empty.
#include "convolution/convolution.cuh"

template <class T, class Index> struct ContractParams {
  ConvParams<T, Index> conv;
  Divisor<Index> strips, runs, depths, planes;
  Divisor<Index> row_channels;  // 1 for planes
  Param<Index> first_weight;    // not 0 where the weights are flipped
};

// A strip type covers the kernel's width in one or more passes. In each, tap j of its element v
// multiplies one of a fine row's SLOTS by one of a kernel row's WEIGHTS.

// SIZE pixels of one plane, which span whole packs of FINE_PACK. LOW is the low padding.
// With IS_FLIPPED, a row of weights runs backwards in memory.
template <class T_, class Index_, int SIZE_, int PACK_, int FINE_PACK, int KERNEL, int STRIDE,
          int LOW, bool IS_FLIPPED>
struct PlanarOutputs {
  using T = T_;
  using Index = Index_;
  static constexpr int SIZE = SIZE_, PACK = PACK_, TAPS = KERNEL, WEIGHTS = KERNEL;
  static constexpr int LEAD = (LOW + FINE_PACK - 1) / FINE_PACK * FINE_PACK;
  static constexpr int SLOTS =
      (LEAD - LOW + (SIZE - 1) * STRIDE + KERNEL + FINE_PACK - 1) / FINE_PACK * FINE_PACK;

  __device__ static constexpr int weight(int, int j) { return j; }
  __device__ static constexpr int slot(int v, int j) { return LEAD - LOW + v * STRIDE + j; }

  const ConvParams<T, Index>& p;
  Index plane, first_column;

  __device__ PlanarOutputs(const ContractParams<T, Index>& params, Index strip, Index channel)
      : p(params.conv), plane(channel), first_column(strip * (SIZE * STRIDE) - LEAD) {}

  __device__ Index channel(int) const { return plane; }
  __device__ Index passes() const { return 1; }

  __device__ void load_weights(const T* row, Index, bool exists, Sum<T>* weights) const {
#pragma unroll
    for (int i = 0; i < KERNEL; ++i)
      load_or_zero<1>(weights + i, row + (IS_FLIPPED ? -i : i), exists);
  }

  __device__ void load_row(const T* row, Index, bool exists, Sum<T>* slots) const {
#pragma unroll
    for (int i = 0; i < SLOTS; i += FINE_PACK)
      load_or_zero<FINE_PACK>(slots + i, row + first_column + i,
                              exists && is_index(first_column + i, p.axes[WIDTH].fine.value));
  }
};

// SIZE channels of one pixel of a channels-last row. The weights are channels-last too.
template <class T_, class Index_, int SIZE_> struct InterleavedOutputs {
  using T = T_;
  using Index = Index_;
  static constexpr int SIZE = SIZE_, PACK = SIZE, TAPS = 1, WEIGHTS = SIZE, SLOTS = SIZE;

  __device__ static constexpr int weight(int v, int) { return v; }
  __device__ static constexpr int slot(int v, int) { return v; }

  const ConvParams<T, Index>& p;
  Index channels, first_channel, first_column;

  __device__ InterleavedOutputs(const ContractParams<T, Index>& params, Index strip, Index)
      : p(params.conv), channels(params.row_channels.value) {
    Index pixel = strip * SIZE;
    first_channel = params.row_channels.split(pixel);
    first_column = pixel * p.axes[WIDTH].stride.value - p.axes[WIDTH].low;
  }

  __device__ Index channel(int v) const { return first_channel + v; }
  __device__ Index passes() const { return p.axes[WIDTH].kernel; }

  __device__ void load_weights(const T* row, Index tap, bool exists, Sum<T>* weights) const {
    load_or_zero<SIZE>(weights, row + tap * p.weight_strides.axis[WIDTH], exists);
  }

  __device__ void load_row(const T* row, Index tap, bool exists, Sum<T>* slots) const {
    load_or_zero<SIZE>(slots, row + ((first_column + tap) * channels + first_channel),
                       exists && is_index(first_column + tap, p.axes[WIDTH].fine.value));
  }
};

// Adds one pass over the fine rows `row`, `row + stride`, ... which meet the taps `tap`,
// `tap + stride`, ...
template <class HeightTaps, class Strip, class T, class Index, int ROWS>
__device__ inline void add_phase(const Strip& strip, const T* fine, const T* kernel, Index row,
                                 Index tap, Index pass, Sum<T> (&sums)[ROWS][Strip::SIZE]) {
  const auto& axis = strip.p.axes[HEIGHT];
  const Index stride = axis.stride.value;
  constexpr int HEIGHT_TAPS = HeightTaps::COUNT;
  Sum<T> weights[HEIGHT_TAPS][Strip::WEIGHTS];
#pragma unroll
  for (int h = 0; h < HEIGHT_TAPS; ++h)
    strip.load_weights(kernel + (tap + h * stride) * strip.p.weight_strides.axis[HEIGHT], pass,
                       HeightTaps::has(h, tap, axis), weights[h]);
#pragma unroll
  for (int r = 0; r < ROWS + HEIGHT_TAPS - 1; ++r, row += stride) {
    Sum<T> slots[Strip::SLOTS];
    strip.load_row(fine + row * strip.p.fine_strides.axis[HEIGHT], pass,
                   is_index(row, axis.fine.value), slots);
#pragma unroll
    for (int h = 0; h < HEIGHT_TAPS; ++h) {
      if (r < h || r - h >= ROWS || !HeightTaps::has(h, tap, axis)) continue;
#pragma unroll
      for (int i = 0; i < Strip::TAPS * Strip::SIZE; ++i) {
        const int v = i % Strip::SIZE, j = i / Strip::SIZE;
        sums[r - h][v] =
            multiply_add(weights[h][Strip::weight(v, j)], slots[Strip::slot(v, j)], sums[r - h][v]);
      }
    }
  }
}

// With PARTIAL the sums go to `partial_sums` unrounded, in place of the coarse image.
template <class Strip, class HeightTaps, int ROWS, int UNROLL, int BLOCKS, bool PARTIAL>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS)
    contract(const ContractParams<typename Strip::T, typename Strip::Index> params) {
  using T = typename Strip::T;
  using Index = typename Strip::Index;
  const auto& p = params.conv;
  const auto &depth = p.axes[DEPTH], &height = p.axes[HEIGHT];
  Index thread = global_thread<Index>();
  if (thread >= p.threads) return;
  const Index number = params.strips.split(thread), first_row = params.runs.split(thread) * ROWS;
  const Index layer = params.depths.split(thread), plane = params.planes.split(thread);
  const Strip strip(params, number, plane);

  Sum<T> bias[Strip::SIZE], sums[ROWS][Strip::SIZE];
  load_bias(bias, p.bias, strip);
#pragma unroll
  for (int i = 0; i < ROWS * Strip::SIZE; ++i)
    sums[i / Strip::SIZE][i % Strip::SIZE] = bias[i % Strip::SIZE];
#pragma unroll 1
  for (Index d = 0; d < depth.kernel; ++d) {
    const Index at = layer * depth.stride.value + d - depth.low;
    if (!is_index(at, depth.fine.value)) continue;
    const T* fine = p.fine + (p.fine_strides.offset({thread, {at}}) + plane * p.fine_strides.inner);
    const T* kernel =
        p.weight + (params.first_weight + p.weight_strides.offset({strip.channel(0), {d}}));
#pragma unroll 1
    for (Index tap = 0; tap < lesser<Index>(height.stride.value, height.kernel); ++tap) {
      static_assert(IS_SAFE_UNROLL<UNROLL>);
#pragma unroll UNROLL
      for (Index pass = 0; pass < strip.passes(); ++pass)
        add_phase<HeightTaps>(strip, fine, kernel,
                              first_row * height.stride.value + tap - height.low, tap, pass, sums);
    }
  }

  const Index offset = (p.coarse_strides.offset({thread, {layer, first_row}}) +
                        plane * p.coarse_strides.inner + number * Strip::SIZE);
  const Index room = p.axes[WIDTH].coarse * params.row_channels.value - number * Strip::SIZE;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
#pragma unroll
    for (int v = 0; v < Strip::SIZE; v += Strip::PACK) {
      const Index at = offset + r * p.coarse_strides.axis[HEIGHT] + v;
      if (first_row + r >= height.coarse || v >= room) continue;
      if constexpr (PARTIAL)
        store_sums<Strip::PACK>(p.partial_sums + at, sums[r] + v);
      else
        store_sums<Strip::PACK>(p.coarse + at, sums[r] + v);
    }
  }
}
