#include "targets/cpu/lowering.h"

#include <algorithm>

#include "ir/core/print.h"
#include "ir/eval/repack.h"
#include "targets/cpu/encode_loop.h"

namespace tare::targets::cpu {

Lowering::Lowering(const ir::Graph& graph, ProgramWriter& program)
    : graph_{.symbols = graph.symbols, .values = graph.values},
      program_(program),
      first_temporary_(static_cast<ir::ValueId>(graph.values.size())) {}

ir::ValueId Lowering::add_temporary(std::string name, const Dims& shape, DataType type) {
  return graph_.add_value({.name = std::move(name), .type = type, .shape = shape});
}

std::uint32_t Lowering::buffer(ir::ValueId value) {
  if (value < first_temporary_) return program_.buffer(value);
  const auto [known, is_new] = temporary_buffers_.try_emplace(value);
  if (is_new) known->second = program_.add_tensor(graph_[value].name, graph_[value].bytes());
  program_.touch(known->second);
  return known->second;
}

const PackedWeights& Lowering::packed_weights(const ir::View& view, std::int64_t groups, std::int64_t bytes,
                                              const ir::Node& reader) {
  std::vector<std::int64_t> key{view.value, view.offset.constant(), groups};
  for (const Dims* dims : {&view.shape, &view.strides}) {
    for (const Dim& dim : *dims) key.push_back(dim.constant());
  }
  const auto [known, is_new] = packed_buffers_.try_emplace(std::move(key));
  if (is_new) {
    ir::View alone = view;
    alone.value = 0;
    const auto make = [source = ir::Graph{.values = {graph_[view.value]}}, alone] {
      return ir::repack(source, alone, library_type(source[0].type));
    };
    const std::string arrangement = fmt::format("{} in {} groups", shape_text(view.shape), groups);
    known->second = {program_.add_unshared_weights(graph_[view.value].name, bytes, make, arrangement),
                     reader.axes};
  }
  program_.touch(known->second.buffer);
  return known->second;
}

void Lowering::add_loop(const ir::Node& owner, std::string kernel, const ir::Node& loop) {
  add_step(owner, std::move(kernel), encode_loop(loop, *this), ir::types_text(graph_, loop, loop));
}

}  // namespace tare::targets::cpu
