// Replaces each count by the sum of those before it. It takes two launches: the first only leaves
// each block's total.
//
// A block of MAX_THREADS threads takes `span` packs of 16 bytes, a whole number of rounds. The
// array is aligned to a pack, and holds whole ones.
#include "common/reduce.cuh"

template <class Index> struct PrefixParams {
  Index *counts, *totals;
  Param<int64> packs, span;
  Param<int> totals_only;
};

template <class Index>
__global__ void __launch_bounds__(MAX_THREADS) prefix_sums(const PrefixParams<Index> p) {
  constexpr int PACK = 16 / sizeof(Index);
  using Counts = Pack<Index, PACK>;
  if (is_spare_block<int64>((p.packs + p.span - 1) / p.span)) return;
  const int64 block = block_index<int64>(), first = block * p.span;
  const int64 end = lesser<int64>(first + p.span, p.packs);
  Counts* packs = reinterpret_cast<Counts*>(p.counts);
  const auto read = [&](int64 at) { return at < end ? packs[at] : Counts{}; };
  const auto sum = [](Counts counts) {
    Index sum = 0;
#pragma unroll
    for (int i = 0; i < PACK; ++i) sum += counts[i];
    return sum;
  };

  Index own = 0, carry;
  if (p.totals_only) {
#pragma unroll 4
    for (int64 at = first + threadIdx.x; at < end; at += MAX_THREADS) own += sum(packs[at]);
    sum_before(own, carry);
    if (threadIdx.x == 0) p.totals[block] = carry;
    return;
  }
  for (int64 other = threadIdx.x; other < block; other += MAX_THREADS) own += p.totals[other];
  Counts next = read(first + threadIdx.x);
  sum_before(own, carry);
#pragma unroll 1
  for (int64 round = first; round < end; round += MAX_THREADS) {
    const int64 at = round + threadIdx.x;
    const Counts counts = next;
    next = read(at + MAX_THREADS);
    Index total, starts[PACK] = {carry + sum_before(sum(counts), total)};
#pragma unroll
    for (int i = 1; i < PACK; ++i) starts[i] = starts[i - 1] + counts[i - 1];
    if (at < end) packs[at] = Counts::of(starts);
    carry += total;
  }
}
