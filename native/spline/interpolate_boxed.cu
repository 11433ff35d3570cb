// The same as interpolate_points, through a box of the volume in shared memory: see box_cells.cuh.
//
// Threads are laid out as Run describes. A block whose taps spread past the largest box reads x
// directly, so any positions are right.
//
// The rank is 3, the order is 2 or more, Value and Real are float, and Index is int32. The three
// tiled axes have no step in x.
#include "sampling/box_cells.cuh"
#include "spline/points.cuh"

template <int AXIS, class S>
__device__ inline int pixel_of(int cell, const SplineImage<S>& image, OnAxis<AXIS>) {
  return image.is_inside(cell, image.axes[AXIS]) ? image.pixel(cell, AXIS) : FILLED;
}

// A point's cells in four registers. Within a box, the last bits of their first taps are enough.
struct alignas(16) HeldPoint {
  static constexpr uint32 BITS = 10, MASK = (1 << BITS) - 1, READS_NOTHING = ~0u;
  uint32 firsts;
  float fractions[3];

  template <class S> __device__ static HeldPoint of(const Cell<S> (&cells)[3], Box<3>& box) {
    HeldPoint held = {};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      box.include(a, cells[a].first, cells[a].first + S::TAPS - 1);
      held.firsts |= (cells[a].first & MASK) << BITS * a;
      held.fractions[a] = cells[a].fraction;
    }
    return held;
  }

  __device__ int within(const Box<3>& box, int a) const {
    return ((firsts >> BITS * a) - box.low[a]) & MASK;
  }
};

template <int POINTS> __device__ inline void drop_first(HeldPoint (&held)[POINTS]) {
#pragma unroll
  for (int i = 1; i < POINTS; ++i) held[i - 1] = held[i];
}

// Finds the thread's points, and gives the box of the block's taps. The modes' rules need the
// registers, so points that they place wait in shared memory, where the box will be.
template <class S, class Source, class W>
__device__ inline Box<3> survey(const SplinePoints<S, Source, W>& own,
                                HeldPoint (&held)[W::POINTS]) {
  __shared__ Box<3>::OfWarps of_warps;
  auto& waiting = dynamic_shared<HeldPoint[W::POINTS][MAX_THREADS]>();
  Box<3> box;
  Cell<S> cells[W::POINTS][3];
  uint32 never_missed = 0;
  if (own.find_interior(cells, never_missed)) {
#pragma unroll
    for (int i = 0; i < W::POINTS; ++i) held[i] = HeldPoint::of(cells[i], box);
  } else {
#pragma unroll 1
    for (int i = 0; i < W::POINTS; ++i) {
      const bool reads = i < own.run.count && own.find(i, cells[0]);
      waiting[i][thread_index()] =
          reads ? HeldPoint::of(cells[0], box) : HeldPoint{HeldPoint::READS_NOTHING};
    }
#pragma unroll
    for (int i = 0; i < W::POINTS; ++i) held[i] = waiting[i][thread_index()];
  }
  box.unite_in_block(of_warps, thread_index());
  return box;
}

template <class S, class W>
__device__ inline float sample_box(HeldPoint held, const float* cells, const Box<3>& box,
                                   BoxLayout layout) {
  Point<S, W> point;
#pragma unroll
  for (int a = 0; a < 3; ++a) point.taps[a].fraction = held.fractions[a];
  cells += held.within(box, 0) * layout.slice + held.within(box, 1) * layout.row;
  return sum_cells(point, cells + held.within(box, 2), layout);
}

// The block has CELLS floats of dynamic shared memory.
template <class S, class Source, class W, int CELLS>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS)
    interpolate_boxed(const PointParams<S, Source> p) {
  __shared__ int signs[2];
  float* cells = dynamic_shared<float[CELLS]>();
  const SplinePoints<S, Source, W> own(p);
  if (thread_index() < WARP) {
    double position[3];
    own.source.locate(0, position);
    note_signs(position, signs);
  }
  HeldPoint held[W::POINTS];
  const Box<3> box = survey(own, held);
  if (box.extent(0) <= 0) {
    for (int i = 0; i < own.run.count; ++i) own.write(i, p.image.beyond);
    return;
  }
  const BoxLayout layout(box, signs);
  if (!layout.fits(box, CELLS)) return own.template sample_one_by_one<true>();

  OwnCells(cells, box, layout, own.x, p.image).load(layout, p.image.fill);
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < own.run.count; ++i, drop_first(held)) {
    if (held[0].firsts == HeldPoint::READS_NOTHING)
      own.write(i, p.image.beyond);
    else
      own.write(i, p.image.result(sample_box<S, W>(held[0], cells, box, layout)));
  }
}
