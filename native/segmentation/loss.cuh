// What both passes of the cross-entropy share.
//
// With smoothing e, C classes and weights w, a pixel with label y has the loss
//   -sum over c of t[c] * log softmax[c],  where t[c] = (1 - e) * w[y] * (c == y) + e / C * w[c].
// Its slope by the score of class c is softmax[c] * sum(t) - t[c].
#pragma once
#include "segmentation/scores.cuh"

__device__ inline float exponential(float x) { return __expf(x); }
__device__ inline double exponential(double x) { return exp(x); }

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
