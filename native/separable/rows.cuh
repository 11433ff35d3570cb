// The two ways to filter down a band. Each gives the target's rows in turn, from `next`.
#pragma once
#include "separable/bands.cuh"

template <class Band, class Reader>
__device__ inline auto fetch_row(const Band& band, const Reader& reader, int32 row) {
  const auto fetched = reader.fetch(band.source_row(row));
  const int32 ahead = row + band.p.prefetch_rows;
  if (band.p.prefetch_rows && ahead < band.p.source_rows)
    reader.prefetch_row(band.source_row(ahead));
  return fetched;
}

// For target rows that each read at most TAPS source rows, which it keeps in registers.
template <int TAPS> struct RowGather {
  template <class Band, class Reader> struct Walk {
    using Source = typename Band::Element;
    using Real = Sum<Source>;
    static constexpr int COUNT = Reader::COUNT;
    const Band& band;
    const Reader& reader;
    Real held[TAPS][COUNT] = {};
    int32 row = 0;  // the one after those held

    __device__ void next(int32 target, Real (&sums)[COUNT]) {
      const Table<Real> table = band.table(band.p.row_table);
      const int32 first = table.span(target).first;
      Real weights[TAPS];
      table.read(weights, target);
#pragma unroll 1
      for (row = greater(row, first); row < first + TAPS; ++row) {
        shift_rows(held);
        reader.finish(fetch_row(band, reader, lesser(row, band.p.source_rows - 1)), held[TAPS - 1]);
      }
      bool has_zero = false;
#pragma unroll
      for (int k = 0; k < TAPS; ++k) has_zero |= weights[k] == 0;
      if (has_zero && MAY_BE_NAN<Source>)
        sum_held<true>(sums, weights);
      else  // which saves an instruction for each value
        sum_held<false>(sums, weights);
    }

    template <bool SKIPS_ZEROS>
    __device__ void sum_held(Real (&sums)[COUNT], const Real (&weights)[TAPS]) const {
      clear(sums);
#pragma unroll
      for (int k = 0; k < TAPS; ++k) add_tap<SKIPS_ZEROS>(sums, weights[k], held[k]);
    }
  };
};

// For source rows that each add to at most TAPS target rows, whose sums it keeps in registers.
// It loads up to ROWS source rows at once.
template <int TAPS, int ROWS> struct RowScatter {
  template <class Band, class Reader> struct Walk {
    using Source = typename Band::Element;
    using Real = Sum<Source>;
    static constexpr int COUNT = Reader::COUNT;
    const Band& band;
    const Reader& reader;
    Real held[TAPS][COUNT] = {};
    int32 row = band.table(band.p.row_table).span(band.first_row).first;  // the next to add
    int32 oldest = greater(band.first_row - (TAPS - 1), 0);  // the target whose sums are held[0]

    // The rows that a target still lacks are those whose first target it is.
    __device__ void next(int32 target, Real (&sums)[COUNT]) {
#pragma unroll 1
      for (; oldest <= target; ++oldest) {
        const int32 end = band.table(band.p.row_table).end(oldest);
#pragma unroll 1
        for (; row < end; row = lesser(row + ROWS, end)) add_rows(end - row);
        assign(sums, held[0]);
        shift_rows(held);
      }
    }

    __device__ void add_rows(int32 count) {
      typename Reader::Fetched fetched[ROWS];
      Real weights[ROWS][TAPS], values[COUNT];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        if (r > 0 && r >= count) continue;
        fetched[r] = fetch_row(band, reader, row + r);
        band.table(band.p.opposite_row_table).read(weights[r], row + r);
      }
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        if (r > 0 && r >= count) break;
        reader.finish(fetched[r], values);
#pragma unroll
        for (int k = 0; k < TAPS; ++k) add_tap<MAY_BE_NAN<Source>>(held[k], weights[r][k], values);
      }
    }
  };
};
