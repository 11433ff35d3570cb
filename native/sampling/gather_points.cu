// dx from the sorted points, but for the hot pixels, which it only lists.
//
// Threads are laid over the pixels as Tile describes. Each image comes once for every chunk of
// UNROLL * PACK * blockDim.x channels, so that scattered points find their planes of dy in cache.
#include "sampling/gather.cuh"

template <class S, class W> __device__ inline void list_as_hot(const Share<S, W>& own) {
  const Team team = own.entries() > MAX_WARP_ENTRIES ? FOR_A_BLOCK : FOR_A_WARP;
  own.p.hot_pixel(team, atomic_increment(own.p.hot_count(team))) = own.p.cells.offset(own.pixel);
}

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) gather_points(const GatherParams<S> p) {
  using Index = typename S::Index;
  constexpr int COUNT = Share<S, W>::COUNT;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  auto pixel = Tile<S::RANK, Index, 1, true>(p.tiling).outputs[0];
  if (!pixel.live) return;
  const Index step = blockDim.x * W::PACK;
  const Index first = p.chunks.split(pixel.image) * W::UNROLL * step + threadIdx.x * W::PACK;
  const Share<S, W> own = {p, pixel, first, step};

  typename S::Real sums[COUNT] = {};
  Run<S> next = own.run(0);
#pragma unroll 1
  for (int number = 1; number <= Run<S>::COUNT; ++number) {
    const Run<S> run = next;
    if (number < Run<S>::COUNT) next = own.run(number);
    if (run.end - run.begin > MAX_SORTED) {
      if (first == 0) list_as_hot(own);
      return;
    }
#pragma unroll 1
    for (Index at = run.begin; at < run.end; ++at) {
      typename S::Real weight, dy[COUNT];
      if (!own.read(Entry<S>::load(p.entries + at), weight, dy)) continue;
#pragma unroll
      for (int i = 0; i < COUNT; ++i) sums[i] = multiply_add(weight, dy[i], sums[i]);
    }
  }
  own.write(sums);
}
