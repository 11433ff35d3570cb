// The grid that a matrix describes, and the matrix's gradient.
//
// Threads are laid out as Tile describes, with one lane and one chunk. Blocks are whole warps.
#include "common/coordinates.cuh"

template <class M, class Element> struct AffineGridParams {
  const typename M::Stored* theta;  // not read by the backward kernel
  Element* grid;                    // or its gradient
  void* partial_sums;               // not used by the forward kernel
  Tiling<M::RANK, typename M::Index> tiling;
  typename M::Params matrix;  // with ratios of 1
  typename M::GradientParams gradient;
  Strides<M::RANK, typename M::Index> strides;
  Param<typename M::Position> half_extent[M::RANK];

  // A true division, so that aligned corners are exactly -1 and 1.
  __device__ void normalize(const typename M::Place& output,
                            typename M::Position (&u)[M::RANK]) const {
#pragma unroll
    for (int a = 0; a < M::RANK; ++a)
      u[a] = (typename M::Position(output.at[a]) - matrix.centre[a]) / half_extent[a];
  }

  // Components are ordered (x, y, z), against the axes.
  __device__ Element* component(const typename M::Place& output, int axis) const {
    return grid + (strides.offset(output) + (M::RANK - 1 - axis) * strides.inner);
  }
};

template <class M, int POINTS>
__global__ void __launch_bounds__(MAX_THREADS)
    affine_grid_forward(const AffineGridParams<M, typename M::Stored> p) {
  if (is_spare_block<typename M::Index>(p.tiling.blocks)) return;
  const Tile<M::RANK, typename M::Index, POINTS, false> tile(p.tiling);
  M matrix(p.matrix);
  matrix.read(p.theta, tile.outputs[0].image);
#pragma unroll
  for (int i = 0; i < POINTS; ++i) {
    if (!tile.outputs[i].live) continue;
    typename M::Position u[M::RANK];
    p.normalize(tile.outputs[i], u);
#pragma unroll
    for (int a = 0; a < M::RANK; ++a)
      *p.component(tile.outputs[i], a) = convert<typename M::Stored>(matrix.apply(a, u));
  }
}

template <class M, int POINTS>
__global__ void __launch_bounds__(MAX_THREADS)
    affine_grid_backward(const AffineGridParams<M, const typename M::Stored> p) {
  if (is_spare_block<typename M::Index>(p.tiling.blocks)) return;
  const Tile<M::RANK, typename M::Index, POINTS, false> tile(p.tiling);
  M matrix(p.matrix);
#pragma unroll
  for (int i = 0; i < POINTS; ++i) {
    typename M::Position u[M::RANK];
    p.normalize(tile.outputs[i], u);
#pragma unroll
    for (int a = 0; a < M::RANK; ++a) {
      const auto gradient = convert<typename M::Position>(load(p.component(tile.outputs[i], a)));
      matrix.accumulate(a, u, tile.outputs[i].live ? gradient : 0);
    }
  }
  matrix.finish_gradient(p.gradient, p.partial_sums);
}
