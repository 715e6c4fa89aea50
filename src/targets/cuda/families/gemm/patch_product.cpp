#include "targets/cuda/families/gemm/patch_product.h"

#include <cstring>

#include "targets/cuda/codegen/tensor_maps.h"

namespace tare::targets::cuda {
namespace {

// Puts the depth in the order in which the layer before leaves its results.
Bytes follow_results(const Bytes& packed, int element_bytes, int vector_size) {
  std::vector<std::byte> moved(packed.size());
  for (std::int64_t k = 0; k < std::ssize(moved) / element_bytes; ++k) {
    std::int64_t place = place_of_column(k, vector_size);
    if (element_bytes == 1) place = place / 16 * 16 + place % 8 / 2 * 4 + place % 16 / 8 * 2 + place % 2;
    std::memcpy(&moved[place * element_bytes], packed.data() + k * element_bytes, element_bytes);
  }
  return Bytes(std::move(moved));
}

}  // namespace

Argument add_patches(KernelWriter& writer, const ProductChain& chain, const PatchLayout& layout) {
  const ChainLayer& head = chain.layers[0];
  const int tile_k = head.row_bytes / head.element_bytes();
  writer.add_direction();
  writer.constant("kWarpgroups", layout.warpgroups);
  writer.constant("kRowBlocks", layout.row_blocks);
  writer.constant("kStages", layout.stages);
  writer.constant("kStageBytes", layout.stage_bytes);
  writer.constant("kPatchY", layout.patch[0]);
  writer.constant("kPatchX", layout.patch[1]);
  writer.constant("kStepY", layout.step[0]);
  writer.constant("kStepX", layout.step[1]);
  writer.constant("kWeightBytes", chain.weight_bytes());
  writer.constant("kGroups", chain.groups());
  writer.constant("kGroupChannels", chain.is_sliced ? 0 : head.weights.shape.back().constant());
  writer.size("tiles", product(layout.tiles) * (chain.image ? chain.image->input.shape[0] : 1));
  writer.flag("kIsImage", chain.image.has_value());
  if (!chain.image) {
    for (const char* name : {"kWindowY", "kWindowX", "kDilationY", "kDilationX"}) writer.constant(name, 1);
    return tile_map(writer, "a", chain.matrix, 64 * layout.row_blocks, tile_k);
  }
  add_window(writer, *chain.image);
  writer.divisor("tiles_y", layout.tiles[0]);
  writer.divisor("tiles_x", layout.tiles[1]);
  return patch_map(writer.graph(), *chain.image, layout.patch[0], layout.patch[1], tile_k);
}

Argument add_layer(KernelWriter& writer, const ProductChain& chain, std::size_t number, int tile_n) {
  const auto vector_size_of = [&](const ChainLayer& layer) {
    return epilogue_vector_size(writer.graph(), *layer.node, layer.columns());
  };
  const ChainLayer& layer = chain.layers[number];
  std::int64_t offset = 0;
  for (const ChainLayer& earlier : std::span(chain.layers).first(number)) offset += earlier.weight_bytes();
  writer.member(fmt::format(
      "struct Layer{} {{ using Stored = {}; static constexpr int kRowBytes = {}, kChunks = {}, "
      "kColumns = {}, kTileN = {}, kOffset = {}; }};",
      number, stored_name(layer.type), layer.row_bytes, layer.chunks, layer.columns(), tile_n, offset));
  add_tile_body(writer, fmt::format("Epilogue{}", number), layer.node->body,
                Matrices::of_pixels(layer.node->axes, layer.groups), vector_size_of(layer));
  Argument map = packed_weights_map(writer, fmt::format("b{}", number), layer.weights, layer.groups, tile_n,
                                    layer.row_bytes / layer.element_bytes(), vector_size_of(layer),
                                    OperandForm::AsStored);
  if (number > 0) {
    map.pack = [pack = map.pack, bytes = layer.element_bytes(),
                size = vector_size_of(chain.layers[number - 1])] {
      return follow_results(pack(), bytes, size);
    };
  }
  return map;
}

}  // namespace tare::targets::cuda
