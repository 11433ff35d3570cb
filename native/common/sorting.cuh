// A counting sort of points by cell, in two or three passes. prefix_sums comes after the first.
//
// The points of cell i are then entries starts[i] to starts[i + 1]. A kernel's parameters have
// `pass`, and the arrays `starts`, `arrivals`, `listed` and `entries`.
#pragma once
#include "common/numeric.cuh"

// Up to this many points in one cell are in the order of their indices. More are in any order.
constexpr int MAX_SORTED = 64;

enum class Pass {
  count,            // counts each cell's points in `starts`, which is zeroed, and notes arrivals
  list,             // lists each cell's points, in the order of their arrival
  enter,            // writes the entries, in the order of their indices
  enter_unordered,  // the same in the order of their arrival, which needs no list
};

// An entry is a whole number of aligned 16-byte words. The compiler would move its members one by
// one.
template <class Entry> __device__ inline Entry load_entry(const Entry* from) {
  uint4 words[sizeof(Entry) / 16];
#pragma unroll
  for (int i = 0; i < sizeof(Entry) / 16; ++i)
    words[i] = __ldg(reinterpret_cast<const uint4*>(from) + i);
  Entry entry;
  memcpy(&entry, words, sizeof(Entry));
  return entry;
}

template <class Entry> __device__ inline void store_entry(Entry* to, const Entry& entry) {
  uint4 words[sizeof(Entry) / 16];
  memcpy(words, &entry, sizeof(Entry));
#pragma unroll
  for (int i = 0; i < sizeof(Entry) / 16; ++i) reinterpret_cast<uint4*>(to)[i] = words[i];
}

template <class Index>
__device__ inline Index count_below(const Index* list, int count, Index output) {
  Index below = 0;
#pragma unroll 2
  for (int i = 0; i < count; ++i) below += load(list + i) < output;
  return below;
}

// One point's part in a pass. The two halves are apart, so that a thread can have the loads of
// several points in flight. A point that is never looked up is left out.
template <class Index> struct SortedPoint {
  Index number, arrival, start, count = 0;

  template <class Params> __device__ void look_up(const Params& p, Index cell, Index own_number) {
    number = own_number;
    if (p.pass == Pass::count) {
      arrival = atomic_increment(p.starts + cell);
      count = 1;
    } else {
      arrival = load(p.arrivals + number);
      start = load(p.starts + cell);
      count = load(p.starts + cell + 1) - start;
    }
  }

  template <class Params, class MakeEntry>
  __device__ void record(const Params& p, MakeEntry make_entry) const {
    if (count == 0) return;
    const bool sorted = p.pass == Pass::enter && count > 1 && count <= MAX_SORTED;
    if (p.pass == Pass::count) {
      p.arrivals[number] = arrival;
    } else if (p.pass == Pass::list) {
      p.listed[start + arrival] = number;
    } else {
      const Index place = sorted ? count_below(p.listed + start, count, number) : arrival;
      store_entry(p.entries + (start + place), make_entry());
    }
  }
};
