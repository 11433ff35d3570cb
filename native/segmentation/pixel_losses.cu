// The cross-entropy's forward pass. A thread has one patch of scores.cuh, and goes through the
// classes once, with a running softmax for each output. loss.cuh has the formula.
#include "segmentation/loss.cuh"

enum : int { LOSS, WEIGHT, PARTIAL_SUMS };  // of a block

template <class T, class Label, class Index> struct LossParams {
  const T* scores;
  const char* tables;
  const Label* labels;
  const Sum<T>* weights;  // this one and the rest may be null
  Sum<T>* losses;         // of each pixel
  Statistic<Sum<T>>* statistics;
  Sum<T> (*partials)[PARTIAL_SUMS];
  Tiling<AXES, Index> tiling;
  ScoreLayout<Index> layout;
  Targets<Sum<T>, Label> targets;
  Strides<AXES, Index> label_strides, loss_strides, statistic_strides;
};

template <class Real> struct Softmax {
  Real greatest = lowest<Real>();  // finite, so that a score of -inf adds 0 and not NaN
  Real sum = 0;                    // of exponential(score - greatest)

  template <int COUNT> __device__ void add(const Real (&scores)[COUNT]) {
    const Real before = greatest;
#pragma unroll
    for (int k = 0; k < COUNT; ++k) greatest = fmax(greatest, scores[k]);
    Real added = exponential(scores[0] - greatest);
#pragma unroll
    for (int k = 1; k < COUNT; ++k) added += exponential(scores[k] - greatest);
    sum = fma(sum, exponential(before - greatest), added);
  }
};

template <class Real, int ROWS, int COLUMNS, bool IS_SMOOTHED> struct PatchLoss {
  const Real* weights;
  Softmax<Real> softmaxes[ROWS][COLUMNS];
  // For smoothing: the sums of w[c], and of w[c] * (level() - corner).
  Real all_weights = 0, shortfalls[2][2] = {};

  // Near the scores, so that an offset which they share does not take the sums' digits.
  __device__ Real level() const { return softmaxes[0][0].greatest; }

  template <class Patch, int COUNT>
  __device__ void add(const Patch& patch, int32 first, const Real (&values)[COUNT][2][2]) {
    const Real before = level();
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i) {
      Real scores[COUNT];
#pragma unroll
      for (int k = 0; k < COUNT; ++k) scores[k] = patch.at(values[k], i % ROWS, i / ROWS);
      softmaxes[i % ROWS][i / ROWS].add(scores);
    }
    if constexpr (IS_SMOOTHED) add_shortfalls(level() - before, first, values);
  }

  template <int COUNT>
  __device__ void add_shortfalls(Real rise, int32 first, const Real (&values)[COUNT][2][2]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Real& sum = shortfalls[i / 2][i % 2];
      sum = add_unless_zero(all_weights, rise, sum);
#pragma unroll
      for (int k = 0; k < COUNT; ++k)
        sum =
            add_unless_zero(weight_of(weights, first + k), level() - values[k][i / 2][i % 2], sum);
    }
#pragma unroll
    for (int k = 0; k < COUNT; ++k) all_weights += weight_of(weights, first + k);
  }

  // Stores what is wanted of one output, and adds it to the sums. It has no branch, so that the
  // loads of all outputs overlap. One that the patch lacks repeats the first, and counts for
  // nothing.
  template <class Params, class Patch>
  __device__ void finish(const Params& p, const Patch& patch, int r, int j,
                         Real (&sums)[PARTIAL_SUMS]) const {
    const bool exists = patch.has(r, j);
    const auto label = load(p.labels + patch.offset(p.label_strides, r * exists, j * exists));
    const bool is_class = is_index(int64(label), int64(p.layout.classes));
    const int32 c = is_class ? label : 0;
    Real values[2][2];
    patch.read(values, c);
    const Softmax<Real>& softmax = softmaxes[r][j];
    const Real weight = is_class ? weight_of(weights, c) : not_a_number<Real>();
    const Real log_sum = log(softmax.sum);
    Real share = p.targets.on_label * weight;
    Real loss =
        add_unless_zero(share, softmax.greatest - patch.at(values, r, j) + log_sum, Real(0));
    if constexpr (IS_SMOOTHED) {
      const Real below = fma(all_weights, softmax.greatest - level(), patch.at(shortfalls, r, j));
      loss += p.targets.on_all * (below + all_weights * log_sum);
      share += p.targets.on_all * all_weights;
    }
    const bool counts = exists && !p.targets.ignores(label);
    if (counts) sums[LOSS] += loss, sums[WEIGHT] += is_class ? weight : 0;
    if (exists && p.losses) p.losses[patch.offset(p.loss_strides, r, j)] = counts ? loss : 0;
    const Statistic<Real> own = {softmax.greatest, counts ? quotient(share, softmax.sum) : 0};
    if (exists && p.statistics) p.statistics[patch.offset(p.statistic_strides, r, j)] = own;
  }
};

// Left to choose (0), the compiler spills registers with 64-bit indices.
template <class T, class Label, class Index, int RANK, int ROWS, int COLUMNS, bool IS_SMOOTHED>
__global__ void __launch_bounds__(MAX_THREADS, sizeof(Index) == 8)
    pixel_losses(const LossParams<T, Label, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const auto patch =
      Patch<T, Index, RANK, ROWS, COLUMNS>::of_thread(p.tiling, p.layout, p.tables, p.scores);
  Sum<T> sums[PARTIAL_SUMS] = {};
  if (patch.has(0, 0)) {
    PatchLoss<Sum<T>, ROWS, COLUMNS, IS_SMOOTHED> loss = {p.weights};
    patch.add_classes(loss, p.layout.classes);
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i) loss.finish(p, patch, i / COLUMNS, i % COLUMNS, sums);
  }
  if (!p.partials) return;
  const Sum<T> sum = sum_over_block(sums);
  if (thread_index() < PARTIAL_SUMS) p.partials[block_index<Index>()][thread_index()] = sum;
}

template <class Real> struct TotalParams {
  const Real (*partials)[PARTIAL_SUMS];
  Real* loss;     // this one and the next may be null
  Real* weights;  // gets the labels' total weight, once for each image
  Param<int64> count, images;
  Param<int> is_mean;
};

// One block adds up the other kernel's blocks, in a fixed order.
template <class Real>
__global__ void __launch_bounds__(MAX_THREADS) total_loss(const TotalParams<Real> p) {
  __shared__ double totals[PARTIAL_SUMS];
  double sums[PARTIAL_SUMS] = {};
#pragma unroll 8
  for (int64 i = threadIdx.x; i < p.count; i += MAX_THREADS) {
    const auto partial = Pack<Real, PARTIAL_SUMS>::load(p.partials[i]);
    sums[LOSS] += partial[LOSS], sums[WEIGHT] += partial[WEIGHT];
  }
  const double sum = sum_over_block(sums);
  if (threadIdx.x < PARTIAL_SUMS) totals[threadIdx.x] = sum;
  __syncthreads();
  if (p.loss && threadIdx.x == 0)
    *p.loss = p.is_mean ? totals[LOSS] / totals[WEIGHT] : totals[LOSS];
  for (int64 i = threadIdx.x; p.weights && i < p.images; i += MAX_THREADS)
    p.weights[i] = totals[WEIGHT];
}
