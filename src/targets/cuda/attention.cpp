#include <algorithm>

#include "targets/cuda/operands.h"
#include "targets/cuda/templates.h"
#include "targets/cuda/tensor_maps.h"
#include "targets/cuda/tile_body.h"

namespace tare::targets::cuda {
namespace {

struct Sizes {
  explicit Sizes(const ir::Node& node)
      : result(Matrices::of(node.axes)),
        scores(Matrices::of(node.axes_of(node.as<ir::Attention>()->score))),
        depth(node.as<ir::Attention>()->q.shape.back().constant()),
        value_depth(node.axes.back().constant()),
        keys(max(scores.columns, 1).typical()) {}

  // Blocks of equal size waste least.
  int key_block(std::int64_t largest) const {
    return static_cast<int>(
        round_up(ceil_div(keys, ceil_div(keys, std::max<std::int64_t>(largest, 16))), 16));
  }

  Matrices result, scores;
  std::int64_t depth, value_depth, keys;
};

// What kernels/running_softmax.cuh needs.
void add_softmax(KernelWriter& writer, const ir::Node& node, const Sizes& sizes, int key_block) {
  const auto& attention = *node.as<ir::Attention>();
  writer.member(fmt::format("using Stored = {};", stored_name(writer.graph()[attention.q.value].type)));
  writer.add_direction();
  writer.constant("kKeyBlock", key_block);
  writer.constant("kDepth", sizes.depth);
  writer.constant("kValueDepth", sizes.value_depth);
  writer.flag("kZeroesNanRows", attention.zeroes_nan_rows);
  writer.flag("kZeroesMaskedRows", attention.zeroes_masked_rows);
  writer.size("queries", sizes.scores.rows);
  writer.size("keys", sizes.scores.columns);
  add_tile_body(writer, "Score", attention.score, sizes.scores, exact_div(sizes.scores.columns, 2) ? 2 : 1);
  add_tile_body(writer, "Epilogue", node.body, sizes.result,
                epilogue_lanes(writer.graph(), node, sizes.value_depth));
}

void add_rows(KernelWriter& writer, std::string_view name, const ir::View& view) {
  const Matrices matrices = Matrices::of(view.shape);
  const Dim offset = view.offset_at(
      matrices.position(Dim::variable(0, matrices.batches), Dim::variable(1, matrices.rows), 0));
  writer.member(fmt::format("TARE_INLINE Index row_of_{}(Index batch, Index row) const {{ return {}; }}",
                            name, writer.index(offset, [](int id) { return id == 0 ? "batch" : "row"; })));
  writer.add_argument(fmt::format("const {}*", stored_name(writer.graph()[view.value].type)), {view.value});
}

}  // namespace

bool fits_attention(const ir::Node& node) {
  const auto fits = [](const Dim& depth) { return depth.is_constant() && depth.constant() <= 128; };
  // The templates count blocks in 32 bits.
  return fits(node.axes.back()) && fits(node.as<ir::Attention>()->q.shape.back()) &&
         product(std::span(node.axes).first(node.axes.size() - 1)).highest() <= INT32_MAX / 2;
}

Kernel hopper_attention_kernel(const ir::Graph& graph, const ir::Node& node, int thrift) {
  constexpr int kQueries = 64, kAlignmentAndBarriers = 1024 + 64;
  const auto& attention = *node.as<ir::Attention>();
  const Sizes sizes(node);
  const std::int64_t chunks = ceil_div(sizes.depth, 64), value_chunks = ceil_div(sizes.value_depth, 64);
  // A short sequence is quickest as one block, with no running softmax.
  const bool is_one_wide_block = thrift == 0 && value_chunks == 1 && sizes.keys > 128 && sizes.keys <= 208;
  const int key_block = sizes.key_block(
      is_one_wide_block ? sizes.keys : (value_chunks > 1 ? 64 : 128) >> std::max(0, thrift - 1));
  const int stages = sizes.scores.columns.highest() > key_block ? 2 : 1;
  const Dim tiles = sizes.result.batches * ceil_div(sizes.result.rows, kQueries);
  // A wide block gives up registers for a third resident only if there is work for one.
  const int residents = thrift == 0 && (!is_one_wide_block || tiles.typical() > 2 * kMultiprocessors) ? 3 : 2;
  const int slots = kMultiprocessors * residents;
  const bool streams_queries = stages == 1 && sizes.scores.columns.lowest() > 0 && tiles.typical() > slots;
  const Dim tiles_each = streams_queries ? max(ceil_div(tiles, slots), 1) : 1;

  KernelWriter writer(graph, node);
  add_softmax(writer, node, sizes, key_block);
  writer.constant("kStages", stages);
  writer.flag("kStreamsQueries", streams_queries);
  writer.size("tiles", tiles);
  writer.size("tiles_each", tiles_each);
  writer.add_argument(kTensorMapParameter, tile_map(writer, "q", attention.q, kQueries, 64));
  writer.add_argument(kTensorMapParameter, tile_map(writer, "k", attention.k, key_block, 64));
  writer.add_argument(kTensorMapParameter, tile_map(writer, "v", attention.v, key_block, 64));
  const std::int64_t tile_rows = chunks * kQueries + stages * (chunks + value_chunks) * key_block;
  return writer.finish("hopper_attention",
                       {.tactic = fmt::format("hopper_attention {}x{}", kQueries, key_block),
                        .blocks = ceil_div(tiles, tiles_each),
                        .threads = 128,
                        .shared_bytes = static_cast<int>(tile_rows * 128) + kAlignmentAndBarriers},
                       residents);
}

Kernel ampere_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Chip& chip, int thrift) {
  const auto& attention = *node.as<ir::Attention>();
  const Sizes sizes(node);
  const DataType type = graph[attention.q.value].type;
  const auto size = static_cast<std::int64_t>(size_of(type));
  const auto blocks = [&](int warps) {
    return sizes.result.batches * ceil_div(sizes.result.rows, 16 * warps);
  };
  // Fewer queries in a block spread a small problem over more multiprocessors.
  const int warps =
      blocks(4).typical() * 2 <= chip.multiprocessors || sizes.result.rows.highest() <= 32 ? 2 : 4;
  const std::int64_t row_bytes = round_up(sizes.depth * size, 32) + 16,
                     value_row_bytes = round_up(sizes.value_depth, 16) * size + 16;
  const auto shared_bytes = [&](int key_block) {
    return static_cast<int>((16 * warps + key_block) * row_bytes + key_block * value_row_bytes);
  };
  std::int64_t largest = (sizes.value_depth > 64 ? 64 : 128) >> std::max(0, thrift - 1);
  while (largest > 32 && shared_bytes(sizes.key_block(largest)) > chip.shared_budget(2)) largest -= 16;
  const int key_block = sizes.key_block(largest);

  KernelWriter writer(graph, node);
  add_softmax(writer, node, sizes, key_block);
  writer.constant("kWarps", warps);
  add_rows(writer, "q", attention.q);
  add_rows(writer, "k", attention.k);
  add_rows(writer, "v", attention.v);
  return writer.finish(
      "ampere_attention",
      {.tactic = fmt::format("{} {}x{}", template_text("ampere_attention", type), 16 * warps, key_block),
       .blocks = blocks(warps),
       .threads = 32 * warps,
       .shared_bytes = shared_bytes(key_block)},
      thrift == 0 && shared_bytes(key_block) <= chip.shared_budget(3) ? 3 : 2);
}

}  // namespace tare::targets::cuda
