// The two ways to filter down a band. Each gives the target's rows in turn: as sums from `next`, or
// without their headroom from `next_results`, for a kernel that sums the rows last.
#pragma once
#include "resize/bands.cuh"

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

    // Loads the rows that the target reads, and its weights.
    __device__ void move_to(int32 target, Real (&weights)[TAPS]) {
      const Table<Real> table = band.table(band.p.row_table);
      const int32 first = table.span(target).first;
      table.read(weights, target);
#pragma unroll 1
      for (row = greater(row, first); row < first + TAPS; ++row) {
        shift_rows(held);
        reader.finish(fetch_row(band, reader, lesser(row, band.p.source_rows - 1)), held[TAPS - 1]);
      }
    }

    __device__ void next(int32 target, Real (&sums)[COUNT]) {
      Real weights[TAPS];
      move_to(target, weights);
      bool has_zero = false;
#pragma unroll
      for (int k = 0; k < TAPS; ++k) has_zero |= weights[k] == 0;
      if (has_zero && MAY_BE_NAN<Source>)
        sum_held<true>(sums, weights);
      else  // which saves an instruction for each value
        sum_held<false>(sums, weights);
    }

    // Nearly always, the weights can take the headroom back and no zero need be skipped.
    __device__ void next_results(int32 target, Real (&sums)[COUNT]) {
      if constexpr (!Band::HAS_HEADROOM) return next(target, sums);
      Real weights[TAPS], restoring[TAPS];
      move_to(target, weights);
#pragma unroll
      for (int k = 0; k < TAPS; ++k) restoring[k] = weights[k] * band.p.headroom.factor;
      sum_held<false>(sums, restoring);
      if (are_in_range(sums)) return;
      sum_held<true>(sums, weights);
      band.restore(sums);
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
    typename Band::template TotalsOf<COUNT> totals[TAPS];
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
        totals[0].finish(sums);
        shift_rows(held);
#pragma unroll
        for (int k = 1; k < TAPS; ++k) totals[k - 1] = totals[k];
        totals[TAPS - 1] = {};
      }
    }

    __device__ void next_results(int32 target, Real (&sums)[COUNT]) {
      next(target, sums);
      band.restore(sums);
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
#pragma unroll
      for (int k = 0; k < TAPS; ++k) totals[k].template carry_if_due<ROWS>(held[k], row);
    }
  };
};
