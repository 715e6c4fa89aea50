#include "ir/routines/write_rows.h"

#include <algorithm>
#include <cstring>

namespace tare::ir {
namespace {

std::int64_t value_of(const Dim& size, const RoutineCall& call) {
  return size.evaluate([&](const Atom& symbol) { return call.symbols.at(symbol.id); });
}

std::vector<std::byte> copy_of(const Bytes& bytes) { return {bytes.data(), bytes.data() + bytes.size()}; }

}  // namespace

std::vector<Bytes> WriteRows::evaluate(const RoutineCall& call) const {
  std::vector<std::byte> result = copy_of(call.operands[0]);
  const std::int64_t runs = call.axes[1], rows = call.axes[2], places = value_of(length, call);
  const std::size_t bytes = call.axes[3] * size_of(call.operand_type(0));
  for (std::int64_t row = 0; places > 0 && row < call.axes[0] * runs * rows; ++row) {
    const std::int64_t start = call.element(2, row / rows / runs).integer;
    const std::int64_t place = wraps ? floor_mod(floor_mod(start, places) + row % rows, places)
                                     : std::clamp(start, -rows, places) + row % rows;
    if (place >= 0 && place < places)
      std::memcpy(&result[(row / rows * places + place) * bytes], call.operands[1].data() + row * bytes,
                  bytes);
  }
  return {Bytes(std::move(result))};
}

std::vector<Bytes> Append::evaluate(const RoutineCall& call) const {
  std::vector<std::byte> result = copy_of(call.operands[0]);
  const Dims& room = call.graph[call.invoke.operands[0]].shape;
  const std::size_t size = size_of(call.operand_type(0));
  for (std::size_t element = 0; element < call.operands[1].size() / size; ++element) {
    std::int64_t rest = static_cast<std::int64_t>(element), offset = 0, stride = 1;
    for (int k = static_cast<int>(room.size()) - 1; k >= 0; --k) {
      offset += (rest % call.axes[k] + (k == axis ? value_of(start, call) : 0)) * stride;
      rest /= call.axes[k], stride *= room[k].constant();
    }
    std::memcpy(&result[offset * size], call.operands[1].data() + element * size, size);
  }
  return {Bytes(std::move(result))};
}

std::optional<ValueId> aliased_input(const Graph& graph, ValueId output) {
  const auto writer = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return node.routine<WriteRows>() != nullptr && node.outputs().front() == output;
  });
  return writer != graph.nodes.end() ? std::optional(writer->inputs().front()) : std::nullopt;
}

}  // namespace tare::ir
