// Which inputs each output of one axis reads, and with what weights. weights.py has the same for
// the reference.
//
// A weighting is a trait that gives the weight of one input at one position. Nothing else here, or
// in the kernels, knows one filter from another.
#pragma once
#include "common/filters.cuh"

template <class Index> struct alignas(2 * sizeof(Index)) Span {
  Index first, count;
};

// Output i lies at (i + half) * step + offset among the inputs, and reads those within the radius.
// Positions are float64, since float32 would misplace the outputs of a long axis.
template <class Index> struct AxisMap {
  Param<Index> inputs, outputs;
  Param<double> half, step, offset;
  Param<double> scale;      // 1 / step, for estimates
  Param<double> radius;     // in inputs
  Param<double> reach;      // a little less, so that rounding adds no tap at the filter's very end
  Param<double> narrowing;  // 1 / step on an axis that shrinks, else 1
  Param<float> scale_down;  // of the weights: 1, or this axis's share of the headroom
  Param<int> in_float32;    // whether positions round as PyTorch's do
  Param<int64> totals;      // where those of this axis start, if the weighting has any

  __device__ double position(Index output) const {
    if (in_float32) return multiply_add(float(output) + float(half), float(step), float(offset));
    return fma(output + half, step.value, offset.value);
  }

  __device__ Index clamped(double input) const { return clamp(input, 0.0, inputs - 1.0); }
  __device__ Index first_tap(double position) const { return clamped(floor(position - reach) + 1); }
  __device__ Index last_tap(double position) const { return clamped(ceil(position + reach) - 1); }

  __device__ Span<Index> taps(double position) const {
    const Index first = first_tap(position);
    return {first, last_tap(position) - first + 1};
  }

  // The outputs that have this input among their taps.
  __device__ Span<Index> readers(Index input) const {
    const auto has_reached = [&](Index i) { return last_tap(position(i)) >= input; };
    const auto has_passed = [&](Index i) { return first_tap(position(i)) > input; };
    const Index first = input == 0 ? 0 : first_output(input - reach, has_reached);
    const Index end = input == inputs - 1 ? outputs : first_output(input + reach, has_passed);
    return {first, end - first};
  }

  // The first output for which a condition holds, which it does from about this position on.
  template <class Condition> __device__ Index first_output(double near, Condition holds) const {
    Index first = clamp<double>(ceil((near - offset) * scale - half), 0, outputs);
#pragma unroll 1
    while (first > 0 && holds(first - 1)) --first;
#pragma unroll 1
    while (first < outputs && !holds(first)) ++first;
    return first;
  }
};

// A filter's weight at any distance from its centre.
template <class Filter, class Real> __device__ Real profile(Real distance) {
  const Real whole = floor(fabs(distance));
  if (whole > Filter::BEFORE) return 0;
  return Filter::weight(Filter::BEFORE - int(whole), fabs(distance) - whole);
}

// Taps beyond an edge read the edge.
template <class Filter> struct Interpolating {
  static constexpr bool HAS_TOTALS = false;

  template <class Real, class Index>
  __device__ static Real weight(const AxisMap<Index>& map, double position, Index input) {
    const Real distance = input - position;
    const bool is_first = input == 0, is_last = input == map.inputs - 1;
    // A position that rounds in float32 may be far past the end of a long axis.
    if (is_last && (is_first || distance < -Filter::BEFORE)) return 1;
    Real sum = profile<Filter>(distance);
    if (is_first || is_last) {
#pragma unroll 1
      for (int k = 1; k < Filter::SUPPORT; ++k)
        sum += profile<Filter>(distance + (is_first ? -k : k));
    }
    return sum;
  }
};

// The filter widens as the axis shrinks. Each output's weights are then divided by their total.
template <class Filter> struct Antialiased {
  static constexpr bool HAS_TOTALS = true;

  template <class Real, class Index>
  __device__ static Real weight(const AxisMap<Index>& map, double position, Index input) {
    return profile<Filter, Real>((input - position) * map.narrowing);
  }
};

// The part of an output's footprint that an input covers.
struct Area {
  static constexpr bool HAS_TOTALS = false;

  template <class Real, class Index>
  __device__ static Real weight(const AxisMap<Index>& map, double position, Index input) {
    const double overlap = map.radius - fabs(input - position);
    return fmin(overlap * map.scale, map.narrowing.value);
  }
};

// The same share for every input that an output's footprint touches.
struct WholePixels {
  static constexpr bool HAS_TOTALS = false;

  template <class Real, class Index>
  __device__ static Real weight(const AxisMap<Index>& map, double position, Index input) {
    return 1 / Real(map.taps(position).count);
  }
};

// Adds up the weights of every `stride`th tap of an output, from `first` on.
template <class Weighting, class Real, class Index>
__device__ double add_weights(const AxisMap<Index>& map, Index output, int first, int stride) {
  const double position = map.position(output);
  const Span<Index> taps = map.taps(position);
  double total = 0;
#pragma unroll 4
  for (Index k = first; k < taps.count; k += stride)
    total += Weighting::template weight<Real>(map, position, taps.first + k);
  return total;
}

// One target index of a launch, and the source indices that it sums. Going backward, the targets
// are the inputs, and the weights are transposed.
template <class Weighting, class Real, class Index> struct ComputedTaps {
  const AxisMap<Index>* map;
  const Real* totals;  // null if each weight is to find its own
  Index target;
  bool transposed;
  Span<Index> span;

  ComputedTaps() = default;
  __device__ ComputedTaps(const AxisMap<Index>& map, const Real* totals, Index target,
                          bool transposed)
      : map(&map), totals(totals), target(target), transposed(transposed) {
    span = transposed ? map.readers(target) : map.taps(map.position(target));
  }

  __device__ Real weight(Index k) const {
    const Index source = span.first + k;
    const Index input = transposed ? target : source, output = transposed ? source : target;
    const Real own =
        Weighting::template weight<Real>(*map, map->position(output), input) * map->scale_down;
    if constexpr (!Weighting::HAS_TOTALS) return own;
    return own / (totals ? load(totals + map->totals + output)
                         : Real(add_weights<Weighting, Real>(*map, output, 0, 1)));
  }
};
