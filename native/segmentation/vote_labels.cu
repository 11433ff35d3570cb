// Gives each output the label with the greatest sum of weights among its taps.
//
// A strip is a run of slices by a run of rows in one column, so its outputs have the same taps. A
// thread walks down a band of strips, and fills each with one of its taps' labels. In a map of
// large regions that is mostly right. The block then shares out the strips whose taps differ, and
// votes.
#include "segmentation/axes.cuh"

// Sums this close are a tie, which rounding must not decide. reference.py has the same.
constexpr float TIE = 0x1p-20f;
constexpr int MAX_BAND = 16;  // strips

template <class Label, class Index> struct VoteParams {
  const Label* labels;
  const char* tables;
  Label* y;
  Tiling<AXES, Index> tiling;  // of runs of slices, bands, and columns
  Param<int32> band, row_runs;
  Axis axes[AXES];
  Strides<AXES, Index> label_strides, y_strides;
};

// A thread's column in one run of slices.
template <class Label, class Index, int RANK, int DEPTH, int ROWS> struct Column {
  static constexpr int TAPS = 2 * (RANK - 1);  // in one row of the labels
  const VoteParams<Label, Index>& p;
  Run slices;
  RunTaps<float, DEPTH> slice_taps;
  Taps<float> column_taps;
  Index taps[TAPS], top;  // offsets in row 0, of the labels and of the outputs

  __device__ Column(const VoteParams<Label, Index>& p, const OutputPoint<AXES, Index>& own)
      : p(p),
        slices(p.axes[Z].template run<DEPTH>(p.tables, own.at[Z])),
        slice_taps(p.axes[Z], p.tables, slices),
        column_taps(p.axes[X].template taps<float>(p.tables, own.at[X])),
        top(offset_of(p.y_strides, own.image, slices.first, 0, own.at[X])) {
#pragma unroll
    for (int k = 0; k < TAPS; ++k) {
      const int32 z = slice_taps.pixels[k / 2], x = column_taps.pixels[k % 2];
      taps[k] = offset_of(p.label_strides, own.image, z, 0, x);
    }
  }

  __device__ Run rows(int32 strip) const { return p.axes[Y].template run<ROWS>(p.tables, strip); }

  __device__ void read(Label (&to)[TAPS], int32 y) const {
#pragma unroll
    for (int k = 0; k < TAPS; ++k) to[k] = load(p.labels + (taps[k] + y * p.label_strides.axis[Y]));
  }

  __device__ void store(Run rows, int i, int r, Label label) const {
    const Index offset = top + i * p.y_strides.axis[Z] + (rows.first + r) * p.y_strides.axis[Y];
    if ((i == 0 || i < slices.count) && r < rows.count) p.y[offset] = label;
  }

  // Gives whether the strip needs a vote.
  __device__ bool fill(Run rows) const {
    const Taps<float> own = p.axes[Y].template taps<float>(p.tables, rows.first);
    Label above[TAPS], below[TAPS], differences = 0;
    read(above, own.pixels[0]), read(below, own.pixels[1]);
#pragma unroll
    for (int k = 0; k < TAPS; ++k) differences |= (above[k] ^ above[0]) | (below[k] ^ above[0]);
#pragma unroll
    for (int i = 0; i < DEPTH * ROWS; ++i) store(rows, i / ROWS, i % ROWS, above[0]);
    return differences && rows.count;
  }

  // The weights of one label at the strip's outputs.
  __device__ void weigh(float (&sums)[DEPTH][ROWS], const Label (&labels)[2][TAPS], Label label,
                        const RunTaps<float, ROWS>& row_taps) const {
    const auto mix = [](const float (&w)[2], float low, float high) {
      return w[0] * low + w[1] * high;
    };
    float shares[2][2] = {};  // by row and slice
#pragma unroll
    for (int k = 0; k < 2 * TAPS; ++k)
      if (labels[k / TAPS][k % TAPS] == label)
        shares[k / TAPS][k % TAPS / 2] += column_taps.weights[k % 2];
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      float edges[2];
#pragma unroll
      for (int y = 0; y < 2; ++y)
        edges[y] =
            RANK == 3 ? mix(slice_taps.weights[i], shares[y][0], shares[y][1]) : shares[y][0];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) sums[i][r] = mix(row_taps.weights[r], edges[0], edges[1]);
    }
  }

  // Goes through the distinct labels in rising order. The last one has the weight that is left.
  __device__ void vote(Run rows) const {
    const RunTaps<float, ROWS> row_taps(p.axes[Y], p.tables, rows);
    Label labels[2][TAPS], best[DEPTH * ROWS] = {};
    read(labels[0], row_taps.pixels[0]), read(labels[1], row_taps.pixels[1]);
    Label next = labels[0][0], last = next;
#pragma unroll
    for (int k = 1; k < 2 * TAPS; ++k) {
      next = lesser(next, labels[k / TAPS][k % TAPS]);
      last = greater(last, labels[k / TAPS][k % TAPS]);
    }
    float most[DEPTH * ROWS] = {}, seen[DEPTH * ROWS] = {}, sums[DEPTH][ROWS];
    while (next != last) {
      const Label label = next;
      weigh(sums, labels, label, row_taps);
#pragma unroll
      for (int i = 0; i < DEPTH * ROWS; ++i) {
        const float sum = sums[i / ROWS][i % ROWS];
        if (sum > most[i] + TIE) best[i] = label, most[i] = sum;
        seen[i] += sum;
      }
      next = last;
#pragma unroll
      for (int k = 0; k < 2 * TAPS; ++k)
        if (labels[k / TAPS][k % TAPS] > label) next = lesser(next, labels[k / TAPS][k % TAPS]);
    }
#pragma unroll
    for (int i = 0; i < DEPTH * ROWS; ++i)
      store(rows, i / ROWS, i % ROWS, 1 - seen[i] > most[i] + TIE ? last : best[i]);
  }
};

template <class Label, class Index, int RANK, int DEPTH, int ROWS>
__global__ void __launch_bounds__(MAX_THREADS) vote_labels(const VoteParams<Label, Index> p) {
  using OwnColumn = Column<Label, Index, RANK, DEPTH, ROWS>;
  __shared__ OutputPoint<AXES, Index> points[MAX_THREADS];
  __shared__ uint16 waiting[MAX_THREADS * MAX_BAND];  // a thread, and a strip of its band
  __shared__ int32 count;
  if (is_spare_block<Index>(p.tiling.blocks)) return;
  const int thread = thread_index(), threads = blockDim.x * blockDim.y * blockDim.z;
  if (thread == 0) count = 0;
  __syncthreads();

  const OutputPoint<AXES, Index> own = points[thread] =
      Tile<AXES, Index, 1, true>(p.tiling).outputs[0];
  const OwnColumn column(p, own);
  const int32 first = own.at[Y] * p.band;
  const int32 strips =
      own.live && column.slices.count ? lesser<int32>(p.row_runs - first, p.band) : 0;
  uint32 mixed = 0;
#pragma unroll 4
  for (int s = 0; s < strips; ++s) mixed |= uint32(column.fill(column.rows(first + s))) << s;
  for (int32 i = mixed ? atomicAdd(&count, __popc(mixed)) : 0; mixed; mixed &= mixed - 1)
    waiting[i++] = thread * MAX_BAND + __ffs(mixed) - 1;
  __syncthreads();

#pragma unroll 1
  for (int32 i = thread; i < count; i += threads) {
    const OutputPoint<AXES, Index> point = points[waiting[i] / MAX_BAND];
    const OwnColumn other(p, point);
    other.vote(other.rows(point.at[Y] * p.band + waiting[i] % MAX_BAND));
  }
}
