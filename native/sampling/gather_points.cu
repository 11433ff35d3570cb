// dx from the sorted points, but for the hot pixels, which it only lists.
//
// Threads are laid over the pixels as Tile describes. Each image comes once for every chunk of
// UNROLL * PACK * blockDim.x channels, so that scattered points find their planes of dy in cache.
#include "sampling/gather.cuh"

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) gather_points(const GatherParams<S> p) {
  using Index = typename S::Index;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  auto pixel = Tile<S::RANK, Index, 1, true>(p.tiling).outputs[0];
  if (!pixel.live) return;
  const Index step = blockDim.x * W::PACK;
  const Index first = p.chunks.split(pixel.image) * W::UNROLL * step + threadIdx.x * W::PACK;
  gather_pixel(Share<S, W>{p, pixel, p.first_channel + first, step});
}
