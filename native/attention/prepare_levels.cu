// Writes the table of levels.cuh, from shapes on the host or on the GPU. Whatever the shapes are,
// no level reaches past S, and the order has each query once.
//
// A launch takes up to MAX_LEVELS levels. Thread i sees to point i and to place i of the order.
#include "attention/levels.cuh"

constexpr int MAX_LEVELS = 8;
constexpr int STRIP_ROWS = 16;

template <class Shape, class Index> struct LevelParams {
  const Shape* shapes;  // (L, 2), or null if they are in `given`
  LevelTable<Index> table;
  Sizes<Index> sizes;
  Param<Index> first_level, first_point;
  struct {
    Param<int64> height, width, points;
  } given[MAX_LEVELS];
};

// Where there is a query for each pixel, neighbours in the image read the same values. So the order
// goes along strips of rows, column by column, and any run of it is a compact tile.
template <class Index> __device__ Index pixel_at(Index place, const Level<Index>& level) {
  const Index top = place / level.width / STRIP_ROWS * STRIP_ROWS;
  const Index rows = lesser<Index>(level.height - top, STRIP_ROWS),
              rest = place - top * level.width;
  return (top + rest % rows) * level.width + rest / rows;
}

template <class Index> __device__ Index end_of(const Level<Index>& level) {
  return level.start + level.height * level.width;
}

template <class Shape, class Index>
__global__ void __launch_bounds__(MAX_THREADS) prepare_levels(const LevelParams<Shape, Index> p) {
  const int64 i = block_index<int64>() * MAX_THREADS + threadIdx.x;
  const Index pixels = p.sizes.pixels.value;
  Index start = p.first_level ? end_of(*p.table.of_level(p.first_level - 1)) : 0;
  Index first_point = p.first_point;
#pragma unroll
  for (int k = 0; k < MAX_LEVELS; ++k) {
    const Index number = p.first_level + k;
    if (number >= p.sizes.levels) break;
    const int64 height = p.shapes ? int64(p.shapes[2 * number]) : p.given[k].height;
    const int64 width = p.shapes ? int64(p.shapes[2 * number + 1]) : p.given[k].width;
    Level<Index> level = {start, 0, 0, first_point};
    if (height > 0 && width > 0 && width <= pixels && height <= (pixels - start) / Index(width))
      level.height = height, level.width = width;
    start = end_of(level), first_point += p.given[k].points;
    if (i == 0) *p.table.of_level(number) = level;
    if (i >= level.first_point && i < first_point) *p.table.of_point(p.sizes, i) = level;
    if (p.sizes.is_ordered && i >= level.start && i < start)
      p.table.order(p.sizes)[i] = level.start + pixel_at<Index>(i - level.start, level);
  }
  if (p.sizes.is_ordered && i >= start && i < pixels) p.table.order(p.sizes)[i] = i;
}
