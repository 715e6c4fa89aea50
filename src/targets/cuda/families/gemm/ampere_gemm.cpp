#include <algorithm>

#include "base/text.h"
#include "ir/core/indexing.h"
#include "targets/cuda/codegen/operands.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/ampere_tactics.h"
#include "targets/cuda/families/mma_policy.h"
#include "targets/cuda/families/products.h"
#include "targets/tied_weights.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// As the template's Place.
struct Place {
  Dim offset;
  Dims at;
};

// A Matmul or Conv in the template's terms, over the variables batch, line (a row or a column) and vector.
struct Operands {
  ValueId a = kNoValue, b = kNoValue;
  std::optional<View> weights;  // if B is packed
  std::int64_t groups = 1;
  Dim vectors, channels_left;
  Place row_of_a, depth_of_a, extents;
  Dim column_of_b, depth_of_b;
};

// The part of a view's offset that its axes from `first` on make.
Dim offset_along(const View& view, std::size_t first, const Dims& position) {
  Dim offset;
  for (std::size_t i = 0; i < position.size(); ++i) offset = offset + position[i] * view.strides[first + i];
  return offset;
}

Dim start_of_line(const View& view, const Dim& batch, const Dim& line) {
  return view.offset_at(Matrices::of(view.shape).position(batch, line, 0));
}

void add_windows(Operands& operands, const Node& node, const Dim& group, const Dim& row, const Dims& tap) {
  const Conv& conv = *node.as<Conv>();
  Dims corner = unflatten(row, std::span(node.axes).first(node.axes.size() - 1)), reach = tap;
  for (std::size_t i = 0; i < conv.strides.size(); ++i) {
    corner[i + 1] = corner[i + 1] * conv.strides[i] - conv.pads[i];
    reach[i] = tap[i] * conv.dilations[i];
    const Dim& size = conv.input.shape[i + 1];
    const Dim last = (node.axes[i + 1] - 1) * conv.strides[i] - conv.pads[i] +
                     (conv.weights.shape[i + 1] - 1) * conv.dilations[i];
    if (conv.pads[i].highest() <= 0 && (size - last).lowest() > 0) continue;
    operands.row_of_a.at.push_back(corner[i + 1]);
    operands.depth_of_a.at.push_back(reach[i]);
    operands.extents.at.push_back(size);
  }
  corner.push_back(group * conv.weights.shape.back());
  operands.row_of_a.offset = conv.input.offset + offset_along(conv.input, 0, corner);
  operands.depth_of_a.offset = offset_along(conv.input, 1, reach);
}

std::optional<Operands> find_operands(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  const View &a = *node.views()[0], b = conv != nullptr ? conv->weights : transposed(*node.views()[1]);
  Operands operands{.a = a.value, .b = b.value, .groups = conv != nullptr ? conv->groups : 1};
  if (conv == nullptr) operands.weights = weights_to_pack(graph, *node.as<Matmul>());
  if (conv != nullptr && graph[b.value].data && is_static(b)) operands.weights = b;
  const std::int64_t elements = vector_elements(graph[a.value].type);
  const Dim& channels = b.shape.back();
  if (!has_aligned_rows(graph, a) || !(operands.weights || has_aligned_rows(graph, b)) ||
      (operands.groups > 1 && !exact_div(channels, elements))) {
    return std::nullopt;
  }

  Dims depth = conv != nullptr ? Dims(b.shape.begin() + 1, b.shape.end()) : Dims(1);
  depth.back() = ceil_div(channels, elements);
  operands.vectors = product(depth);
  const Matrices result = Matrices::of_product(node);
  const Dim columns =
      operands.weights ? ceil_div(result.columns, kColumnGroup) * kColumnGroup : result.columns;
  const Dim batch = Dim::variable(0, result.batches), row = Dim::variable(1, result.rows),
            column = Dim::variable(1, columns), vector = Dim::variable(2, operands.vectors);
  Dims tap = unflatten(vector, depth);
  tap.back() = tap.back() * elements;
  operands.channels_left = exact_div(channels, elements) ? elements : min(channels - tap.back(), elements);

  if (conv != nullptr) {
    add_windows(operands, node, batch, row, tap);
    operands.column_of_b = b.offset + (batch * result.columns + column) * b.strides[0];
    operands.depth_of_b = offset_along(b, 1, tap);
  } else {
    operands.row_of_a.offset = start_of_line(a, batch, row);
    operands.column_of_b = start_of_line(b, batch, column);
    operands.depth_of_a.offset = operands.depth_of_b = tap.back();
  }
  if (operands.weights) {
    operands.column_of_b = ((conv != nullptr ? batch : 0) * columns + column) * operands.vectors * elements;
    operands.depth_of_b = vector * elements;
  }
  return operands;
}

void add_addresses(KernelWriter& writer, const Operands& operands, int element_bytes) {
  const auto text = [&](const Dim& dim) {
    return "Index(" + writer.index(dim, [](int id) {
      return id == 0 ? "batch" : id == 1 ? "line" : "vector";
    }) + ")";
  };
  const auto add_place = [&](std::string_view signature, const Place& place) {
    std::vector<std::string> coordinates(place.at.size());
    std::ranges::transform(place.at, coordinates.begin(), text);
    writer.member(fmt::format("TARE_INLINE Place<Index, kChecked> {} const {{ return {{{}, {{{}}}}}; }}",
                              signature, text(place.offset), join(coordinates, ", ")));
  };
  const auto add_number = [&](std::string_view signature, const Dim& number) {
    writer.member(fmt::format("TARE_INLINE Index {} const {{ return {}; }}", signature, text(number)));
  };
  writer.constant("kChecked", operands.extents.at.size());
  add_place("row_of_a(Index batch, Index line)", operands.row_of_a);
  add_place("depth_of_a(Index vector)", operands.depth_of_a);
  add_place("extents()", operands.extents);
  add_number("column_of_b(Index batch, Index line)", operands.column_of_b);
  add_number("depth_of_b(Index vector)", operands.depth_of_b);
  add_number("bytes_in(Index vector)", operands.channels_left * element_bytes);
  add_number("vectors()", operands.vectors);
}

Kernel ampere_gemm_kernel(const Workload& workload, const AmpereTactic& tactic) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const MmaPolicy& policy = mma_policy(workload.gpu.tensor_cores);
  const Operands operands = *find_operands(graph, node);
  const Matrices result = Matrices::of_product(node);
  const DataType type = graph[operands.a].type;
  const OperandForm form = operand_form(workload);
  const bool loads_early = tactic.loads_early();
  KernelWriter writer(graph, node);
  writer.member(fmt::format("using Stored = {};", stored_name(type)));
  writer.member(fmt::format("using Tier = {};", policy.in_kernels));
  writer.constant("kWarpsM", tactic.warps_m);
  writer.constant("kWarpsN", tactic.warps_n);
  writer.constant("kRowBlocks", tactic.row_blocks);
  writer.constant("kColumnGroups", tactic.column_groups);
  writer.constant("kSlices", tactic.slices);
  writer.constant("kSliceBytes", tactic.slice_bytes);
  writer.constant("kStages", tactic.stages);
  writer.constant("kSpareRegisters",
                  loads_early ? tactic.spare_registers() - 8 : tactic.registers_for_epilogue());
  writer.flag("kLoadsEarly", loads_early);
  writer.flag("kPackedB", operands.weights.has_value());
  add_addresses(writer, operands, static_cast<int>(size_of(type)));
  const int vector_size = add_product(writer, node, form);

  Argument b{operands.b};
  if (operands.weights) {
    b.pack = [&graph, weights = *operands.weights, groups = operands.groups, type, vector_size, form] {
      return pack_weights(graph, weights, groups,
                          round_up(weights.shape.back().constant(), vector_elements(type)), vector_size,
                          form);
    };
  }
  const std::string pointer = fmt::format("const {}*", stored_name(type));
  writer.add_argument(pointer, {operands.a});
  writer.add_argument(pointer, std::move(b));
  return writer.finish(
      "gemm/ampere_gemm",
      {.tactic = template_text(
                     fmt::format("{}_{}", policy.name, node.as<Conv>() != nullptr ? "conv" : "gemm"), form) +
                 " " + tactic.text(),
       .blocks = result.batches * ceil_div(result.rows, tactic.tile_m()) *
                 ceil_div(result.columns, tactic.tile_n()),
       .threads = tactic.threads(),
       .shared_bytes = tactic.shared_bytes()},
      tactic.occupancy);
}

}  // namespace

std::optional<AmpereProblem> as_ampere_gemm(const Workload& workload) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  if (node.as<Attention>() != nullptr || !uses_tensor_cores(workload)) return std::nullopt;
  const auto operands = find_operands(graph, node);
  const Matrices result = Matrices::of_product(node);
  // The template counts blocks and steps in 32 bits.
  if (!operands || operands->vectors.highest() > INT32_MAX / 2 ||
      (result.batches * ceil_div(result.rows, 16) * ceil_div(result.columns, 32)).highest() > INT32_MAX) {
    return std::nullopt;
  }
  // Data may leave a product empty at its usual sizes.
  return AmpereProblem{.batches = max(result.batches, 1).typical(),
                       .rows = max(result.rows, 1).typical(),
                       .columns = max(result.columns, 1).typical(),
                       .depth_bytes = max(operands->vectors, 1).typical() * 16,
                       .checked_axes = static_cast<int>(operands->extents.at.size()),
                       .epilogue = epilogue_cost_of(graph, node),
                       .splits = operand_form(workload) == OperandForm::Split};
}

Family ampere_gemm_family(TensorCores tier) {
  return {fmt::format("{}_gemm", mma_policy(tier).name),
          [tier](const Workload& workload) {
            return as_ampere_gemm(workload) && mma_policy(workload.gpu.tensor_cores).tier == tier;
          },
          [](const Workload& workload) { return rank_tactics(*as_ampere_gemm(workload), workload.gpu); },
          [](const Workload& workload, const Tactic& tactic) {
            return ampere_gemm_kernel(workload, std::any_cast<AmpereTactic>(tactic.config));
          }};
}

}  // namespace tare::targets::cuda
