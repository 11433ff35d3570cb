// Filters each source row along its columns as it is read, and then down the band. It suits
// enlarging, where the source has fewer rows, and pixels with many channels. See bands.cuh.
#include "resize/rows.cuh"

// A thread writes ITEMS packs of each row, a block's width apart. Those past the tile's end are
// found as the tile's first, and not stored.
template <int PACK, class Band> __device__ auto first_of_pack(const Band& band, int item) {
  return band.first_element + int32(item * blockDim.x + threadIdx.x) * PACK;
}

template <int PACK, class Band> __device__ auto live_element(const Band& band, int item) {
  const auto element = first_of_pack<PACK>(band, item);
  return element < band.end_element ? element : band.first_element;
}

// Adds the taps of RUN neighbouring elements that share their weights.
template <bool SKIPS_ZEROS, class Source, class Real, int RUN, int TAPS>
__device__ inline void add_run(const Pack<Source, RUN> (&packs)[TAPS], const Real (&weights)[TAPS],
                               Sum<Source> scale, Real (&sums)[RUN]) {
#pragma unroll
  for (int k = 0; k < TAPS; ++k) {
    Real values[RUN];
    unpack(values, packs[k]);
    add_tap<SKIPS_ZEROS>(sums, scale * weights[k], values);
  }
}

// For pixels with at most TAPS taps, whose offsets and weights stay in registers. RUN neighbouring
// elements belong to one pixel, and are loaded together.
// STEP is that between pixels, which saves an address for each tap, or 0 if it is only known at run
// time. Only with 0 may the row have fewer pixels than TAPS.
template <int TAPS, int RUN, int STEP> struct FewTaps {
  template <class Source, class Index, int PACK, int ITEMS, bool IS_LONG> struct Reader {
    using Real = Sum<Source>;
    using From = Place<const Source, Index>;
    static constexpr int COUNT = PACK * ITEMS, RUNS = COUNT / RUN;
    struct Fetched {
      Pack<Source, RUN> packs[RUNS][TAPS];
    };
    Index offsets[RUNS], tap_offsets[TAPS];
    Real weights[RUNS][TAPS];

    // Near the end of the row the taps move back, and so do their weights.
    template <class Band> __device__ explicit Reader(const Band& band) {
      const auto& p = band.p;
      const Table<Real, PACK / RUN> table(p.tables, p.column_table);
#pragma unroll
      for (int k = 0; k < TAPS; ++k)
        tap_offsets[k] = lesser<int32>(k, p.source_pixels - 1) * p.source_steps.pixel;
#pragma unroll
      for (int r = 0; r < RUNS; ++r) {
        Index pixel = live_element<PACK>(band, r * RUN / PACK) + r * RUN % PACK;
        const Index in_pixel = p.split(pixel, p.source_steps);
        const int32 first = table.span(pixel).first;
        const int32 moved = lesser(first, greater(p.source_pixels - TAPS, 0));
        offsets[r] = moved * p.source_steps.pixel + in_pixel;
        table.read(weights[r], pixel);
#pragma unroll
        for (int places = 1; places < TAPS; ++places)
          if (places <= first - moved) shift_back(weights[r]);
      }
    }

    __device__ static void shift_back(Real (&own)[TAPS]) {
#pragma unroll
      for (int k = TAPS - 1; k >= 0; --k) own[k] = k ? own[k - 1] : 0;
    }

    __device__ const Source* tap(From row, int r, int k) const {
      return STEP ? (row + offsets[r]).address() + k * STEP
                  : (row + tap_offsets[k] + offsets[r]).address();
    }

    __device__ void prefetch_row(From row) const {
      prefetch(tap(row, 0, 0));
      prefetch(tap(row, RUNS - 1, TAPS - 1));
    }

    __device__ Fetched fetch(From row) const {
      Fetched fetched;
#pragma unroll
      for (int k = 0; k < TAPS; ++k)
#pragma unroll
        for (int r = 0; r < RUNS; ++r)
          fetched.packs[r][k] = Pack<Source, RUN>::load(tap(row, r, k));
      return fetched;
    }

    // Where each value has its own weights, it costs less to look for a NaN afterwards, and try
    // again, than to skip the zero weights every time.
    __device__ void finish(const Fetched& fetched, Real (&sums)[COUNT]) const {
      sum_runs<MAY_BE_NAN<Source> && RUNS == 1>(fetched, sums);
      if (MAY_BE_NAN<Source> && RUNS > 1 && has_nan(sums)) sum_runs<true>(fetched, sums);
    }

    template <bool SKIPS_ZEROS>
    __device__ void sum_runs(const Fetched& fetched, Real (&sums)[COUNT]) const {
#pragma unroll
      for (int r = 0; r < RUNS; ++r) {
        Real own[RUN] = {};
        add_run<SKIPS_ZEROS>(fetched.packs[r], weights[r], 1, own);
#pragma unroll
        for (int i = 0; i < RUN; ++i) sums[r * RUN + i] = own[i];
      }
    }

    // The scale goes into whichever are fewer: the weights or the values.
    __device__ void add(const Fetched& fetched, Real scale, Real (&sums)[COUNT]) const {
      if constexpr (RUNS == 1) {
        add_run<MAY_BE_NAN<Source>>(fetched.packs[0], weights[0], scale, sums);
      } else {
        Real values[COUNT];
        finish(fetched, values);
        add_tap<MAY_BE_NAN<Source>>(sums, scale, values);
      }
    }
  };
};

// For any number of taps, a group at a time. A thread has one pack of one pixel's channels.
struct ManyTaps {
  template <class Source, class Index, int PACK, int ITEMS, bool IS_LONG> struct Reader {
    static_assert(ITEMS == 1);
    using Real = Sum<Source>;
    using From = Place<const Source, Index>;
    static constexpr int COUNT = PACK;
    using Fetched = From;
    Table<Real> table;
    Index pixel, offset, step;
    int32 taps;

    template <class Band>
    __device__ explicit Reader(const Band& band)
        : table(band.table(band.p.column_table)),
          pixel(live_element<PACK>(band, 0)),
          step(band.p.source_steps.pixel) {
      const Index in_pixel = band.p.split(pixel, band.p.source_steps);
      const Span<int32> span = table.span(pixel);
      taps = span.count, offset = (taps ? span.first * step : 0) + in_pixel;
    }

    // Its loads are enough to keep memory busy.
    __device__ void prefetch_row(From row) const {}

    __device__ Fetched fetch(From row) const { return row + offset; }

    __device__ void finish(From first, Real (&sums)[COUNT]) const {
      clear(sums);
      add(first, 1, sums);
    }

    __device__ void add(From first, Real scale, Real (&sums)[COUNT]) const {
      constexpr int AT_ONCE = GROUP<Real>;
      Totals<Real, COUNT, IS_LONG> totals;
#pragma unroll 1
      for (int32 g = 0; g * AT_ONCE < taps; ++g) {
        Pack<Source, PACK> packs[AT_ONCE];
        Real weights[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k)
          packs[k] = Pack<Source, PACK>::load(
              (first + lesser(g * AT_ONCE + k, taps - 1) * step).address());
        table.read(weights, pixel, g * AT_ONCE);
        add_run<MAY_BE_NAN<Source>>(packs, weights, scale, sums);
        totals.template carry_if_due<AT_ONCE>(sums, g * AT_ONCE);
      }
      totals.finish(sums);
    }
  };
};

template <class Source, class Target, class Index, class OwnSums, int SLICES, class Rows,
          class Columns, int PACK, int ITEMS, int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS)
    filter_direct(const BandParams<Source, Target, Index> p) {
  using OwnBand = Band<Source, Target, Index, OwnSums, (SLICES > 0)>;
  using OfSlice = typename Columns::template Reader<Source, Index, PACK, ITEMS, OwnSums::ARE_LONG>;
  using Reader = typename ReaderOf<OwnBand, OfSlice, SLICES>::type;
  if (is_spare_block<Index>(p.blocks)) return;
  const OwnBand band(p);
  if (!band.live || first_of_pack<PACK>(band, 0) >= band.end_element) return;
  const Reader reader(band);
  typename Rows::template Walk<OwnBand, Reader> rows{band, reader};
  Index offsets[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i)
    offsets[i] = p.offset(live_element<PACK>(band, i), p.target_steps);

#pragma unroll 1
  for (int32 row = band.first_row; row < band.end_row; ++row) {
    Sum<Source> sums[PACK * ITEMS];
    rows.next_results(row, sums);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i)
      if (i == 0 || first_of_pack<PACK>(band, i) < band.end_element)
        store_rounded<PACK>((band.target_row(row) + offsets[i]).address(), sums + i * PACK);
  }
}
