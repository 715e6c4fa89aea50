#include "base/architecture.h"

namespace tare {
namespace {

using enum TensorCores;

// clang-format off
constexpr Architecture kArchitectures[] = {
//        tensor  shared KiB  threads  cluster  SMs  L2 KiB  FP32  16-bit  L2 rate  Jetson
//        cores    SM  block
    {60,  None,    64,    48,    2048,       1,  56,   4096,   64,      0,    1000},        // P100
    {61,  None,    96,    48,    2048,       1,  28,   2816,  128,      0,     700},        // GTX 1080 Ti
    {62,  None,    64,    48,    2048,       1,   2,    512,  128,      0,     100, true},  // TX2
    {70,  None,    96,    96,    2048,       1,  80,   6144,   64,    512,    2000},        // V100
    {72,  None,    96,    96,    2048,       1,   8,    512,   64,    512,     200, true},  // Xavier
    {75,  Turing,  64,    64,    1024,       1,  40,   4096,   64,    512,    1000},        // T4
    {80,  Ampere, 164,   163,    2048,       1, 108,  40960,   64,   1024,    3500},        // A100
    {86,  Ampere, 100,    99,    1536,       1,  82,   6144,  128,    256,    1500},        // RTX 3090
    {87,  Ampere, 164,   163,    1536,       1,  16,   4096,  128,   1024,     500, true},  // Orin
    {89,  Ampere, 100,    99,    1536,       1, 128,  73728,  128,    256,    2000},        // RTX 4090
    {90,  Hopper, 228,   227,    2048,      16, 132,  51200,  128,   2048,    4500},        // H100 SXM
    {100, Ampere, 228,   227,    2048,      16, 148, 129024,  128,   4096,    4500},        // B200
    {101, Ampere, 228,   227,    1536,       8,  20,  32768,  128,   4096,     700, true},  // Thor, in CUDA 12
    {103, Ampere, 228,   227,    2048,      16, 148, 129024,  128,   4096,    4500},        // B300
    {110, Ampere, 228,   227,    1536,       8,  20,  32768,  128,   4096,     700, true},  // Thor
    {120, Ampere, 100,    99,    1536,       8, 170,  98304,  128,    256,    3000},        // RTX 5090
    {121, Ampere, 100,    99,    1536,       8,  48,  24576,  128,    512,    1000},        // GB10
};
// clang-format on

}  // namespace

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
