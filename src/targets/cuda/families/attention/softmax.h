#pragma once

#include "targets/cuda/codegen/tile_body.h"

// What the attention families share.
namespace tare::targets::cuda {

struct AttentionSizes {
  // The last `shared_axes` batch axes count as more queries.
  explicit AttentionSizes(const ir::Node& node, std::size_t shared_axes = 0);

  Matrices result, scores;
  std::int64_t depth, value_depth, keys;
};

// A score's body, less what the softmax does more cheaply itself.
struct Score {
  explicit Score(const ir::Node& node);

  ir::Body body;
  std::optional<ir::Instr> spans;      // see masked_keys.h
  std::optional<double> clear_factor;  // only with spans
  double scale = 1;
};

// What kernels/attention/partial_softmax.cuh needs.
void add_softmax_settings(KernelWriter& writer, const ir::Node& node, const AttentionSizes& sizes);
// What running_softmax.cuh needs. A kernel that takes many parts of a vector at once may limit the
// epilogue's.
void add_softmax(KernelWriter& writer, const ir::Node& node, const AttentionSizes& sizes, int key_block,
                 bool loads_early, int largest_vector = 8);

}  // namespace tare::targets::cuda
