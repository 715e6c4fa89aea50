#pragma once

#include <span>
#include <string_view>

namespace tare {

// The newest kind of matrix instruction that Tare uses on a GPU. Each also has those before it.
enum class TensorCores {
  None,    // or Volta's, which take another layout
  Turing,  // mma.sync m16n8k8 on FP16, and ldmatrix
  Ampere,  // m16n8k16, BF16, TF32 and cp.async
  Hopper,  // wgmma and TMA. Their code runs on that architecture alone
};

// What the GPUs of one compute capability have. The limits are from the tables of NVIDIA's CUDA programming
// guide. The rest guides the cost models, and is that of the largest or commonest card.
struct Architecture {
  int number = 0;  // the compute capability, as 90
  TensorCores tensor_cores{};
  int shared_kib = 0;        // of a multiprocessor
  int block_shared_kib = 0;  // the most for one block
  int threads = 0;           // resident on a multiprocessor
  int cluster = 1;           // the most blocks in one
  int multiprocessors = 0;
  int l2_kib = 0;
  int fp32_lanes = 0;       // multiply-adds in one multiprocessor and cycle
  int half_multiplies = 0;  // the same on tensor cores, of 16-bit floats into FP32 sums
  int l2_rate = 0;          // bytes in a cycle
  bool is_jetson = false;   // its machine code runs nowhere else, and it runs no other's

  static constexpr int kRegisters = 65536;  // of a multiprocessor, on them all

  // Whether a kernel can start before the last has ended, which came with clusters.
  bool has_dependent_launch() const { return cluster > 1; }
};

std::span<const Architecture> architectures();

// For a number that the table lacks, the row before it that is no Jetson, under that number.
Architecture architecture_of(int number);

}  // namespace tare
