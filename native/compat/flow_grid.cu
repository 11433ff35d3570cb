// A normalised grid (aligned corners) from a pixel flow, or with BACKWARD the flow's gradient from
// the grid's. Both arrays are (N, 2, H, W), x first.
//
// Threads are laid out as Tile describes, with one lane and one chunk.
#include "common/tiling.cuh"

template <class Stored, class Position, class Index> struct FlowGridParams {
  const Stored* from;
  Stored* to;
  Tiling<2, Index> tiling;
  Strides<2, Index> from_strides, to_strides;
  Param<Position> centre[2];  // also the pixels from normalised 0 to 1
};

template <class Stored, class Position, class Index, int POINTS, bool BACKWARD>
__global__ void __launch_bounds__(MAX_THREADS)
    flow_grid(const FlowGridParams<Stored, Position, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const Tile<2, Index, POINTS, true> tile(p.tiling);
#pragma unroll
  for (const auto& output : tile.outputs) {
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
      const Index component = 1 - axis;
      const Position centre = p.centre[axis];
      Position value = convert<Position>(
          load(p.from + (p.from_strides.offset(output) + component * p.from_strides.inner)));
      if (!BACKWARD) value += Position(output.at[axis]) - centre;
      if (output.live)
        p.to[p.to_strides.offset(output) + component * p.to_strides.inner] =
            convert<Stored>(centre == 0 ? 0 : value / centre);
    }
  }
}
