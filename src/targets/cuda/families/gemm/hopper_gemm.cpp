#include <algorithm>

#include "ir/core/indexing.h"
#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/codegen/tensor_maps.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/biased_sums.h"
#include "targets/cuda/families/gemm/hopper_tactics.h"
#include "targets/cuda/families/gemm/pointwise_product.h"
#include "targets/cuda/families/gemm/row_moments.h"
#include "targets/cuda/families/products.h"
#include "targets/tied_weights.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// A Matmul or Conv in the template's terms.
struct TmaOperands {
  std::optional<Conv> windows;  // if A is gathered: over two or three axes
  Dims outputs;                 // along those
  View a;                       // if it is not: (batch..., rows, depth)
  View b;                       // (batch..., columns, depth), or weights as (columns, window..., depth)
  bool b_is_weights = false;
  bool is_a_transposed = false, is_b_transposed = false;  // in memory
  std::int64_t groups = 1, taps = 1, depth = 1;
  int element_bytes = 2;

  // A tile that runs past a group's channels multiplies the next group's by zeros.
  int row_bytes() const {
    const std::int64_t bytes = depth * element_bytes;

    return bytes <= 32 ? 32 : bytes <= 64 ? 64 : 128;
  }
  int tile_k() const { return row_bytes() / element_bytes; }
  std::int64_t chunks() const { return ceil_div(depth, tile_k()); }
};

std::optional<TmaOperands> conv_operands(const Graph& graph, const Node& node, const Conv& conv,
                                         const Dims& outputs) {
  TmaOperands operands{.outputs = outputs,
                       .b = conv.weights,
                       .b_is_weights = true,
                       .groups = conv.groups,
                       .taps = product(std::span(conv.weights.shape).subspan(1, outputs.size())).constant(),
                       .depth = conv.weights.shape.back().constant(),
                       .element_bytes = static_cast<int>(size_of(graph[conv.input.value].type))};
  if (conv.groups > 1 && operands.depth * operands.element_bytes % 16 != 0) return std::nullopt;
  if (const auto pointwise = PointwiseProduct::of(graph, node);
      pointwise && tma_can_read(graph, pointwise->input)) {
    operands.a = pointwise->input;
    return operands;
  }
  operands.windows = conv;
  return window_map(graph, conv, outputs, 64, operands.tile_k()) ? std::optional(operands) : std::nullopt;
}

std::optional<TmaOperands> find_tma_operands(const Graph& graph, const Node& node) {
  if (const auto conv = PlanarConv::of(graph, node))
    return conv_operands(graph, node, *conv, conv->output_sizes());
  if (const auto* conv = node.as<Conv>(); conv != nullptr && conv->strides.size() == 3 &&
                                          graph[conv->weights.value].data && is_static(conv->weights))
    return conv_operands(graph, node, *conv, Dims(node.axes.begin() + 1, node.axes.end() - 1));
  const auto* matmul = node.as<Matmul>();
  if (matmul == nullptr || !matmul->a.shape.back().is_constant()) return std::nullopt;
  TmaOperands operands{.a = matmul->a,
                       .b = transposed(matmul->b),
                       .depth = matmul->a.shape.back().constant(),
                       .element_bytes = static_cast<int>(size_of(graph[matmul->a.value].type))};
  if (const auto weights = weights_to_pack(graph, *matmul))
    operands.b = *weights, operands.b_is_weights = true;
  operands.is_a_transposed = !tma_can_read(graph, operands.a);
  operands.is_b_transposed = !operands.b_is_weights && !tma_can_read(graph, operands.b);
  return (!operands.is_a_transposed || tma_can_read_transposed(graph, operands.a)) &&
                 (!operands.is_b_transposed || tma_can_read_transposed(graph, operands.b))
             ? std::optional(operands)
             : std::nullopt;
}

Argument b_map(KernelWriter& writer, const TmaOperands& operands, const GemmTactic& tactic, int vector_size,
               OperandForm form) {
  const int rows = tactic.tile_n / (tactic.multicasts ? 2 : 1);
  const int block = !operands.is_b_transposed ? 0 : rows % 64 == 0 ? 64 : 32;
  writer.constant("kBlockB", block);
  if (block > 0) return tile_map(writer, "b", transposed(operands.b), operands.tile_k(), block);
  if (!operands.b_is_weights) return tile_map(writer, "b", operands.b, rows, operands.tile_k());
  return packed_weights_map(writer, "b", operands.b, operands.groups, rows, operands.tile_k(), vector_size,
                            form);
}

Argument a_map(KernelWriter& writer, const TmaOperands& operands, const GemmTactic& tactic) {
  writer.constant("kGatheredAxes", operands.windows ? std::ssize(operands.outputs) : 0);
  writer.constant("kBlockA", operands.is_a_transposed ? 64 : 0);
  if (operands.is_a_transposed) return tile_map(writer, "a", transposed(operands.a), operands.tile_k(), 64);
  if (!operands.windows) return tile_map(writer, "a", operands.a, tactic.tile_m(), operands.tile_k());
  const Conv& conv = *operands.windows;
  writer.constant("kChunks", operands.chunks());
  writer.constant("kGroupChannels", operands.depth);
  for (std::size_t axis = 0; axis < operands.outputs.size(); ++axis) {
    const std::size_t from_last = operands.outputs.size() - 1 - axis;
    const char letter = "XYZ"[from_last];
    writer.constant(fmt::format("kWindow{}", letter), conv.weights.shape[axis + 1].constant());
    writer.constant(fmt::format("kStride{}", letter), conv.strides[axis]);
    writer.constant(fmt::format("kDilation{}", letter), conv.dilations[axis]);
    writer.constant(fmt::format("kPad{}", letter), conv.pads[axis].constant());
    writer.divisor(fmt::format("outputs_{}", "xyz"[from_last]), operands.outputs[axis]);
  }
  return *window_map(writer.graph(), conv, operands.outputs, tactic.tile_m(), operands.tile_k());
}

// Sums start from the bias unless a later tile would wait for it, with no other warpgroup to multiply
// meanwhile.
std::vector<Tactic> hopper_gemm_tactics(const Workload& workload) {
  const ir::Node& node = *ProductWithMoments::at_start_of(workload).product;
  const GemmProblem problem = *as_hopper_gemm(workload.alone(node));
  const Matrices result = Matrices::of_product(node);
  const std::optional<View> bias = BiasedSums(workload.graph, node).bias;
  const bool has_bias = bias && exact_div(bias->offset, 8) && problem.has_packed_b &&
                        result.sums_per_element == 1 &&
                        epilogue_vector_size(workload.graph, node, result.columns) >= 4;
  std::vector<Tactic> tactics = rank_tactics(problem, workload.gpu);
  for (Tactic& ranked : tactics) {
    auto& tactic = std::any_cast<GemmTactic&>(ranked.config);
    const bool is_one_wave =
        tactic.tiles(problem) * tactic.cluster() <= workload.gpu.multiprocessors * tactic.occupancy;
    tactic.is_biased = has_bias && tactic.split_k == 1 && (tactic.is_ping_pong || is_one_wave);
  }
  return tactics;
}

// Adds the bias to the Config, and returns the node without it.
Node add_bias(KernelWriter& writer, Node node) {
  const BiasedSums sums(writer.graph(), node, false);
  ensure(sums.bias.has_value(), "a biased tactic's node has a bias");
  writer.member(fmt::format("TARE_INLINE auto bias(Index batch) const {{ return {} + {} + batch * {}; }}",
                            writer.pointer(sums.bias->value), writer.index(sums.bias->offset),
                            node.as<Conv>() != nullptr ? Matrices::of_product(node).columns.constant() : 0));
  node.body = sums.rest;
  return node;
}

Kernel hopper_gemm_kernel(const Workload& workload, const GemmTactic& tactic) {
  const Graph& graph = workload.graph;
  const auto group = ProductWithMoments::at_start_of(workload);
  const Node& node = *group.product;
  const OperandForm form = operand_form(workload.alone(node));
  const TmaOperands operands = *find_tma_operands(graph, node);
  const Matrices result = Matrices::of_product(node);
  const DataType type = graph[node.views()[0]->value].type;
  KernelWriter writer(graph, workload.nodes);
  group.add_to(writer, workload);
  writer.member(fmt::format("using Stored = {};", stored_name(type)));
  writer.constant("kConsumers", tactic.consumers);
  writer.constant("kRowBlocks", tactic.row_blocks);
  writer.constant("kTileN", tactic.tile_n);
  writer.constant("kTileK", operands.tile_k());
  writer.constant("kStages", tactic.stages);
  writer.constant("kSplitK", tactic.split_k);
  writer.constant("kPromotionSteps", tactic.promotion_steps);
  writer.constant("kSpareRegisters", tactic.spare_registers());
  writer.constant("kSteps", operands.taps * operands.chunks());
  writer.flag("kPingPong", tactic.is_ping_pong);
  writer.flag("kMulticasts", tactic.multicasts);
  writer.flag("kMovesRegisters", tactic.moves_registers());
  writer.flag("kPackedB", operands.b_is_weights);
  writer.flag("kIsBiased", tactic.is_biased);
  const int vector_size = add_product(writer, tactic.is_biased ? add_bias(writer, node) : node, form);
  for (Argument argument :
       {a_map(writer, operands, tactic), b_map(writer, operands, tactic, vector_size, form)}) {
    argument.map->rounds_to_tf32 = form == OperandForm::Rounded;
    writer.add_argument(kTensorMapParameter, std::move(argument));
  }

  const Dim clusters = result.batches * ceil_div(result.rows, tactic.tile_m() * (tactic.multicasts ? 2 : 1)) *
                       ceil_div(result.columns, tactic.tile_n);
  return writer.finish(
      "gemm/hopper_gemm",
      {.tactic = (group.moments != nullptr ? "moments, " : "") +
                 template_text(operands.windows ? "hopper_conv" : "hopper_gemm", form) + " " + tactic.text() +
                 (group.partial_sums != nullptr ? ", partial sums" : ""),
       .blocks = clusters * tactic.cluster(),
       .threads = tactic.threads(),
       .cluster = tactic.cluster(),
       .shared_bytes = tactic.shared_bytes(operands.row_bytes() / 2),
       .persistent_occupancy = tactic.split_k == 1 ? tactic.occupancy : 0},
      tactic.occupancy);
}

// The template counts rows and tiles in 32 bits.
bool can_count_tiles(const Matrices& result) {
  return (result.batches * result.rows * ceil_div(result.columns, 2048)).highest() <= INT32_MAX / 2;
}

}  // namespace

bool takes_transposed_operands(const Workload& workload) {
  return workload.gpu.tensor_cores == TensorCores::Hopper &&
         workload.node().as<Matmul>()->a.shape.back().is_constant() && uses_tensor_cores(workload) &&
         can_count_tiles(Matrices::of_product(workload.node()));
}

std::optional<GemmProblem> as_hopper_gemm(const Workload& workload) {
  if (workload.gpu.tensor_cores != TensorCores::Hopper || !uses_tensor_cores(workload)) return std::nullopt;
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const auto operands = find_tma_operands(graph, node);
  if (!operands) return std::nullopt;
  const Matrices result = Matrices::of_product(node);
  if (!can_count_tiles(result)) return std::nullopt;
  // Data may leave a product empty at its usual sizes.
  return GemmProblem{.batches = max(result.batches, 1).typical(),
                     .rows = max(result.rows, 1).typical(),
                     .columns = max(result.columns, 1).typical(),
                     .tile_k = operands->row_bytes() / 2,
                     .steps = static_cast<int>(operands->taps * operands->chunks()),
                     .gathers = operands->windows.has_value(),
                     .has_packed_b = operands->b_is_weights,
                     .has_one_b = operands->b_is_weights && operands->groups == 1,
                     .epilogue = epilogue_cost_of(graph, node),
                     .splits = operand_form(workload) == OperandForm::Split,
                     .is_narrow = operands->element_bytes == 1,
                     .is_float8 = is_float8(graph[operands->b.value].type)};
}

Family hopper_gemm_family() {
  const auto matches = [](const Workload& workload) -> std::size_t {
    const auto group = ProductWithMoments::at_start_of(workload);
    return as_hopper_gemm(workload.alone(*group.product)) ? group.count() : 0;
  };
  return {"hopper_gemm", matches, hopper_gemm_tactics, [](const Workload& workload, const Tactic& tactic) {
            return hopper_gemm_kernel(workload, std::any_cast<GemmTactic>(tactic.config));
          }};
}

}  // namespace tare::targets::cuda
