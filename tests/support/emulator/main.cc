// Runs one launch. Standard input has 8-byte words: the kernel's number, whether it needs fibers,
// grid, block, shared bytes, the buffers (size, misalignment, bytes), the pointers (buffer, offset)
// and the other parameters (size, bytes). Standard output gets the buffers' bytes afterwards.
#include <sanitizer/asan_interface.h>

#include "cuda_on_cpu.h"

namespace emulator {

void read_bytes(void* to, size_t count) {
  if (fread(to, 1, count, stdin) != count) fail("the input is cut short");
}

long long read_word() {
  long long word;
  read_bytes(&word, sizeof word);
  return word;
}

Dim3 read_dim3() {
  return {unsigned(read_word()), unsigned(read_word()), unsigned(read_word())};
}

struct Buffer {
  char* data;
  size_t size;
};

// An allocation of its own, so that ASan sees an access past either end.
Buffer read_buffer() {
  const size_t size = read_word(), misalignment = read_word();
  char* start = static_cast<char*>(malloc(misalignment + size));
  ASAN_POISON_MEMORY_REGION(start, misalignment);
  read_bytes(start + misalignment, size);
  return {start + misalignment, size};
}

int run() {
  const Entry& chosen = ENTRIES[read_word()];
  on_fibers = read_word();
  gridDim = read_dim3();
  blockDim = read_dim3();
  shared_bytes = read_word();
  shared = static_cast<char*>(malloc(shared_bytes));
  threads = blockDim.x * blockDim.y * blockDim.z;
  if (threads > MAX_THREADS || blockDim.z > 64 || gridDim.y > 65535)
    fail("CUDA refuses this launch");
  std::vector<Buffer> buffers(read_word());
  for (Buffer& buffer : buffers) buffer = read_buffer();

  std::vector<char*> words(read_word());
  for (char*& pointer : words) {
    const long long buffer = read_word(), offset = read_word();
    pointer = buffer < 0 ? nullptr : buffers.at(buffer).data + offset;
  }
  const size_t pointers = words.size(), bytes = read_word();
  if (8 * pointers + bytes != chosen.parameter_bytes)
    fail("host and kernel disagree on the parameters");
  words.resize(pointers + bytes / 8);
  read_bytes(words.data() + pointers, bytes);

  kernel = chosen.run;
  parameters = words.data();
  for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block();
  for (const Buffer& buffer : buffers) fwrite(buffer.data, 1, buffer.size, stdout);
  return 0;
}

}  // namespace emulator

int main() { return emulator::run(); }
