// From a thread's query to its points, and from a point to its four taps.
#pragma once
#include "attention/levels.cuh"
#include "common/reduce.cuh"
#include "common/sorting.cuh"
#include "common/taps.cuh"

template <class Value_, class Location_, class Weight_, class Index_> struct Attention {
  using Value = Value_;
  using Location = Location_;
  using Weight = Weight_;
  using Index = Index_;
  using Real = Sum<Value>;
  using Position = decltype(Real() + Sum<Location>());
};

// The pointers that every kernel's parameters start with.
template <class A> struct Inputs {
  const typename A::Location* locations;
  const typename A::Weight* weights;  // null if only their own gradient is wanted
  LevelTable<typename A::Index> table;
};

// One head of one query. Consecutive blocks take the same queries, each for HEADS heads. A query
// past the last one is not live, and repeats it.
template <class Index> struct Query {
  Index row;         // of y, locations and weights, as (N * Q * heads, ...)
  Index head_start;  // in `value`
  bool live;

  template <int HEADS>
  __device__ static Query of(const Sizes<Index>& sizes, const LevelTable<Index>& table,
                             const Divisor<Index>& tiles, uint32 slot, uint32 slots) {
    Index image = block_index<Index>() * HEADS;
    const Index head = sizes.heads.split(image) + slot % HEADS;
    const Index place = tiles.split(image) * (slots / HEADS) + slot / HEADS;
    Index query = lesser<Index>(place, sizes.queries - 1);
    if (sizes.is_ordered) query = load(table.order(sizes) + query);
    return {(image * sizes.queries + query) * sizes.heads.value + head,
            image * sizes.pixels.value * sizes.pixel_step + head * sizes.channels,
            place < sizes.queries};
  }
};

// Where a point's taps are. Tap k is in row k / 2 and column k % 2.
template <class Index> struct Corners {
  static constexpr int COUNT = 4;
  Index first;  // the pixel of tap 0, which may be outside
  Index shape;  // the level's width, then a bit for each tap that is inside

  __device__ bool has(int k) const { return shape >> k & 1; }
  __device__ bool has_any() const { return shape & ((1 << COUNT) - 1); }
  __device__ Index width() const { return shape >> COUNT; }
  __device__ Index pixel(int k) const { return first + k / 2 * width() + k % 2; }

  __device__ Corners of_lane(int lane) const {
    return {__shfl_sync(WHOLE_WARP, first, lane), __shfl_sync(WHOLE_WARP, shape, lane)};
  }
};

// A thread's channels of any pixel, in `value` or its gradient.
template <class T, class Index> struct Pixels {
  T* first;
  Index step_bytes;

  Pixels() = default;
  __device__ Pixels(T* first, const Sizes<Index>& sizes)
      : first(first), step_bytes(sizes.pixel_step * Index(sizeof(T))) {}

  __device__ T* at(Index pixel) const {
    if constexpr (sizeof(Index) == 4)
      return advance(first, pixel, step_bytes);
    else
      return first + pixel * (step_bytes / Index(sizeof(T)));
  }
};

// A point as it is in memory. One past the query's last is not live, and repeats that.
template <class A> struct StoredPoint {
  using Index = typename A::Index;
  Pack<typename A::Location, 2> location;
  typename A::Weight weight;
  Index number;  // among the query's
  bool live;

  __device__ StoredPoint(const Inputs<A>& in, const Sizes<Index>& sizes, Index row, Index wanted)
      : number(lesser<Index>(wanted, sizes.points.value - 1)), live(wanted == number) {
    const Index index = row * sizes.points.value + number;
    location = Pack<typename A::Location, 2>::load(in.locations + 2 * index);
    weight = in.weights ? load(in.weights + index) : typename A::Weight{};
  }
};

template <class Real, class Index, class Position>
__device__ inline auto taps_along(Position position, Index size) {
  return find_taps<Linear, Padding::zeros, Real>(
      position, Axis<Index, Position>{{size}, {1}, {Position(size - 1)}, {0}});
}

// One that is outside, not finite or not live has no taps, and its weight is 0.
template <class A> struct Point {
  using Index = typename A::Index;
  using Real = typename A::Real;
  using Position = typename A::Position;
  Level<Index> level;
  Position x, y;  // in pixels
  AxisTaps<Linear, Index, Real> across, down;
  Corners<Index> corners;
  Real weight;

  __device__ Point(const Inputs<A>& in, const Sizes<Index>& sizes, const StoredPoint<A>& stored)
      : level(load_entry(in.table.of_point(sizes, stored.number))),
        x(fma(convert<Position>(stored.location[0]), Position(level.width), Position(-0.5))),
        y(fma(convert<Position>(stored.location[1]), Position(level.height), Position(-0.5))),
        across(taps_along<Real>(x, level.width)),
        down(taps_along<Real>(y, level.height)) {
    corners = {level.start + down.index[0] * level.width + across.index[0],
               level.width << corners.COUNT};
#pragma unroll
    for (int k = 0; k < corners.COUNT; ++k)
      corners.shape |= Index(stored.live && down.inside[k / 2] && across.inside[k % 2]) << k;
    weight = corners.has_any() ? convert<Real>(stored.weight) : 0;
  }

  __device__ Real tap_weight(int k) const {
    return weight * down.weight(k / 2) * across.weight(k % 2);
  }
};
