// The cross-entropy's forward pass: one pass over the classes, with a running softmax for each
// output. scores.cuh has the thread layout, and loss.cuh the formula.
#include "segmentation/loss.cuh"

enum : int { LOSS, WEIGHT, PARTIAL_SUMS };  // of a block

template <class T, class Label, class Index> struct LossParams {
  const T* scores;
  const char* tables;
  const Label* labels;
  const Sum<T>* weights;          // this one and the rest may be null
  Sum<T>* losses;                 // of each pixel
  Statistic<Sum<T>>* statistics;  // dense
  Sum<T> (*partials)[PARTIAL_SUMS];
  Tiling<AXES, Index> tiling;
  StripLayout<Index> layout;
  Targets<Sum<T>, Label> targets;
  Strides<AXES, Index> label_strides, loss_strides, statistic_strides;
};

template <class Real> struct Softmax {
  Real greatest = lowest<Real>();  // finite, so that a score of -inf adds 0 and not NaN
  Real sum = 0;                    // of exponential(score - greatest)
  Real weighted = 0;               // the sum of weight * score, for smoothing

  __device__ void raise_to(Real score) {
    const Real before = greatest;
    greatest = fmax(greatest, score);
    sum *= exponential(before - greatest);
  }

  template <int COUNT> __device__ void add(const Real (&scores)[COUNT]) {
    Real most = scores[0], added = 0;
#pragma unroll
    for (int k = 1; k < COUNT; ++k) most = fmax(most, scores[k]);
    raise_to(most);
#pragma unroll
    for (int k = 0; k < COUNT; ++k) added += exponential(scores[k] - greatest);
    sum += added;
  }

  template <int LANES, bool IS_SMOOTHED> __device__ void join_lanes() {
    if constexpr (LANES > 1) {
      Real most = greatest;
#pragma unroll
      for (int distance = 1; distance < LANES; distance *= 2)
        most = fmax(most, __shfl_xor_sync(WHOLE_WARP, most, distance));
      raise_to(most);
      sum = sum_over_lanes(sum, LANES);
      if (IS_SMOOTHED) weighted = sum_over_lanes(weighted, LANES);
    }
  }
};

template <class Real, int ROWS, int LANES, bool IS_SMOOTHED> struct SoftmaxOfRows {
  const Real* weights;
  Softmax<Real> at[ROWS];
  Real all_weights = 0;  // for smoothing

  template <int COUNT> __device__ void add(int32 first, const Real (&scores)[ROWS][COUNT]) {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) at[r].add(scores[r]);
#pragma unroll
    for (int k = 0; IS_SMOOTHED && k < COUNT; ++k) {
      const Real weight = weight_of(weights, first + k * LANES);
      all_weights += weight;
#pragma unroll
      for (int r = 0; r < ROWS; ++r)
        at[r].weighted = add_unless_zero(weight, scores[r][k], at[r].weighted);
    }
  }

  __device__ void join_lanes() {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) at[r].template join_lanes<LANES, IS_SMOOTHED>();
    if (IS_SMOOTHED) all_weights = sum_over_lanes(all_weights, LANES);
  }
};

// Stores what is wanted of the strip's output in row y, and adds it to the sums.
template <bool IS_SMOOTHED, class Params, class Strip, class Real>
__device__ inline void finish(const Params& p, const Strip& strip, int32 y,
                              const Softmax<Real>& softmax, Real all_weights,
                              Real (&sums)[PARTIAL_SUMS]) {
  const auto place = [&](const decltype(p.label_strides)& strides) {
    return offset_of(strides, strip.image, strip.z, y, strip.x);
  };
  const auto label = load(p.labels + place(p.label_strides));
  Real loss = 0, factor = 0;
  if (p.targets.ignores(label)) {
  } else if (is_index(int64(label), int64(p.layout.classes))) {
    const Taps<Real> rows = p.layout.axes[Y].template taps<Real>(p.tables, y);
    const Real score = blend(rows.weights, strip.edge(label, 0), strip.edge(label, 1));
    const Real weight = weight_of(p.weights, label), log_sum = log(softmax.sum);
    Real share = p.targets.on_label * weight;
    loss = share * (softmax.greatest - score + log_sum);
    if constexpr (IS_SMOOTHED) {
      const Real below = fma(all_weights, softmax.greatest, -softmax.weighted);
      loss += p.targets.on_all * (below + all_weights * log_sum);
      share += p.targets.on_all * all_weights;
    }
    factor = share / softmax.sum;
    sums[WEIGHT] += weight;
  } else {
    loss = factor = not_a_number<Real>();
  }
  sums[LOSS] += loss;
  if (p.losses) p.losses[place(p.loss_strides)] = loss;
  if (p.statistics) p.statistics[place(p.statistic_strides)] = {softmax.greatest, factor};
}

template <class T, class Label, class Index, int RANK, int ROWS, int LANES, bool IS_SMOOTHED>
__global__ void __launch_bounds__(MAX_THREADS) pixel_losses(const LossParams<T, Label, Index> p) {
  using Real = Sum<T>;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const Strip<T, Index, RANK, ROWS, LANES> strip(p.tiling, p.layout, p.tables, p.scores);
  SoftmaxOfRows<Real, ROWS, LANES, IS_SMOOTHED> rows = {p.weights};
  strip.add_own_classes(rows, p.layout.classes);
  rows.join_lanes();

  // The lanes finish a row each.
  Real sums[PARTIAL_SUMS] = {};
  const int lane = LANES > 1 ? threadIdx.x : 0;
#pragma unroll
  for (int first = 0; first < ROWS; first += LANES) {
    Softmax<Real> own = rows.at[first];
#pragma unroll
    for (int r = first + 1; r < lesser(first + LANES, ROWS); ++r)
      if (r <= first + lane) own = rows.at[r];
    if (first + lane < strip.rows)
      finish<IS_SMOOTHED>(p, strip, strip.y + first + lane, own, rows.all_weights, sums);
  }
  if (!p.partials) return;
  const Real sum = sum_over_block(sums);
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
