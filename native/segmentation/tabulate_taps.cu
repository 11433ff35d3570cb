// Writes the tables of axes.cuh, with the positions and weights of the filtered resize.
#include "resize/weights.cuh"
#include "segmentation/axes.cuh"

struct AxisJob {
  Param<int64> first_thread;
  Param<int32> starts;  // how many are wanted: none, or one for each cell and one for their end
  Axis axis;
  AxisMap<int32> map;
};

struct TapsParams {
  char* tables;
  AxisJob jobs[AXES];
};

template <class Real> __device__ Taps<Real> taps_of(const AxisMap<int32>& map, int32 output) {
  const double position = map.position(output);
  const Span<int32> span = map.taps(position);
  const auto weight = [&](int k) {
    return k < span.count ? Interpolating<Linear>::weight<Real>(map, position, span.first + k) : 0;
  };
  const int skipped = weight(0) == 0;  // it has rounded to that
  const int32 low = span.first + skipped;
  return {{weight(skipped), weight(skipped + 1)}, {low, lesser(low + 1, map.inputs - 1)}};
}

template <class Real> __device__ int32 start_of(const AxisMap<int32>& map, int32 cell) {
  if (cell == 0) return 0;
  if (cell > map.inputs) return map.outputs;
  return map.first_output(cell - 1, [&](int32 output) {
    return map.position(output) >= 0 && taps_of<Real>(map, output).pixels[0] >= cell - 1;
  });
}

// Thread i of an axis finds the taps of output i, and the start of cell i.
template <class Real>
__global__ void __launch_bounds__(MAX_THREADS) tabulate_taps(const TapsParams p) {
  const int64 thread = block_index<int64>() * MAX_THREADS + threadIdx.x;
  const int own = (thread >= p.jobs[Y].first_thread) + (thread >= p.jobs[X].first_thread);
  const AxisJob& job = p.jobs[own];
  const int64 i = thread - job.first_thread;
  if (i < job.axis.outputs)
    reinterpret_cast<Taps<Real>*>(p.tables + job.axis.taps_at)[i] = taps_of<Real>(job.map, i);
  if (i < job.starts)
    reinterpret_cast<int32*>(p.tables + job.axis.starts_at)[i] = start_of<Real>(job.map, i);
}
