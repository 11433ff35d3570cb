// Adds up the partial sums that Matrix::finish_gradient left, in double and in a fixed order.
//
// One block of whole warps for each entry of each matrix; its threads stride over the partial sums.
#include "common/reduce.cuh"

template <class Partial, class Stored, int ENTRIES> struct MatrixGradientParams {
  const Partial* partial_sums;  // (ENTRIES, matrices, parts)
  Stored* dtheta;
  Param<int64> matrices, parts, matrix_stride, offset[ENTRIES];
};

template <class Partial, class Stored, int ENTRIES>
__global__ void __launch_bounds__(MAX_THREADS)
    sum_matrix_gradient(const MatrixGradientParams<Partial, Stored, ENTRIES> p) {
  if (is_spare_block<int64>(ENTRIES * p.matrices)) return;
  const int64 row = block_index<int64>(), entry = row / p.matrices, matrix = row % p.matrices;
  double own[1] = {};
  for (int64 part = threadIdx.x; part < p.parts; part += blockDim.x)
    own[0] += load(p.partial_sums + (row * p.parts + part));
  const double sum = sum_over_block(own);
  if (threadIdx.x == 0) p.dtheta[matrix * p.matrix_stride + p.offset[entry]] = convert<Stored>(sum);
}
