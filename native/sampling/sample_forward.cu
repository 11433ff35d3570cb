// y = x sampled at the positions that a grid or a matrix gives. See direct.cuh.
#include "sampling/direct.cuh"

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS, W::BLOCKS) sample_forward(const ForwardParams<S> p) {
  if (is_spare_block<typename S::Index>(p.tiling.blocks)) return;
  sample_directly<true>(OutputPoints<S, W>(p), p);
}
