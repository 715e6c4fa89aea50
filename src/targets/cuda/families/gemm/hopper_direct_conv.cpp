#include <algorithm>

#include "ir/core/indexing.h"
#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

// A Conv in the terms of kernels/gemm/hopper_direct_conv.cuh.
struct DirectConv : PlanarConv {
  int element_bytes = 2;

  int row_bytes() const {
    const std::int64_t bytes = group_channels() * element_bytes;
    return bytes <= 32 ? 32 : ceil_div(bytes, 64) % 2 == 1 ? 64 : 128;
  }
  int tile_k() const { return row_bytes() / element_bytes; }
  int tile_n() const { return static_cast<int>(round_up(outputs(), kColumnGroup)); }
  std::int64_t chunks() const { return ceil_div(group_channels(), tile_k()); }
  std::int64_t steps() const { return window_y() * window_x() * chunks(); }
  std::int64_t patch_x() const { return 8 + (window_x() - 1) * dilations[1]; }
  std::int64_t patch_y(int row_blocks) const { return 8 * row_blocks + (window_y() - 1) * dilations[0]; }
  Dim tiles_y(int row_blocks) const { return ceil_div(output_height, 8 * row_blocks); }
  Dim tiles(int row_blocks) const { return input.shape[0] * tiles_y(row_blocks) * ceil_div(output_width, 8); }
  // The share of the tiles' pixels that lie in the image.
  double filling(int row_blocks) const {
    return static_cast<double>((input.shape[0] * output_height * output_width).typical()) /
           (64.0 * row_blocks * tiles(row_blocks).typical());
  }
};

struct DirectTactic {
  int warpgroups = 4, row_blocks = 1, stages = 2, tile_n = 64;

  int spare_registers() const {
    constexpr int kForAddressesAndOneUnit = 52;
    return std::min(248, registers_among(4 * warpgroups)) - row_blocks * tile_n / 2 - kForAddressesAndOneUnit;
  }
  std::int64_t shared_bytes(const DirectConv& conv) const {
    constexpr int kBarrierBytes = 256;
    const std::int64_t chunk_bytes =
        round_up(conv.patch_y(row_blocks) * conv.patch_x() * conv.row_bytes(), 8 * conv.row_bytes());
    return conv.steps() * tile_n * conv.row_bytes() + warpgroups * stages * conv.chunks() * chunk_bytes +
           kBarrierBytes;
  }
};

// Cycles of one multiprocessor.
double estimate_cycles(const DirectConv& conv, const DirectTactic& tactic, const Architecture& gpu) {
  const double load = 3.0 * conv.chunks() * conv.patch_y(tactic.row_blocks) * conv.patch_x(),
               multiply = conv.steps() * conv.row_bytes() / 32.0 * tactic.row_blocks *
                          std::max(tactic.tile_n / 2, (64 + tactic.tile_n) / 4),
               epilogue = 4.0 * tactic.row_blocks * tactic.tile_n;
  // A warpgroup does one thing at a time, and waits between them.
  const double round =
      overlapped(tactic.warpgroups * std::max({load, multiply, epilogue}), multiply + 2 * epilogue + 600, 3);
  return round * ceil_div(conv.tiles(tactic.row_blocks).typical(), gpu.multiprocessors * tactic.warpgroups);
}

std::vector<DirectTactic> list_tactics(const DirectConv& conv, const Architecture& gpu) {
  std::vector<DirectTactic> tactics;
  for (const int warpgroups : {4, 3, 5, 6, 2}) {
    for (const int row_blocks : {1, 2, 4}) {
      DirectTactic tactic{warpgroups, row_blocks, 3, conv.tile_n()};
      if (tactic.shared_bytes(conv) > gpu.shared_budget(1)) tactic.stages = 2;
      if (tactic.shared_bytes(conv) <= gpu.shared_budget(1) && tactic.spare_registers() >= 8)
        tactics.push_back(tactic);
    }
  }
  return tactics;
}

// Null unless it is quicker than an implicit GEMM, which needs many full tiles, and a window worth sharing.
std::optional<DirectConv> as_direct_conv(const Workload& workload) {
  constexpr std::int64_t kMostOutputs = 96, kMostMultiplies = 100, kLongestReach = 32, kLeastTilesEach = 6;
  const ir::Graph& graph = workload.graph;
  const auto planar = PlanarConv::of(graph, workload.node());
  if (!planar || workload.gpu.tensor_cores != TensorCores::Hopper || !uses_tensor_cores(workload) ||
      operand_form(workload) != OperandForm::AsStored)
    return std::nullopt;
  const DataType type = graph[planar->input.value].type;
  const DirectConv conv{*planar, static_cast<int>(size_of(type))};
  const bool suits = conv.groups == 1 && conv.strides == std::vector<std::int64_t>{1, 1} &&
                     conv.window_y() * conv.window_x() > 1 && conv.outputs() <= kMostOutputs &&
                     conv.steps() * conv.row_bytes() <= 32 * kMostMultiplies &&
                     std::max(conv.patch_x(), conv.patch_y(1)) <= kLongestReach &&
                     !(is_float8(type) && conv.steps() * conv.row_bytes() > kLongestFloat8Sum) &&
                     conv.tiles(1).typical() >= kLeastTilesEach * workload.gpu.multiprocessors &&
                     conv.tiles(1).highest() <= INT32_MAX / 2 && conv.filling(1) >= 0.7 &&
                     window_map(graph, conv, 64, conv.tile_k());
  return suits && !list_tactics(conv, workload.gpu).empty() ? std::optional(conv) : std::nullopt;
}

Kernel direct_conv_kernel(const Workload& workload, const DirectTactic& tactic) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const DirectConv conv = *as_direct_conv(workload);
  KernelWriter writer(graph, node);
  writer.member(fmt::format("using Stored = {};", stored_name(graph[conv.input.value].type)));
  writer.constant("kTileN", tactic.tile_n);
  writer.constant("kTileK", conv.tile_k());
  writer.constant("kSpareRegisters", tactic.spare_registers());
  writer.constant("kWarpgroups", tactic.warpgroups);
  writer.constant("kStages", tactic.stages);
  writer.constant("kRowBlocks", tactic.row_blocks);
  writer.constant("kChunks", conv.chunks());
  add_window(writer, conv);
  writer.size("tiles", conv.tiles(tactic.row_blocks));
  writer.divisor("tiles_y", conv.tiles_y(tactic.row_blocks));
  writer.divisor("tiles_x", ceil_div(conv.output_width, 8));
  const int vector_size = add_product(writer, node, OperandForm::AsStored);
  writer.add_argument(kTensorMapParameter,
                      patch_map(graph, conv, conv.patch_y(tactic.row_blocks), conv.patch_x(), conv.tile_k()));
  writer.add_argument(kTensorMapParameter,
                      packed_weights_map(writer, conv.weights, 1, tactic.tile_n, conv.tile_k(), vector_size,
                                         OperandForm::AsStored));
  return writer.finish(
      "gemm/hopper_direct_conv",
      {.tactic = fmt::format("hopper_direct_conv {}x8x{} stages={} warpgroups={}", 8 * tactic.row_blocks,
                             tactic.tile_n, tactic.stages, tactic.warpgroups),
       .blocks = ceil_div(conv.tiles(tactic.row_blocks), tactic.warpgroups),
       .threads = 128 * tactic.warpgroups,
       .shared_bytes = static_cast<int>(tactic.shared_bytes(conv)),
       .persistent_occupancy = 1});
}

}  // namespace

Family hopper_direct_conv_family() {
  return {"hopper_direct_conv", [](const Workload& workload) { return as_direct_conv(workload).has_value(); },
          [](const Workload& workload) {
            const DirectConv conv = *as_direct_conv(workload);
            return cheapest_first(list_tactics(conv, workload.gpu), [&](const DirectTactic& tactic) {
              return estimate_cycles(conv, tactic, workload.gpu);
            });
          },
          [](const Workload& workload, const Tactic& tactic) {
            return direct_conv_kernel(workload, std::any_cast<DirectTactic>(tactic.config));
          },
          true};
}

}  // namespace tare::targets::cuda
