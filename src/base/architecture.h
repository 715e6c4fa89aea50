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

// What the GPUs of one compute capability have. The limits are NVIDIA's, as its CUDA programming guide and
// its cuda::arch_traits give them. The rest guides the cost models, and is that of the largest or commonest
// card.
struct Architecture {
  int number = 0;  // the compute capability, as 90
  TensorCores tensor_cores{};
  int shared_kib = 0;        // of a multiprocessor
  int block_shared_kib = 0;  // the most for one block
  int threads = 0;           // resident on a multiprocessor
  int cluster = 1;           // the most blocks in one
  int multiprocessors = 0;
  int l2_kib = 0;
  int l2_rate = 0;  // bytes in a cycle
  // Multiply-adds in one multiprocessor and cycle: in FP32; at the tensor cores' peak, of 16-bit floats into
  // FP32 sums; and the same as mma.sync reaches on the usual card.
  int fp32_rate = 0, half_rate = 0, mma_rate = 0;
  bool is_jetson = false;    // its machine code runs nowhere else, and it runs no other's
  bool is_portable = false;  // it stands for many GPUs

  static constexpr int kRegisters = 65536;  // of a multiprocessor, on them all

  // Both came with clusters. The first lets a kernel start before the last has ended.
  bool has_dependent_launch() const { return cluster > 1; }
  bool has_tma() const { return cluster > 1; }
  // Whether its kernels are compiled for it alone, as sm_90a.
  bool has_exclusive_code() const { return tensor_cores == TensorCores::Hopper; }

  // Whether its tensor cores multiply FP8. All of them multiply 8-bit integers.
  bool has_float8() const { return number >= 89 && tensor_cores >= TensorCores::Ampere; }
  // Whether three TF32 products are surely quicker than one in FP32.
  bool gains_by_3xtf32() const {
    return tensor_cores >= TensorCores::Ampere && mma_rate >= 8 * fp32_rate && !is_portable;
  }

  int shared_bytes() const { return shared_kib << 10; }
  // For each block, if this many share a multiprocessor. From sm_80 on, the driver keeps 1 KiB for each.
  int shared_budget(int occupancy) const {
    return shared_bytes() / occupancy - (shared_kib > block_shared_kib ? 1024 : 0);
  }

  // This GPU with no more instructions or room than an older one, so that the older one's kernels run on it.
  Architecture limited_to(const Architecture& older) const;
};

// What a portable engine is planned for: a large GPU, with the least shared memory of any that can run it.
Architecture portable_architecture();

std::span<const Architecture> architectures();

// For a number that the table lacks, the row before it that is no Jetson, under that number.
Architecture architecture_of(int number);

}  // namespace tare
