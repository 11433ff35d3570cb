// The cross-entropy's gradient for images whose cells are small, with no atomics.
//
// A thread has a whole cell as its patch, and keeps what its outputs need in registers while it
// goes through a chunk of the classes. For each class it sums their slopes towards the cell's
// corners. After a round of classes, the block adds up the four cells around each pixel in shared
// memory.
//
// A block is one row of threads that stands for a tile of cells. The images' rows of cells follow
// one another, and neighbouring tiles overlap by one cell. loss.cuh has the formula.
#include "segmentation/loss.cuh"

constexpr int ROUND = 4;  // classes between two barriers

template <class Index> struct CellTiles {
  Param<Index> blocks, all_rows;  // of cells, in the batch
  Divisor<Index> chunks, across, image_rows;
  Divisor<int32> width;
  Param<int32> height, chunk_classes;
  Param<int> has_classes_innermost;
};

template <class T, class Label, class Index>
using TileParams = SlopeParams<T, Label, Index, CellTiles<Index>>;

// The cell at one place of this block's tile.
template <class Index> struct Cell {
  Index image;
  int32 y, x, first_class;
  bool exists, has_pixel;  // the one at its low taps, if the tile has all the cells around that

  template <class Params> __device__ Cell(const Params& p, int32 place) {
    const CellTiles<Index>& tiles = p.schedule;
    const int32 column = tiles.width.split(place), row = place;
    Index tile = block_index<Index>();
    first_class = tiles.chunks.split(tile) * tiles.chunk_classes;
    x = tiles.across.split(tile) * (tiles.width.value - 1) + column;
    image = tile * (tiles.height - 1) + row;
    exists = row < tiles.height && image < tiles.all_rows && x <= p.axes[X].inputs;
    if (!exists) image = x = 0;
    y = tiles.image_rows.split(image);
    has_pixel = exists && row > 0 && column > 0 && y > 0;
  }
};

template <class T, class Index, int ROWS, int COLUMNS, bool IS_SMOOTHED> struct CellSlopes {
  using Real = Sum<T>;
  Patch<T, Index, 2, ROWS, COLUMNS> patch;
  Slopes<Real> outputs[ROWS][COLUMNS];
  Real upstream[2][2] = {};  // for smoothing: dy, spread to the corners

  template <class Params>
  __device__ CellSlopes(const Params& p, const Cell<Index>& cell)
      : patch(p, p.tables, p.scores, cell.image, 0,
              Run::within(p.axes[Y].cells(p.tables, cell.y, cell.y + 1), 0, cell.exists * ROWS),
              Run::within(p.axes[X].cells(p.tables, cell.x, cell.x + 1), 0, COLUMNS)) {
    const Real scale = p.inverse_divisor();
    Real dys[ROWS][COLUMNS];
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i) {
      const int r = i / COLUMNS, j = i % COLUMNS;
      const auto place = [&](const Strides<AXES, Index>& strides) {
        return patch.offset(strides, r * patch.has(r, j), j * patch.has(r, j));
      };
      const Slopes<Real> own(p, load(p.labels + place(p.label_strides)),
                             load(p.statistics + place(p.statistic_strides)),
                             load(p.dy + place(p.dy_strides)) * scale);
      if (patch.has(r, j)) outputs[r][j] = own;
      dys[r][j] = outputs[r][j].upstream;
    }
    if (IS_SMOOTHED) spread_to(upstream, dys);
  }

  // `smoothed` is e / C * w[c].
  __device__ void sum(Real (&sums)[2][2], int32 c, const Real (&values)[2][2],
                      Real smoothed) const {
    Real slopes[ROWS][COLUMNS];
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; ++i) {
      const int r = i % ROWS, j = i / ROWS;
      slopes[r][j] = outputs[r][j].at(c, patch.at(values, r, j));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      sums[i / 2][i % 2] = IS_SMOOTHED ? -smoothed * upstream[i / 2][i % 2] : 0;
    spread_to(sums, slopes);
  }

  __device__ void spread_to(Real (&sums)[2][2], const Real (&values)[ROWS][COLUMNS]) const {
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) {
      Real edges[2] = {};
#pragma unroll
      for (int r = 0; r < ROWS; ++r)
        spread(patch.row_taps.weights[r], values[r][j], edges[0], edges[1]);
#pragma unroll
      for (int y = 0; y < 2; ++y)
        spread(patch.column_taps.weights[j], edges[y], sums[y][0], sums[y][1]);
    }
  }
};

// The sums of one round: by corner, class and place. The padding spreads the classes over the
// banks.
constexpr int PITCH = MAX_THREADS + WARP / ROUND;
template <class Real> using CornerSums = Real[4][ROUND * PITCH];

// One of the ROUND results that a thread stores in each round. Neighbouring threads have neighbours
// in memory, so they differ in the class if the classes are innermost.
template <class Index> struct Result {
  int32 k, place;  // k is its class within the round, or too large if there is no such result
  Index offset;

  Result() = default;
  template <class Params> __device__ Result(const Params& p, int turn) {
    const int32 i = turn * MAX_THREADS + threadIdx.x;
    k = p.schedule.has_classes_innermost ? i % ROUND : turn;
    place = p.schedule.has_classes_innermost ? i / ROUND : threadIdx.x;
    const Cell<Index> cell(p, place);
    offset = offset_of(p.dscore_strides, cell.image, 0, cell.y - 1, cell.x - 1) +
             k * p.dscore_strides.inner;
    place += k * PITCH;
    if (!cell.has_pixel) k = ROUND, place = p.schedule.width.value + 1;
  }

  template <class Real> __device__ Real from(const CornerSums<Real>& sums, int32 width) const {
    const int32 above = place - width;
    return (sums[0][place] + sums[1][place - 1]) + (sums[2][above] + sums[3][above - 1]);
  }
};

template <class T, class Label, class Index, int ROWS, int COLUMNS, bool IS_SMOOTHED>
__global__ void __launch_bounds__(MAX_THREADS,
                                  SLOPE_BLOCKS<Index, IS_SMOOTHED> + (ROWS * COLUMNS <= 4))
    patch_slopes(const TileParams<T, Label, Index> p) {
  using Real = Sum<T>;
  constexpr int UNROLL = ROWS * COLUMNS <= 6 ? ROUND : 1;  // or it would spill registers
  __shared__ CornerSums<Real> shared[2];  // in turns, so one barrier a round is enough
  if (is_spare_block<Index>(p.schedule.blocks)) return;
  const Cell<Index> cell(p, threadIdx.x);
  const CellSlopes<T, Index, ROWS, COLUMNS, IS_SMOOTHED> slopes(p, cell);
  // Cell 0 lies before its low tap's pixel, as other cells lie before their high tap's.
  const int flipped = 2 * (cell.y == 0) + (cell.x == 0);
  Result<Index> results[ROUND];
#pragma unroll
  for (int turn = 0; turn < ROUND; ++turn) results[turn] = {p, turn};

  const int32 end = lesser<int32>(cell.first_class + p.schedule.chunk_classes, p.classes);
  Real values[2][2];
  slopes.patch.read(values, cell.first_class);
#pragma unroll 1
  for (int32 first = cell.first_class; first < end; first += ROUND) {
    CornerSums<Real>& own = shared[first / ROUND % 2];
    const int32 count = lesser(end - first, ROUND);
#pragma unroll UNROLL
    for (int k = 0; k < ROUND; ++k) {
      if (k == count) break;
      Real next[2][2], sums[2][2];
      slopes.patch.read(next, lesser(first + k + 1, end - 1));
      slopes.sum(sums, first + k, values, p.targets.on_all * weight_of(p.weights, first + k));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        own[i ^ flipped][k * PITCH + threadIdx.x] = sums[i / 2][i % 2];
        values[i / 2][i % 2] = next[i / 2][i % 2];
      }
    }
    __syncthreads();
    const Place<T, Index> plane = {p.dscores, first * p.dscore_strides.inner};
#pragma unroll
    for (const Result<Index>& result : results) {
      const T sum = convert<T>(result.from(own, p.schedule.width.value));
      if (result.k < count) *(plane + result.offset).address() = sum;
    }
  }
}
