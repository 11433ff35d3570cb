// Sums each pixel of a gradient from the entries that sorting.cuh leaves. The bits repeat.
//
// A Share is a thread's COUNT channels of one pixel, from `first` on. It has:
//   run(number)  the `begin` and `end` of each of its RUNS runs of entries
//   read(entry, weight, dy)  whether the entry touches the pixel, and with what
//   write(sums), cell(), and of_hot_pixel(p, cell, first)
// Its parameters `p` have `entries`, `starts`, `hot`, `counters`, `most_hot` and `chunks`.
#pragma once
#include "common/sorting.cuh"

template <class Index> struct EntryRun {
  Index begin, end;
};

// A pixel with a longer run than MAX_SORTED is hot, and is left for a warp or a block to sum.
enum Team { FOR_A_WARP, FOR_A_BLOCK };
constexpr int MAX_WARP_ENTRIES = 2048;

template <class Params> __device__ inline auto* hot_count(const Params& p, Team team) {
  return p.starts + p.counters + team;
}

// The teams' lists grow from opposite ends.
template <class Params, class Index>
__device__ inline Index& hot_pixel(const Params& p, Team team, Index i) {
  return p.hot[team == FOR_A_WARP ? i : p.most_hot - 1 - i];
}

template <class Share> __device__ inline auto count_entries(const Share& own) {
  typename Share::Index count = 0;
#pragma unroll 1
  for (int number = 0; number < Share::RUNS; ++number)
    count += own.run(number).end - own.run(number).begin;
  return count;
}

template <class Share> __device__ inline void list_as_hot(const Share& own) {
  const Team team = count_entries(own) > MAX_WARP_ENTRIES ? FOR_A_BLOCK : FOR_A_WARP;
  hot_pixel(own.p, team, atomic_increment(hot_count(own.p, team))) = own.cell();
}

// A hot pixel is only listed, for hot_pixels.cuh.
template <class Share> __device__ inline void gather_pixel(const Share& own) {
  typename Share::Real sums[Share::COUNT] = {};
  auto next = own.run(0);
#pragma unroll 1
  for (int number = 1; number <= Share::RUNS; ++number) {
    const auto run = next;
    if (number < Share::RUNS) next = own.run(number);
    if (run.end - run.begin > MAX_SORTED) {
      if (own.first == 0) list_as_hot(own);
      return;
    }
#pragma unroll 1
    for (auto at = run.begin; at < run.end; ++at) {
      typename Share::Real weight, dy[Share::COUNT];
      if (!own.read(load_entry(own.p.entries + at), weight, dy)) continue;
#pragma unroll
      for (int i = 0; i < Share::COUNT; ++i) sums[i] = multiply_add(weight, dy[i], sums[i]);
    }
  }
  own.write(sums);
}
