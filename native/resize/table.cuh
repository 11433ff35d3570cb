// An axis's weights in scratch memory: for each target index, a span of sources and their weights.
#pragma once
#include "resize/weights.cuh"

// Weights come in groups of 16 bytes. Group g of every target comes before any group g + 1, so that
// threads with neighbouring targets read neighbouring memory. Those past a span's end are zero.
template <class Real> constexpr int GROUP = 16 / sizeof(Real);

struct TablePlace {
  Param<int64> spans, weights;  // in bytes from the start of the tables
  Param<int32> slots;           // the targets, rounded up to a multiple of the interleave
};

// Where a thread has `interleave` neighbouring targets, a table holds every thread's first target,
// then every thread's second, and so on.
__device__ inline uint32 slot_of(uint32 target, uint32 interleave, uint32 slots) {
  return target % interleave * (slots / interleave) + target / interleave;
}

template <class Real, int INTERLEAVE = 1> struct Table {
  const Span<int32>* spans;
  const Real* weights;
  uint32 slots;

  __device__ Table(const char* tables, const TablePlace& place)
      : spans(reinterpret_cast<const Span<int32>*>(tables + place.spans)),
        weights(reinterpret_cast<const Real*>(tables + place.weights)),
        slots(place.slots) {}

  __device__ Span<int32> span(int32 target) const {
    return load(spans + slot_of(target, INTERLEAVE, slots));
  }

  __device__ int32 end(int32 target) const {
    const Span<int32> own = span(target);
    return own.first + own.count;
  }

  __device__ const Real* group(int32 target, uint32 g) const {
    return weights + uint64(g * slots + slot_of(target, INTERLEAVE, slots)) * GROUP<Real>;
  }

  // COUNT weights from the tap `first` on, which is a multiple of COUNT or of a group.
  template <int COUNT>
  __device__ void read(Real (&to)[COUNT], int32 target, uint32 first = 0) const {
    constexpr int PACK = lesser(COUNT, GROUP<Real>);
#pragma unroll
    for (int k = 0; k < COUNT; k += PACK) {
      const auto pack = Pack<Real, PACK>::load(group(target, first / GROUP<Real> + k / PACK) +
                                               (COUNT < GROUP<Real> ? first % GROUP<Real> : 0));
#pragma unroll
      for (int i = 0; i < PACK; ++i)
        if (k + i < COUNT) to[k + i] = pack[i];
    }
  }
};
