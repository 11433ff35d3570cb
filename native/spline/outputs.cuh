// How the interpolating kernels' threads find their outputs, in an array of any rank.
#pragma once
#include "common/reduce.cuh"

// The last two or three axes are laid out as Tile describes, and the others count as its images.
template <int AXES, class Index> struct Outputs {
  static constexpr int TILED = AXES < 3 ? 2 : 3, WALKED = AXES - TILED;
  Tiling<TILED, Index> tiling;
  Divisor<Index> extent[AXES];
  Param<Index> y_step[AXES];
  Param<Index> x_step[AXES];  // 0, but on an axis that x has too, and that is not interpolated
};

// A thread's outputs: `count` neighbours along the axis WALKED, the first of them `at`.
template <int AXES_, class Index, int POINTS_> struct Run {
  using Layout = Outputs<AXES_, Index>;
  static constexpr int AXES = AXES_, POINTS = POINTS_, WALKED = Layout::WALKED;
  Index at[AXES];  // within the array, even if there are none
  int count;

  __device__ explicit Run(const Layout& layout) {
    const auto first = Tile<Layout::TILED, Index, POINTS, false>(layout.tiling).outputs[0];
#pragma unroll
    for (int a = 0; a < Layout::TILED; ++a) at[WALKED + a] = first.at[a];
    Index image = first.image;
#pragma unroll
    for (int a = 1; a <= WALKED; ++a) at[WALKED - a] = layout.extent[WALKED - a].split(image);
    count = first.live ? lesser<Index>(POINTS, layout.extent[WALKED].value - at[WALKED]) : 0;
  }

  __device__ Index offset(const Param<Index> (&steps)[AXES]) const {
    Index offset = 0;
#pragma unroll
    for (int a = 0; a < AXES; ++a) offset += at[a] * steps[a];
    return offset;
  }
};
