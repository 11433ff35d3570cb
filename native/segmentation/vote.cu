// Gives each output the label with the greatest sum of weights among its taps.
#include "segmentation/axes.cuh"

// Sums this close are a tie, which rounding must not decide. reference.py has the same.
constexpr float TIE = 0x1p-20f;

template <class Label, class Index> struct VoteParams {
  const Label* labels;
  const char* tables;
  Label* y;
  Tiling<AXES, Index> tiling;
  Axis axes[AXES];
  Strides<AXES, Index> label_strides, y_strides;

  __device__ Taps<float> taps(int axis, int32 output) const {
    return axes[axis].template taps<float>(tables, output);
  }

  __device__ Label label(Index image, int32 z, int32 y, int32 x) const {
    return load(labels + offset_of(label_strides, image, z, y, x));
  }
};

// Goes through the distinct labels in rising order. Most outputs have one or two.
template <class Label, int TAPS>
__device__ inline Label winner(const Label (&labels)[TAPS], const float (&weights)[TAPS]) {
  Label next = labels[0], last = labels[0];
#pragma unroll
  for (int k = 1; k < TAPS; ++k) next = lesser(next, labels[k]), last = greater(last, labels[k]);
  Label best = next;
  float most = 0, unseen = 1;
  while (next != last) {
    const Label label = next;
    float sum = 0;
    next = last;
#pragma unroll
    for (int k = 0; k < TAPS; ++k) {
      if (labels[k] == label) sum += weights[k];
      if (labels[k] > label) next = lesser(next, labels[k]);
    }
    if (sum > most + TIE) best = label, most = sum;
    unseen -= sum;
  }
  return unseen > most + TIE ? last : best;
}

template <int RANK, class Label, class Index>
__device__ inline void vote(const VoteParams<Label, Index>& p, Index image, int32 z, int32 y,
                            int32 x) {
  const Taps<float> slices = RANK == 3 ? p.taps(Z, z) : Taps<float>{{1, 0}, {0, 0}};
  const Taps<float> rows = p.taps(Y, y), columns = p.taps(X, x);
  Label labels[1 << RANK];
  float weights[1 << RANK];
#pragma unroll
  for (int k = 0; k < 1 << RANK; ++k) {
    labels[k] = p.label(image, slices.pixels[k / 4], rows.pixels[k / 2 % 2], columns.pixels[k % 2]);
    weights[k] = slices.weights[k / 4] * rows.weights[k / 2 % 2] * columns.weights[k % 2];
  }
  p.y[offset_of(p.y_strides, image, z, y, x)] = winner(labels, weights);
}

// A thread has one output.
template <class Label, class Index, int RANK>
__global__ void __launch_bounds__(MAX_THREADS) vote_outputs(const VoteParams<Label, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const OutputPoint<AXES, Index> own = Tile<AXES, Index, 1, true>(p.tiling).outputs[0];
  if (own.live) vote<RANK>(p, own.image, own.at[Z], own.at[Y], own.at[X]);
}

// Outputs from `first` on, as far as they exist.
template <class Label, class Index, int DEPTH, int HEIGHT, int WIDTH> struct Box {
  const VoteParams<Label, Index>& p;
  Index image;
  int32 first[AXES];

  __device__ bool has(int axis, int i) const { return first[axis] + i < p.axes[axis].outputs; }

  // The first input that the box reads on an axis, and the end of those.
  __device__ Range read(int axis, int size) const {
    const int32 last = lesser(first[axis] + size, p.axes[axis].outputs.value) - 1;
    return {p.taps(axis, first[axis]).pixels[0], p.taps(axis, last).pixels[1] + 1};
  }

  // Whether all the taps have one label, which is then `label`. It looks at SPAN whole columns.
  template <int SPAN> __device__ bool is_uniform(Label& label) const {
    const Range slices = read(Z, DEPTH), rows = read(Y, HEIGHT), columns = read(X, WIDTH);
    const int32 x = lesser(columns.first, p.axes[X].inputs - SPAN);
    label = p.label(image, slices.first, rows.first, x);
    Label differences = columns.end > x + SPAN;
#pragma unroll 1
    for (int32 z = slices.first; z < slices.end; ++z) {
#pragma unroll 2
      for (int32 y = rows.first; y < rows.end; ++y) {
        const Label* row = p.labels + offset_of(p.label_strides, image, z, y, x);
#pragma unroll
        for (int i = 0; i < SPAN; ++i) differences |= load(row + i) ^ label;
      }
    }
    return !differences;
  }

  template <int PACK> __device__ void fill(Label label) const {
    Label* corner = p.y + offset_of(p.y_strides, image, first[Z], first[Y], first[X]);
#pragma unroll 16
    for (int i = 0; i < DEPTH * HEIGHT * WIDTH; i += PACK) {
      const int z = i / WIDTH / HEIGHT, y = i / WIDTH % HEIGHT, x = i % WIDTH;
      if (has(Z, z) && has(Y, y) && has(X, x)) {
        using Bits = typename Pack<Label, PACK>::Bits;
        Label* to = corner + offset_of(p.y_strides, Index(0), z, y, x);
        *reinterpret_cast<Bits*>(to) = Pack<Label, PACK>::repeat(label).bits;
      }
    }
  }

  __device__ Box of_lane(int lane) const {
    Box other = {p, __shfl_sync(WHOLE_WARP, image, lane)};
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis)
      other.first[axis] = __shfl_sync(WHOLE_WARP, first[axis], lane);
    return other;
  }

  __device__ void vote_as_a_warp() const {
#pragma unroll 1
    for (int i = thread_index() % WARP; i < DEPTH * HEIGHT * WIDTH; i += WARP) {
      const int z = i / WIDTH / HEIGHT, y = i / WIDTH % HEIGHT, x = i % WIDTH;
      if (has(Z, z) && has(Y, y) && has(X, x))
        vote<(DEPTH > 1 ? 3 : 2)>(p, image, first[Z] + z, first[Y] + y, first[X] + x);
    }
  }
};

// A label map is mostly large regions. So a thread looks at the taps of a box of outputs, and fills
// it if they agree. Its warp then votes on the other boxes, one after another, with no lane idle.
//
// The tiling counts boxes. The rows of the labels are dense, and at least SPAN wide.
// PACK divides WIDTH, and above 1 the rows of y are dense, whole packs.
template <class Label, class Index, int DEPTH, int HEIGHT, int WIDTH, int SPAN, int PACK>
__global__ void __launch_bounds__(MAX_THREADS) vote_boxes(const VoteParams<Label, Index> p) {
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const OutputPoint<AXES, Index> own = Tile<AXES, Index, 1, true>(p.tiling).outputs[0];
  const Box<Label, Index, DEPTH, HEIGHT, WIDTH> box = {
      p,
      own.image,
      {int32(own.at[Z] * DEPTH), int32(own.at[Y] * HEIGHT), int32(own.at[X] * WIDTH)}};
  Label label;
  const bool is_uniform = box.template is_uniform<SPAN>(label);
  if (own.live && is_uniform) box.template fill<PACK>(label);
  for (uint32 mixed = __ballot_sync(WHOLE_WARP, own.live && !is_uniform); mixed; mixed &= mixed - 1)
    box.of_lane(__ffs(mixed) - 1).vote_as_a_warp();
}
