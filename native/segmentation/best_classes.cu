// The class with the greatest score at each output. A thread has one patch of scores.cuh.
#include "segmentation/scores.cuh"

template <class T, class Label, class Index> struct BestParams {
  const T* scores;
  const char* tables;
  Label* y;
  Tiling<AXES, Index> tiling;
  ScoreLayout<Index> layout;
  Strides<AXES, Index> y_strides;
};

// As in NumPy, the lowest class wins a tie, and a NaN beats every number. Heeding NaN takes half as
// long again, so a first pass only finds out whether there may be one.
template <class Real, int ROWS, int COLUMNS, bool HEEDS_NAN> struct Best {
  Real scores[ROWS][COLUMNS];
  int32 labels[ROWS][COLUMNS] = {};
  Real probe = 0;  // the sum of all corners

  __device__ Best() {
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i) scores[i / COLUMNS][i % COLUMNS] = -infinity<Real>();
  }

  __device__ bool may_have_nan() const { return !(probe < infinity<Real>()); }

  template <class Patch, int COUNT>
  __device__ void add(const Patch& patch, int32 first, const Real (&values)[COUNT][2][2]) {
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
      probe += (values[k][0][0] + values[k][0][1]) + (values[k][1][0] + values[k][1][1]);
#pragma unroll
      for (int i = 0; i < ROWS * COLUMNS; ++i) {
        const int r = i % ROWS, j = i / ROWS;
        const Real score = patch.at(values[k], r, j), best = scores[r][j];
        if (HEEDS_NAN ? !(score <= best) && best == best : score > best)
          scores[r][j] = score, labels[r][j] = first + k;
      }
    }
  }
};

template <class T, class Label, class Index, int RANK, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(MAX_THREADS) best_classes(const BestParams<T, Label, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const auto patch =
      Patch<T, Index, RANK, ROWS, COLUMNS>::of_thread(p.tiling, p.layout, p.tables, p.scores);
  if (!patch.has(0, 0)) return;
  Best<Sum<T>, ROWS, COLUMNS, false> best;
  patch.add_classes(best, p.layout.classes);
  if (best.may_have_nan()) {
    Best<Sum<T>, ROWS, COLUMNS, true> again;
    patch.template add_classes<1>(again, p.layout.classes);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) assign(best.labels[r], again.labels[r]);
  }
#pragma unroll
  for (int i = 0; i < ROWS * COLUMNS; ++i) {
    const int r = i / COLUMNS, j = i % COLUMNS;
    if (patch.has(r, j)) p.y[patch.offset(p.y_strides, r, j)] = best.labels[r][j];
  }
}
