// The sampler core: one point's taps, and the sums over them that every sampler kernel is made of.
#pragma once
#include "common/coordinates.cuh"
#include "common/headroom.cuh"
#include "common/taps.cuh"

// What is computed. Source is a Grid or a Matrix, and there is a padding for each axis.
template <class Value_, class Source_, class Filter_, Padding... PADDINGS> struct Sampler {
  using Value = Value_;
  using Source = Source_;
  using Filter = Filter_;
  using Real = Sum<Value>;
  using Fill = Value;
  using Position = typename Source::Position;
  using Index = typename Source::Index;
  static constexpr int RANK = Source::RANK, TAPS = Filter::SUPPORT;
  static constexpr bool MOVES = false;  // see Moving
  // A linear sum needs none: with the weights 1 - t and t, it never rounds past the largest float.
  static constexpr bool HAS_HEADROOM = TAPS > 2 && MAY_OVERFLOW<Value>;
  static constexpr bool ALL_ZEROS = ((PADDINGS == Padding::zeros) && ...);

  __host__ __device__ static constexpr Padding padding(int axis) {
    constexpr Padding paddings[] = {PADDINGS...};
    return paddings[axis];
  }
};

// How a thread works: on POINTS outputs, and UNROLL packs of PACK channels at a time.
// With PACK > 1 the channels of x and dx are adjacent and aligned to a pack; with PACKED_Y those of
// y or dy are too. UNIT_STEP promises that the last axis of x has stride 1, and ONE_ROUND
// that each thread has exactly UNROLL packs to do. The compiler spends registers on loads in flight
// for as long as BLOCKS blocks still fit a multiprocessor; with 0 it weighs occupancy by itself.
// With AHEAD, a read of x fetches its whole cache line.
template <int POINTS_, int UNROLL_, int PACK_, bool PACKED_Y_, bool UNIT_STEP_, bool ONE_ROUND_,
          int BLOCKS_, bool AHEAD_>
struct Work {
  static constexpr int POINTS = POINTS_, UNROLL = UNROLL_, PACK = PACK_;
  static constexpr int BLOCKS = lesser(BLOCKS_, MAX_RESIDENT_BLOCKS);
  static constexpr bool PACKED_Y = PACKED_Y_, UNIT_STEP = UNIT_STEP_, ONE_ROUND = ONE_ROUND_;
  static constexpr bool AHEAD = AHEAD_;
};

template <class S> struct Image {
  Axis<typename S::Index, typename S::Position> axes[S::RANK];
  Strides<S::RANK, typename S::Index> strides;
  Param<typename S::Index> channels;
  Param<typename S::Fill> fill;
};

template <class Real, int N> struct Vector {
  Real at[N];
};

// A value and its derivatives by the fraction along each axis.
template <class Real, int RANK> struct Jet {
  Real value, slope[RANK];
};

constexpr int POINT_HEADROOM = 4;  // the magnitudes of cubic weights add up to 2.6 in 3-D

template <class S, class W> struct Point {
  static constexpr int RANK = S::RANK, TAPS = S::TAPS, PACK = W::PACK;
  static constexpr int ALL_TAPS = power(TAPS, RANK);
  static constexpr Rules RULES = S::Source::RULES;
  using Value = typename S::Value;
  using Real = typename S::Real;
  using Index = typename S::Index;
  using Pixel = Pack<Value, PACK>;
  using Channels = Vector<Real, PACK>;
  using Layout = Strides<RANK, Index>;

  AxisTaps<typename S::Filter, Index, Real> taps[RANK];
  bool undefined = false;
  bool outside = false;  // every tap reads the fill, so the value is the fill and has no slope

  template <int AXIS = 0>
  __device__ void place(const typename S::Position (&position)[RANK], const Image<S>& image) {
    taps[AXIS] =
        find_taps<typename S::Filter, S::padding(AXIS), Real>(position[AXIS], image.axes[AXIS]);
    if constexpr (RULES != Rules::own)
      follow_pytorch<S::padding(AXIS), RULES == Rules::pytorch_backward>(taps[AXIS], position[AXIS],
                                                                         image.axes[AXIS]);
    undefined |= taps[AXIS].undefined;
    outside |= !taps[AXIS].any_inside();
    if constexpr (AXIS + 1 < RANK) place<AXIS + 1>(position, image);
  }

  __device__ void place_in_interior(const typename S::Position (&position)[RANK]) {
#pragma unroll
    for (int a = 0; a < RANK; ++a)
      taps[a] = interior_taps<typename S::Filter, Index, Real>(position[a]);
  }

  template <int AXIS> __device__ static Index stride(const Layout& strides) {
    return W::UNIT_STEP && AXIS == RANK - 1 ? 1 : strides.axis[AXIS].value;
  }

  // The offset of the first tap, which may lie outside.
  __device__ Index corner(Index image, const Layout& strides) const {
    Index offset = image * strides.image + taps[RANK - 1].index[0] * stride<RANK - 1>(strides);
#pragma unroll
    for (int a = 0; a < RANK - 1; ++a) offset += taps[a].index[0] * strides.axis[a];
    return offset;
  }

  // A walk from the first tap to one of the others, an axis at a time.
  template <class T> struct Cursor {
    T* at;
    bool inside = true;
    bool filled = S::ALL_ZEROS;  // if outside. A tap past a clamped edge reads 0, not the fill.
  };

  template <int AXIS, class T>
  __device__ Cursor<T> step(Cursor<T> from, int k, const Layout& strides) const {
    constexpr bool FILLS = S::padding(AXIS) == Padding::zeros;
    const auto& axis = taps[AXIS];
    const Index offset = (axis.index[k] - axis.index[0]) * stride<AXIS>(strides);
    return {from.at + offset, from.inside && axis.inside[k],
            from.filled || (FILLS && !axis.inside[k])};
  }

  __device__ static Pixel read(Cursor<const Value> tap, const Image<S>& image) {
    Pixel pixel = Pixel::repeat(tap.filled ? image.fill.value : Value{});
    if (tap.inside) pixel = Pixel::template load<W::AHEAD>(tap.at);
    return pixel;
  }

  template <int AXIS = 0>
  __device__ Pixel nearest(Cursor<const Value> from, const Image<S>& image) const {
    if constexpr (AXIS == RANK)
      return read(from, image);
    else
      return nearest<AXIS + 1>(step<AXIS>(from, 0, image.strides), image);
  }

  // Whether `interpolate` divides by POINT_HEADROOM. On a pixel's centre the cubic filter needs
  // none, and so keeps even a subnormal value exactly.
  __device__ bool has_headroom() const {
    if constexpr (!S::HAS_HEADROOM || !IS_SAME<typename S::Filter, Cubic>) return S::HAS_HEADROOM;
    Real fractions = taps[0].fraction;
#pragma unroll
    for (int a = 1; a < RANK; ++a) fractions += taps[a].fraction;
    return fractions != 0;
  }

  // The last axis is summed first, so its weights make the headroom.
  template <int AXIS> __device__ Real interpolating_weight(int k) const {
    if constexpr (AXIS < RANK - 1 || !S::HAS_HEADROOM) return taps[AXIS].weight(k);
    return taps[AXIS].weight(k) * (has_headroom() ? Real(1) / POINT_HEADROOM : 1);
  }

  // The sampler's result, from a sum by those weights.
  __device__ Value result(Real sum) const {
    if constexpr (!S::HAS_HEADROOM) return convert<Value>(sum);
    Headroom<Real> headroom = Headroom<Real>::of(POINT_HEADROOM);
    if (!has_headroom()) headroom.factor = {1};
    return convert<Value>(headroom.template restored<Value>(sum));
  }

  template <int AXIS = 0>
  __device__ Channels interpolate(Cursor<const Value> from, const Image<S>& image) const {
    Channels sum;
    if constexpr (AXIS == RANK && !IS_SAME<typename S::Fill, Value>) {  // then a pack is one value
      sum.at[0] = from.inside ? convert<Real>(Pixel::template load<W::AHEAD>(from.at)[0])
                              : image.fill.value;
    } else if constexpr (AXIS == RANK) {
      const Pixel pixel = read(from, image);
#pragma unroll
      for (int c = 0; c < PACK; ++c) sum.at[c] = convert<Real>(pixel[c]);
    } else {
#pragma unroll
      for (int k = 0; k < TAPS; ++k) {
        const Channels part = interpolate<AXIS + 1>(step<AXIS>(from, k, image.strides), image);
        const Real weight = interpolating_weight<AXIS>(k);
#pragma unroll
        for (int c = 0; c < PACK; ++c)
          sum.at[c] =
              k == 0 ? multiply(weight, part.at[c]) : multiply_add(weight, part.at[c], sum.at[c]);
      }
    }
    return sum;
  }

  // The interpolant of value_at(tap), and its slopes from AXIS on.
  template <int AXIS = 0, class ValueAt>
  __device__ Jet<Real, RANK> differentiate(Cursor<const Value> from, const Image<S>& image,
                                           ValueAt value_at) const {
    Jet<Real, RANK> sum = {};
    if constexpr (AXIS == RANK) {
      sum.value = value_at(from);
    } else {
#pragma unroll
      for (int k = 0; k < TAPS; ++k) {
        const auto part =
            differentiate<AXIS + 1>(step<AXIS>(from, k, image.strides), image, value_at);
        const Real weight = taps[AXIS].weight(k);
        sum.value = multiply_add(weight, part.value, sum.value);
        sum.slope[AXIS] = multiply_add(taps[AXIS].slope(k), part.value, sum.slope[AXIS]);
#pragma unroll
        for (int a = AXIS + 1; a < RANK; ++a)
          sum.slope[a] = multiply_add(weight, part.slope[a], sum.slope[a]);
      }
    }
    return sum;
  }

  // The slopes of the image's dot product with `dy`, which has COUNT packs, `step` elements apart.
  template <int COUNT>
  __device__ void add_slopes(const Value* corner, Index step, const Channels (&dy)[COUNT],
                             const Image<S>& image, Real (&slopes)[RANK]) const {
    const auto jet = differentiate({corner}, image, [&](Cursor<const Value> tap) {
      Real dot = 0;
#pragma unroll
      for (int u = 0; u < COUNT; ++u, tap.at += step) {
        const Pixel pixel = read(tap, image);
#pragma unroll
        for (int c = 0; c < PACK; ++c)
          dot = multiply_add(dy[u].at[c], convert<Real>(pixel[c]), dot);
      }
      return dot;
    });
#pragma unroll
    for (int a = 0; a < RANK; ++a) slopes[a] += jet.slope[a];
  }

  // Which of an axis's taps the point's tap `number` has. The last axis counts fastest.
  __device__ static constexpr int digit(int number, int axis) {
    constexpr int BITS = floor_log2(TAPS);
    if constexpr (TAPS == 1 << BITS) return number >> BITS * (RANK - 1 - axis) & (TAPS - 1);
    return number / power(TAPS, RANK - 1 - axis) % TAPS;
  }

  struct Tap {
    Index offset;  // from the corner
    bool inside;
    Real weight;
  };

  // `number` is below ALL_TAPS, and known at compile time.
  template <int AXIS = RANK - 1> __device__ Tap tap(int number, const Layout& strides) const {
    const auto& axis = taps[AXIS];
    const int k = digit(number, AXIS);
    const Tap own = {(axis.index[k] - axis.index[0]) * stride<AXIS>(strides), axis.inside[k],
                     axis.weight(k)};
    if constexpr (AXIS == 0) {
      return own;
    } else {
      const Tap rest = tap<AXIS - 1>(number, strides);
      return {rest.offset + own.offset, rest.inside && own.inside, rest.weight * own.weight};
    }
  }

  // The adjoint of interpolate: adds `dy`, weighted, to every tap that is inside.
  __device__ void scatter(Real* corner, const Layout& strides, const Channels& dy) const {
#pragma unroll
    for (int number = 0; number < ALL_TAPS; ++number) {
      const Tap to = tap(number, strides);
      Channels part;
#pragma unroll
      for (int c = 0; c < PACK; ++c) part.at[c] = to.weight * dy.at[c];
      if (to.inside) atomic_add(corner + to.offset, part.at);
    }
  }

  // Whether the point has taps in the image that count.
  __device__ bool reads() const { return (!undefined || RULES != Rules::own) && !outside; }

  // From slopes by the fractions to slopes by the position.
  __device__ void apply_gains(Real (&slopes)[RANK]) const {
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      const Real gain = taps[a].gain;
      slopes[a] = undefined ? not_a_number<Real>() : gain == 0 ? 0 : gain * slopes[a];
    }
  }
};

// The outputs of a thread, and their positions in the image.
template <class S, class W> struct OutputPoints {
  using Source = typename S::Source;
  Tile<S::RANK, typename S::Index, W::POINTS, Source::ANY_TILING, W::PACK == 1> tile;
  Source source;
  typename S::Position positions[W::POINTS][S::RANK];

  template <class Params>
  __device__ explicit OutputPoints(const Params& p) : tile(p.tiling), source(p.source) {
    source.read(p.coordinates, tile.outputs[0].image);
#pragma unroll
    for (int i = 0; i < W::POINTS; ++i) source.locate(tile.outputs[i], positions[i]);
  }

  __device__ bool is_interior(int i, const Image<S>& image) const {
    bool all = true;
#pragma unroll
    for (int a = 0; a < S::RANK; ++a)
      all &= ::is_interior<typename S::Filter>(positions[i][a], image.axes[a]);
    return all;
  }

  // Places output i of the warp's thread `owner`, and gives its corner. The whole warp calls it.
  template <bool INTERIOR>
  __device__ typename S::Index borrow(int i, int owner, const Image<S>& image,
                                      Point<S, W>& point) const {
    typename S::Position position[S::RANK];
#pragma unroll
    for (int a = 0; a < S::RANK; ++a) position[a] = __shfl_sync(WHOLE_WARP, positions[i][a], owner);
    if constexpr (INTERIOR)
      point.place_in_interior(position);
    else
      point.place(position, image);
    return point.corner(__shfl_sync(WHOLE_WARP, tile.outputs[i].image, owner), image.strides);
  }

  // Whether every output of the warp is live and interior. The whole warp must call it.
  __device__ bool all_interior(const Image<S>& image) const {
    bool all = true;
#pragma unroll
    for (int i = 0; i < W::POINTS; ++i) all &= tile.outputs[i].live & is_interior(i, image);
    return __all_sync(WHOLE_WARP, all);
  }
};
