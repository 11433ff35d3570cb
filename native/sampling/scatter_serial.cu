// dx for few points per image, with the same bits on every run.
//
// Blocks are (WARP, any). One warp takes all the points of one plane of dx, in order, and threads
// that meet at a pixel add to it in the order of their lanes. dx is zeroed beforehand, and has an
// image for each of dy.
#include "sampling/sampler.cuh"

template <class S> struct SerialParams {
  using Index = typename S::Index;
  const typename S::Value* dy;
  const typename S::Source::Stored* coordinates;
  typename S::Real* dx;
  Param<Index> planes, points;  // the second per plane
  Divisor<Index> channels, extent[S::RANK];
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, Index> dy_strides, dx_strides;
};

template <class Real, class Index>
__device__ inline void add_in_lane_order(Real* dx, Index offset, bool adds, Real value) {
  const uint32 rivals = __match_any_sync(WHOLE_WARP, adds ? offset : ~Index(threadIdx.x));
  const int own_round = __popc(rivals & ((1u << threadIdx.x) - 1));
  for (int round = 0; !__all_sync(WHOLE_WARP, own_round < round); ++round) {
    if (adds && own_round == round) atomicAdd(dx + offset, value);
    __syncwarp();  // orders this round's additions before the next
  }
}

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS) scatter_serial(const SerialParams<S> p) {
  using Index = typename S::Index;
  Index image = block_index<Index>() * blockDim.y + threadIdx.y;
  if (image >= p.planes) return;
  const Index channel = p.channels.split(image);
  typename S::Source source(p.source);
  source.read(p.coordinates, image);

#pragma unroll 1
  for (Index first = 0; first < p.points; first += WARP) {
    const Index number = first + threadIdx.x;
    OutputPoint<S::RANK, Index> output = {image, {}, number < p.points};
    Index rest = lesser<Index>(number, p.points - 1);
#pragma unroll
    for (int a = S::RANK - 1; a >= 0; --a) output.at[a] = p.extent[a].split(rest);
    const auto dy = convert<typename S::Real>(
        load(p.dy + (p.dy_strides.offset(output) + channel * p.dy_strides.inner)));
    typename S::Position position[S::RANK];
    source.locate(output, position);
    Point<S, W> point;
    point.place(position, p.image);
    const Index corner = point.corner(image, p.dx_strides) + channel * p.dx_strides.inner;
#pragma unroll
    for (int k = 0; k < point.ALL_TAPS; ++k) {
      const auto tap = point.tap(k, p.dx_strides);
      add_in_lane_order(p.dx, corner + tap.offset, output.live && point.reads() && tap.inside,
                        tap.weight * dy);
    }
  }
}
