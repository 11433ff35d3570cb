// Depthwise convolution and its gradients on tiles in shared memory, for kernels of any size.
//
// All three tasks relate a *source* image, which is read with a halo, to a *target* image:
//   source index * down = target index * up + tap * dilation - low
// A contraction or a correlation has the stride as `up`. An expansion has it as `down`, and its
// weights flipped. On each axis, at most one of the three factors exceeds 1.
//
// The depth and the height are split into phases, in each of which they have no stride and no
// dilation. A tile is of one phase of the target, and takes one *pass* for each phase of the source
// that it meets. The width's factors are template arguments.
//
// A thread works on a *patch* of the tile in one channel, and on one *group* of taps at a time.
// Both are in registers, so each value that it reads from shared memory serves many products. The
// lanes of a warp are the channels of an interleaved image, and else neighbouring patches.
//
// Both images are dense and in the same order. The multiplier is 1. No array is empty.
#include "convolution/boxes.cuh"

constexpr int TILED_BLOCKS = 2;  // that a multiprocessor must hold, which leaves 128 registers

// What one pass over a tile meets on the depth or the height.
struct Phase {
  int source, first_tap, taps;  // `source` is the index that meets the phase's first target
};

struct PhasedAxis {
  Divisor<int> down;
  Param<int> lead, rest;  // low = lead * down - rest, with no negative rest
  Param<int> kernel, tap_step, most_taps;

  __device__ Phase phase(int of_target, int pass) const {
    int source = of_target + pass + rest + down.value - 1;
    const int tap = pass + down.value - 1 - down.split(source);
    return {source - lead, tap, most_taps - (tap + (most_taps - 1) * tap_step >= kernel)};
  }
};

template <class T, class Index> struct TiledParams {
  const T* source;
  T* target;
  const T *weight, *bias;  // bias may be null
  Sum<T>* partial_sums;
  Box<Index> source_box, target_box;
  Param<int> target_place;  // of a correlation's second box in shared memory
  PhasedAxis axes[2];
  Param<int> width_lead, width_kernel;
  Param<Index> weight_start;
  Strides<3, Index> weight_strides;  // `image` steps the channels, `inner` the partial sums
  Param<Index> blocks, tile_count, splits;
  Divisor<Index> chunks, passes, tiles[3], phases[2];  // chunks are of the channels
  Divisor<int> height_passes;
  Param<int> channels, extent[3];  // of a tile
  Divisor<int> strips, runs;       // its patches in a row and in a column
  Param<int> patches;              // in each of its channels
  Divisor<int> workers, slots;     // threads for a channel, and for one of its groups
  Divisor<int> groups[3];
};

// A group has TAPS of the width, and the last group LAST_TAPS. Tap j of a patch's column v meets
// slot (v * UP + j * DILATION + SHIFT) / DOWN of its window, if that is a whole number.
template <int TAPS_, int LAST_TAPS_, bool HAS_GROUPS_, int UP_, int DOWN_, int DILATION_,
          int SHIFT_>
struct Width {
  static constexpr bool HAS_GROUPS = HAS_GROUPS_;  // more than one
  static constexpr int TAPS = TAPS_, LAST_TAPS = LAST_TAPS_, UP = UP_, DOWN = DOWN_;
  static constexpr int DILATION = DILATION_, SHIFT = SHIFT_;
};

// ROWS by SIZE targets. A group has HEIGHT_TAPS, of which SURE_TAPS exist in every group and phase.
// Windows in a planar box start at multiples of READ.
template <class T_, class Index_, bool INTERLEAVED_, int ROWS_, int SIZE_, int READ, class Across,
          int HEIGHT_TAPS_, int SURE_TAPS>
struct Patch {
  using T = T_;
  using Index = Index_;
  using Real = Sum<T>;
  using Params = TiledParams<T, Index>;
  static constexpr bool INTERLEAVED = INTERLEAVED_, HAS_WIDTH_GROUPS = Across::HAS_GROUPS;
  static constexpr int ROWS = ROWS_, SIZE = SIZE_, HEIGHT_TAPS = HEIGHT_TAPS_, TAPS = Across::TAPS;
  static constexpr int PIXEL = INTERLEAVED ? WARP : 1;  // the pitch of a column
  static constexpr int ROW_PACK = INTERLEAVED ? 1 : lesser(SIZE & -SIZE, CHUNK<T>);
  using Values = Real[ROWS][SIZE];
  using Group = Real[HEIGHT_TAPS][TAPS];

  __device__ static constexpr int reach(int v, int j) {
    return v * Across::UP + j * Across::DILATION + Across::SHIFT;
  }

  template <class N> __device__ static N source_column(N column) {
    return column / Across::DOWN * Across::UP;
  }

  // The taps of a group that exist. Others must be skipped, since a zero could meet an infinity.
  struct Extent {
    int rows = HEIGHT_TAPS;
    bool is_last = false;

    __device__ bool has_row(int h) const { return h < SURE_TAPS || h < rows; }
    __device__ bool has_column(int j) const { return j < Across::LAST_TAPS || !is_last; }
  };

  const Params& p;
  int window, place;  // in the source's box and in the target's

  __device__ Patch(const Params& params, int channel, int number) : p(params) {
    const int column = p.strips.split(number) * SIZE, row = p.runs.split(number) * ROWS;
    const auto start = [&](const Box<Index>& box, int x) {
      return channel * box.channel_pitch + number * box.pitch[DEPTH] + row * box.pitch[HEIGHT] +
             x * PIXEL;
    };
    window = start(p.source_box, source_column(column));
    place = start(p.target_box, column);
  }

  template <int PACK, int COUNT> __device__ static void read(Real (&to)[COUNT], const T* from) {
#pragma unroll
    for (int i = 0; i < COUNT; i += PACK) {
      const Pack<T, PACK> pack = {load_shared<typename Pack<T, PACK>::Bits>(from + i * PIXEL)};
#pragma unroll
      for (int k = 0; k < PACK; ++k) to[i + k] = convert<Real>(pack[k]);
    }
  }

  __device__ void read_targets(Values& values, const T* box) const {
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
      read<ROW_PACK>(values[r], box + place + r * p.target_box.pitch[HEIGHT]);
  }

  __device__ void write_targets(const Values& values, T* box) const {
#pragma unroll
    for (int i = 0; i < ROWS * SIZE; i += ROW_PACK) {
      const int r = i / SIZE, v = i % SIZE;
      const auto pack = pack_sums<T, ROW_PACK>(values[r] + v);
      T* to = box + place + r * p.target_box.pitch[HEIGHT] + v * PIXEL;
      *reinterpret_cast<Pack<T, ROW_PACK>*>(to) = pack;
    }
  }

  // Calls visit(target's row, its column, tap's row, its column, source value) for each product of
  // the group whose first tap is `first`, counted within the phase.
  template <class Visit>
  __device__ void for_each_product(const T* box, const int (&first)[3], Extent extent,
                                   Visit visit) const {
    constexpr int SLOTS = (reach(SIZE - 1, TAPS - 1) / Across::DOWN / READ + 1) * READ;
    const int pitch = p.source_box.pitch[HEIGHT];
    const T* row = box + window + first[DEPTH] * p.source_box.pitch[DEPTH] + first[HEIGHT] * pitch +
                   first[WIDTH] * Across::DILATION / Across::DOWN * PIXEL;
#pragma unroll
    for (int r = 0; r < ROWS + HEIGHT_TAPS - 1; ++r) {
      Real slots[SLOTS];
      read<READ>(slots, row + r * pitch);
#pragma unroll
      for (int h = 0; h < HEIGHT_TAPS; ++h) {
        if (r < h || r - h >= ROWS || !extent.has_row(h)) continue;
#pragma unroll
        for (int j = 0; j < TAPS; ++j) {
          if (!extent.has_column(j)) continue;
#pragma unroll
          for (int v = 0; v < SIZE; ++v)
            if (reach(v, j) % Across::DOWN == 0)
              visit(r - h, v, h, j, slots[reach(v, j) / Across::DOWN]);
        }
      }
    }
  }
};

template <class Own> struct PlacedTile {
  using Index = typename Own::Index;
  const typename Own::Params& p;
  Index image, channel, first[3];  // counted within the target's phase
  int of_target[2];

  __device__ PlacedTile(const typename Own::Params& params, Index chunk, Index number)
      : p(params), channel(chunk * p.channels) {
    first[WIDTH] = p.tiles[WIDTH].split(number) * p.extent[WIDTH];
#pragma unroll
    for (int a = HEIGHT; a >= DEPTH; --a) {
      of_target[a] = p.phases[a].split(number);
      first[a] = p.tiles[a].split(number) * p.extent[a];
    }
    image = number;
  }

  __device__ void find_phases(Phase (&phases)[2], int pass) const {
    phases[HEIGHT] = p.axes[HEIGHT].phase(of_target[HEIGHT], p.height_passes.split(pass));
    phases[DEPTH] = p.axes[DEPTH].phase(of_target[DEPTH], pass);
  }

  __device__ Corner<Index> source(const Phase (&phases)[2]) const {
    const auto at = [&](int a) { return phases[a].source + first[a] * p.source_box.spacing[a]; };
    const Index column = Own::source_column(first[WIDTH]) - p.width_lead;
    return {image, channel, {at(DEPTH), at(HEIGHT), column}};
  }

  __device__ Corner<Index> target() const {
    const auto at = [&](int a) { return of_target[a] + first[a] * p.target_box.spacing[a]; };
    return {image, channel, {at(DEPTH), at(HEIGHT), first[WIDTH]}};
  }
};

// A thread's channel of the tile, and its number among that channel's threads. The threads that
// fill up the last warp only help to move the boxes.
template <class Own> struct Worker {
  int channel, number;
  bool is_live;

  __device__ explicit Worker(const typename Own::Params& p) {
    channel = Own::INTERLEAVED ? threadIdx.x % WARP : threadIdx.x;
    number = Own::INTERLEAVED ? threadIdx.x / WARP : p.workers.split(channel);
    is_live = Own::INTERLEAVED || channel < p.channels;
  }

  __device__ static int thread(const typename Own::Params& p, int channel, int number) {
    return Own::INTERLEAVED ? number * WARP + channel : channel * p.workers.value + number;
  }
};

// The offset in a channel's weights of a tap that is counted within the phases.
template <class T, class Index>
__device__ inline Index weight_offset(const TiledParams<T, Index>& p, const Phase (&phases)[2],
                                      const int (&tap)[3]) {
  const auto at = [&](int a) { return phases[a].first_tap + tap[a] * p.axes[a].tap_step; };
  return p.weight_start + p.weight_strides.offset({0, {at(DEPTH), at(HEIGHT), tap[WIDTH]}});
}

template <class Own, class T = typename Own::T>
__device__ inline void add_group(typename Own::Values& sums, const Own& patch, const T* box,
                                 const T* kernel, const Phase (&phases)[2], const int (&first)[3]) {
  const auto& p = patch.p;
  const typename Own::Extent extent = {phases[HEIGHT].taps - first[HEIGHT],
                                       first[WIDTH] + Own::TAPS >= p.width_kernel};
  typename Own::Group weights;
#pragma unroll
  for (int h = 0; h < Own::HEIGHT_TAPS; ++h) {
    const T* row =
        kernel + weight_offset(p, phases, {first[DEPTH], first[HEIGHT] + h, first[WIDTH]});
#pragma unroll
    for (int j = 0; j < Own::TAPS; ++j)
      load_or_zero<1>(&weights[h][j], row + j * p.weight_strides.axis[WIDTH],
                      extent.has_row(h) && extent.has_column(j));
  }
  patch.for_each_product(box, first, extent, [&](int r, int v, int h, int j, Sum<T> value) {
    sums[r][v] = multiply_add(weights[h][j], value, sums[r][v]);
  });
}

template <class Own, class T = typename Own::T>
__device__ inline void add_pass(typename Own::Values& sums, const Own& patch, const T* box,
                                const T* kernel, const Phase (&phases)[2]) {
#pragma unroll 1
  for (int d = 0; d < phases[DEPTH].taps; ++d) {
#pragma unroll 1
    for (int h = 0; h < phases[HEIGHT].taps; h += Own::HEIGHT_TAPS) {
#pragma unroll 1
      for (int j = 0; j < (Own::HAS_WIDTH_GROUPS ? patch.p.width_kernel : 1); j += Own::TAPS)
        add_group(sums, patch, box, kernel, phases, {d, h, j});
    }
  }
}

// A block has one tile, and a thread one patch. The results leave through the source's place.
template <class Own, class Source, class Target>
__global__ void __launch_bounds__(MAX_THREADS, TILED_BLOCKS)
    convolve_tiles(const typename Own::Params p) {
  using T = typename Own::T;
  using Index = typename Own::Index;
  if (is_spare_block<Index>(p.blocks)) return;
  T* box = &dynamic_shared<T>();
  Index number = block_index<Index>();
  const Index chunk = p.chunks.split(number);
  const PlacedTile<Own> tile(p, chunk, number);
  const Worker<Own> worker(p);
  const Own patch(p, worker.channel, worker.number);
  const Index channel = lesser<Index>(tile.channel + worker.channel, p.target_box.channels - 1);

  typename Own::Real bias;
  load_or_zero<1>(&bias, p.bias + (p.bias ? channel : 0), p.bias);
  typename Own::Values sums;
#pragma unroll
  for (int i = 0; i < Own::ROWS * Own::SIZE; ++i) sums[i / Own::SIZE][i % Own::SIZE] = bias;
#pragma unroll 1
  for (int pass = 0; pass == 0 || pass < p.passes.value; ++pass) {  // so `sums` is set only once
    Phase phases[2];
    tile.find_phases(phases, pass);
    Source::load(box, p.source, p.source_box, tile.source(phases));
    Source::finish_loads();
    __syncthreads();
    if (worker.is_live)
      add_pass(sums, patch, box, p.weight + channel * p.weight_strides.image, phases);
    __syncthreads();
  }
  if (worker.is_live) patch.write_targets(sums, box);
  __syncthreads();
  Target::store(box, p.target, p.target_box, tile.target());
}

// The first tap of a group, counted within the phases. `number` is left with what lies beyond it.
template <class Own>
__device__ inline void find_group(int (&first)[3], const typename Own::Params& p, int& number) {
  first[WIDTH] = p.groups[WIDTH].split(number) * Own::TAPS;
  first[HEIGHT] = p.groups[HEIGHT].split(number) * Own::HEIGHT_TAPS;
  first[DEPTH] = p.groups[DEPTH].split(number);
}

// Adds up the sums of each group's threads, in a fixed order, and stores those of existing taps.
template <class Own, class Real = typename Own::Real>
__device__ inline void store_groups(const typename Own::Params& p, const typename Own::Group& sums,
                                    Real* to, const PlacedTile<Own>& tile, int pass) {
  constexpr int COUNT = Own::HEIGHT_TAPS * Own::TAPS;
  Real* shared = &dynamic_shared<Real>();
  const int pitch = blockDim.x + 1, slots = p.slots.value;
#pragma unroll
  for (int i = 0; i < COUNT; ++i)
    shared[i * pitch + threadIdx.x] = sums[i / Own::TAPS][i % Own::TAPS];
  __syncthreads();
  Phase phases[2];
  tile.find_phases(phases, pass);
  const int groups = p.groups[DEPTH].value * p.groups[HEIGHT].value * p.groups[WIDTH].value;
  for (int n = threadIdx.x; n < p.channels * groups * COUNT; n += blockDim.x) {
    int channel = n / COUNT, tap[3];
    find_group<Own>(tap, p, channel);
    tap[HEIGHT] += n % COUNT / Own::TAPS;
    tap[WIDTH] += n % Own::TAPS;
    if (tap[DEPTH] >= phases[DEPTH].taps || tap[HEIGHT] >= phases[HEIGHT].taps ||
        tap[WIDTH] >= p.width_kernel || tile.channel + channel >= p.target_box.channels)
      continue;
    const int first = Worker<Own>::thread(p, channel, (n / COUNT - channel * groups) * slots);
    Real sum = 0;
#pragma unroll 4
    for (int slot = 0; slot < slots; ++slot)
      sum += shared[n % COUNT * pitch + first + slot * Own::PIXEL];
    to[(tile.channel + channel) * p.weight_strides.image + weight_offset(p, phases, tap)] = sum;
  }
}

// A block has one pass over every `splits`-th tile of its channels, and leaves partial sums for
// sums.cu. A thread has one group of taps, and every `slots`-th patch.
template <class Own, class Source, class Target>
__global__ void __launch_bounds__(MAX_THREADS, TILED_BLOCKS)
    correlate_tiles(const typename Own::Params p) {
  using T = typename Own::T;
  using Index = typename Own::Index;
  if (is_spare_block<Index>(p.blocks)) return;
  T *sources = &dynamic_shared<T>(), *targets = sources + p.target_place;
  Index split = block_index<Index>();
  const Index chunk = p.chunks.split(split);
  const int pass = p.passes.split(split);
  const Worker<Own> worker(p);
  int group = worker.number, first[3];
  const int slot = p.slots.split(group);
  find_group<Own>(first, p, group);

  typename Own::Group sums = {};
#pragma unroll 1
  for (Index number = split; number < p.tile_count; number += p.splits) {
    const PlacedTile<Own> tile(p, chunk, number);
    Phase phases[2];
    tile.find_phases(phases, pass);
    Source::load(sources, p.source, p.source_box, tile.source(phases));
    Target::load(targets, p.target, p.target_box, tile.target());
    Source::finish_loads();
    Target::finish_loads();
    __syncthreads();
#pragma unroll 1
    for (int own = slot; worker.is_live && own < p.patches; own += p.slots.value) {
      const Own patch(p, worker.channel, own);
      typename Own::Values values;
      patch.read_targets(values, targets);
      patch.for_each_product(sources, first, {}, [&](int r, int v, int h, int j, Sum<T> value) {
        sums[h][j] = multiply_add(values[r][v], value, sums[h][j]);
      });
    }
    __syncthreads();
  }
  store_groups<Own>(p, sums, p.partial_sums + split * p.weight_strides.inner, {p, chunk, 0}, pass);
}
