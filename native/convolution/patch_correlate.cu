// Partial sums of the weights' gradient: the coarse matrix, transposed, times the fine one.
//
// Blocks are (WARP, any, any), and take one part of the pixels for a rectangle of the weights. A
// warp sums 8 * TALL coarse channels (by threadIdx.z) by 8 * WIDE rows of the fine planes (by
// threadIdx.y). In each step the members of a group take neighbouring strips, and STEPS steps are
// in flight.
//
// The images are dense planes, aligned to 16 bytes. A patch is 2 wide, and a strip divides the
// coarse width.
#include "convolution/patches.cuh"

constexpr int WIDE = 4, STEPS = 2;

template <class T, class Index> struct CorrelateParams {
  const T *coarse, *fine;
  float* sums;  // (parts, coarse columns, fine columns)
  CoarsePixels<Index> pixels;
  PatchMatrix<Index> of_coarse, of_fine;
  Param<Index> blocks, part_pixels;  // the second is a whole number of rounds
  Divisor<Index> across, down;       // blocks
};

// The words of the left (0) or right (1) taps, from a strip's pairs.
template <class T>
__device__ inline void take_taps(uint32 (&words)[2], const Words<2 * STRIP<T>, T>& pairs, int tap) {
#pragma unroll
  for (int w = 0; w < 2; ++w)
    words[w] = PER_WORD<T> == 1 ? pairs.word(2 * w + tap)
                                : same_halves(pairs.word(2 * w), pairs.word(2 * w + 1), tap);
}

template <class T, int TALL> struct Step {
  Words<STRIP<T>, T> coarse[TALL];
  Words<2 * STRIP<T>, T> fine[WIDE];

  // The sums are by row (in eights), channel (in eights), tap, and the member's two channels.
  __device__ void add_to(float (&sums)[WIDE][TALL][2][2]) const {
    uint32 b[TALL][2], left[2], right[2];
#pragma unroll
    for (int m = 0; m < TALL; ++m) b[m][0] = coarse[m].word(0), b[m][1] = coarse[m].word(1);
#pragma unroll
    for (int n = 0; n < WIDE; ++n) {
      take_taps<T>(left, fine[n], 0);
      take_taps<T>(right, fine[n], 1);
#pragma unroll
      for (int m = 0; m < TALL; ++m) add_tile<T>(sums[n][m][0], sums[n][m][1], left, right, b[m]);
    }
  }
};

template <int TALL, class T, class Index>
__device__ inline void write_part(const float (&sums)[WIDE][TALL][2][2], Index part,
                                  Index first_channel, Index first_row,
                                  const CorrelateParams<T, Index>& p) {
  const Index channels = p.of_coarse.columns, columns = p.of_fine.columns;
#pragma unroll
  for (int i = 0; i < 2 * TALL; ++i) {
#pragma unroll
    for (int n = 0; n < WIDE; ++n) {
      const Index channel = first_channel + i / 2 * GROUPS + i % 2,
                  column = 2 * (first_row + n * GROUPS);
      if (channel < channels && column < columns)
        *reinterpret_cast<Pack<float, 2>*>(p.sums +
                                           ((part * channels + channel) * columns + column)) =
            Pack<float, 2>::of({sums[n][i / 2][0][i % 2], sums[n][i / 2][1][i % 2]});
    }
  }
}

template <class T, class Index, int TALL>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    patch_correlate(const CorrelateParams<T, Index> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  const int group = threadIdx.x / MEMBERS, member = threadIdx.x % MEMBERS;
  Index part = block_index<Index>();
  const Index row = (p.across.split(part) * blockDim.y + threadIdx.y) * WIDE * GROUPS;
  const Index channel = (p.down.split(part) * blockDim.z + threadIdx.z) * TALL * GROUPS;
  // Channels and rows past the end repeat the last, and are not written.
  Index channels[TALL], rows[WIDE];
#pragma unroll
  for (int m = 0; m < TALL; ++m)
    channels[m] = lesser<Index>(channel + m * GROUPS + group, p.of_coarse.columns - 1) *
                  p.of_coarse.plane_stride;
#pragma unroll
  for (int n = 0; n < WIDE; ++n)
    rows[n] =
        p.of_fine.offset_of_run(lesser<Index>(row + n * GROUPS + group, p.of_fine.columns / 2 - 1));

  float sums[WIDE][TALL][2][2] = {};
  const Index start = part * p.part_pixels,
              end = start + lesser<Index>(p.part_pixels, p.pixels.count - start);
#pragma unroll 1
  for (Index first = start; first < end; first += STEPS * MEMBERS * STRIP<T>) {
    Step<T, TALL> steps[STEPS];
#pragma unroll
    for (int s = 0; s < STEPS; ++s) {
      const Index number = first + (s * MEMBERS + member) * STRIP<T>;
      Index pixel[4];
      p.pixels.locate(lesser<Index>(number, end - 1), pixel);
      const T *coarse = p.coarse + p.of_coarse.offset_of(pixel),
              *fine = p.fine + p.of_fine.offset_of(pixel);
#pragma unroll
      for (int m = 0; m < TALL; ++m)
        steps[s].coarse[m].template fetch<true>(coarse + channels[m], number < end);
#pragma unroll
      for (int n = 0; n < WIDE; ++n)
        steps[s].fine[n].template fetch<true>(fine + rows[n], number < end);
    }
#pragma unroll
    for (const auto& step : steps) step.add_to(sums);
  }
  write_part<TALL>(sums, part, channel + 2 * member, row + group, p);
}
