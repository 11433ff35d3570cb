// dx at the hot pixels. See hot_pixels.cuh.
#include "common/hot_pixels.cuh"
#include "sampling/gather.cuh"

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, 1) gather_hot_pixels(const GatherParams<S> p) {
  sum_hot_pixels<Share<S, W>>(p);
}
