// The first half of a constant's rows goes into the low bits of the bytes, and the second half into the high
// bits. So neighbouring elements stay in neighbouring bytes, and loads stay vectors.
#include <algorithm>

#include "ir/core/indexing.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace tare::passes {
namespace {

using namespace ir;

Value packed(const Value& constant) {
  const std::int64_t count = constant.count().constant(), row = count / constant.shape[0].constant();
  const std::int64_t rows = ceil_div(constant.shape[0], 2).constant(), lowest = lowest_of(constant.type);
  std::vector<std::byte> bytes(rows * row);
  const std::byte* codes = constant.data->data();
  for (std::int64_t i = 0; i < count; ++i) {
    const auto above_lowest = static_cast<std::byte>(std::to_integer<int>(codes[i]) - lowest);
    i < rows* row ? bytes[i] = above_lowest : bytes[i - rows * row] |= above_lowest << 4;
  }
  return {constant.name, DataType::UInt8, {rows, row}, Bytes(std::move(bytes))};
}

// In floats, which every target has vectors of.
Ref unpack(BodyBuilder& body, const Graph& graph, const Instr& load, ValueId bytes) {
  const auto number = [&](double value) { return body.number(DataType::Float32, value); };
  const Dims& half = graph[bytes].shape;
  const Dim row = floor_div(load.index, half[1]);
  const Ref byte = body.convert(
      body.load(bytes, Dims{floor_mod(row, half[0]), floor_mod(load.index, half[1])}), DataType::Float32);
  const Ref sixteenths = body.apply(Op::Mul, byte, number(1.0 / 16));
  const Ref high = body.narrow(body.apply(Op::Sub, sixteenths, number(15.0 / 32)), DataType::UInt8);
  const Ref low = body.apply(Op::Sub, byte, body.apply(Op::Mul, high, number(16)));
  const Ref above_lowest = body.select(body.index_less(row, half[0]), low, high);
  return body.apply(Op::Add, above_lowest, number(static_cast<double>(lowest_of(graph[load.source].type))));
}

}  // namespace

void pack_4_bit_constants(Graph& graph) {
  std::map<ValueId, ValueId> packings;
  const auto is_packed = [&](const Instr& instr) {
    return instr.op == Op::Load && graph[instr.source].data && is_4_bit(graph[instr.source].type) &&
           !graph[instr.source].shape.empty();
  };
  for (Node& node : graph.nodes) {
    for (Body* part : node.bodies()) {
      if (std::ranges::none_of(part->code, is_packed)) continue;
      BodyBuilder body(graph);
      std::map<Ref, Ref> floats;
      body.append_with_stores(*part, axis_variables(node.axes_of(*part)),
                              [&](const Instr& instr, Ref original) -> std::optional<Ref> {
                                const Ref operand = part->code[original].args[0];
                                if (instr.op == Op::Convert && floats.contains(operand))
                                  return body.convert(floats.at(operand), instr.type);
                                if (!is_packed(instr)) return std::nullopt;
                                const auto [known, is_new] = packings.try_emplace(instr.source);
                                if (is_new) known->second = graph.add_value(packed(graph[instr.source]));
                                return body.convert(
                                    floats[original] = unpack(body, graph, instr, known->second),
                                    DataType::Int64);
                              });
      *part = body.finish();
    }
  }
}

}  // namespace tare::passes
