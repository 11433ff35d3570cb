// Sampling of volumes by a wide filter, through a box of x in shared memory (sm_80 on). On an
// oblique warp, each of a warp's 64 loads from x itself would touch a dozen cache lines. The bits
// are those of Point::interpolate.
//
// Blocks have MAX_THREADS threads and one lane, laid out as Tile describes and never flat, and a
// chunk is one channel. A block whose taps spread past the largest box reads x directly, so any
// grid is right.
//
// The rank is 3, the filter has more than two taps, Value is float, and Index is int32.
#include "common/values.cuh"
#include "sampling/box_cells.cuh"
#include "sampling/direct.cuh"

constexpr int MAX_CELL = 1 << 22;  // farther from 0, a position is not boxed

// Each position as find_taps would move it. Gives the box of the block's taps, unpadded.
template <class S, class W>
__device__ inline Box<3> survey(OutputPoints<S, W>& own, const Image<S>& image) {
  using Position = typename S::Position;
  __shared__ Box<3>::OfWarps of_warps;
  Box<3> box;
#pragma unroll
  for (int n = 0; n < 3 * W::POINTS; ++n) {
    const int a = n % 3;
    Position& position = own.positions[n / 3][a];
    if (!is_periodic(S::padding(a)) && !isnan(position))
      position = clamp<Position>(position, -FAR_OUTSIDE, image.axes[a].last + FAR_OUTSIDE);
    const bool is_near = fabs(position) < MAX_CELL;
    const int first = is_near ? int(S::Filter::whole_part(position)) - S::Filter::BEFORE : 0;
    box.include(a, first, is_near ? first + S::TAPS - 1 : MAX_CELL);
  }
  box.unite_in_block(of_warps, thread_index());
  return box;
}

// The pixel that a cell repeats, or FILLED.
template <int AXIS, class S>
__device__ inline int pixel_of(int cell, const Image<S>& image, OnAxis<AXIS>) {
  using Filter = typename S::Filter;
  const auto taps =
      find_taps<Filter, S::padding(AXIS), float>(typename S::Position(cell), image.axes[AXIS]);
  return taps.inside[Filter::BEFORE] ? taps.index[Filter::BEFORE] : FILLED;
}

template <class S, class W>
__device__ inline float sample_box(const typename S::Position (&position)[3], const float* cells,
                                   const Box<3>& box, BoxLayout layout, const Image<S>& image) {
  Point<S, W> point;
  point.place_in_interior(position);
  int at[3];
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    const auto& index = point.taps[a].index;
    const bool is_outside = index[S::TAPS - 1] < 0 || index[0] >= image.axes[a].size;
    if (S::padding(a) == Padding::zeros && is_outside) return image.fill.value;
    at[a] = index[0] - box.low[a];
  }
  const float* corner = cells + (at[0] * layout.slice + at[1] * layout.row + at[2]);
  return point.result(sum_cells(point, corner, layout));
}

// One point at a time, in a loop that takes few registers and little time to compile.
template <class S, class W>
__device__ inline void sample_unboxed(const OutputPoints<S, W>& own, const ForwardParams<S>& p) {
  auto output = own.tile.outputs[0];
  const int end = lesser<int>(output.at[0] + W::POINTS, p.tiling.extent[0].value);
#pragma unroll 1
  for (; output.live && output.at[0] < end; ++output.at[0]) {
    typename S::Position position[3];
    own.source.locate(output, position);
    Point<S, W> point;
    point.place(position, p.image);
    if (point.reads())
      sample_chunk<1, true>(&point, &output, own.tile.chunk, p);
    else
      sample_chunk<1, false>(&point, &output, own.tile.chunk, p);
  }
}

// The block has CELLS floats of dynamic shared memory.
template <class S, class W, int CELLS>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) sample_boxed(const ForwardParams<S> p) {
  __shared__ int signs[2];
  float* cells = dynamic_shared<float[CELLS]>();
  OutputPoints<S, W> own(p);
  note_signs(own.positions[0], signs);
  const Box<3> box = survey(own, p.image);
  const BoxLayout layout(box, signs);
  if (!layout.fits(box, CELLS)) return sample_unboxed(own, p);

  const auto& outputs = own.tile.outputs;
  const int channel = own.tile.chunk;
  const int volume = outputs[0].image * p.image.strides.image + channel * p.image.strides.inner;
  OwnCells(cells, box, layout, p.x + volume, p.image).load(layout, p.image.fill);
  __syncthreads();
  if (!outputs[0].live) return;
  float* to = p.y + (p.y_strides.offset(outputs[0]) + channel * p.y_strides.inner);
  const int count = lesser<int>(W::POINTS, p.tiling.extent[0].value - outputs[0].at[0]);
#pragma unroll 1
  for (int i = 0; i < count; ++i, to += p.y_strides.axis[0]) {
    store(to, sample_box<S, W>(own.positions[0], cells, box, layout, p.image));
    shift_rows(own.positions);
  }
}
