// Linear sampling of 16-bit planes, through a box of each plane in shared memory (sm_80 on). There
// a tap costs the same whichever row it is in, and needs no address of its own. The bits are those
// of Point::interpolate.
//
// Blocks have MAX_THREADS threads and one lane, laid out as Tile describes and never flat. A block
// whose taps spread past the largest box reads x directly, so any grid is right.
//
// The rank is 2, no axis wraps, and Index is int32. The rows of x are whole, aligned packs.
#include "sampling/box.cuh"
#include "sampling/direct.cuh"

constexpr int STAGES = 4;  // boxes at a time: one in use, and those of the next channels under way
constexpr int ROWS = 64, COLUMNS = 64;  // of the largest box
constexpr int COPIED = 8;               // values in a pack
// A warp's points cover half of the banks, so the next row starts in the other half.
constexpr int PITCH = STAGES * COLUMNS + COLUMNS / 2;

// A thread's part in copying the boxes: the same packs of each, ROW_STEP rows apart.
template <class S> struct Copier {
  using Value = typename S::Value;
  using Values = Pack<Value, COPIED>;
  static constexpr int ROW_PACKS = COLUMNS / COPIED, ROW_STEP = MAX_THREADS / ROW_PACKS;
  static constexpr int PACKS = ROWS / ROW_STEP;
  static_assert(sizeof(Values) == sizeof(uint4));

  const Value* from;
  Value* to;
  bool copies[PACKS];

  // What lies outside the image is the same for every channel, and is written here.
  __device__ Copier(Value* boxes, const Box<2>& box, const Value* plane, const Image<S>& image) {
    const uint32 thread = thread_index();
    const int row = thread / ROW_PACKS, column = thread % ROW_PACKS * COPIED;
    const int y = box.low[0] + row, x = box.low[1] + column;
    to = boxes + (row * PITCH + column);
    from = plane + (int64(y) * image.strides.axis[0] + x);
#pragma unroll
    for (int k = 0; k < PACKS; ++k) {
      const bool needed = y + k * ROW_STEP <= box.high[0] && x <= box.high[1];
      const bool has_row = is_index(y + k * ROW_STEP, image.axes[0].size.value),
                 has_column = is_index(x, image.axes[1].size.value);
      copies[k] = needed && has_row && has_column;
      if (!needed || copies[k]) continue;
      const bool filled = (!has_row && S::padding(0) == Padding::zeros) ||
                          (!has_column && S::padding(1) == Padding::zeros);
#pragma unroll
      for (int stage = 0; stage < STAGES; ++stage)
        *reinterpret_cast<Values*>(place(stage, k)) =
            Values::repeat(filled ? image.fill.value : Value{});
    }
  }

  __device__ Value* place(int stage, int k) const {
    return to + (k * ROW_STEP * PITCH + stage * COLUMNS);
  }

  // Starts on the next channel. It is one group of copies, even if there is no such channel.
  __device__ void request(int stage, bool exists, const Image<S>& image) {
#pragma unroll
    for (int k = 0; k < PACKS; ++k)
      if (exists && copies[k])
        start_copy(place(stage, k), from + k * ROW_STEP * image.strides.axis[0]);
    end_group_of_copies();
    from += image.strides.inner;
  }
};

// What a thread keeps of an output while it walks the channels.
template <class Value> struct StagedPoint {
  const Value* corner;  // in the first stage
  float fractions[2];
  bool is_written;

  __device__ static float mix(float a, float b, float fraction) {
    return multiply_add(fraction, b, multiply(1 - fraction, a));
  }

  __device__ Value sample(int stage) const {
    float rows[2];
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const Value* left = corner + (stage * COLUMNS + k * PITCH);
      rows[k] = mix(convert<float>(left[0]), convert<float>(left[1]), fractions[1]);
    }
    return convert<Value>(mix(rows[0], rows[1], fractions[0]));
  }
};

// Samples `count` channels, whose first STAGES - 1 have been requested. `to` is the first output's.
template <class S, class Value, int POINTS>
__device__ inline void sample_stages(const StagedPoint<Value> (&points)[POINTS], Copier<S>& copier,
                                     int count, Value* to, const ForwardParams<S>& p) {
#pragma unroll 1
  for (int left = count; left > 0; left -= STAGES) {
#pragma unroll
    for (int stage = 0; stage < STAGES; ++stage) {
      await_copies<STAGES - 2>();
      __syncthreads();  // this stage has arrived, and the one before is free
      copier.request((stage + STAGES - 1) % STAGES, stage + STAGES - 1 < left, p.image);
      Value values[POINTS];
#pragma unroll
      for (int i = 0; i < POINTS; ++i) values[i] = points[i].sample(stage);
#pragma unroll
      for (int i = 0; i < POINTS; ++i)
        if (points[i].is_written) store(to + i * p.y_strides.axis[0], values[i]);
      to += p.y_strides.inner;
      if (stage + 1 == left) break;
    }
  }
}

// Places the thread's points, and gives the box of the block's taps in whole packs.
template <class S, class W>
__device__ inline Box<2> survey(const OutputPoints<S, W>& own, Point<S, W> (&points)[W::POINTS],
                                const Image<S>& image) {
  __shared__ Box<2>::OfWarps of_warps;
  Box<2> box;
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    points[i].place(own.positions[i], image);
#pragma unroll
    for (int a = 0; a < 2; ++a)
      if (points[i].reads()) box.include(a, points[i].taps[a].index[0], points[i].taps[a].index[1]);
  }
  box.unite_in_block(of_warps, thread_index());
  box.align(COPIED);
  return box;
}

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) sample_staged(const ForwardParams<S> p) {
  using Value = typename S::Value;
  __shared__ uint4 packs[ROWS * PITCH / COPIED];
  Value* boxes = reinterpret_cast<Value*>(packs);
  const OutputPoints<S, W> own(p);
  Point<S, W> points[W::POINTS];
  const Box<2> box = survey(own, points, p.image);
  if (box.extent(0) <= 0 || box.extent(0) > ROWS || box.extent(1) > COLUMNS)
    return sample_directly<false>(own, p);

  const auto& outputs = own.tile.outputs;
  const int first = own.tile.chunk * p.chunk_channels;
  const int count = lesser<int>(p.chunk_channels, p.image.channels - first);
  const int plane = outputs[0].image * p.image.strides.image + first * p.image.strides.inner;
  Copier<S> copier(boxes, box, p.x + plane, p.image);
#pragma unroll
  for (int stage = 0; stage < STAGES - 1; ++stage) copier.request(stage, stage < count, p.image);

  StagedPoint<Value> staged[W::POINTS];
#pragma unroll
  for (int i = 0; i < W::POINTS; ++i) {
    const auto &y = points[i].taps[0], &x = points[i].taps[1];
    const bool reads = points[i].reads();
    const int cell = reads ? (y.index[0] - box.low[0]) * PITCH + x.index[0] - box.low[1] : 0;
    staged[i] = {boxes + cell, {y.fraction, x.fraction}, outputs[i].live && reads};
    if (outputs[i].live && !reads)
      sample_chunk<1, false>(points + i, outputs + i, own.tile.chunk, p);
  }
  Value* to = p.y + (p.y_strides.offset(outputs[0]) + first * p.y_strides.inner);
  sample_stages(staged, copier, count, to, p);
}
