#include "tuner/layer_key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "ir/core/print.h"
#include "targets/cuda/families/products.h"

// Expressions are described by their values, so that a change to how Dim simplifies them leaves keys alone.
namespace tare::tuner {
namespace {

using namespace ir;
using targets::cuda::TargetOptions;

// "8", or "1:8:32".
std::string range_text(const Dim& size) {
  if (size.lowest() == size.highest()) return std::to_string(size.lowest());
  return fmt::format("{}:{}:{}", size.lowest(), size.typical(), size.highest());
}

std::string ranges_text(std::span<const Dim> sizes) {
  std::vector<std::string> parts;
  for (const Dim& size : sizes) parts.push_back(range_text(size));
  return parts.empty() ? "scalar" : join(parts, "x");
}

// The largest power of two, up to a vector's length, that always divides it.
std::int64_t alignment_of(const Dim& size) {
  std::int64_t alignment = std::gcd(size.constant_term(), 16);
  for (const Term& term : size.terms()) alignment = std::gcd(alignment, term.coefficient);
  return alignment;
}

std::string alignments_text(const Dims& sizes) {
  std::string text;
  for (const Dim& size : sizes) text += fmt::format(" {}", alignment_of(size));
  return text;
}

// How far the index moves between a few scattered positions. Where it starts matters only for alignment, so
// the slices of one tensor share a key.
std::string access_text(const Dim& index) {
  const auto at = [&](std::int64_t probe) {
    return index.evaluate([&](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::Symbol) return leaf.opt;
      const std::int64_t axis = std::min(leaf.id, kFirstComputed);
      return probe * (7919 * axis * axis + 104729) % std::max<std::int64_t>(leaf.left.typical(), 1);
    });
  };
  return fmt::format("{} {} {} {}", std::gcd(at(0), 16), at(1) - at(0), at(2) - at(0), at(37) - at(0));
}

std::string value_text(const Graph& graph, ValueId value) {
  if (value == kNoValue) return "score";
  const auto& blocks = graph[value].blocks;
  return fmt::format("{}{}{}", name_of(graph[value].type), graph[value].data ? " constant" : "",
                     blocks != nullptr ? fmt::format(" in blocks of {}", blocks->block) : "");
}

// In no order, and without the constants, which may be learnt.
std::string body_text(const Graph& graph, const Body& body) {
  std::vector<std::string> lines;
  for (const Instr& instr : body.code) {
    if (instr.op == Op::Load) {
      lines.push_back(fmt::format("load {} {}", value_text(graph, instr.source), access_text(instr.index)));
    } else if (instr.op != Op::Constant) {
      lines.push_back(fmt::format("{} {}", name_of(instr.op), name_of(instr.type)));
    }
  }
  for (const Store& store : body.stores)
    lines.push_back(fmt::format("store {} {}", value_text(graph, store.target), access_text(store.offset)));
  std::ranges::sort(lines);
  return join(lines, "\n");
}

std::string_view type_text(const Graph& graph, const Node& node, const TargetOptions& options) {
  const DataType type =
      graph[node.views().empty() ? node.outputs().front() : node.views().front()->value].type;
  if (type == DataType::Float32 && uses_tensor_cores(options.workload(graph, node)))
    return options.tf32 ? "tf32" : "3xtf32";
  return name_of(type);
}

std::string summary(const Graph& graph, const Node& node, const TargetOptions& options) {
  std::vector<std::string> shapes;
  for (const View* view : node.views()) shapes.push_back(ranges_text(view->shape));
  if (shapes.empty()) shapes.push_back(ranges_text(node.axes));
  std::string text =
      fmt::format("{} {} {}", kind_name(node), type_text(graph, node, options), join(shapes, " by "));
  if (const auto* conv = node.as<Conv>()) text += " stride " + shape_text(conv->strides);
  return text;
}

std::string details(const Graph& graph, const Node& node) {
  std::string text = ranges_text(node.axes) + alignments_text(node.axes);
  if (const auto* reduce = node.as<Reduce>()) text += fmt::format("\nkept {}", reduce->kept);
  if (const auto* conv = node.as<Conv>())
    text += fmt::format("\n{} {} {}", conv->groups, shape_text(conv->dilations), ranges_text(conv->pads));
  for (const View* view : node.views()) {
    text += fmt::format("\nview {} {}{} {}", value_text(graph, view->value), ranges_text(view->strides),
                        alignments_text(view->strides), alignment_of(view->offset));
  }
  for (const Body* body : node.bodies()) text += "\nbody\n" + body_text(graph, *body);
  return text;
}

}  // namespace

std::string layer_key(const Graph& graph, const Node& node, const TargetOptions& options) {
  const std::string rest = details(graph, node);
  return fmt::format("{} {} #{:016x}",
                     options.portable ? "portable" : fmt::format("sm_{}", options.gpu.number),
                     summary(graph, node, options), XXH3_64bits(rest.data(), rest.size()));
}

}  // namespace tare::tuner
