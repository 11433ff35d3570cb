// From an output, an offset group and a kernel element to a point, and from that to its taps.
//
// x and its gradient are dense, as (images, offset groups, pixels, channels of a group). A launch
// covers some of the outputs, which are numbered through the batch. Each has a row of the columns,
// as (bundles, kernel elements, channels of a bundle). A bundle is the most channels that lie
// within one group of either kind, so the points that read the same pixels also store side by side.
#pragma once
#include "common/reduce.cuh"
#include "common/taps.cuh"
#include "common/values.cuh"

// Column is Value, unless the GPU has no matrix product for that.
template <class Value_, class Column_, class Offset_, class Mask_, class Position_, class Index_,
          int RANK_>
struct Deformable {
  using Value = Value_;
  using Column = Column_;
  using Offset = Offset_;
  using Mask = Mask_;
  using Position = Position_;
  using Index = Index_;
  using Real = Sum<Value>;
  static constexpr int RANK = RANK_, TAPS = 1 << RANK;
  static constexpr bool IS_WIDE = sizeof(Position) == 8 || sizeof(Index) == 8;

  // 0 or 1: on which side of the point a tap lies.
  __device__ static constexpr int side(int tap, int axis) { return tap >> (RANK - 1 - axis) & 1; }
};

// The pointers that every kernel's parameters start with.
template <class D> struct Inputs {
  const typename D::Offset* offset;
  const typename D::Mask* mask;  // may be null
};

template <class D> struct Layer {
  using Index = typename D::Index;
  struct AxisStep {
    Divisor<Index> outputs, kernel;
    Param<Index> stride, dilation, low;
    Param<Index> pixel_step;
    Axis<Index, typename D::Position> pixels;
  };
  Param<Index> first_output, outputs;  // of this launch
  Param<Index> image_pixels, channels, group_channels;
  Divisor<Index> elements, groups, bundle;
  AxisStep axes[D::RANK];
  Strides<D::RANK, Index> offset_strides, mask_strides;

  __device__ OutputPoint<D::RANK, Index> output(Index row) const {
    OutputPoint<D::RANK, Index> own;
    own.live = is_index(row, outputs.value);
    own.image = first_output + (own.live ? row : 0);
#pragma unroll
    for (int a = D::RANK - 1; a >= 0; --a) own.at[a] = axes[a].outputs.split(own.image);
    return own;
  }

  // An element of the columns is at the sum of these two.
  __device__ Index row_part(Index row, Index element) const {
    return row * elements.value * channels + element * bundle.value;
  }
  __device__ Index channel_part(Index channel) const {
    const Index within = bundle.split(channel);
    return channel * elements.value * bundle.value + within;
  }

  // From the first tap, in pixels.
  __device__ Index distance(int tap) const {
    Index pixels = 0;
#pragma unroll
    for (int a = 0; a < D::RANK; ++a) pixels += D::side(tap, a) * axes[a].pixel_step;
    return pixels;
  }
};

// The product of the axes' weights at one tap, or with SLOPED of all but that axis's.
template <class D, int SLOPED = -1, class Real>
__device__ inline Real tap_weight(const Real (&fractions)[D::RANK], int tap) {
  Real weight = 1;
#pragma unroll
  for (int a = 0; a < D::RANK; ++a) {
    const int side = D::side(tap, a);
    weight *= a == SLOPED ? Linear::slope(side, fractions[a]) : Linear::weight(side, fractions[a]);
  }
  return weight;
}

// One that is outside, not finite or not live has no taps, and its mask is 0.
template <class D> struct Point {
  using Index = typename D::Index;
  using Real = typename D::Real;
  Index first;    // the pixel of tap 0, counted through the images and groups, which may be outside
  uint32 inside;  // a bit for each tap
  Real mask, fractions[D::RANK];

  __device__ bool has(int tap) const { return inside >> tap & 1; }
};

// With the coordinates of its first tap.
template <class D> struct PlacedPoint : Point<D> {
  using Index = typename D::Index;
  using Position = typename D::Position;
  Index at[D::RANK];

  __device__ PlacedPoint(const Inputs<D>& in, const Layer<D>& layer,
                         const OutputPoint<D::RANK, Index>& output, Index group, Index element) {
    const Index plane = group * layer.elements.value + element;
    const auto* offsets = in.offset + (layer.offset_strides.offset(output) +
                                       plane * D::RANK * layer.offset_strides.inner);
    const Index of_mask = layer.mask_strides.offset(output) + plane * layer.mask_strides.inner;
    const auto mask = in.mask ? convert<typename D::Real>(load(in.mask + of_mask)) : 1;
    this->first = (output.image * layer.groups.value + group) * layer.image_pixels;
    this->inside = output.live ? (1 << D::TAPS) - 1 : 0;
#pragma unroll
    for (int a = D::RANK - 1; a >= 0; --a) {
      const auto& axis = layer.axes[a];
      const Index plain =
          output.at[a] * axis.stride + axis.kernel.split(element) * axis.dilation - axis.low;
      place(a, axis, plain + convert<Position>(load(offsets + a * layer.offset_strides.inner)));
    }
    this->mask = this->inside ? mask : 0;
  }

  __device__ void place(int a, const typename Layer<D>::AxisStep& axis, Position position) {
    const auto taps = find_taps<Linear, Padding::zeros, typename D::Real>(position, axis.pixels);
    at[a] = taps.index[0], this->fractions[a] = taps.fraction;
    this->first += at[a] * axis.pixel_step;
    uint32 high = 0;  // the taps on that side
#pragma unroll
    for (int tap = 0; tap < D::TAPS; ++tap) high |= D::side(tap, a) << tap;
    this->inside &= (taps.inside[0] ? ~high : 0) | (taps.inside[1] ? high : 0);
  }
};
