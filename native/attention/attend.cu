// The forward pass, and the gradients of the locations and weights.
//
// LANES neighbouring threads share one head of one query. Each places every LANES-th point, and
// passes it to the others, and all read their own channels of its taps.
#include "attention/points.cuh"
#include "common/values.cuh"

// A lane has ITEMS packs of each chunk of the channels. With ONE_CHUNK, that is exactly all of
// them. A block has THREADS threads and HEADS heads, which must divide the count of all heads.
// BLOCKS of them are to fit a multiprocessor.
template <int LANES_, int PACK_, int ITEMS_, bool ONE_CHUNK_, int HEADS_, int THREADS_, int BLOCKS_>
struct Team {
  static constexpr int LANES = LANES_, PACK = PACK_, ITEMS = ITEMS_, HEADS = HEADS_;
  static constexpr int THREADS = THREADS_, BLOCKS = BLOCKS_;
  static constexpr int CHUNK = LANES * PACK * ITEMS, COUNT = PACK * ITEMS;
  static constexpr bool ONE_CHUNK = ONE_CHUNK_;

  __device__ static int lane() { return threadIdx.x % LANES; }
  __device__ static int member(int lane) { return threadIdx.x % WARP / LANES * LANES + lane; }

  // Neighbouring teams start with different packs, and so with different banks of the L1 cache.
  __device__ static int channel(int item) {
    return ((item + threadIdx.x / LANES) % ITEMS * LANES + lane()) * PACK;
  }
};

template <class A> struct AttendParams {
  using Index = typename A::Index;
  Inputs<A> in;
  const typename A::Value* value;
  typename A::Value* y;              // or dy
  typename A::Location* dlocations;  // these two may be null
  typename A::Weight* dweights;
  Sizes<Index> sizes;
  Divisor<Index> tiles;
};

// A thread's view of its query.
template <class A, class T> struct Lane {
  using Index = typename A::Index;
  using Real = typename A::Real;
  using Value = typename A::Value;

  // Channels past the last one repeat the first.
  struct Taps {
    Pixels<const Value, Index> of_item[T::ITEMS];

    __device__ void read(Real (&to)[T::COUNT], Corners<Index> corners, int k) const {
#pragma unroll
      for (int i = 0; i < T::ITEMS; ++i) {
        Pack<Value, T::PACK> pack = {};
        if (corners.has(k)) pack = pack.load(of_item[i].at(corners.pixel(k)));
        unpack(to + i * T::PACK, pack);
      }
    }
  };

  const AttendParams<A>& p;
  const Query<Index> query = Query<Index>::template of<T::HEADS>(
      p.sizes, p.in.table, p.tiles, threadIdx.x / T::LANES, T::THREADS / T::LANES);

  __device__ Index channels() const { return T::ONE_CHUNK ? T::CHUNK : p.sizes.channels.value; }

  __device__ bool has(Index chunk, int item) const {
    return T::ONE_CHUNK || chunk + T::channel(item) < channels();
  }

  __device__ Value* own_y(Index chunk) const { return p.y + (query.row * channels() + chunk); }

  __device__ Taps taps(Index chunk) const {
    Taps taps;
#pragma unroll
    for (int i = 0; i < T::ITEMS; ++i) {
      const Index channel = has(chunk, i) ? chunk + T::channel(i) : 0;
      taps.of_item[i] = {p.value + (query.head_start + channel), p.sizes};
    }
    return taps;
  }

  __device__ void read_dy(Real (&to)[T::COUNT], Index chunk) const {
#pragma unroll
    for (int i = 0; i < T::ITEMS; ++i)
      load_or_zero<T::PACK>(to + i * T::PACK, own_y(chunk) + T::channel(i), has(chunk, i));
  }

  // Calls visit(point, as it is stored) for each of this lane's points, as the next one loads.
  template <class Visit> __device__ void for_own_points(Visit visit) const {
    StoredPoint<A> next(p.in, p.sizes, query.row, T::lane());
#pragma unroll 1
    for (Index first = 0; first < p.sizes.points.value; first += T::LANES) {
      const StoredPoint<A> stored = next;
      if (first + T::LANES < p.sizes.points.value)
        next = {p.in, p.sizes, query.row, first + T::LANES + T::lane()};
      visit(Point<A>(p.in, p.sizes, stored), stored);
    }
  }
};

template <class A, class T>
__global__ void __launch_bounds__(T::THREADS, T::BLOCKS) attend(const AttendParams<A> p) {
  using Real = typename A::Real;
  if (is_spare_block<typename A::Index>(p.sizes.blocks)) return;
  const Lane<A, T> lane{p};
#pragma unroll 1
  for (typename A::Index chunk = 0; chunk < lane.channels(); chunk += T::CHUNK) {
    const auto taps = lane.taps(chunk);
    Real sums[T::COUNT] = {};
    lane.for_own_points([&](const Point<A>& own, const StoredPoint<A>&) {
#pragma unroll
      for (int j = 0; j < T::LANES; ++j) {
        const auto shared = [&](Real x) { return __shfl_sync(WHOLE_WARP, x, T::member(j)); };
        const auto corners = own.corners.of_lane(T::member(j));
        const Real rows[2] = {shared(own.weight * own.down.weight(0)),
                              shared(own.weight * own.down.weight(1))};
        const Real fraction = shared(own.across.fraction);
#pragma unroll
        for (int k = 0; k < corners.COUNT; ++k) {
          Real values[T::COUNT];
          taps.read(values, corners, k);
          add_tap<false>(sums, rows[k / 2] * Linear::weight(k % 2, fraction), values);
        }
      }
    });
#pragma unroll
    for (int i = 0; i < T::ITEMS; ++i)
      if (lane.query.live && lane.has(chunk, i))
        store_sums<T::PACK>(lane.own_y(chunk) + T::channel(i), sums + i * T::PACK);
  }
}

// The dot product of dy with each of a point's taps. With ONE_CHUNK, `dy` is loaded already.
template <class A, class T, class Real, class Index>
__device__ inline void dot_taps(Real (&dots)[4], const Lane<A, T>& lane, Corners<Index> corners,
                                Real (&dy)[T::COUNT]) {
  clear(dots);
#pragma unroll 1
  for (Index chunk = 0; chunk < lane.channels(); chunk += T::CHUNK) {
    if (!T::ONE_CHUNK) lane.read_dy(dy, chunk);
    const auto taps = lane.taps(chunk);
#pragma unroll
    for (int k = 0; k < corners.COUNT; ++k) {
      Real values[T::COUNT];
      taps.read(values, corners, k);
#pragma unroll
      for (int i = 0; i < T::COUNT; ++i) dots[k] = multiply_add(dy[i], values[i], dots[k]);
    }
  }
#pragma unroll
  for (Real& dot : dots) dot = sum_over_lanes(dot, T::LANES);
}

template <class A, class Real, class Index>
__device__ inline void store_gradients(const AttendParams<A>& p, Index index, const Point<A>& point,
                                       const Real (&dots)[4]) {
  using Location = typename A::Location;
  Real sample = 0, across = 0, down = 0;
#pragma unroll
  for (int k = 0; k < point.corners.COUNT; ++k) {
    const Real dot = point.corners.has(k) ? dots[k] : 0;
    sample += point.down.weight(k / 2) * point.across.weight(k % 2) * dot;
    across += point.down.weight(k / 2) * point.across.slope(k % 2) * dot;
    down += point.down.slope(k / 2) * point.across.weight(k % 2) * dot;
  }
  const Location slopes[2] = {convert<Location>(across * point.weight * point.level.width),
                              convert<Location>(down * point.weight * point.level.height)};
  if (p.dlocations) Pack<Location, 2>::of(slopes).store(p.dlocations + 2 * index);
  if (p.dweights) p.dweights[index] = convert<typename A::Weight>(sample);
}

template <class A, class T>
__global__ void __launch_bounds__(T::THREADS, T::BLOCKS) point_gradients(const AttendParams<A> p) {
  using Real = typename A::Real;
  if (is_spare_block<typename A::Index>(p.sizes.blocks)) return;
  const Lane<A, T> lane{p};
  Real dy[T::COUNT];
  if (T::ONE_CHUNK) lane.read_dy(dy, 0);
  lane.for_own_points([&](const Point<A>& own, const StoredPoint<A>& stored) {
    Real own_dots[4] = {}, dots[4];
#pragma unroll
    for (int j = 0; j < T::LANES; ++j) {
      dot_taps(dots, lane, own.corners.of_lane(T::member(j)), dy);
      if (j == T::lane()) assign(own_dots, dots);
    }
    if (lane.query.live && stored.live)
      store_gradients(p, lane.query.row * p.sizes.points.value + stored.number, own, own_dots);
  });
}
