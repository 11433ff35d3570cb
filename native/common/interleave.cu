// Copies that weave a few streams of elements together or take them apart, a pack at a time.
#include "common/copy.cuh"

// For one side that interleaves a few STREAMS element by element, and another that keeps them
// apart. An item is a pack from each stream, or STREAMS consecutive packs of the interleaved side.
// Threads are laid out as Items describes.
template <class T, class Index, int AXES, int STREAMS> struct StreamParams {
  CopyParams<T, T, Index, AXES> copy;
  Param<Index> stream[STREAMS];  // offsets on the side that keeps them apart
};

// Neighbouring threads' loads are STREAMS packs apart, which the L1 cache makes up for.
template <class T, class Index, int AXES, int ITEMS, int STREAMS, int PACK>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    deinterleave(const StreamParams<T, Index, AXES, STREAMS> s) {
  const auto& p = s.copy;
  if (is_spare_block<Index>(p.blocks)) return;
  const Items<Index, ITEMS> items(p);
  Pack<T, PACK> run[ITEMS][STREAMS];
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i)
    run[i / STREAMS][i % STREAMS] =
        Pack<T, PACK>::load(p.from() + items.from[i / STREAMS] + i % STREAMS * PACK);
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i) {
    const int item = i / STREAMS, stream = i % STREAMS;
    T values[PACK];
#pragma unroll
    for (int e = 0; e < PACK; ++e)
      values[e] = run[item][(e * STREAMS + stream) / PACK][(e * STREAMS + stream) % PACK];
    if (items.live[item])
      Pack<T, PACK>::of(values).store(p.to() + (items.to[item] + s.stream[stream]));
  }
}

// Stores that far apart would each fill part of a sector, so the packs change hands in shared
// memory.
template <class T, class Index, int AXES, int ITEMS, int STREAMS, int PACK>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    interleave(const StreamParams<T, Index, AXES, STREAMS> s) {
  // An odd pitch spreads the banks.
  __shared__ Pack<T, PACK> runs[ITEMS * MAX_THREADS][STREAMS | 1];
  __shared__ Index targets[ITEMS * MAX_THREADS];
  const auto& p = s.copy;
  if (is_spare_block<Index>(p.blocks)) return;
  const Items<Index, ITEMS> items(p);
  Pack<T, PACK> packs[ITEMS][STREAMS];
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i)
    packs[i / STREAMS][i % STREAMS] =
        Pack<T, PACK>::load(p.from() + (items.from[i / STREAMS] + s.stream[i % STREAMS]));
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i) {
    const int item = i / STREAMS, k = i % STREAMS, owner = item * MAX_THREADS + threadIdx.x;
    T values[PACK];
#pragma unroll
    for (int e = 0; e < PACK; ++e)
      values[e] = packs[item][(k * PACK + e) % STREAMS][(k * PACK + e) / STREAMS];
    runs[owner][k] = Pack<T, PACK>::of(values);
    if (k == 0) targets[owner] = items.to[item];
  }
  __syncthreads();
  const Index live = p.count - block_index<Index>() * (ITEMS * MAX_THREADS);
#pragma unroll
  for (int i = 0; i < ITEMS * STREAMS; ++i) {
    const uint32 pack = i * MAX_THREADS + threadIdx.x, owner = pack / STREAMS, k = pack % STREAMS;
    if (Index(owner) < live) runs[owner][k].store(p.to() + (targets[owner] + Index(k * PACK)));
  }
}

// COUNT elements from any address, by way of the aligned accesses that cover them. Those reach less
// than REACH elements to either side.
template <class T, int COUNT> struct Unaligned {
  static constexpr int BYTES = COUNT * sizeof(T), WORDS = (BYTES + 3) / 4;
  static constexpr int WIDTH = BYTES >= 16 ? 4 : BYTES >= 8 ? 2 : 1;  // in words
  static constexpr int LOADS = (WORDS + WIDTH - 1) / WIDTH + 1, REACH = 32;
  T items[COUNT];

  template <int SKIPPED> __device__ static void skip(uint32 (&words)[LOADS * WIDTH], bool skips) {
#pragma unroll
    for (int i = 0; i < LOADS * WIDTH - SKIPPED; ++i)
      words[i] = skips ? words[i + SKIPPED] : words[i];
  }

  __device__ explicit Unaligned(const T* from) {
    const uint32 skew = uint64(from) % (4 * WIDTH);
    const uint32* first =
        reinterpret_cast<const uint32*>(reinterpret_cast<const char*>(from) - skew);
    uint32 words[LOADS * WIDTH];
#pragma unroll
    for (int i = 0; i < LOADS * WIDTH; i += WIDTH) {
      const auto pack = Pack<uint32, WIDTH>::load(first + i);
#pragma unroll
      for (int k = 0; k < WIDTH; ++k) words[i + k] = pack[k];
    }
    if constexpr (WIDTH > 2) skip<2>(words, skew & 8);
    if constexpr (WIDTH > 1) skip<1>(words, skew & 4);
#pragma unroll
    for (int i = 0; i < WORDS; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skew);
    memcpy(items, words, BYTES);
  }
};

template <class T, class Index, int AXES, int STREAMS> struct RowParams {
  CopyParams<T, T, Index, AXES> copy;  // axis 0 counts a row's packs, and has no strides
  Param<Index> length, source_begin, source_end, stream[STREAMS];
};

// For narrow elements in rows that are not aligned to packs. Element t of a target row is element
// t / STREAMS * STEP of stream t % STREAMS. A thread makes one aligned pack of the target, which at
// a row's ends holds elements of other rows that it leaves alone.
template <class T, class Index, int AXES, int STREAMS, int STEP>
__global__ void __launch_bounds__(MAX_THREADS) realign(const RowParams<T, Index, AXES, STREAMS> r) {
  constexpr int PACK = 16 / sizeof(T), SPAN = (PACK - 1) / STREAMS * STEP + 1;
  using Run = Unaligned<T, SPAN>;
  const auto& p = r.copy;
  Index row = block_index<Index>() * MAX_THREADS + threadIdx.x, source = 0, target = 0;
  if (row >= p.count) return;
  const Index pack = p.axes[0].count.split(row);
  p.advance(row, 1, source, target);
  const Index first = pack * PACK - Index(uint64(p.to() + target) / sizeof(T) % PACK);

  Index starts[STREAMS];  // of the source elements for pack elements k, k + STREAMS, ...
  bool has_room = true;
#pragma unroll
  for (int k = 0; k < STREAMS; ++k) {
    const Index t = first + k + PACK * STREAMS;  // not negative
    starts[k] = source + (t / STREAMS - PACK) * STEP;
#pragma unroll
    for (int s = 0; s < STREAMS; ++s) starts[k] += t % STREAMS == s ? r.stream[s].value : 0;
    has_room &=
        starts[k] - Run::REACH >= r.source_begin && starts[k] + SPAN + Run::REACH <= r.source_end;
  }
  T* to = p.to() + (target + first);
  if (!has_room) {  // at the very ends of the source
#pragma unroll
    for (int e = 0; e < PACK; ++e)
      if (is_index(first + e, r.length.value))
        to[e] = load(p.from() + (starts[e % STREAMS] + e / STREAMS * STEP));
    return;
  }

  T values[PACK];
#pragma unroll
  for (int k = 0; k < STREAMS; ++k) {
    const Run run(p.from() + starts[k]);
#pragma unroll
    for (int e = k; e < PACK; e += STREAMS) values[e] = run.items[e / STREAMS * STEP];
  }
  if (first >= 0 && first + PACK <= r.length) return Pack<T, PACK>::of(values).store(to);
#pragma unroll
  for (int e = 0; e < PACK; ++e)
    if (is_index(first + e, r.length.value)) to[e] = values[e];
}
