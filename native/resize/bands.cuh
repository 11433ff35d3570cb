// What the two kernels that walk down an image share.
//
// They see an array as layers of rows. A row is a run of pixels, and each pixel has `channels`
// elements: 1 in a planar image, whose channels are then layers too. So are a volume's slices.
//
// A block takes a tile of the columns and a band of the target's rows, in blockDim.y layers.
// threadIdx.x runs along the row. Each thread walks down its own columns, and reads each source row
// once.
#pragma once
#include "common/headroom.cuh"
#include "common/long_sums.cuh"
#include "common/tiling.cuh"
#include "common/values.cuh"
#include "resize/table.cuh"

template <class Index> struct Steps {
  Param<Index> image, plane, slice, row, pixel, channel;
};

template <class Source, class Target, class Index> struct BandParams {
  const Source* source;
  Target* target;
  const char* tables;
  Param<Index> blocks, layers;
  Divisor<Index> tiles, bands, slices, planes, channels;
  Param<Index> tile_width, width;  // in elements of the target
  Param<int32> band_rows, target_rows, source_rows, source_pixels;
  Param<int32> prefetch_rows;  // how far down to prefetch, or 0
  Headroom<Sum<Source>> headroom;
  Steps<Index> source_steps, target_steps;
  TablePlace slice_table, row_table, column_table;
  TablePlace opposite_row_table;  // from each source row to its targets, for RowScatter

  // From an element's index in its row to its pixel, and to its offset within that.
  __device__ Index split(Index& element, const Steps<Index>& steps) const {
    return channels.split(element) * steps.channel;
  }

  __device__ Index pixel_of(Index element) const {
    channels.split(element);
    return element;
  }

  __device__ Index offset(Index element, const Steps<Index>& steps) const {
    const Index in_pixel = split(element, steps);
    return element * steps.pixel + in_pixel;
  }
};

// What the sums need beyond plain additions: headroom.cuh, and long_sums.cuh on every axis.
template <bool HAS_HEADROOM_, bool ARE_LONG_> struct Sums {
  static constexpr bool HAS_HEADROOM = HAS_HEADROOM_, ARE_LONG = ARE_LONG_;
};

// A thread's layer, and its block's part of that.
template <class Source, class Target, class Index, class OwnSums, bool FILTERS_SLICES> struct Band {
  using Real = Sum<Source>;
  static constexpr bool HAS_HEADROOM = OwnSums::HAS_HEADROOM;
  template <int N> using TotalsOf = Totals<Real, N, OwnSums::ARE_LONG>;
  using Element = Source;
  using From = Place<const Source, Index>;
  const BandParams<Source, Target, Index>& p;
  From source;
  Place<Target, Index> target;
  Index first_element, end_element;
  int32 first_row, end_row, slice;
  Span<int32> source_slices;
  bool live;  // a layer past the last one repeats it

  __device__ explicit Band(const BandParams<Source, Target, Index>& p) : p(p) {
    Index rest = block_index<Index>();
    first_element = p.tiles.split(rest) * p.tile_width;
    end_element = first_element + lesser<Index>(p.tile_width, p.width - first_element);
    first_row = p.bands.split(rest) * p.band_rows;
    end_row = first_row + lesser<int32>(p.band_rows, p.target_rows - first_row);
    const Index layer = rest * blockDim.y + threadIdx.y;
    live = layer < p.layers;
    rest = lesser<Index>(layer, p.layers - 1);
    slice = p.slices.split(rest);
    const Index plane = p.planes.split(rest);
    source_slices = FILTERS_SLICES ? table(p.slice_table).span(slice) : Span<int32>{slice, 1};
    const auto start = [&](const Steps<Index>& steps, int32 slice) {
      return rest * steps.image + plane * steps.plane + slice * steps.slice;
    };
    source = {p.source, start(p.source_steps, source_slices.first)};
    target = {p.target, start(p.target_steps, slice)};
  }

  __device__ Table<Real> table(const TablePlace& place) const { return {p.tables, place}; }

  __device__ Place<Target, Index> target_row(int32 row) const {
    return target + row * p.target_steps.row;
  }

  __device__ From source_row(int32 row) const { return source + row * p.source_steps.row; }

  // Makes finished sums into results.
  template <int N> __device__ void restore(Real (&sums)[N]) const {
    if constexpr (HAS_HEADROOM) p.headroom.template restore<Target>(sums);
  }
};

// A Reader has the thread's COUNT values of any source row. `fetch` starts their loads. `finish`
// gives the values, and `add` adds a multiple of them to sums.
//
// This one sums a volume's slices from another, with the loads of AT_ONCE slices in flight.
template <class Band, class Inner, int AT_ONCE> struct SliceReader {
  using Real = typename Band::Real;
  using From = typename Band::From;
  using Fetched = From;
  static constexpr int COUNT = Inner::COUNT;
  const Band& band;
  const Inner inner;

  __device__ explicit SliceReader(const Band& band) : band(band), inner(band) {}

  // The neighbouring layers see to the outer slices.
  __device__ void prefetch_row(From row) const {
    const int32 count = band.source_slices.count;
#pragma unroll 1
    for (int32 k = count / 4; k < count - count / 4; ++k)
      inner.prefetch_row(row + k * band.p.source_steps.slice);
  }

  __device__ From fetch(From row) const { return row; }

  __device__ void finish(From row, Real (&sums)[COUNT]) const {
    const int32 count = band.source_slices.count;
    typename Band::template TotalsOf<COUNT> totals;
    clear(sums);
#pragma unroll 1
    for (int32 first = 0; first < count; first += AT_ONCE) {
      typename Inner::Fetched fetched[AT_ONCE];
      Real weights[AT_ONCE];
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k)
        fetched[k] = inner.fetch(row + lesser(first + k, count - 1) * band.p.source_steps.slice);
      band.table(band.p.slice_table).read(weights, band.slice, first);
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) inner.add(fetched[k], weights[k], sums);
      totals.template carry_if_due<AT_ONCE>(sums, first);
    }
    totals.finish(sums);
  }
};

// SLICES is 0 where they are not filtered.
template <class Band, class Inner, int SLICES> struct ReaderOf {
  using type = SliceReader<Band, Inner, SLICES>;
};
template <class Band, class Inner> struct ReaderOf<Band, Inner, 0> {
  using type = Inner;
};
