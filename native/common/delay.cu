// One thread keeps its stream busy for about half a millisecond, so that the host can queue work
// behind it and that work runs back to back.
constexpr long long DELAY_CYCLES = 1 << 20;

__global__ void __launch_bounds__(1) delay() {
  const long long start = clock64();
  while (clock64() - start < DELAY_CYCLES) continue;
}
