// y = the spline of x at the positions that a matrix or an array gives, reading x where it is.
//
// Threads are laid out as Run describes. Most runs are away from the edges. With TOGETHER, such a
// run issues all of its loads before its first store, and tests none of them.
#include "spline/points.cuh"

template <class S, class Source, class W, bool TOGETHER>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS)
    interpolate_points(const PointParams<S, Source> p) {
  if (is_spare_block<typename S::Index>(p.outputs.tiling.blocks)) return;
  const SplinePoints<S, Source, W> own(p);
  if constexpr (TOGETHER) {
    Cell<S> cells[W::POINTS][S::RANK];
    uint32 missed = 0;
    if (own.find_interior(cells, missed)) {
      typename S::Result values[W::POINTS];
#pragma unroll
      for (int i = 0; i < W::POINTS; ++i) values[i] = own.template value<true>(i, cells[i]);
#pragma unroll
      for (int i = 0; i < W::POINTS; ++i)
        own.write(i, missed >> i & 1 ? p.image.beyond.value : values[i]);
      return;
    }
  }
  own.template sample_one_by_one<!TOGETHER>();
}
