#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/products.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// An operand's element at (batch, line, depth), where a line is a row of A or a column of B.
using Element = std::function<Ref(BodyBuilder& body, const Dims& at)>;

void add_operand(KernelWriter& writer, std::string_view name, const Dims& axes, const Element& element) {
  BodyBuilder body(writer.graph());
  body.store(kNoValue, 0, element(body, axis_variables(axes)));
  add_tile_body(writer, name, body.finish(), Matrices::of(axes), 1);
}

Element matrix_element(const View& view, bool is_transposed) {
  return [&view, is_transposed](BodyBuilder& body, const Dims& at) {
    const Dims position =
        Matrices::of(view.shape).position(at[0], at[is_transposed ? 2 : 1], at[is_transposed ? 1 : 2]);
    return body.load_flat(view.value, view.offset_at(position));
  };
}

// The depth runs over the window, and within that over a group's channels.
Element window_element(const Node& node, const Conv& conv) {
  return [&](BodyBuilder& body, const Dims& at) {
    const Dims tap = unflatten(at[2], std::span(conv.weights.shape).subspan(1));
    Dims pixel = unflatten(at[1], std::span(node.axes).first(node.axes.size() - 1));
    Ref is_inside = body.number(DataType::Bool, 1);
    for (std::size_t i = 0; i < conv.strides.size(); ++i) {
      const Dim place = pixel[i + 1] * conv.strides[i] + tap[i] * conv.dilations[i] - conv.pads[i];
      const Dim& size = conv.input.shape[i + 1];
      is_inside = body.apply(Op::And, is_inside, body.index_less(-1, place));
      is_inside = body.apply(Op::And, is_inside, body.index_less(place, size));
      pixel[i + 1] = max(min(place, size - 1), 0);
    }
    pixel.push_back(at[0] * conv.weights.shape.back() + tap.back());
    const Ref element = body.load_flat(conv.input.value, conv.input.offset_at(pixel));
    return body.select(is_inside, element, body.number(body.type_of(element), 0));
  };
}

Element weight_element(const Conv& conv, const Dim& group_outputs) {
  return [&](BodyBuilder& body, const Dims& at) {
    Dims position = unflatten(at[2], std::span(conv.weights.shape).subspan(1));
    position.insert(position.begin(), at[0] * group_outputs + at[1]);
    return body.load_flat(conv.weights.value, conv.weights.offset_at(position));
  };
}

Kernel plain_gemm_kernel(const Workload& workload, int backoff) {
  const ir::Graph& graph = workload.graph;
  const ir::Node& node = workload.node();
  const Matrices result = Matrices::of_product(node);
  const View &a = *node.views()[0], &b = *node.views()[1];
  const auto* conv = node.as<Conv>();
  const Dim depth = conv != nullptr ? product(std::span(b.shape).subspan(1)) : a.shape.back();
  const auto tiles = [&](int patch) {
    return result.batches * ceil_div(result.rows, 16 * patch) * ceil_div(result.columns, 16 * patch);
  };
  int patch = std::max(1, 4 >> backoff);
  patch = std::max(patch, result.sums_per_element);
  while (patch > result.sums_per_element &&
         (tiles(patch).typical() < workload.gpu.multiprocessors / 2 || result.columns.typical() <= 8 * patch))
    patch /= 2;

  KernelWriter writer(graph, node);
  writer.member(fmt::format("using Element = {};", compute_name(graph[a.value].type)));
  writer.constant("kPatch", patch);
  writer.flag("kDepthIsContiguousA", a.strides.back() == 1);
  writer.flag("kDepthIsContiguousB", conv != nullptr || b.strides.back() != 1);
  writer.size("rows", result.rows);
  writer.size("columns", result.columns);
  writer.size("depth", depth);
  add_operand(writer, "A", {result.batches, result.rows, depth},
              conv != nullptr ? window_element(node, *conv) : matrix_element(a, false));
  add_operand(writer, "B", {result.batches, result.columns, depth},
              conv != nullptr ? weight_element(*conv, result.columns) : matrix_element(b, true));
  add_tile_body(
      writer, "Epilogue", node.body, result,
      std::max(result.sums_per_element, choose_vector_size(graph, node.body, result.columns, patch)));
  return writer.finish(
      "gemm/plain_gemm",
      {.tactic = fmt::format("plain_gemm {0}x{0}", 16 * patch), .blocks = tiles(patch), .threads = 256});
}

}  // namespace

Family plain_gemm_family() {
  const auto matches = [](const Workload& workload) {
    const Node& node = workload.node();
    return (node.as<Matmul>() != nullptr || node.as<Conv>() != nullptr) &&
           !has_packed_weights(workload.graph, node);
  };
  return family_by_backoff("plain_gemm", matches, plain_gemm_kernel);
}

}  // namespace tare::targets::cuda
