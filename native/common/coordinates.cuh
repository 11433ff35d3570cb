// Sources of sampling positions, and the way back from a position's gradient to the source's.
//
// A source has Params and GradientParams, is made once per thread, and offers
//   read(data, image)                        first, with the image of the thread's first output
//   locate(output, position)                 the output's position, in pixels and array order
//   add_gradient(output, dposition, params)  once per output, by every thread of the block
//   finish_gradient(params)                  once, by every thread of the block
#pragma once
#include "common/reduce.cuh"

// Whose rules a source's positions follow. PyTorch's differ in rounding and for non-finite values.
enum class Rules { own, pytorch_forward, pytorch_backward };

// An array of the grid's shape, whose `inner` stride walks the components in array order.
template <int RANK, class Index> struct Components {
  Strides<RANK, Index> strides;
  Param<Index> first_axis;  // the offset of its component

  __device__ Index offset(const OutputPoint<RANK, Index>& output, int axis) const {
    return strides.offset(output) + first_axis + axis * strides.inner;
  }
};

// A grid, or with FLOW offsets from each output. PAIRED: (x, y) are adjacent and aligned as a pair.
template <int RANK_, class Stored_, class Position_, class Index_, bool FLOW, bool PAIRED,
          Rules RULES_ = Rules::own>
struct Grid {
  static constexpr int RANK = RANK_;
  static constexpr Rules RULES = RULES_;
  static constexpr bool ANY_TILING = true;
  using Stored = Stored_;
  using Position = Position_;
  using Index = Index_;
  using Place = OutputPoint<RANK, Index>;

  struct Params {
    Components<RANK, Index> layout;
    Param<Position> shift, scale[RANK], origin;  // position = (stored + shift) * scale + origin
    Param<Position> limit[RANK];
    Param<Position> mirror;  // where reflection turns, for PyTorch's rules; else 0
  };

  struct GradientParams {
    Components<RANK, Index> layout;
    Param<int> shared;  // one grid serves all images: add into a zeroed array of Position
  };

  const Params& p;
  const Stored* grid;

  __device__ explicit Grid(const Params& params) : p(params) {}

  __device__ void read(const Stored* data, Index) { grid = data; }

  __device__ void fetch(const Place& output, Position (&stored)[RANK]) const {
    if constexpr (PAIRED) {
      const auto pair = Pack<Stored, 2>::load(grid + p.layout.strides.offset(output));
      stored[0] = convert<Position>(pair[1]);
      stored[1] = convert<Position>(pair[0]);
    } else {
#pragma unroll
      for (int a = 0; a < RANK; ++a)
        stored[a] = convert<Position>(load(grid + p.layout.offset(output, a)));
    }
  }

  // A coordinate from `limit` on is far outside as it stands. Scaling it could make an infinity of
  // a finite one or, on an axis of scale 0, a NaN of an infinite one.
  __device__ void locate(const Place& output, Position (&position)[RANK]) const {
    fetch(output, position);
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      Position& value = position[a];
      // The product is rounded before the sum, so that ties fall as they do on the CPU.
      const Position scaled = multiply(value + p.shift, p.scale[a].value) + p.origin;
      if constexpr (FLOW)
        value += Position(output.at[a]);
      else if constexpr (RULES != Rules::own)  // rounded as PyTorch does, in the interior too
        value =
            (multiply_add(value + p.shift, p.scale[a].value, p.origin.value) - p.mirror) + p.mirror;
      else
        value = fabs(value) < p.limit[a] ? scaled : value;
    }
  }

  template <class Real>
  __device__ void add_gradient(const Place& output, const Real (&dposition)[RANK],
                               const GradientParams& g, void* dgrid) {
    Position values[RANK];
#pragma unroll
    for (int a = 0; a < RANK; ++a)
      values[a] = multiply(Position(sum_over_lanes(dposition[a], blockDim.x)), p.scale[a].value);
    if (!output.live || threadIdx.x != 0) return;
    Stored* to = static_cast<Stored*>(dgrid);
    if (g.shared) {
#pragma unroll
      for (int a = 0; a < RANK; ++a)
        atomicAdd(static_cast<Position*>(dgrid) + g.layout.offset(output, a), values[a]);
    } else if (PAIRED && g.layout.strides.inner == -1) {  // dense, so its pairs are aligned
      Pack<Stored, 2>::of({convert<Stored>(values[1]), convert<Stored>(values[0])})
          .store(to + g.layout.offset(output, 1));
    } else {
#pragma unroll
      for (int a = 0; a < RANK; ++a) to[g.layout.offset(output, a)] = convert<Stored>(values[a]);
    }
  }

  __device__ void finish_gradient(const GradientParams&, void*) {}
};

// One matrix per image. Rows and columns here are in array order, the constant column last.
//
// The host folds the coordinate conventions into `ratio`, `centre` and `origin`:
//   position = (theta * ratio) . (output - centre, 1) + origin
// Indices and centres are exact and like sizes have ratio 1, so an identity lands on whole pixels.
template <int RANK_, class Stored_, class Position_, class Index_, bool PERSPECTIVE> struct Matrix {
  static constexpr int RANK = RANK_, ROWS = RANK + PERSPECTIVE, COLUMNS = RANK + 1;
  static constexpr int ENTRIES = ROWS * COLUMNS;
  static constexpr Rules RULES = Rules::own;
  static constexpr bool ANY_TILING = false;
  using Stored = Stored_;
  using Position = Position_;
  using Index = Index_;
  using Place = OutputPoint<RANK, Index>;

  struct Params {
    Param<Index> image_stride, offset[ENTRIES];
    Param<Position> ratio[ENTRIES], centre[RANK], origin[RANK];
  };

  struct GradientParams {
    Param<Index> blocks;
  };

  const Params& p;
  Position entries[ENTRIES], sums[ENTRIES] = {};

  __device__ explicit Matrix(const Params& params) : p(params) {}

  __device__ void read(const Stored* theta, Index image) {
    theta += image * p.image_stride;
#pragma unroll
    for (int e = 0; e < ENTRIES; ++e)
      entries[e] = convert<Position>(load(theta + p.offset[e])) * p.ratio[e];
  }

  __device__ void from_centre(const Place& output, Position (&u)[RANK]) const {
#pragma unroll
    for (int a = 0; a < RANK; ++a) u[a] = Position(output.at[a]) - p.centre[a];
  }

  // The first axis comes last, since it alone differs between a thread's outputs.
  __device__ Position apply(int row, const Position (&u)[RANK]) const {
    Position value = entries[row * COLUMNS + RANK];
#pragma unroll
    for (int a = RANK - 1; a >= 0; --a) value += entries[row * COLUMNS + a] * u[a];
    return value;
  }

  __device__ void accumulate(int row, const Position (&u)[RANK], Position gradient) {
#pragma unroll
    for (int a = 0; a < RANK; ++a) sums[row * COLUMNS + a] += gradient * u[a];
    sums[row * COLUMNS + RANK] += gradient;
  }

  __device__ void locate(const Place& output, Position (&position)[RANK]) const {
    Position u[RANK];
    from_centre(output, u);
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      if constexpr (PERSPECTIVE)
        position[a] = apply(a, u) / apply(RANK, u) + p.origin[a];
      else
        position[a] = apply(a, u) + p.origin[a];
    }
  }

  template <class Real>
  __device__ void add_gradient(const Place& output, const Real (&dposition)[RANK],
                               const GradientParams&, void*) {
    if (!output.live) return;
    Position u[RANK];
    from_centre(output, u);
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      if constexpr (!PERSPECTIVE) {
        accumulate(a, u, dposition[a]);
      } else if (dposition[a] != 0) {  // an output on the horizon is far outside, and adds no 0 / 0
        const Position w = apply(RANK, u), gradient = dposition[a] / w;
        accumulate(a, u, gradient);
        accumulate(RANK, u, -gradient * (apply(a, u) / w));
      }
    }
  }

  // Writes this block's column of an (ENTRIES, blocks) array, for sum_matrix_gradient to add up.
  __device__ void finish_gradient(const GradientParams& g, void* partial_sums) {
#pragma unroll
    for (int e = 0; e < ENTRIES; ++e) sums[e] *= p.ratio[e];
    const Position sum = sum_over_block(sums);
    if (thread_index() < ENTRIES)
      static_cast<Position*>(
          partial_sums)[thread_index() * int64(g.blocks) + block_index<Index>()] = sum;
  }
};
