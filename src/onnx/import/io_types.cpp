#include "onnx/import/io_types.h"

#include <algorithm>
#include <limits>

#include "base/data_type.h"
#include "base/error.h"
#include "base/text.h"
#include "onnx/import/checks.h"

namespace tare::onnx {
namespace {

bool is_index(DataType type) { return type == DataType::Int32 || type == DataType::Int64; }

}  // namespace

DataType outer_type(const std::string& tensor, DataType own, const ImportOptions& options) {
  if (is_4_bit(own)) own = is_signed_integer(own) ? DataType::Int8 : DataType::UInt8;
  const auto found = options.io_types.find(tensor);
  if (found == options.io_types.end()) return own;
  const DataType type = found->second;
  if (type == own || (is_float(own) && is_float(type)) || (is_index(own) && is_index(type))) return type;
  fail(ErrorCode::InvalidArgument,
       "the model has it as {}, which the engine cannot offer as {}; a float may become another float, and "
       "int32 and int64 each other",
       name_of(own), name_of(type));
}

ValueId convert_at_edge(Emitter& emitter, const std::string& place, ValueId value, DataType type) {
  const bool may_not_fit =
      is_4_bit(type) || (emitter.type(value) == DataType::Int64 && type == DataType::Int32);
  if (!may_not_fit || emitter.type(value) == type) return emitter.cast(value, type);
  return emitter.each(type, value, [&](Expr x) {
    check_range({CheckKind::Range, place,
                 fmt::format("{} {} that must become {}", is_signed_integer(type) ? "an" : "a",
                             name_of(emitter.type(value)), name_of(type))},
                x, lowest_of(type), highest_of(type));
    return x.stored_as(type);
  });
}

void check_io_names(const ir::Graph& graph, const ImportOptions& options) {
  std::vector<std::string> names;
  for (const auto* values : {&graph.inputs, &graph.outputs}) {
    for (const ValueId value : *values) names.push_back(graph[value].name);
  }
  for (const auto& [name, type] : options.io_types) {
    if (std::ranges::count(names, name) > 0) continue;
    fail(ErrorCode::InvalidArgument, "the model has no input or output '{}'; {}", name, suggest(name, names));
  }
}

}  // namespace tare::onnx
