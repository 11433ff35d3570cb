// Element types, conversions between them, and packs of elements that move in one access.
#pragma once
#include "common/ptx.cuh"

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using uint128 = uint4;
using float32 = float;
using float64 = double;
struct float16 {
  uint16 bits;
};
struct bfloat16 {
  uint16 bits;
};

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;

// The type in which values of type T are summed.
template <class T> struct SumOf {
  using type = float;
};
template <> struct SumOf<double> {
  using type = double;
};
template <class T> using Sum = typename SumOf<T>::type;

template <class T> __device__ constexpr T lesser(T a, T b) { return a < b ? a : b; }

template <class T> __device__ constexpr T greater(T a, T b) { return a < b ? b : a; }

__host__ __device__ constexpr int power(int base, int exponent) {
  int result = 1;
  for (int i = 0; i < exponent; ++i) result *= base;
  return result;
}

__host__ __device__ constexpr int floor_log2(int n) { return n < 2 ? 0 : 1 + floor_log2(n / 2); }

// 0 <= index < size, in one comparison.
__device__ inline bool is_index(int32 index, int32 size) { return uint32(index) < uint32(size); }
__device__ inline bool is_index(int64 index, int64 size) { return uint64(index) < uint64(size); }

// A NaN gives `low`.
template <class T> __device__ inline T clamp(T value, T low, T high) {
  return fmin(fmax(value, low), high);
}

template <class T> __device__ inline T not_a_number() { return __uint_as_float(0x7fc00000u); }

template <class T> __device__ inline T infinity() { return __uint_as_float(0x7f800000u); }

template <class Real>
constexpr Real LARGEST = IS_SAME<Real, float> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;

template <class Real> __device__ inline Real lowest() { return -LARGEST<Real>; }

// ptx.cuh has these for float, and says what they are for.
__device__ inline double multiply(double a, double b) { return __dmul_rn(a, b); }
__device__ inline double multiply_add(double a, double b, double c) { return fma(a, b, c); }
__device__ inline double multiply_saturating(double a, double b) { return __dmul_rz(a, b); }
__device__ inline double add_unless_zero(double a, double b, double c) {
  return a == 0 ? c : fma(a, b, c);
}

#ifndef HAS_BFLOAT_CONVERSION
__device__ inline uint16 float_to_bfloat_bits(float value) {
  const uint32 bits = __float_as_uint(value);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // ties to even
}
#endif

// Conversion to an integer type (of 8 or 16 bits) rounds to even and saturates.
template <class To, class From> __device__ inline To convert(From value) {
  if constexpr (IS_SAME<To, From>) {
    return value;
  } else if constexpr (IS_SAME<From, float16>) {
    return convert<To>(half_bits_to_float(value.bits));
  } else if constexpr (IS_SAME<From, bfloat16>) {
    return convert<To>(__uint_as_float(uint32(value.bits) << 16));
  } else if constexpr (IS_SAME<To, float16>) {
    return {float_to_half_bits(value)};
  } else if constexpr (IS_SAME<To, bfloat16>) {
    return {float_to_bfloat_bits(value)};
  } else if constexpr (IS_SAME<To, float> || IS_SAME<To, double>) {
    return value;
  } else {
    constexpr int COUNT = 1 << 8 * sizeof(To), LOW = To(-1) < 0 ? -COUNT / 2 : 0;
    return __float2int_rn(clamp<float>(value, LOW, LOW + COUNT - 1));
  }
}

template <int BYTES> struct BitsOf;
template <> struct BitsOf<1> {
  using type = uint8;
};
template <> struct BitsOf<2> {
  using type = uint16;
};
template <> struct BitsOf<4> {
  using type = uint32;
};
template <> struct BitsOf<8> {
  using type = uint2;
};
template <> struct BitsOf<16> {
  using type = uint4;
};

constexpr int LINE_BYTES = 128;

// N neighbouring elements, held as raw bits. Every address is aligned to the whole pack.
template <class T, int N> struct Pack {
  using Bits = typename BitsOf<sizeof(T) * N>::type;
  Bits bits;

  __device__ static Pack of(const T (&items)[N]) {
    Pack pack;
    memcpy(&pack.bits, items, sizeof(Bits));
    return pack;
  }

  __device__ static Pack repeat(T item) {
    T items[N];
#pragma unroll
    for (int i = 0; i < N; ++i) items[i] = item;
    return of(items);
  }

  // The memory must not be written during the launch. AHEAD fetches the rest of its cache line.
  template <bool AHEAD = false> __device__ static Pack load(const T* from) {
    if constexpr (AHEAD)
      return {load_ahead<LINE_BYTES, Bits>(from)};
    else
      return {__ldg(reinterpret_cast<const Bits*>(from))};
  }

  // A streaming store: results are not read again, so they should not push inputs out of cache.
  __device__ void store(T* to) const { __stcs(reinterpret_cast<Bits*>(to), bits); }

  __device__ T operator[](int i) const {
    T items[N];
    memcpy(items, &bits, sizeof(Bits));
    return items[i];
  }
};

template <class T> __device__ inline T load(const T* from) { return Pack<T, 1>::load(from)[0]; }
template <class T> __device__ inline void store(T* to, T item) {
  Pack<T, 1>::repeat(item).store(to);
}

// N neighbouring values as sums, or zeros where they do not exist.
template <int N, bool AHEAD = false, class T>
__device__ inline void load_or_zero(Sum<T>* to, const T* from, bool exists) {
  Pack<T, N> pack = {};
  if (exists) pack = Pack<T, N>::template load<AHEAD>(from);
#pragma unroll
  for (int i = 0; i < N; ++i) to[i] = convert<Sum<T>>(pack[i]);
}

template <class T, int N> __device__ inline Pack<T, N> pack_sums(const Sum<T>* from) {
  T items[N];
#pragma unroll
  for (int i = 0; i < N; ++i) items[i] = convert<T>(from[i]);
  return Pack<T, N>::of(items);
}

template <int N, class T> __device__ inline void store_sums(T* to, const Sum<T>* from) {
  pack_sums<T, N>(from).store(to);
}

// With IS_ASYNC, waits for all of the copies to shared memory that this thread has started.
template <bool IS_ASYNC> __device__ inline void finish_copies() {
  if constexpr (IS_ASYNC) end_group_of_copies(), await_copies<0>();
}

// Any pack that has no vector instruction, one element at a time.
template <class T, int N> __device__ inline void atomic_add(T* to, const T (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) atomicAdd(to + i, values[i]);
}

// Gives the count before.
__device__ inline int32 atomic_increment(int32* count) { return atomicAdd(count, 1); }
__device__ inline int64 atomic_increment(int64* count) {
  return atomicAdd(reinterpret_cast<uint64*>(count), uint64(1));
}

// A kernel's parameters are pointers followed by these 8-byte values, so that the host can pack
// them one after another and knows nothing of padding.
template <class T> struct alignas(8) Param {
  T value;
  __device__ operator T() const { return value; }
};
