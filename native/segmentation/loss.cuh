// What both passes of the cross-entropy share.
//
// With smoothing e, C classes and weights w, a pixel with label y has the loss
//   -sum over c of t[c] * log softmax[c],  where t[c] = (1 - e) * w[y] * (c == y) + e / C * w[c].
// Its slope by the score of class c is softmax[c] * sum(t) - t[c].
#pragma once
#include "segmentation/scores.cuh"

constexpr float LOG2_E = 1.442695041f;

__device__ inline float exponential(float x) { return exp2f(x * LOG2_E); }
__device__ inline double exponential(double x) { return exp(x); }

// exponential(score - greatest) to the bit, but never above 1 or NaN, so that a factor of 0 clears
// it. The saturation costs no instruction, and dividing by the range is exact.
__device__ inline float exponential_below(float greatest, float score) {
  constexpr float RANGE = 128;  // past which the exponential is 0
  return exp2f(multiply_add_to_unit(score, -1 / RANGE, greatest / RANGE) * (-RANGE * LOG2_E));
}
__device__ inline double exponential_below(double greatest, double score) {
  return exp(fmin(score - greatest, 0.0));
}

__device__ inline float quotient(float a, float b) { return __fdividef(a, b); }
__device__ inline double quotient(double a, double b) { return a / b; }

// Saved for each pixel: softmax[c] * sum(t) is exponential(score[c] - greatest) * factor.
// Their logarithm as one number would lose the factor beside a huge score.
template <class Real> struct alignas(2 * sizeof(Real)) Statistic {
  Real greatest, factor;
};

template <class Real, class Label> struct Targets {
  Param<Label> ignored;
  Param<int> has_ignored;  // not if the type cannot hold ignore_index
  Param<Real> on_label;    // 1 - e
  Param<Real> on_all;      // e / C

  __device__ bool ignores(Label label) const { return has_ignored && label == ignored; }
};

template <class Real> __device__ inline Real weight_of(const Real* weights, int32 c) {
  return weights ? load(weights + c) : 1;
}

// Resident blocks of the gradient's kernels. The rare variants would spill registers with two.
template <class Index, bool IS_SMOOTHED>
constexpr int SLOPE_BLOCKS = sizeof(Index) == 4 && !IS_SMOOTHED ? 2 : 1;

// The arrays of both kernels for the gradient.
template <class T, class Label> struct SlopeArrays {
  const T* scores;
  const char* tables;
  const Label* labels;
  const Sum<T>* weights;  // may be null
  const Statistic<Sum<T>>* statistics;
  const Sum<T>* dy;
  const Sum<T>* divisor;  // of dy; may be null
  T* dscores;

  __device__ Sum<T> inverse_divisor() const { return divisor ? 1 / load(divisor) : 1; }
};

template <class Real, class Label, class Index> struct SlopeLayout : ScoreLayout<Index> {
  Targets<Real, Label> targets;
  Strides<AXES, Index> label_strides, statistic_strides, dy_strides, dscore_strides;
};

template <class T, class Label, class Index, class Schedule>
struct SlopeParams : SlopeArrays<T, Label>, SlopeLayout<Sum<T>, Label, Index> {
  Schedule schedule;
};

// One output's slopes, less the part that smoothing spreads over all classes.
template <class Real> struct Slopes {
  Real greatest = 0, factor = 0, on_label = 0, upstream = 0;  // all 0 for one that is ignored
  int32 label = 0;

  Slopes() = default;
  template <class Params, class Label>
  __device__ Slopes(const Params& p, Label own, Statistic<Real> statistic, Real dy) {
    if (p.targets.ignores(own)) return;
    // The factor is NaN for a label that is no class, so any class will do for it.
    label = lesser<uint32>(own, p.classes - 1);
    greatest = statistic.greatest, factor = statistic.factor * dy, upstream = dy;
    on_label = p.targets.on_label * weight_of(p.weights, label) * dy;
  }

  __device__ Real at(int32 c, Real score) const {
    return fma(factor, exponential_below(greatest, score), c == label ? -on_label : 0);
  }
};
