// The passes over the points of a counting sort by cell. prefix_sums comes after the first.
//
// Threads are laid out as Tile describes, with one lane and one chunk. No array is empty. Points
// that do not read the image are left out.
#include "sampling/cells.cuh"

enum class Pass {
  count,  // counts each cell's points in `starts`, which is zeroed, and notes their order of
          // arrival
  list,   // lists each cell's points, in that order
  enter,  // writes the entries, in the order of their indices
};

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

template <class Index>
__device__ inline Index count_below(const Index* list, int count, Index output) {
  Index below = 0;
#pragma unroll 2
  for (int i = 0; i < count; ++i) below += load(list + i) < output;
  return below;
}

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
  Index outputs[W::POINTS], arrivals[W::POINTS], starts[W::POINTS], counts[W::POINTS] = {};
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    Point<S, W> point;
    point.place(own.positions[i], p.image);
    if (!own.tile.outputs[i].live || !point.reads()) continue;
    Index* start = p.starts + cell_of(point, own.tile.outputs[i].image, p.cells);
    outputs[i] = p.outputs.offset(own.tile.outputs[i]);
    if (p.pass == Pass::count) {
      arrivals[i] = atomic_increment(start);
      counts[i] = 1;
    } else {
      arrivals[i] = load(p.arrivals + outputs[i]);
      starts[i] = load(start);
      counts[i] = load(start + 1) - starts[i];
    }
  }
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    if (counts[i] == 0) continue;
    const bool sorted = counts[i] > 1 && counts[i] <= MAX_SORTED;
    if (p.pass == Pass::count) {
      p.arrivals[outputs[i]] = arrivals[i];
    } else if (p.pass == Pass::list) {
      p.listed[starts[i] + arrivals[i]] = outputs[i];
    } else {
      const Index place =
          sorted ? count_below(p.listed + starts[i], counts[i], outputs[i]) : arrivals[i];
      entry_of(own.tile.outputs[i], own.positions[i], p).store(p.entries + (starts[i] + place));
    }
  }
}
