// The spline prefilter along one axis, parallel within each line as well as across lines.
//
// For each pole z, the filter adds gain * z^|d| of the sample at every distance d. That is one
// recursion from the left, flow = sample + z * flow, and one from the right. A flow forgets by a
// factor of z a sample, so those from past the horizon are below the precision of the sums.
//
// A block takes a tile of blockDim.x * blockDim.z lines. threadIdx.y runs along a line, and each
// thread keeps a segment of it in registers. It finds what flows out of its segment, gets what
// flows in from its neighbours, and then runs both recursions again for the result.
//
// A block reads its whole tile before it writes, so it can work in place. What flows into the tile
// comes from other tiles, or from past the line's ends. Where another block may already have
// overwritten that, find_inflows has run first.
#include "common/reduce.cuh"
#include "spline/lines.cuh"

enum Side { LEFT, RIGHT };
constexpr int SEGMENT = 16;  // samples per thread

// POLES recursions that forget after HORIZON samples.
template <class L, int POLES_, int HORIZON_> struct Recursions {
  using Lines = L;
  using Real = typename L::Real;
  using Index = typename L::Index;
  static constexpr int POLES = POLES_, HORIZON = HORIZON_;
  struct Flow {
    Real of[POLES];
  };
};

template <class R> struct PrefilterParams {
  using Real = typename R::Real;
  using Index = typename R::Index;
  const typename R::Lines::Source* source;
  typename R::Lines::Target* target;
  typename R::Flow* inflows;  // by tile, side and line
  typename R::Lines::Params lines;
  Divisor<Index> groups;  // of lines, that one block takes
  Param<Index> tile_length;
  Param<Index> period, turn;  // of the extended line, and the sum of two indices that mirror
  Param<Real> pole[R::POLES], gain[R::POLES], over_segment[R::POLES];  // pole^SEGMENT
  Param<int> stage_offset[SEGMENT];  // in bytes, from a thread's first moved sample to each

  __device__ Index length() const { return lines.along.size.value; }

  __device__ typename R::Flow& inflow(Index tile, int side, Index line) const {
    return inflows[(2 * tile + side) * lines.count + line];
  }

  __device__ void advance(typename R::Flow& flow, Real sample) const {
#pragma unroll
    for (int z = 0; z < R::POLES; ++z) flow.of[z] = multiply_add(pole[z], flow.of[z], sample);
  }

  // What flows into one side of a tile, from the samples beyond it.
  __device__ typename R::Flow read_inflow(const typename R::Lines::Line& line, Index tile,
                                          int side) const {
    const Index first = tile * tile_length,
                end = first + lesser<Index>(tile_length, length() - first);
    Index phase = side == LEFT ? first - R::HORIZON : end - 1 + R::HORIZON;
    phase %= period;
    if (phase < 0) phase += period;
    const Index step = side == LEFT ? 1 : period - 1;
    typename R::Flow flow = {};
#pragma unroll 16
    for (int k = 0; k < R::HORIZON; ++k) {
      const Real sample = line.read(phase < length() ? phase : turn - phase);
      advance(flow, multiply(sample, lines.scale_down));
      phase += step;
      if (phase >= period) phase -= period;
    }
    return flow;
  }
};

// A thread for each line, side and tile.
template <class R>
__global__ void __launch_bounds__(MAX_THREADS) find_inflows(const PrefilterParams<R> p) {
  using Index = typename R::Index;
  if (is_spare_block<Index>(p.lines.blocks)) return;
  const Index index = block_index<Index>() * MAX_THREADS + threadIdx.x;
  Index end = index;
  const Index number = p.groups.split(end);  // of one line each
  if (end / 2 * p.tile_length >= p.length()) return;
  const typename R::Lines::Line line(p.lines, p.source, p.target, number);
  p.inflows[index] = p.read_inflow(line, end / 2, end % 2);
}

// A thread's segment. With TRANSPOSES, a line's threads read and write neighbouring samples, and
// sort them into segments in shared memory. That suits lines that lie along the memory.
template <class R, int THREADS, bool TRANSPOSES> struct Segment {
  using Real = typename R::Real;
  using Index = typename R::Index;
  using Flow = typename R::Flow;
  using Line = typename R::Lines::Line;
  using Stage = Real[TRANSPOSES ? THREADS : 1][SEGMENT + 1];
  const PrefilterParams<R>& p;
  Index start;  // of the tile
  int tile_length;
  int count;  // of the thread's own samples, if it is positive

  __device__ static int moved(int j) {
    return TRANSPOSES ? j * blockDim.y + threadIdx.y : threadIdx.y * SEGMENT + j;
  }

  // Where the sample moved(j) waits. blockDim.y is a power of two, so all threads share the offset.
  __device__ Real& staged(Stage& stage, int j) const {
    const uint32 row =
        (threadIdx.z * blockDim.y + threadIdx.y / SEGMENT) * blockDim.x + threadIdx.x;
    char* first = reinterpret_cast<char*>(stage) +
                  (row * (SEGMENT + 1) + threadIdx.y % SEGMENT) * sizeof(Real);
    return *reinterpret_cast<Real*>(first + p.stage_offset[j]);
  }

  // Samples past the end repeat the last, and reach no result. Under a condition, each load would
  // wait for the one before it.
  __device__ void read(const Line& line, Real (&samples)[SEGMENT]) const {
#pragma unroll
    for (int j = 0; j < SEGMENT; ++j)
      samples[j] = line.read(start + lesser(moved(j), tile_length - 1));
  }

  __device__ void write(const Line& line, const Real (&results)[SEGMENT]) const {
#pragma unroll
    for (int j = 0; j < SEGMENT; ++j)
      if (moved(j) < tile_length) line.write(start + moved(j), results[j]);
  }

  template <bool TO_SEGMENTS>
  __device__ void transpose(Real (&values)[SEGMENT], Stage& stage) const {
    if constexpr (TRANSPOSES) {
      Real(&own)[SEGMENT + 1] = stage[thread_index()];
#pragma unroll
      for (int j = 0; j < SEGMENT; ++j) (TO_SEGMENTS ? staged(stage, j) : own[j]) = values[j];
      __syncthreads();
#pragma unroll
      for (int j = 0; j < SEGMENT; ++j) values[j] = TO_SEGMENTS ? own[j] : staged(stage, j);
    }
  }

  __device__ bool is_at_end(int side) const {
    return count > 0 && (side == LEFT ? threadIdx.y == 0 : count <= SEGMENT);
  }

  // What leaves the segment on the other side, of what comes in on this one.
  __device__ Flow pass(Flow flow, int side, const Real (&samples)[SEGMENT]) const {
#pragma unroll
    for (int j = 0; j < SEGMENT; ++j) {
      const int at = side == LEFT ? j : SEGMENT - 1 - j;
      if (side == LEFT || at < count) p.advance(flow, samples[at]);
    }
    return flow;
  }

  // Adds up the outflows of the segments within the horizon on one side.
  __device__ Flow gather(const Flow (&outflows)[THREADS], int side) const {
    Flow flow = {};
#pragma unroll
    for (int away = (R::HORIZON + SEGMENT - 1) / SEGMENT; away > 0; --away) {
      if (side == LEFT ? away > int(threadIdx.y) : away * SEGMENT >= count) continue;
      const Flow other = outflows[thread_index() + (side == LEFT ? -away : away) * int(blockDim.x)];
#pragma unroll
      for (int z = 0; z < R::POLES; ++z)
        flow.of[z] = multiply_add(p.over_segment[z], flow.of[z], other.of[z]);
    }
    return flow;
  }

  __device__ void filter(Flow left, Flow right, Real (&samples)[SEGMENT]) const {
    Real sums[SEGMENT] = {};
#pragma unroll
    for (int j = SEGMENT - 1; j >= 0; --j) {
#pragma unroll
      for (int z = 0; z < R::POLES; ++z)
        sums[j] = multiply_add(p.gain[z] * p.pole[z], right.of[z], sums[j]);
      if (j < count) p.advance(right, samples[j]);
    }
#pragma unroll
    for (int j = 0; j < SEGMENT; ++j) {
      p.advance(left, samples[j]);
#pragma unroll
      for (int z = 0; z < R::POLES; ++z) sums[j] = multiply_add(p.gain[z], left.of[z], sums[j]);
      samples[j] = sums[j];
    }
  }
};

// Blocks have THREADS threads, and a tile is blockDim.y segments long.
template <class R, int THREADS, int BLOCKS, bool TRANSPOSES, bool HAS_INFLOWS>
__global__ void __launch_bounds__(THREADS,
                                  lesser(BLOCKS, MAX_RESIDENT_BLOCKS* MAX_THREADS / THREADS))
    prefilter(const PrefilterParams<R> p) {
  using Index = typename R::Index;
  using Own = Segment<R, THREADS, TRANSPOSES>;
  __shared__ typename Own::Stage stage;
  __shared__ typename R::Flow outflows[2][THREADS];
  if (is_spare_block<Index>(p.lines.blocks)) return;
  Index tile = block_index<Index>();
  const Index place = (p.groups.split(tile) * blockDim.z + threadIdx.z) * blockDim.x + threadIdx.x;
  const Index number = lesser(place, p.lines.count - 1);  // a line past the last one repeats it
  const typename Own::Line line(p.lines, p.source, p.target, number);
  const Index start = tile * p.tile_length;
  const int length = lesser<Index>(p.tile_length, p.length() - start);
  const Own own{p, start, length, length - int(threadIdx.y) * SEGMENT};

  typename R::Real samples[SEGMENT];
  own.read(line, samples);
  typename R::Flow inflows[2] = {};
#pragma unroll
  for (int side = LEFT; side <= RIGHT; ++side) {
    if (own.is_at_end(side))
      inflows[side] = HAS_INFLOWS ? p.inflow(tile, side, number) : p.read_inflow(line, tile, side);
  }
  own.template transpose<true>(samples, stage);
  p.lines.make_room(samples);
#pragma unroll
  for (int side = LEFT; side <= RIGHT; ++side)
    outflows[side][thread_index()] = own.pass(inflows[side], side, samples);
  __syncthreads();
#pragma unroll
  for (int side = LEFT; side <= RIGHT; ++side)
    if (!own.is_at_end(side)) inflows[side] = own.gather(outflows[side], side);
  own.filter(inflows[LEFT], inflows[RIGHT], samples);
  p.lines.restore(samples);
  own.template transpose<false>(samples, stage);
  if (place == number) own.write(line, samples);
}
