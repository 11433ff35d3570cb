// dx for few points per image, with the same bits on every run.
//
// Blocks are (WARP, any). One warp takes all the points of one plane of dx, in order, and threads
// that meet at a pixel add to it in turns. dx is zeroed beforehand, and has an image for each of
// dy.
#include "sampling/sampler.cuh"

template <class S> struct TurnsParams {
  using Index = typename S::Index;
  const typename S::Value* dy;
  const typename S::Source::Stored* coordinates;
  typename S::Real* dx;
  Word<Index> planes, points;  // the second per plane
  Divisor<Index> channels, extent[S::RANK];
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, Index> dy_strides, dx_strides;
};

template <class Real, class Index>
__device__ inline void add_in_turns(Real* dx, Index offset, bool adds, Real value) {
  const uint32 rivals = __match_any_sync(WHOLE_WARP, adds ? offset : ~Index(threadIdx.x));
  const int own_turn = __popc(rivals & ((1u << threadIdx.x) - 1));
  for (int turn = 0; !__all_sync(WHOLE_WARP, own_turn < turn); ++turn) {
    if (adds && own_turn == turn) atomicAdd(dx + offset, value);
    __syncwarp();  // orders this turn's additions before the next
  }
}

template <class S, class W>
__global__ void __launch_bounds__(MAX_THREADS) splat_in_turns(const TurnsParams<S> p) {
  using Index = typename S::Index;
  Index image = block_index<Index>() * blockDim.y + threadIdx.y;
  if (image >= p.planes) return;
  const Index channel = p.channels.split(image);
  typename S::Source source(p.source);
  source.read(p.coordinates, image);

#pragma unroll 1
  for (Index first = 0; first < p.points; first += WARP) {
    const Index number = first + threadIdx.x;
    Site<S::RANK, Index> site = {image, {}, number < p.points};
    Index rest = lesser<Index>(number, p.points - 1);
#pragma unroll
    for (int a = S::RANK - 1; a >= 0; --a) site.at[a] = p.extent[a].split(rest);
    const auto dy = convert<typename S::Real>(
        load(p.dy + (p.dy_strides.offset(site) + channel * p.dy_strides.inner)));
    typename S::Position position[S::RANK];
    source.locate(site, position);
    Point<S, W> point;
    point.place(position, p.image);
    const Index corner = point.corner(image, p.dx_strides) + channel * p.dx_strides.inner;
#pragma unroll
    for (int k = 0; k < point.ALL_TAPS; ++k) {
      const auto tap = point.tap(k, p.dx_strides);
      add_in_turns(p.dx, corner + tap.offset, site.live && point.reads() && tap.inside,
                   tap.weight * dy);
    }
  }
}
