// One image's matrix times the weights, plus a bias, gives the other's: expanding or contracting.
//
// Blocks are (WARP, any). A warp takes GROUPS * STRIPS strips of pixels, and a span of the columns.
// It holds DEPTH blocks of its input's columns at a time, once and for all if those are all, and
// sums WIDTH blocks of its output's. A block is MEMBERS packs.
//
// The images are dense and aligned to 16 bytes. In planes, a patch is 2 wide and a strip divides
// the coarse width. With channels last, a pack divides the channels.
#include "convolution/patches.cuh"

enum class Form { coarse_planes, fine_planes, channels_last };

template <class T> constexpr int BLOCK = MEMBERS * PACK<T>;
template <class T> constexpr int TILES = PACK<T> / 2;  // of the instruction, across a block

template <class T, class Index> struct WeightParams {
  const T *weight, *bias;  // the second may be null
  uint4* packed;           // (output block, input block, tile, thread)
  float* biases;           // for each output column
  Param<Index> inputs, outputs, input_stride, output_stride;
  Param<Index> packs;
  Divisor<Index> input_blocks, per_bias, channels;
};

// Lays the weights out as the threads read them, padded with zeros. A thread writes one pack.
template <class T, class Index>
__global__ void __launch_bounds__(MAX_THREADS) pack_weights(const WeightParams<T, Index> p) {
  const Index index = block_index<Index>() * MAX_THREADS + threadIdx.x;
  if (index >= p.packs) return;
  const int member = index % MEMBERS, group = index % WARP / MEMBERS,
            tile = index / WARP % TILES<T>;
  Index block = index / (WARP * TILES<T>);
  const Index first = p.input_blocks.split(block) * BLOCK<T> + member * PACK<T>;
  const Index output = block * BLOCK<T> + group / 2 * PACK<T> + tile * 2 + group % 2;
  T values[PACK<T>] = {};
#pragma unroll
  for (int i = 0; i < PACK<T>; ++i) {
    if (first + i < p.inputs && output < p.outputs)
      values[i] = load(p.weight + ((first + i) * p.input_stride + output * p.output_stride));
    if constexpr (IS_SAME<T, float>)
      values[i] = __uint_as_float(round_to_tf32(__float_as_uint(values[i])));
  }
  p.packed[index] = Pack<T, PACK<T>>::of(values).bits;
  if (first != 0) return;
  Index channel = output;
  p.per_bias.split(channel);
  p.biases[output] = p.bias ? convert<float>(load(p.bias + p.channels.split(channel))) : 0;
}

template <class T, class Index> struct ProductParams {
  const T* from;
  const uint4* weights;
  const float* biases;
  T* to;
  CoarsePixels<Index> pixels;
  PatchMatrix<Index> input, output;
  Param<Index> blocks, input_blocks, output_blocks, span;  // the third is a multiple of WIDTH
  Divisor<Index> spans;
};

// A thread's pixels in one image, and its pack of each block of their columns.
template <class T, class Index, Form FORM> struct Strip {
  static constexpr int PIXELS = STRIP<T>, E = PER_WORD<T>;
  static constexpr int PARTS = FORM == Form::channels_last ? PIXELS : 1;  // that lie apart
  Index offsets[PARTS];
  bool live[PARTS];

  // `first` is the first of the warp's GROUPS strips' pixels.
  __device__ void place(Index first, const CoarsePixels<Index>& pixels,
                        const PatchMatrix<Index>& matrix) {
    const int group = threadIdx.x / MEMBERS;
#pragma unroll
    for (int i = 0; i < PARTS; ++i) {
      const Index number = first + (PARTS > 1 ? i * GROUPS + group : group * PIXELS);
      Index pixel[4];
      pixels.locate(lesser<Index>(number, pixels.count - 1), pixel);
      offsets[i] = matrix.offset_of(pixel);
      live[i] = number < pixels.count;
    }
  }

  __device__ static Index offset_of(Index column, const PatchMatrix<Index>& matrix) {
    if constexpr (FORM == Form::coarse_planes) {
      return column * matrix.plane_stride;
    } else if constexpr (FORM == Form::fine_planes) {
      return matrix.offset_of_run(column >> 1);
    } else {
      const Index within = matrix.run.split(column);
      return within + matrix.offset_of_run(column);
    }
  }

  template <int COUNT>
  __device__ Words<COUNT, T> fetch(const T* from, int part, Index column,
                                   const PatchMatrix<Index>& matrix) const {
    Words<COUNT, T> words;
    words.template fetch<false>(from + (offsets[part] + offset_of(column, matrix)),
                                live[part] && column < matrix.columns);
    return words;
  }

  // Each pixel's pack of columns from `first` on.
  __device__ void read(uint32 (&words)[PIXELS][4], const T* from, Index first,
                       const PatchMatrix<Index>& matrix) const {
    if constexpr (FORM == Form::channels_last) {
#pragma unroll
      for (int i = 0; i < PIXELS; ++i) {
        const auto pack = fetch<PACK<T>>(from, i, first, matrix);
#pragma unroll
        for (int w = 0; w < 4; ++w) words[i][w] = pack.word(w);
      }
    } else if constexpr (FORM == Form::fine_planes) {
      constexpr int PER_PAIR = 2 / E;  // words
#pragma unroll
      for (int w = 0; w < 4; w += PER_PAIR) {
        const auto row = fetch<2 * PIXELS>(from, 0, first + w * E, matrix);
#pragma unroll
        for (int i = 0; i < 4; ++i) words[i / PER_PAIR][w + i % PER_PAIR] = row.word(i);
      }
    } else {
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const auto row = fetch<PIXELS>(from, 0, first + w * E, matrix);
        const auto next = E == 1 ? row : fetch<PIXELS>(from, 0, first + w * E + 1, matrix);
#pragma unroll
        for (int i = 0; i < PIXELS; ++i)
          words[i][w] =
              E == 1 ? row.word(i / E) : same_halves(row.word(i / E), next.word(i / E), i % 2);
      }
    }
  }

  __device__ void write(const float (&sums)[PIXELS][PACK<T>], T* to, Index first,
                        const PatchMatrix<Index>& matrix) const {
    constexpr int RUN = FORM == Form::coarse_planes ? 1 : FORM == Form::fine_planes ? 2 : PACK<T>;
    constexpr int TOGETHER = PIXELS / PARTS;  // pixels in one store
#pragma unroll
    for (int c = 0; c < PACK<T>; c += RUN) {
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        float values[TOGETHER * RUN];
#pragma unroll
        for (int i = 0; i < TOGETHER * RUN; ++i) values[i] = sums[part + i / RUN][c + i % RUN];
        const Index offset = offsets[part] + offset_of(first + c, matrix);
        if (live[part] && first + c < matrix.columns)
          store_sums<TOGETHER * RUN>(to + offset, values);
      }
    }
  }
};

// Adds the product of one block of the input's columns and one block of weights.
template <class T, int STRIPS>
__device__ inline void add_block(float (&sums)[STRIPS][STRIP<T>][PACK<T>],
                                 const uint32 (&words)[STRIPS][STRIP<T>][4], const uint4* weights) {
#pragma unroll
  for (int tile = 0; tile < TILES<T>; ++tile) {
    const uint4 pack = __ldg(weights + tile * WARP);
    const uint32 b[] = {pack.x, pack.y, pack.z, pack.w};
#pragma unroll
    for (int w = 0; w < 4; w += 2) {
#pragma unroll
      for (int s = 0; s < STRIPS; ++s) {
#pragma unroll
        for (int i = 0; i < STRIP<T>; i += 2)
          add_tile<T>(sums[s][i] + 2 * tile, sums[s][i + 1] + 2 * tile, words[s][i] + w,
                      words[s][i + 1] + w, b + w);
      }
    }
  }
}

template <class T, int STRIPS>
__device__ inline void start_from(const float* biases, float (&sums)[STRIPS][STRIP<T>][PACK<T>]) {
  float own[PACK<T>];
#pragma unroll
  for (int c = 0; c < PACK<T>; c += 4) load_or_zero<4>(own + c, biases + c, true);
#pragma unroll
  for (int i = 0; i < STRIPS * STRIP<T>; ++i)
    memcpy(sums[i / STRIP<T>][i % STRIP<T>], own, sizeof own);
}

// HELD promises that DEPTH blocks are all of the input's. Without it, a span is WIDTH blocks.
template <class T, class Index, Form FROM, Form TO, int STRIPS, int DEPTH, int WIDTH, bool HELD,
          int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS / 2, BLOCKS)
    patch_product(const ProductParams<T, Index> p) {
  if (is_spare_block<Index>(p.blocks)) return;
  Index tile = block_index<Index>();
  const Index first = p.spans.split(tile) * p.span,
              end = lesser<Index>(first + p.span, p.output_blocks);
  const int own = threadIdx.x % MEMBERS * PACK<T>;
  Strip<T, Index, FROM> sources[STRIPS];
  Strip<T, Index, TO> targets[STRIPS];
#pragma unroll
  for (int s = 0; s < STRIPS; ++s) {
    const Index pixel = ((tile * blockDim.y + threadIdx.y) * STRIPS + s) * GROUPS * STRIP<T>;
    sources[s].place(pixel, p.pixels, p.input);
    targets[s].place(pixel, p.pixels, p.output);
  }

  uint32 words[DEPTH][STRIPS][STRIP<T>][4];
  const auto read = [&](Index block) {
#pragma unroll
    for (int i = 0; i < DEPTH * STRIPS; ++i)
      sources[i % STRIPS].read(words[i / STRIPS][i % STRIPS], p.from,
                               (block + i / STRIPS) * BLOCK<T> + own, p.input);
  };
  if (HELD) read(0);
  const Index inputs = HELD ? DEPTH : p.input_blocks.value;
#pragma unroll 1
  for (Index output = first; output < end; output += WIDTH) {
    float sums[WIDTH][STRIPS][STRIP<T>][PACK<T>];
#pragma unroll
    for (int n = 0; n < WIDTH; ++n)
      start_from<T>(p.biases + ((output + n) * BLOCK<T> + own), sums[n]);
#pragma unroll 1
    for (Index input = 0; input < inputs; input += DEPTH) {
      if (!HELD) read(input);
#pragma unroll
      for (int i = 0; i < DEPTH * WIDTH; ++i) {
        // The branch also keeps the compiler from loading more weights ahead than it has room for.
        if (i % WIDTH == 0 && input + i / WIDTH >= inputs) break;
        const Index block = (output + i % WIDTH) * inputs + input + i / WIDTH;
        add_block<T>(sums[i % WIDTH], words[i / WIDTH],
                     p.weights + (block * TILES<T> * WARP + threadIdx.x));
      }
    }
#pragma unroll
    for (int i = 0; i < WIDTH * STRIPS; ++i)
      targets[i % STRIPS].write(sums[i / STRIPS][i % STRIPS], p.to,
                                (output + i / STRIPS) * BLOCK<T> + own, p.output);
    if (!HELD) break;
  }
}
