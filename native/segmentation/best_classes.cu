// The class with the greatest score at each output. scores.cuh has the thread layout.
#include "segmentation/scores.cuh"

template <class T, class Label, class Index> struct BestParams {
  const T* scores;
  const char* tables;
  Label* y;
  Tiling<AXES, Index> tiling;
  StripLayout<Index> layout;
  Strides<AXES, Index> y_strides;
};

// As in NumPy, a NaN beats every number, and the lowest class wins a tie.
template <class Real> struct Best {
  Real score;
  int32 label;

  __device__ bool loses_to(Real other) const { return !(other <= score) && score == score; }

  template <int LANES> __device__ void join_lanes() {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
      const Best other = {__shfl_xor_sync(WHOLE_WARP, score, distance),
                          __shfl_xor_sync(WHOLE_WARP, label, distance)};
      if (other.label < label ? !other.loses_to(score) : loses_to(other.score)) *this = other;
    }
  }
};

template <class Real, int ROWS, int LANES> struct BestOfRows {
  Best<Real> at[ROWS];

  __device__ BestOfRows() {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) at[r] = {-infinity<Real>(), int32(threadIdx.x)};
  }

  template <int COUNT> __device__ void add(int32 first, const Real (&scores)[ROWS][COUNT]) {
#pragma unroll
    for (int i = 0; i < ROWS * COUNT; ++i) {
      const int r = i / COUNT, k = i % COUNT;
      if (at[r].loses_to(scores[r][k])) at[r] = {scores[r][k], first + k * LANES};
    }
  }
};

template <class T, class Label, class Index, int RANK, int ROWS, int LANES>
__global__ void __launch_bounds__(MAX_THREADS) best_classes(const BestParams<T, Label, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const Strip<T, Index, RANK, ROWS, LANES> strip(p.tiling, p.layout, p.tables, p.scores);
  BestOfRows<Sum<T>, ROWS, LANES> best;
  strip.add_own_classes(best, p.layout.classes);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    best.at[r].template join_lanes<LANES>();
    if (r < strip.rows && r % LANES == threadIdx.x)
      p.y[offset_of(p.y_strides, strip.image, strip.z, strip.y + r, strip.x)] = best.at[r].label;
  }
}
