// The parameters of the kernels that sum the sampler's dx with atomics. dx is zeroed beforehand.
// x is read only for the source's gradient, and never in nearest mode. No array is empty.
#pragma once
#include "sampling/copies.cuh"
#include "sampling/sampler.cuh"

template <class S> struct BackwardParams {
  const typename S::Value* dy;
  const typename S::Value* x;
  const typename S::Source::Stored* coordinates;
  typename S::Real* dx;
  void* dsource;
  Tiling<S::RANK, typename S::Index> tiling;
  typename S::Source::Params source;
  Image<S> image;
  Strides<S::RANK, typename S::Index> dy_strides, dx_strides;
  Copies<typename S::Index> dx_copies;
  typename S::Source::GradientParams gradient;
};
