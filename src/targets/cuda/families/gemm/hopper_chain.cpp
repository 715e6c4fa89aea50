#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/hopper_cost.h"
#include "targets/cuda/families/gemm/patch_product.h"

namespace tare::targets::cuda {
namespace {

// The template's Config says what these mean.
struct ChainTactic {
  int warpgroups = 4, row_blocks = 1, stages = 2;
  int widest = 128;        // of the layers' tiles
  int registers = 0;       // for sums and results, at the most
  std::int64_t slice = 0;  // if set, a block holds the weights of only so many columns

  int tile_n(const ChainLayer& layer) const { return layer.widest_tile(widest); }
  int spare_registers() const {
    constexpr int kForAddressesAndOneUnit = 52;
    return std::min(248, registers_among(4 * warpgroups)) - registers - kForAddressesAndOneUnit;
  }
  std::int64_t stage_bytes(const ProductChain& chain) const {
    return round_up(chain.patch_y(row_blocks) * chain.patch_x(), 8) * chain.pixel_bytes();
  }
  std::int64_t shared_bytes(const ProductChain& chain) const {
    return chain.weight_bytes() + kChainBarrierBytes + warpgroups * stages * stage_bytes(chain);
  }
};

// The multiprocessors that each group has.
std::int64_t most_blocks(const ProductChain& chain, const Architecture& gpu) {
  return std::max<std::int64_t>(gpu.multiprocessors / chain.groups(), 1);
}

std::int64_t count_rounds(const ProductChain& chain, const ChainTactic& tactic, const Architecture& gpu) {
  return ceil_div(std::max<std::int64_t>(chain.tiles(tactic.row_blocks).typical(), 1),
                  most_blocks(chain, gpu) * tactic.warpgroups);
}

int count_registers(const ProductChain& chain, const ChainTactic& tactic) {
  int most = 0, input = 0;
  for (std::size_t i = 0; i < chain.layers.size(); ++i) {
    const ChainLayer& layer = chain.layers[i];
    const int bytes = i + 1 < chain.layers.size() ? chain.layers[i + 1].element_bytes() : 0,
              width = tactic.tile_n(layer);
    most = std::max(most, input + width / 2 + (layer.padded_columns() - width) * bytes / 8);
    input = layer.padded_columns() * bytes / 8;
  }
  return tactic.row_blocks * most;
}

// Of one multiprocessor.
double estimate_cycles(const ProductChain& chain, const ChainTactic& tactic, const Architecture& gpu) {
  const ChainLayer& head = chain.layers[0];
  const double load = chain.load_cycles(chain.patch_y(tactic.row_blocks) * chain.patch_x());
  double multiply = 0, epilogue = 0, waits = 0,
         bytes = head.depth_bytes(true) / (chain.is_sliced ? static_cast<double>(chain.groups()) : 1);
  for (const ChainLayer& layer : chain.layers) {
    const int width = tactic.tile_n(layer), tiles = layer.padded_columns() / width;
    // A narrow wgmma is bound by reading its operands from shared memory.
    multiply += layer.taps * layer.chunks * layer.row_bytes / 32.0 * tactic.row_blocks * tiles *
                std::max(width / 2, &layer == &head ? (64 + width) / 4 : 0);
    epilogue += (chain.layers.size() == 1 ? 4.0 : 1.5 + 0.5 * layer.epilogue.operations) * tactic.row_blocks *
                layer.padded_columns();
    waits += tiles * (layer.epilogue.load_bytes > 0 ? 500 : 150);
    // Loads that must wait for registers follow stores to their lines, which is slow.
    const bool loads_late =
        width / 2 * tactic.row_blocks * layer.epilogue.load_bytes > 4 * tactic.spare_registers();
    bytes +=
        layer.columns() * ((loads_late ? 3 : 1) * layer.epilogue.load_bytes + layer.epilogue.store_bytes);
  }
  // A warpgroup does one thing at a time, and waits between them.
  const double round =
      overlapped(tactic.warpgroups * std::max({load, multiply, epilogue}),
                 multiply + 2 * epilogue + waits +
                     (tactic.stages > 1                                                  ? 450
                      : chain.layers.size() > 1 || count_rounds(chain, tactic, gpu) == 1 ? 900
                                                                                         : 1800),
                 3);
  const double busy =
      round * count_rounds(chain, tactic, gpu) * ceil_div(chain.groups(), gpu.multiprocessors);
  // Slices each load the whole input, which nothing hides in a first round.
  const double start = !chain.is_sliced                        ? 0
                       : count_rounds(chain, tactic, gpu) == 1 ? 2300 + 800 * tactic.warpgroups
                                                               : 900 + 650 * chain.groups();
  return start +
         overlapped(busy, chain.groups() * chain.rows().typical() * bytes / GemmCosts().memory_rate, 3);
}

std::vector<ChainTactic> tactics_that_fit(const ProductChain& chain, const Architecture& gpu) {
  const bool is_alone = chain.layers.size() == 1;
  std::vector<ChainTactic> tactics;
  for (const int warpgroups : {4, 3, 5, 6, 2, 1}) {
    for (const auto& [row_blocks, widest] : {std::pair(1, 128), {2, 128}, {4, 128}, {1, 64}, {2, 64}}) {
      ChainTactic tactic{warpgroups, row_blocks, 3, widest};
      const auto is_cut = [&](const ChainLayer& layer) { return ChainTactic().tile_n(layer) > widest; };
      if (widest < 128 && (is_alone || std::ranges::none_of(chain.layers, is_cut))) continue;
      tactic.registers = count_registers(chain, tactic);
      while (tactic.stages > 1 && tactic.shared_bytes(chain) > gpu.shared_budget(1)) --tactic.stages;
      const std::int64_t rounds = count_rounds(chain, tactic, gpu);
      tactic.stages = static_cast<int>(std::min<std::int64_t>(rounds, tactic.stages));
      if (tactic.shared_bytes(chain) <= gpu.shared_budget(1) && tactic.spare_registers() >= 8 &&
          (!is_alone || warpgroups > 1 || rounds == 1))
        tactics.push_back(tactic);
    }
  }
  return tactics;
}

// A layer that is taken in parts keeps its tactic, with fewer columns.
ProductChain as_sliced(const ProductChain& chain, const ChainTactic& tactic) {
  return tactic.slice > 0 ? chain.in_slices_of(std::gcd(tactic.slice, chain.layers[0].columns())) : chain;
}

std::vector<Tactic> chain_tactics(const ProductChain& chain, const Architecture& gpu) {
  std::vector<ChainTactic> tactics = tactics_that_fit(chain, gpu);
  const std::int64_t columns = chain.layers[0].columns();
  for (const std::int64_t width : {128, 96, 64, 32}) {
    if (chain.layers.size() > 1 || chain.groups() > 1 || width >= columns || columns % width != 0) continue;
    for (ChainTactic tactic : tactics_that_fit(chain.in_slices_of(width), gpu)) {
      tactic.slice = width;
      tactics.push_back(tactic);
    }
  }
  return cheapest_first(tactics, [&](const ChainTactic& tactic) {
    return estimate_cycles(as_sliced(chain, tactic), tactic, gpu);
  });
}

Kernel chain_kernel(const Workload& workload, const Tactic& chosen) {
  const auto tactic = std::any_cast<ChainTactic>(chosen.config);
  const ProductChain chain = as_sliced(*ProductChain::of(workload), tactic);
  KernelWriter writer(workload.graph, workload.nodes);
  writer.constant("kSpareRegisters", tactic.spare_registers());
  writer.size("rows", chain.rows());
  for (const char* name : {"top_of", "left_of"})
    writer.member(fmt::format("TARE_INLINE int {}(int pixel) const {{ return pixel; }}", name));
  std::vector<Argument> maps{add_patches(
      writer, chain,
      {.warpgroups = tactic.warpgroups,
       .row_blocks = tactic.row_blocks,
       .stages = tactic.stages,
       .stage_bytes = tactic.stage_bytes(chain),
       .patch = {chain.patch_y(tactic.row_blocks), chain.patch_x()},
       .step = {(chain.image ? 8 : 64) * tactic.row_blocks, 8},
       .tiles = chain.image ? Dims{chain.tiles_y(tactic.row_blocks), ceil_div(chain.image->output_width, 8)}
                            : Dims{chain.tiles(tactic.row_blocks)}})};
  std::vector<std::string> widths;
  for (std::size_t i = 0; i < chain.layers.size(); ++i) {
    const ChainLayer& layer = chain.layers[i];
    if (i + 1 < chain.layers.size())
      writer.keep_in_registers(
          chain.layers[i + 1].node->views()[0]->value,
          layer.is_stored ? KernelWriter::Kept::AsWordsAndStored : KernelWriter::Kept::AsWords);
    maps.push_back(add_layer(writer, chain, i, tactic.tile_n(layer)));
    widths.push_back(std::to_string(tactic.tile_n(layer)));
  }
  for (Argument& map : maps) writer.add_argument(kTensorMapParameter, std::move(map));
  // The runtime may cut a persistent grid to any size, which groups could not share evenly.
  const Dim blocks = ceil_div(chain.tiles(tactic.row_blocks), tactic.warpgroups);
  const bool is_persistent = chain.groups() == 1;
  return writer.finish(
      "gemm/hopper_chain",
      {.tactic = fmt::format(
           "{} {}x{} stages={} warpgroups={}{}", widths.size() == 1 ? "hopper_direct_conv" : "hopper_chain",
           chain.image ? fmt::format("{}x8", 8 * tactic.row_blocks) : std::to_string(64 * tactic.row_blocks),
           join(widths, ","), tactic.stages, tactic.warpgroups,
           chain.is_sliced ? fmt::format(" slices={}", chain.groups()) : ""),
       .blocks = is_persistent ? blocks : min(blocks, most_blocks(chain, workload.gpu)) * chain.groups(),
       .threads = 128 * tactic.warpgroups,
       .shared_bytes = static_cast<int>(tactic.shared_bytes(chain)),
       .persistent_occupancy = is_persistent ? 1 : 0});
}

std::vector<Tactic> tactics_of_chain(const Workload& workload) {
  return chain_tactics(*ProductChain::of(workload), workload.gpu);
}

double cycles_of_tiled_product(const Workload& workload) {
  const auto gemm = as_hopper_gemm(workload);
  return gemm ? kCyclesInMicrosecond * rank_tactics(*gemm, workload.gpu).front().cost : 0;
}

// Whether it is quicker than an implicit GEMM. With few tiles, both take little more than their launch.
bool is_direct_conv(const Workload& workload) {
  const auto chain = ProductChain::of(workload.first(1));
  if (!chain || !chain->image || chain->layers[0].taps == 1 ||
      4 * chain->tiles(1).typical() * chain->groups() < workload.gpu.multiprocessors)
    return false;
  const std::vector<Tactic> tactics = chain_tactics(*chain, workload.gpu);
  return !tactics.empty() && tactics.front().cost < cycles_of_tiled_product(workload.first(1));
}

// The length that saves most.
std::size_t count_chained(const Workload& workload) {
  constexpr double kLaunch = 1000, kStart = 1500, kLeastGain = 1.2;
  std::size_t best = 0;
  double most_saved = 0;
  const auto longest = ProductChain::of(workload);
  // With so few tiles a chain saves next to nothing, and it holds its multiprocessors from other streams.
  if (!longest || 2 * longest->tiles(1).typical() < workload.gpu.multiprocessors) return 0;
  for (std::size_t count = 2; count <= longest->layers.size(); ++count) {
    const std::vector<Tactic> tactics = tactics_of_chain(workload.first(count));
    if (tactics.empty()) continue;
    double saved = kLaunch * (count - 1) - kStart - kLeastGain * tactics.front().cost;
    for (const ir::Node& node : workload.nodes.first(count))
      saved += estimate_cycles_alone(workload.alone(node));
    if (saved > most_saved) best = count, most_saved = saved;
  }
  return best;
}

}  // namespace

double estimate_cycles_alone(const Workload& workload) {
  return is_direct_conv(workload) ? tactics_of_chain(workload).front().cost
                                  : cycles_of_tiled_product(workload);
}

Family hopper_chain_family() { return {"hopper_chain", count_chained, tactics_of_chain, chain_kernel}; }

Family hopper_direct_conv_family() {
  return {"hopper_direct_conv", is_direct_conv, tactics_of_chain, chain_kernel, true};
}

}  // namespace tare::targets::cuda
