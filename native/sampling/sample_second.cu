// The sampler's second derivative: the gradients of <dgrid, direction> by dy, x and the grid.
//
// Threads are laid out as Tile describes, over the grid's points, with one chunk and one output
// per thread: the lanes of an output (a power of two) share its channels. A grid that serves
// several images walks them in turn, so that only dx needs atomics. Blocks are whole warps. dx is
// zeroed beforehand and has the type of the sums. The mode is not nearest, and no array is empty.
#include "sampling/copies.cuh"
#include "sampling/sampler.cuh"

using OneValue = Work<1, 1, 1, false, false, false, 1, false>;

template <class S> struct SecondParams {
  using Stored = typename S::Source::Stored;
  const typename S::Value* dy;
  const typename S::Value* x;
  const Stored* coordinates;
  const Stored* direction;
  typename S::Value* ddy;
  typename S::Real* dx;
  Stored* dgrid;
  Tiling<S::RANK, typename S::Index> tiling;
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, typename S::Index> dy_strides, ddy_strides, dx_strides;
  Copies<typename S::Index> dx_copies;
  Components<S::RANK, typename S::Index> direction_layout, dgrid_layout;
  Param<typename S::Position> scale[S::RANK];  // pixels per unit of a coordinate
  Param<typename S::Index> images_per_grid;
};

// A number, and the rate at which it changes as the output moves.
template <class Real> struct Dual {
  Real value, rate;

  __device__ void add_product(const Dual& a, const Dual& b) {
    value = multiply_add(a.value, b.value, value);
    rate = multiply_add(a.rate, b.value, multiply_add(a.value, b.rate, rate));
  }
};

template <class S> struct MovingPoint {
  static constexpr int RANK = S::RANK;
  using Real = typename S::Real;
  using Still = Point<S, OneValue>;
  template <class T> using Cursor = typename Still::template Cursor<T>;

  Still point;
  Real speed[RANK];  // of the fraction along each axis

  template <int AXIS> __device__ Dual<Real> weight(int k) const {
    return {point.taps[AXIS].weight(k), speed[AXIS] * point.taps[AXIS].slope(k)};
  }

  // One channel's interpolant, and its slopes from AXIS on.
  template <int AXIS = 0>
  __device__ Jet<Dual<Real>, RANK> differentiate(Cursor<const typename S::Value> from,
                                                 const Image<S>& image) const {
    Jet<Dual<Real>, RANK> sum = {};
    if constexpr (AXIS == RANK) {
      sum.value.value = convert<Real>(Still::read(from, image)[0]);
    } else {
      const auto& taps = point.taps[AXIS];
#pragma unroll
      for (int k = 0; k < S::TAPS; ++k) {
        const auto next = point.template step<AXIS>(from, k, image.strides);
        const auto part = differentiate<AXIS + 1>(next, image);
        sum.value.add_product(weight<AXIS>(k), part.value);
        sum.slope[AXIS].add_product({taps.slope(k), speed[AXIS] * taps.curvature(k)}, part.value);
#pragma unroll
        for (int a = AXIS + 1; a < RANK; ++a)
          sum.slope[a].add_product(weight<AXIS>(k), part.slope[a]);
      }
    }
    return sum;
  }

  // Adds dy, times the rate at which its weight changes, to every tap that is inside.
  template <int AXIS = 0>
  __device__ void scatter(Cursor<Real> from, const typename Still::Layout& strides,
                          const Dual<Real>& dy) const {
    if constexpr (AXIS == RANK) {
      if (from.inside) atomicAdd(from.at, dy.rate);
    } else {
#pragma unroll
      for (int k = 0; k < S::TAPS; ++k) {
        Dual<Real> part = {};
        part.add_product(weight<AXIS>(k), dy);
        scatter<AXIS + 1>(point.template step<AXIS>(from, k, strides), strides, part);
      }
    }
  }
};

// Does this lane's channels of one output in one image, and adds their share to `dposition`.
template <bool DDY, bool DX, bool DGRID, class S, class Index>
__device__ inline void visit_channels(const MovingPoint<S>& moving,
                                      const OutputPoint<S::RANK, Index>& output,
                                      const SecondParams<S>& p,
                                      typename S::Real (&dposition)[S::RANK]) {
  using Real = typename S::Real;
  const auto& point = moving.point;
  const Index x_corner = point.corner(output.image, p.image.strides);
  const Index dx_corner = point.corner(output.image, p.dx_strides) + p.dx_copies.own_offset();
  const Index dy_offset = p.dy_strides.offset(output), ddy_offset = p.ddy_strides.offset(output);
#pragma unroll 1
  for (Index c = threadIdx.x; c < p.image.channels; c += blockDim.x) {
    Real rate = point.undefined ? not_a_number<Real>() : 0;
    if (point.reads()) {
      const Real dy = convert<Real>(load(p.dy + (dy_offset + c * p.dy_strides.inner)));
      if constexpr (DDY || DGRID) {
        const auto jet =
            moving.differentiate({p.x + (x_corner + c * p.image.strides.inner)}, p.image);
        rate = jet.value.rate;
#pragma unroll
        for (int a = 0; a < S::RANK; ++a)
          dposition[a] = multiply_add(dy, jet.slope[a].rate, dposition[a]);
      }
      if constexpr (DX)
        moving.scatter({p.dx + (dx_corner + c * p.dx_strides.inner)}, p.dx_strides, {dy, 0});
    }
    if constexpr (DDY)
      p.ddy[ddy_offset + c * p.ddy_strides.inner] = convert<typename S::Value>(rate);
  }
}

template <class S, bool DDY, bool DX, bool DGRID>
__global__ void __launch_bounds__(MAX_THREADS, OneValue::BLOCKS)
    sample_second(const SecondParams<S> p) {
  using Real = typename S::Real;
  using Position = typename S::Position;
  if (is_spare_block<typename S::Index>(p.tiling.blocks)) return;
  OutputPoints<S, OneValue> own(p);
  const auto& output = own.tile.outputs[0];

  MovingPoint<S> moving;
  moving.point.place(own.positions[0], p.image);
#pragma unroll
  for (int a = 0; a < S::RANK; ++a) {
    const Real gain = moving.point.taps[a].gain;
    const auto stored = load(p.direction + p.direction_layout.offset(output, a));
    moving.speed[a] = gain == 0 ? 0 : gain * Real(convert<Position>(stored) * p.scale[a]);
  }

  Real dposition[S::RANK] = {};
  if (output.live) {
#pragma unroll 1
    for (auto served = output; served.image < output.image + p.images_per_grid; ++served.image)
      visit_channels<DDY, DX, DGRID>(moving, served, p, dposition);
  }

  if constexpr (DGRID) {
#pragma unroll
    for (Real& sum : dposition) sum = sum_over_lanes(sum, blockDim.x);
    moving.point.apply_gains(dposition);
    if (!output.live || threadIdx.x != 0) return;
#pragma unroll
    for (int a = 0; a < S::RANK; ++a)
      p.dgrid[p.dgrid_layout.offset(output, a)] =
          convert<typename S::Source::Stored>(Position(dposition[a]) * p.scale[a]);
  }
}
