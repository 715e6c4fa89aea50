#include "base/architecture.h"

#include <algorithm>

namespace tare {
namespace {

using enum TensorCores;

// clang-format off
constexpr Architecture kArchitectures[] = {
//        tensor  shared KiB  threads cluster  SMs      L2          multiply-adds     Jetson
//        cores    SM  block                         KiB  rate  FP32   peak   mma
    {50,  None,    64,   48,  2048,      1,    5,   2048,  200,  128,     0,    0},        // GTX 750 Ti
    {52,  None,    96,   48,  2048,      1,   22,   3072,  600,  128,     0,    0},        // GTX 980 Ti
    {53,  None,    64,   48,  2048,      1,    1,    256,   50,  128,     0,    0, true},  // Nano
    {60,  None,    64,   48,  2048,      1,   56,   4096, 1000,   64,     0,    0},        // P100
    {61,  None,    96,   48,  2048,      1,   28,   2816,  700,  128,     0,    0},        // GTX 1080 Ti
    {62,  None,    64,   48,  2048,      1,    2,    512,  100,  128,     0,    0, true},  // TX2
    {70,  None,    96,   96,  2048,      1,   80,   6144, 2000,   64,   512,    0},        // V100
    {72,  None,    96,   96,  2048,      1,    8,    512,  200,   64,   512,    0, true},  // Xavier
    {75,  Turing,  64,   64,  1024,      1,   40,   4096, 1000,   64,   512,  512},        // T4
    {80,  Ampere, 164,  163,  2048,      1,  108,  40960, 3500,   64,  1024, 1024},        // A100
    {86,  Ampere, 100,   99,  1536,      1,   82,   6144, 1500,  128,   512,  256},        // RTX 3090
    {87,  Ampere, 164,  163,  1536,      1,   16,   4096,  500,  128,  1024, 1024, true},  // Orin
    {89,  Ampere, 100,   99,  1536,      1,  128,  73728, 2000,  128,   512,  256},        // RTX 4090
    {90,  Hopper, 228,  227,  2048,     16,  132,  51200, 4500,  128,  2048, 1300},        // H100 SXM
    {100, Ampere, 228,  227,  2048,     16,  148, 129024, 4500,  128,  4096, 1024},        // B200
    {101, Ampere, 228,  227,  1536,      8,   20,  32768,  700,  128,  4096, 1024, true},  // Thor, CUDA 12
    {103, Ampere, 228,  227,  2048,     16,  148, 129024, 4500,  128,  4096, 1024},        // B300
    {110, Ampere, 228,  227,  1536,      8,   20,  32768,  700,  128,  4096, 1024, true},  // Thor
    {120, Ampere, 100,   99,  1536,      8,  170,  98304, 3000,  128,   512,  256},        // RTX 5090
    {121, Ampere, 100,   99,  1536,      8,   48,  24576, 1000,  128,   512,  512},        // GB10
};
constexpr Architecture kPortable =
    {80,  Ampere, 100,   99,  1536,      1,  132,  51200, 4500,  128,  1024, 1024, false, true};
// clang-format on

}  // namespace

Architecture Architecture::limited_to(const Architecture& older) const {
  Architecture both = *this;
  both.tensor_cores = std::min(tensor_cores, older.tensor_cores);
  both.shared_kib = std::min(shared_kib, older.shared_kib);
  both.block_shared_kib = std::min(block_shared_kib, older.block_shared_kib);
  both.threads = std::min(threads, older.threads);
  return both;
}

Architecture portable_architecture() { return kPortable; }

std::span<const Architecture> architectures() { return kArchitectures; }

Architecture architecture_of(int number) {
  Architecture found = kArchitectures[0];
  for (const Architecture& row : kArchitectures) {
    if (row.number == number) return row;
    if (row.number < number && !row.is_jetson) found = row;
  }
  if (found.tensor_cores == Hopper) found.tensor_cores = Ampere;
  found.number = number;
  return found;
}

}  // namespace tare
