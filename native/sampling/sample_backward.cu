// The sampler's gradients: dx by atomic sums, and that of the grid or matrix by plain ones.
//
// Threads are laid out as Tile describes, with one chunk: the lanes of an output (a power of two)
// share all of its channels. Blocks are whole warps. With UNROLL > 1, a round of
// UNROLL * PACK * blockDim.x channels divides the channel count.
#include "sampling/backward.cuh"

template <class W, class Value, class Index>
__device__ inline Vector<Sum<Value>, W::PACK> read_upstream(const Value* from,
                                                            Index channel_stride) {
  Vector<Sum<Value>, W::PACK> dy;
  if constexpr (W::PACKED_Y) {
    const auto pack = Pack<Value, W::PACK>::load(from);
#pragma unroll
    for (int c = 0; c < W::PACK; ++c) dy.at[c] = convert<Sum<Value>>(pack[c]);
  } else {
#pragma unroll
    for (int c = 0; c < W::PACK; ++c)
      dy.at[c] = convert<Sum<Value>>(load(from + c * channel_stride));
  }
  return dy;
}

// Scatters this lane's channels of one output, and adds their slopes to `dposition`.
template <bool DX, bool SLOPES, class S, class W, class Index>
__device__ inline void visit_channels(const Point<S, W>& point,
                                      const OutputPoint<S::RANK, Index>& output,
                                      const BackwardParams<S>& p,
                                      typename S::Real (&dposition)[S::RANK]) {
  const Index dy_offset = p.dy_strides.offset(output), dy_stride = p.dy_strides.inner;
  const Index x_corner = point.corner(output.image, p.image.strides);
  const Index dx_corner = point.corner(output.image, p.dx_strides);
  const Index step = blockDim.x * W::PACK;
  typename S::Real* dx = p.dx + p.dx_copies.own_offset();
#pragma unroll 1
  for (Index first = threadIdx.x * W::PACK; first < p.image.channels; first += W::UNROLL * step) {
    typename Point<S, W>::Channels dy[W::UNROLL];
#pragma unroll
    for (int u = 0; u < W::UNROLL; ++u)
      dy[u] = read_upstream<W>(p.dy + (dy_offset + (first + u * step) * dy_stride), dy_stride);
    const Index x_stride = p.image.strides.inner;
    if constexpr (SLOPES)
      point.add_slopes(p.x + (x_corner + first * x_stride), step * x_stride, dy, p.image,
                       dposition);
#pragma unroll
    for (int u = 0; DX && u < W::UNROLL; ++u)
      point.scatter(dx + (dx_corner + (first + u * step) * p.dx_strides.inner), p.dx_strides,
                    dy[u]);
  }
}

template <class S, class W, bool DX, bool DSOURCE>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS)
    sample_backward(const BackwardParams<S> p) {
  using Real = typename S::Real;
  constexpr bool SLOPES = DSOURCE && !IS_SAME<typename S::Filter, Nearest>;
  if (is_spare_block<typename S::Index>(p.tiling.blocks)) return;
  OutputPoints<S, W> own(p);

#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    const auto& output = own.tile.outputs[i];
    Point<S, W> point;
    point.place(own.positions[i], p.image);
    Real dposition[S::RANK] = {};
    if (output.live && point.reads()) visit_channels<DX, SLOPES>(point, output, p, dposition);
    if constexpr (DSOURCE) {
      point.apply_gains(dposition);
      own.source.add_gradient(output, dposition, p.gradient, p.dsource);
    }
  }
  if constexpr (DSOURCE) own.source.finish_gradient(p.gradient, p.dsource);
}
