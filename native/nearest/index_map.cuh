// Which input index each output index of a nearest resize reads, and the inverse. A map never
// decreases. index_maps.py writes the parameters.
#pragma once
#include "common/numeric.cuh"

// How a map finds the input index of output index i. `half` is 1/2 if it is centred, else 0.
enum MapKind {
  UNMAPPED,  // i
  EXACT,     // floor((i + half) / scale)
  PRODUCT,   // floor((i + half) * factor), rounded in float32
  QUOTIENT,  // floor((i + half) / factor), rounded in float32
};

// The high half of a * b + c + d, which cannot overflow twice their width.
__device__ inline uint32 carry_of(uint32 a, uint32 b, uint32 c, uint32 d) {
  return (uint64(a) * b + c + d) >> 32;
}
__device__ inline uint64 carry_of(uint64 a, uint64 b, uint64 c, uint64 d) {
  const uint64 low = a * b + c;
  return __umul64hi(a, b) + (low < c) + (low + d < d);
}

// A straight line whose numbers have two digits after the point, each as wide as a Digit. That is
// enough for the planner to choose one that rounds exactly as any given fraction does.
template <class Digit> struct Line {
  struct Number {
    Param<Digit> whole, high, low;
  } slope, offset;

  // floor(n * slope + offset), which must fit a Digit.
  __device__ Digit floor_at(Digit n) const {
    const Digit from_low = carry_of(n, slope.low, offset.low, Digit(0));
    return n * slope.whole + offset.whole + carry_of(n, slope.high, offset.high, from_low);
  }
};

template <class Index> struct UnsignedOf {
  using type = uint32;
};
template <> struct UnsignedOf<int64> {
  using type = uint64;
};

template <class Index> struct IndexMap {
  Param<Index> inputs, outputs;  // the axis's sizes
  // For EXACT. A launch uses either `source` or `readers`, and this is the line for that one.
  Line<typename UnsignedOf<Index>::type> line;
  // For the others. `scale` and `limit`, which is `outputs`, serve only for estimates.
  Param<float> half, factor, scale, limit;
  Param<int> is_short;  // enough for an estimate to be right to within half an index

  template <MapKind KIND> __device__ float position(Index output) const {
    const float centre = float(output) + half;
    return KIND == PRODUCT ? centre * factor : centre / factor;
  }

  template <MapKind KIND> __device__ Index source(Index output) const {
    if constexpr (KIND == UNMAPPED) {
      return output;
    } else if constexpr (KIND == EXACT) {
      return line.floor_at(output);
    } else {
      return lesser<Index>(position<KIND>(output), inputs - 1);
    }
  }

  // The output indices from `begin` up to `end` read this input. `begin` may be past `end`.
  template <MapKind KIND> __device__ void readers(Index input, Index& begin, Index& end) const {
    if constexpr (KIND == UNMAPPED) {
      begin = input, end = input + 1;
    } else if constexpr (KIND == EXACT) {
      begin = line.floor_at(input), end = lesser<Index>(line.floor_at(input + 1), outputs);
    } else {
      if (is_short)
        begin = first_reader<KIND>(input), end = first_reader<KIND>(input + 1);
      else
        begin = search<KIND>(input), end = search<KIND>(input + 1);
      end = input + 1 == inputs ? outputs : lesser<Index>(end, outputs);
    }
  }

  // Rounding has no inverse, so the first output that reads an input is found from an estimate.
  __device__ float estimate(Index input) const {
    return fminf(multiply_add(float(input), scale, -half), limit);
  }

  template <MapKind KIND> __device__ Index first_reader(Index input) const {
    const Index nearest = __float2int_rn(estimate(input));
    return nearest + (position<KIND>(nearest) < float(input));
  }

  template <MapKind KIND> __device__ Index search(Index input) const {
    Index first = lesser<Index>(estimate(input), outputs);
#pragma unroll 1
    while (first > 0 && Index(position<KIND>(first - 1)) >= input) --first;
#pragma unroll 1
    while (first < outputs && Index(position<KIND>(first)) < input) ++first;
    return first;
  }
};
