// Linear sampling of planes for a warp whose points are turned or scattered. Neighbouring threads
// read a point's left and right taps, so that a load covers half as many cache lines. The bits are
// those of Point::interpolate.
//
// A point has one lane. Threads 2j and 2j + 1 of a warp share the points of threads j and 16 + j:
// each reads its column of both, and finishes one. The whole warp makes every call.
#pragma once
#include "sampling/forward.cuh"

// Whether most of the warp's points are rows away from those a few outputs on.
template <class S, class W> __device__ inline bool is_scattered(const OutputPoints<S, W>& own) {
  constexpr int OUTPUTS = 8, ROWS = 7;
  float rows = 0;
#pragma unroll
  for (int a = 0; a < S::RANK - 1; ++a) {
    const float position = own.positions[0][a];
    rows = fmax(rows, fabs(position - __shfl_xor_sync(WHOLE_WARP, position, OUTPUTS)));
  }
  return __popc(__ballot_sync(WHOLE_WARP, rows > ROWS)) > WARP / 2;
}

// A thread's half of two outputs, from one channel to the next.
template <class S, class W> struct Columns {
  using Index = typename S::Index;
  using Value = typename S::Value;
  using Real = typename S::Real;
  using Cursor = typename Point<S, W>::template Cursor<const Value>;
  static constexpr int LAST = S::RANK - 1;

  bool right;
  Point<S, W> points[2];
  Cursor from[2];
  Value* to;
  bool live;

  __device__ Columns(const OutputPoints<S, W>& own, int i, Index channel,
                     const ForwardParams<S>& p) {
    const int pair = thread_index() % WARP / 2;
    right = thread_index() % 2;
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const Index corner = own.template borrow<false>(i, pair + h * WARP / 2, p.image, points[h]);
      const Cursor first = {p.x + (corner + channel * p.image.strides.inner)};
      const Cursor a = points[h].template step<LAST>(first, 0, p.image.strides);
      const Cursor b = points[h].template step<LAST>(first, 1, p.image.strides);
      from[h] = {right ? b.at : a.at, right ? b.inside : a.inside, right ? b.filled : a.filled};
    }
    const int owner = pair + right * WARP / 2;
    const Index offset = __shfl_sync(WHOLE_WARP, p.y_strides.offset(own.tile.outputs[i]), owner);
    to = p.y + (offset + channel * p.y_strides.inner);
    live = __shfl_sync(WHOLE_WARP, int(own.tile.outputs[i].live), owner);
  }

  // Point::interpolate for the output that this thread finishes.
  template <int AXIS = 0>
  __device__ Real interpolate(Cursor a, Cursor b, const Image<S>& image) const {
    Real parts[2];
    if constexpr (AXIS == LAST) {
      const Real first = convert<Real>(points[0].read(a, image)[0]),
                 second = convert<Real>(points[1].read(b, image)[0]);
      const Real other = __shfl_xor_sync(WHOLE_WARP, right ? first : second, 1);
      parts[0] = right ? other : first;
      parts[1] = right ? second : other;
    } else {
#pragma unroll
      for (int k = 0; k < 2; ++k)
        parts[k] = interpolate<AXIS + 1>(points[0].template step<AXIS>(a, k, image.strides),
                                         points[1].template step<AXIS>(b, k, image.strides), image);
    }
    const Real fraction = right ? points[1].taps[AXIS].fraction : points[0].taps[AXIS].fraction;
    return multiply_add(fraction, parts[1], multiply(1 - fraction, parts[0]));
  }

  // Samples COUNT channels, and moves on to the next.
  template <int COUNT> __device__ void advance(const ForwardParams<S>& p) {
    const bool reads = right ? points[1].reads() : points[0].reads();
    const Value fixed = right ? constant(points[1], p)[0] : constant(points[0], p)[0];
    Value values[COUNT];
#pragma unroll
    for (Value& value : values) {
      value = convert<Value>(interpolate(from[0], from[1], p.image));
      from[0].at += p.image.strides.inner;
      from[1].at += p.image.strides.inner;
    }
#pragma unroll
    for (const Value value : values) {
      if (live) store(to, reads ? value : fixed);
      to += p.y_strides.inner;
    }
  }
};

// The block's chunk of channels at each thread's output i.
template <class S, class W>
__device__ inline void sample_in_columns(const OutputPoints<S, W>& own, int i,
                                         const ForwardParams<S>& p) {
  using Index = typename S::Index;
  const Index first = own.tile.chunk * p.chunk_channels;
  const Index end = lesser<Index>(first + p.chunk_channels, p.image.channels);
  Columns<S, W> pair(own, i, first, p);
  constexpr int UNROLL = W::UNIT_STEP ? 1 : W::UNROLL;  // channels that share a line go together
#pragma unroll 1
  for (Index channel = first; channel < end; channel += UNROLL) {
    pair.template advance<UNROLL>(p);
    if (W::ONE_ROUND && UNROLL == W::UNROLL) break;
  }
}
