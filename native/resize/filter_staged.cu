// Filters down the band first, into shared memory, and then along the columns from there. It suits
// shrinking, where the target has fewer rows. See bands.cuh.
//
// A tile is whole pixels of the target. Their taps must fit the threads of one layer, which each
// take ITEMS packs of the source row, a block's width apart.
#include "resize/rows.cuh"

constexpr int STAGED_ROWS = 4;
constexpr int BANKS = 32;

// A gap after every BANKS values spreads any stride that is a power of two over all the banks.
__device__ constexpr uint32 padded(uint32 column) { return column + column / BANKS; }

// The first element of a source row that the tile reads, rounded down to a pack.
template <int PACK, class Band> __device__ auto first_source_element(const Band& band) {
  const auto& p = band.p;
  const int32 tap = band.table(p.column_table).span(p.pixel_of(band.first_element)).first;
  return lesser(tap, p.source_pixels - 1) * p.channels.value / PACK * PACK;
}

// A thread's own elements of a source row. Those past the tile's end repeat its first.
template <class Source, class Index, int PACK, int ITEMS> struct PlainReader {
  static constexpr int COUNT = PACK * ITEMS;
  struct Fetched {
    Pack<Source, PACK> packs[ITEMS];
  };
  Index offsets[ITEMS];
  Index spread;  // the threads' offsets are evenly spread over the tile, so one prefetch covers it

  __device__ static uint32 column(int item) { return (item * blockDim.x + threadIdx.x) * PACK; }

  template <class Band> __device__ explicit PlainReader(const Band& band) {
    const auto& p = band.p;
    const Index first = first_source_element<PACK>(band);
    const Index end =
        band.table(p.column_table).end(p.pixel_of(band.end_element - 1)) * p.channels.value;
    const auto offset_of = [&](Index column) {
      return p.offset(first + column < end ? first + column : first, p.source_steps);
    };
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) offsets[i] = offset_of(column(i));
    spread = ITEMS == 1 ? offsets[0] : offset_of(threadIdx.x * COUNT);
  }

  __device__ void prefetch_row(Place<const Source, Index> row) const {
    prefetch((row + spread).address());
  }

  __device__ Fetched fetch(Place<const Source, Index> row) const {
    Fetched fetched;
#pragma unroll
    for (int i = 0; i < ITEMS; ++i)
      fetched.packs[i] = Pack<Source, PACK>::load((row + offsets[i]).address());
    return fetched;
  }

  __device__ void finish(const Fetched& fetched, Sum<Source> (&values)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) unpack(values + i * PACK, fetched.packs[i]);
  }

  __device__ void add(const Fetched& fetched, Sum<Source> scale, Sum<Source> (&sums)[COUNT]) const {
    Sum<Source> values[COUNT];
    finish(fetched, values);
    add_tap<MAY_BE_NAN<Source>>(sums, scale, values);
  }
};

// Sums one element of the target in all the staged rows, which share its weights. `column` is that
// of its first tap.
template <bool IS_LONG, class Real, int ROWS, int WIDTH>
__device__ void sum_columns(Real (&sums)[ROWS], const Real (&staged)[ROWS][WIDTH],
                            const Table<Real>& table, int32 pixel, int32 taps, uint32 column,
                            uint32 channels) {
  Totals<Real, ROWS, IS_LONG> totals;
#pragma unroll 1
  for (int32 g = 0; g * GROUP<Real> < taps; ++g) {
    Real weights[GROUP<Real>];
    table.read(weights, pixel, g * GROUP<Real>);
#pragma unroll
    for (int k = 0; k < GROUP<Real>; ++k, column += channels) {
      const uint32 place = lesser<uint32>(padded(column), WIDTH - 1);
#pragma unroll
      for (int r = 0; r < ROWS; ++r)
        sums[r] = add_unless_zero(weights[k], staged[r][place], sums[r]);
    }
    totals.template carry_if_due<GROUP<Real>>(sums, g * GROUP<Real>);
  }
  totals.finish(sums);
}

template <class Source, class Target, class Index, class OwnSums, int SLICES, class Rows, int PACK,
          int ITEMS, int BLOCKS>
__global__ void __launch_bounds__(MAX_THREADS, BLOCKS)
    filter_staged(const BandParams<Source, Target, Index> p) {
  using Real = Sum<Source>;
  using OwnBand = Band<Source, Target, Index, OwnSums, (SLICES > 0)>;
  using OfSlice = PlainReader<Source, Index, PACK, ITEMS>;
  using Reader = typename ReaderOf<OwnBand, OfSlice, SLICES>::type;
  __shared__ Real staged[STAGED_ROWS][padded(MAX_THREADS * Reader::COUNT)];
  if (is_spare_block<Index>(p.blocks)) return;
  const OwnBand band(p);
  const Reader reader(band);
  typename Rows::template Walk<OwnBand, Reader> rows{band, reader};
  const uint32 layer_start = threadIdx.y * blockDim.x * Reader::COUNT;
  const Table<Real> table = band.table(p.column_table);
  const Index first_element = first_source_element<PACK>(band);

#pragma unroll 1
  for (int32 first_row = band.first_row; first_row < band.end_row; first_row += STAGED_ROWS) {
    const int32 count = lesser(STAGED_ROWS, band.end_row - first_row);
#pragma unroll 1
    for (int32 r = 0; r < count; ++r) {
      Real values[Reader::COUNT];
      rows.next(first_row + r, values);
      if (r == 0) __syncthreads();  // until the previous rows have been summed
#pragma unroll
      for (int i = 0; i < Reader::COUNT; ++i)
        staged[r][padded(layer_start + OfSlice::column(i / PACK)) + i % PACK] = values[i];
    }
    __syncthreads();
    if (!band.live) continue;
#pragma unroll 1
    for (Index e = band.first_element + threadIdx.x; e < band.end_element; e += blockDim.x) {
      Index pixel = e;
      const Index channel = p.channels.split(pixel);
      const Span<int32> span = table.span(pixel);
      const uint32 column = layer_start + (span.first * p.channels.value + channel - first_element);
      Real sums[STAGED_ROWS] = {};
      sum_columns<OwnSums::ARE_LONG>(sums, staged, table, pixel, span.count, column,
                                     p.channels.value);
      band.restore(sums);
      const auto to = band.target_row(first_row) + p.offset(e, p.target_steps);
#pragma unroll
      for (int r = 0; r < STAGED_ROWS; ++r)
        if (r < count) store_rounded<1>((to + r * p.target_steps.row).address(), sums + r);
    }
  }
}
