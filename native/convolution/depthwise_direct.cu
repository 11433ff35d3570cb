// Depthwise convolution for any kernel, stride, dilation, channel multiplier and strides.
//
// One thread per element of the result, in the order of its memory. No array is empty.
#include "convolution/convolution.cuh"

template <class T, class Index> struct DirectParams {
  ConvParams<T, Index> conv;
  Divisor<Index> coarse_per_group, fine_per_group;  // one of them is 1
  Divisor<Index> inner_channels, outer_channels;    // the result's: one is its count, the other 1
  Divisor<Index> extent[3];                         // of the result, or of the weight
  Divisor<Index> coarse_extent[3];                  // the rest is for correlate_direct
  Divisor<Index> inner_parts, outer_parts;
  Param<Index> coarse_pixels;

  // Splits a thread's number into the result's channel and pixel.
  __device__ Index locate(Index thread, OutputPoint<3, Index>& pixel) const {
    const Index inner = inner_channels.split(thread);
#pragma unroll
    for (int a = WIDTH; a >= DEPTH; --a) pixel.at[a] = extent[a].split(thread);
    const Index outer = outer_channels.split(thread);
    pixel.image = thread;
    return inner + outer;
  }
};

// Calls visit(offset in the other array, offset in the weight) for each tap of a fine or coarse
// pixel.
template <bool FROM_FINE, int AXIS = DEPTH, class T, class Index, class Visit>
__device__ inline void for_each_tap(const ConvParams<T, Index>& p,
                                    const OutputPoint<3, Index>& pixel, Index offset,
                                    Index weight_offset, Visit visit) {
  if constexpr (AXIS > WIDTH) {
    visit(offset, weight_offset);
  } else {
    const auto& axis = p.axes[AXIS];
    const Index step = (FROM_FINE ? p.coarse_strides : p.fine_strides).axis[AXIS];
    Index first = 0, skip = 1;
    if (FROM_FINE && axis.dilation == 1) {  // only every stride-th tap can land on a coarse pixel
      Index padded = pixel.at[AXIS] + axis.low;
      first = axis.stride.split(padded);
      skip = axis.stride.value;
    }
#pragma unroll 1
    for (Index tap = first; tap < axis.kernel; tap += skip) {
      Index at;
      if constexpr (FROM_FINE) {
        at = pixel.at[AXIS] + axis.low - tap * axis.dilation;
        if (at < 0 || axis.stride.split(at) != 0 || at >= axis.coarse) continue;
      } else {
        at = pixel.at[AXIS] * axis.stride.value + tap * axis.dilation - axis.low;
        if (!is_index(at, axis.fine.value)) continue;
      }
      for_each_tap<FROM_FINE, AXIS + 1>(p, pixel, offset + at * step,
                                        weight_offset + tap * p.weight_strides.axis[AXIS], visit);
    }
  }
}

template <class T, class Index, bool EXPANDS>
__global__ void __launch_bounds__(MAX_THREADS, 1) convolve_direct(const DirectParams<T, Index> d) {
  const auto& p = d.conv;
  if (global_thread<Index>() >= p.threads) return;
  OutputPoint<3, Index> pixel;
  const Index channel = d.locate(global_thread<Index>(), pixel);
  Index group = channel;
  const Index member = (EXPANDS ? d.fine_per_group : d.coarse_per_group).split(group);
  const Index others = (EXPANDS ? d.coarse_per_group : d.fine_per_group).value;
  const T* source = EXPANDS ? p.coarse : p.fine;
  const auto& from = EXPANDS ? p.coarse_strides : p.fine_strides;
  const auto& to = EXPANDS ? p.fine_strides : p.coarse_strides;

  Sum<T> sum;
  load_or_zero<1>(&sum, p.bias + (p.bias ? channel : 0), p.bias);
  for (Index other = 0; other < others; ++other) {
    const Index source_channel = group * others + other;
    const Index weight_offset = (EXPANDS ? source_channel : channel) * p.weight_strides.image +
                                (EXPANDS ? member : other) * p.weight_strides.inner;
    for_each_tap<EXPANDS>(p, pixel, pixel.image * from.image + source_channel * from.inner,
                          weight_offset, [&](Index at, Index weight_at) {
                            sum = multiply_add(convert<Sum<T>>(load(source + at)),
                                               convert<Sum<T>>(load(p.weight + weight_at)), sum);
                          });
  }
  store_sums<1>((EXPANDS ? p.fine : p.coarse) + (to.offset(pixel) + channel * to.inner), &sum);
}

// A thread sums one weight's products over every `parts`-th coarse pixel, into its own partial sum.
// Either parts or channels vary fastest, whichever the images have innermost.
template <class T, class Index>
__global__ void __launch_bounds__(MAX_THREADS, 1) correlate_direct(const DirectParams<T, Index> d) {
  const auto& p = d.conv;
  Index thread = global_thread<Index>();
  if (thread >= p.threads) return;
  OutputPoint<3, Index> tap;
  Index part = d.inner_parts.split(thread);
  Index coarse_channel = d.locate(thread, tap);
  part += tap.image;
  const Index member = d.fine_per_group.split(coarse_channel);
  Index group = coarse_channel;
  d.coarse_per_group.split(group);
  const T* coarse = p.coarse + coarse_channel * p.coarse_strides.inner;
  const T* fine = p.fine + (group * d.fine_per_group.value + member) * p.fine_strides.inner;

  Sum<T> sum = 0;
  for (int64 i = part; i < d.coarse_pixels; i += d.inner_parts.value * d.outer_parts.value) {
    OutputPoint<3, Index> pixel = {Index(i)}, fine_pixel;
    bool inside = true;
#pragma unroll
    for (int a = WIDTH; a >= DEPTH; --a) {
      const auto& axis = p.axes[a];
      pixel.at[a] = d.coarse_extent[a].split(pixel.image);
      fine_pixel.at[a] = pixel.at[a] * axis.stride.value + tap.at[a] * axis.dilation - axis.low;
      inside &= is_index(fine_pixel.at[a], axis.fine.value);
    }
    fine_pixel.image = pixel.image;
    if (inside)
      sum = multiply_add(convert<Sum<T>>(load(coarse + p.coarse_strides.offset(pixel))),
                         convert<Sum<T>>(load(fine + p.fine_strides.offset(fine_pixel))), sum);
  }
  p.partial_sums[global_thread<Index>()] = sum;
}
