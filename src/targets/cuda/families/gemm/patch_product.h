// Writes the Config of kernels/gemm/patch_product.cuh.
#pragma once

#include <array>

#include "targets/cuda/families/gemm/product_chain.h"

namespace tare::targets::cuda {

constexpr int kChainBarrierBytes = 256;

struct PatchLayout {
  int warpgroups = 1, row_blocks = 1, stages = 1;
  std::int64_t stage_bytes = 0;
  std::array<std::int64_t, 2> patch{}, step{};
  Dims tiles;  // down and across an image, or down a matrix
};

// These return the tensor maps of the input, and of a layer's weights. The second adds its epilogue too.
Argument add_patches(KernelWriter& writer, const ProductChain& chain, const PatchLayout& layout);
Argument add_layer(KernelWriter& writer, const ProductChain& chain, std::size_t number, int tile_n);

}  // namespace tare::targets::cuda
