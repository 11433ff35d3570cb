// The passes of sorting.cuh over the sampler's points.
//
// Threads are laid out as Tile describes, with one lane and one chunk. No array is empty. Points
// that do not read the image are left out.
#include "sampling/cells.cuh"

template <class S> struct SortParams {
  using Index = typename S::Index;
  const typename S::Source::Stored *coordinates, *direction;  // the second only if S::MOVES
  Index *starts, *arrivals, *listed;
  Entry<S>* entries;
  Tiling<S::RANK, Index> tiling;
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, Index> cells, outputs, dy_strides;
  Components<S::RANK, Index> direction_layout;
  Param<Pass> pass;
};

template <class S, class Position, class Index>
__device__ inline Entry<S> entry_of(const OutputPoint<S::RANK, Index>& output,
                                    const Position (&position)[S::RANK], const SortParams<S>& p) {
  Entry<S> entry = {};
  entry.offset = p.dy_strides.offset(output);
#pragma unroll
  for (int a = 0; a < S::RANK; ++a) {
    entry.position[a] = position[a];
    if constexpr (S::MOVES)
      entry.velocity[a] =
          convert<Position>(load(p.direction + p.direction_layout.offset(output, a))) *
          p.source.scale[a];
  }
  return entry;
}

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS) sort_points(const SortParams<S> p) {
  using Index = typename S::Index;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const OutputPoints<S, W> own(p);
  SortedPoint<Index> sorted[W::POINTS];
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    const auto& output = own.tile.outputs[i];
    Point<S, W> point;
    point.place(own.positions[i], p.image);
    if (output.live && point.reads())
      sorted[i].look_up(p, cell_of(point, output.image, p.cells), p.outputs.offset(output));
  }
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i)
    sorted[i].record(p, [&] { return entry_of(own.tile.outputs[i], own.positions[i], p); });
}
