// The points sorted by cell, so that each pixel of dx can gather the points that touch it.
//
// A point's cell is the pixel of its lowest tap inside, or on an axis that wraps, of its first. Its
// other taps are then among the next TAPS - 1 pixels. Cells are numbered as a dense array's pixels,
// and the points of cell i are entries starts[i] to starts[i + 1].
#pragma once
#include "common/sorting.cuh"
#include "sampling/sampler.cuh"

// For the second derivative: each point has a velocity, and its weights' rates of change take the
// place of its weights.
template <class S> struct Moving : S {
  static constexpr bool MOVES = true;
};

template <class S, bool = S::MOVES> struct Motion {};
template <class S> struct Motion<S, true> {
  typename S::Position velocity[S::RANK];  // in pixels
};

template <class S> struct alignas(16) Entry : Motion<S> {
  typename S::Position position[S::RANK];
  typename S::Index offset;  // in dy
};

template <class S, class W, class Index = typename S::Index>
__device__ inline Index cell_of(const Point<S, W>& point, Index image,
                                const Strides<S::RANK, Index>& cells) {
  OutputPoint<S::RANK, Index> cell = {image};
#pragma unroll
  for (int a = 0; a < S::RANK; ++a) {
    const auto& index = point.taps[a].index;
    cell.at[a] = greater<Index>(index[0], 0);
#pragma unroll
    for (int k = 1; k < S::TAPS; ++k)
      if (S::padding(a) == Padding::reflection) cell.at[a] = lesser(cell.at[a], index[k]);
  }
  return cells.offset(cell);
}

// Whether the entry touches the pixel, and with what weight. Several taps may fold onto one pixel.
template <class W, class S, class Real>
__device__ inline bool touches(const Entry<S>& entry,
                               const OutputPoint<S::RANK, typename S::Index>& pixel,
                               const Image<S>& image, Real& weight) {
  Point<S, W> point;
  point.place(entry.position, image);
  bool all = true;
  Real product = 1, rate = 0;
#pragma unroll
  for (int a = 0; a < S::RANK; ++a) {
    const auto& taps = point.taps[a];
    Real sum = 0, slope = 0;
    bool any = false;
#pragma unroll
    for (int k = 0; k < S::TAPS; ++k)
      if (taps.index[k] == pixel.at[a]) any = true, sum += taps.weight(k), slope += taps.slope(k);
    all &= any;
    if constexpr (S::MOVES)
      rate =
          rate * sum + (taps.gain == 0 ? 0 : product * slope * taps.gain * Real(entry.velocity[a]));
    product *= sum;
  }
  weight = S::MOVES ? rate : product;
  return all;
}

// The entries that may touch a pixel: a run for each row of cells, and two where the rows wrap.
template <class S> struct Run {
  using Index = typename S::Index;
  static constexpr int RANK = S::RANK, TAPS = S::TAPS, LAST = RANK - 1;
  static constexpr int PER_ROW = TAPS > 1 && S::padding(LAST) == Padding::wrap ? 2 : 1;
  static constexpr int COUNT = power(TAPS, LAST) * PER_ROW;
  Index begin = 0, end = 0;

  __device__ Run(int number, OutputPoint<RANK, Index> cell, const Image<S>& image,
                 const Strides<RANK, Index>& cells, const Index* starts) {
    bool exists = true;
    uint32 row = uint32(number) / PER_ROW;
#pragma unroll
    for (int a = 0; a < LAST; ++a, row /= TAPS) {
      const Index back = row % TAPS, size = image.axes[a].size;
      cell.at[a] -= back;
      if (S::padding(a) == Padding::wrap && cell.at[a] < 0 && back < size) cell.at[a] += size;
      exists &= cell.at[a] >= 0;
    }
    const Index at = cell.at[LAST], size = image.axes[LAST].size;
    const bool wrapped = number % PER_ROW != 0;
    const Index first =
        wrapped ? greater(at + 1 - TAPS + size, at + 1) : greater<Index>(at + 1 - TAPS, 0);
    const Index stop = wrapped ? size : at + 1;
    cell.at[LAST] = 0;
    if (exists && first < stop) {
      begin = load(starts + (cells.offset(cell) + first));
      end = load(starts + (cells.offset(cell) + stop));
    }
  }
};
