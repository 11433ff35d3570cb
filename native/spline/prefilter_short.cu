// The prefilter on lines of at most LENGTH samples. A thread multiplies one line by a matrix.
#include "spline/lines.cuh"

template <class L, int LENGTH> struct ShortParams {
  const typename L::Source* source;
  typename L::Target* target;
  typename L::Params lines;
  Param<typename L::Real> matrix[LENGTH][LENGTH];  // 0 past the lines' length
};

template <class L, int LENGTH>
__global__ void __launch_bounds__(MAX_THREADS) prefilter_short(const ShortParams<L, LENGTH> p) {
  using Index = typename L::Index;
  const Index number = block_index<Index>() * MAX_THREADS + threadIdx.x;
  if (number >= p.lines.count) return;
  const typename L::Line line(p.lines, p.source, p.target, number);
  const int length = p.lines.along.size.value;
  typename L::Real samples[LENGTH];
#pragma unroll
  for (int j = 0; j < LENGTH; ++j) samples[j] = line.read(lesser(j, length - 1));
  p.lines.make_room(samples);
#pragma unroll
  for (int i = 0; i < LENGTH; ++i) {
    if (i >= length) break;
    typename L::Real sum[1] = {};
#pragma unroll
    for (int j = 0; j < LENGTH; ++j) sum[0] = multiply_add(p.matrix[i][j], samples[j], sum[0]);
    p.lines.restore(sum);
    line.write(i, sum[0]);
  }
}
