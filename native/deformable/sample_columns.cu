// Samples the columns, and finds the gradients of the offsets and the mask from those of the
// columns.
//
// A block takes TILE_ROWS outputs, and a few of their slots: the pairs of an offset group and a
// kernel element. It places these points with a warp along the outputs, as the offsets lie in
// memory. Then a team of LANES threads takes one point after another, with its lanes along the
// channels.
#include "deformable/points.cuh"

constexpr int TILE_ROWS = WARP, MAX_SLOTS = 18;

template <class D> struct ColumnParams {
  using Index = typename D::Index;
  Inputs<D> in;
  const typename D::Value* x;
  typename D::Column* columns;  // for gradients they hold theirs at first
  typename D::Offset* doffset;  // these two may be null
  typename D::Mask* dmask;
  Layer<D> layer;
  Param<Index> blocks;
  Divisor<Index> parts;  // of an output's slots
  Param<int32> slots;    // of a block
  Strides<D::RANK, Index> doffset_strides, dmask_strides;
};

template <class D> struct alignas(16) SharedPoint : Point<D> {
  typename D::Index channel;   // the first of its group
  typename D::Index row_part;  // its place in the columns
};

template <class D, int LANES, int PACK, bool WRITES_COLUMNS, bool HAS_GRADIENTS> struct Team {
  using Index = typename D::Index;
  using Real = typename D::Real;
  using Columns = Pack<typename D::Column, PACK>;

  // `dots` gets this lane's part of the product of the columns' gradient with each tap.
  __device__ static void take_pack(const ColumnParams<D>& p, const SharedPoint<D>& point, Index c,
                                   Real (&dots)[D::TAPS]) {
    const Index channel = point.channel + c, step = p.layer.group_channels;
    const Place<const typename D::Value, Index> first = {p.x, point.first * step + c};
    auto* own =
        reinterpret_cast<Columns*>(p.columns + (point.row_part + p.layer.channel_part(channel)));
    Real upstream[PACK], sums[PACK] = {};
    if (HAS_GRADIENTS) unpack(upstream, *own);
#pragma unroll
    for (int tap = 0; tap < D::TAPS; ++tap) {
      Pack<typename D::Value, PACK> pack = {};
      if (point.has(tap)) pack = pack.load((first + p.layer.distance(tap) * step).address());
      Real values[PACK];
      unpack(values, pack);
      if (WRITES_COLUMNS)
        add_tap<false>(sums, point.mask * tap_weight<D>(point.fractions, tap), values);
#pragma unroll
      for (int i = 0; HAS_GRADIENTS && i < PACK; ++i)
        dots[tap] = multiply_add(upstream[i], values[i], dots[tap]);
    }
    if (WRITES_COLUMNS) *own = pack_sums<typename D::Column, PACK>(sums);
  }

  // Leaves the gradients in the place of the point's mask and fractions.
  __device__ static void take_point(const ColumnParams<D>& p, SharedPoint<D>& shared) {
    const SharedPoint<D> point = shared;
    Real dots[D::TAPS] = {};
    const Index end = point.channel >= 0 ? p.layer.group_channels : 0;
#pragma unroll 1
    for (Index c = threadIdx.x % LANES * PACK; c < end; c += LANES * PACK)
      take_pack(p, point, c, dots);
    if constexpr (HAS_GRADIENTS) {
      Real sample = weighted<-1>(point, dots),
           slopes[] = {weighted<0>(point, dots), weighted<1>(point, dots),
                       D::RANK > 2 ? weighted<2>(point, dots) : 0};
      __syncwarp();
      if (threadIdx.x % LANES) return;
      shared.mask = sample;
#pragma unroll
      for (int a = 0; a < D::RANK; ++a) shared.fractions[a] = slopes[a] * point.mask;
    }
  }

  // Over the whole team.
  template <int SLOPED>
  __device__ static Real weighted(const Point<D>& point, const Real (&dots)[D::TAPS]) {
    Real sum = 0;
#pragma unroll
    for (int tap = 0; tap < D::TAPS; ++tap)
      if (point.has(tap)) sum += tap_weight<D, SLOPED>(point.fractions, tap) * dots[tap];
    return sum_over_lanes(sum, LANES);
  }
};

// A thread's output, while it places points and stores their gradients.
template <class D> struct OwnOutput {
  using Index = typename D::Index;
  const ColumnParams<D>& p;
  Index row, first_slot;
  OutputPoint<D::RANK, Index> output;

  __device__ explicit OwnOutput(const ColumnParams<D>& p) : p(p), row(block_index<Index>()) {
    first_slot = p.parts.split(row) * p.slots;
    row = row * TILE_ROWS + threadIdx.x % TILE_ROWS;
    output = p.layer.output(row);
  }

  __device__ int place(int slot) const { return threadIdx.x % TILE_ROWS * p.slots + slot; }

  // Gives whether the output has that slot.
  __device__ bool find(int slot, Index& group, Index& element) const {
    group = first_slot + slot;
    element = p.layer.elements.split(group);
    return output.live && group < p.layer.groups.value;
  }

  __device__ SharedPoint<D> point(int slot) const {
    Index group, element;
    if (!find(slot, group, element)) return {{}, -1};
    return {PlacedPoint<D>(p.in, p.layer, output, group, element), group * p.layer.group_channels,
            p.layer.row_part(row, element)};
  }

  __device__ void store_gradients(int slot, const Point<D>& found) const {
    Index group, element;
    if (!find(slot, group, element)) return;
    const Index plane = group * p.layer.elements.value + element;
    if (p.dmask)
      p.dmask[p.dmask_strides.offset(output) + plane * p.dmask_strides.inner] =
          convert<typename D::Mask>(found.mask);
#pragma unroll
    for (int a = 0; a < D::RANK; ++a) {
      const Index at =
          p.doffset_strides.offset(output) + (plane * D::RANK + a) * p.doffset_strides.inner;
      if (p.doffset) p.doffset[at] = convert<typename D::Offset>(found.fractions[a]);
    }
  }
};

// As many as fit without spilling registers.
template <class D, bool HAS_GRADIENTS>
constexpr int RESIDENT_BLOCKS = D::IS_WIDE      ? 2
                                : D::RANK == 3  ? 3
                                : HAS_GRADIENTS ? 4
                                                : MAX_RESIDENT_BLOCKS;

template <class D, int LANES, int PACK, bool WRITES_COLUMNS, bool HAS_GRADIENTS>
__global__ void __launch_bounds__(MAX_THREADS, (RESIDENT_BLOCKS<D, HAS_GRADIENTS>))
    sample_columns(const ColumnParams<D> p) {
  constexpr int SLOTS_AT_ONCE = MAX_THREADS / TILE_ROWS;
  __shared__ SharedPoint<D> points[TILE_ROWS * MAX_SLOTS];
  if (is_spare_block<typename D::Index>(p.blocks)) return;
  const OwnOutput<D> own(p);
  const int slots = p.slots, count = TILE_ROWS * slots;
#pragma unroll 1
  for (int slot = threadIdx.x / TILE_ROWS; slot < slots; slot += SLOTS_AT_ONCE)
    points[own.place(slot)] = own.point(slot);
  __syncthreads();
#pragma unroll 1
  for (int first = threadIdx.x / WARP * (WARP / LANES); first < count;
       first += MAX_THREADS / LANES) {
    const int i = first + threadIdx.x % WARP / LANES;
    Team<D, LANES, PACK, WRITES_COLUMNS, HAS_GRADIENTS>::take_point(p, points[i]);
  }
  if constexpr (HAS_GRADIENTS) {
    __syncthreads();
#pragma unroll 1
    for (int slot = threadIdx.x / TILE_ROWS; slot < slots; slot += SLOTS_AT_ONCE)
      own.store_gradients(slot, points[own.place(slot)]);
  }
}
