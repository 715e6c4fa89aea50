#include "io_formats.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "common/names.h"
#include "entries.h"

namespace tare::trtexec {
namespace {

constexpr DataType kTypes[] = {DataType::Float32, DataType::Float16, DataType::BFloat16, DataType::Int32,
                               DataType::Int64,   DataType::Int8,    DataType::UInt8,    DataType::Bool};

DataType parse_format(std::string_view flag, const std::string& text) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() != 2)
    refuse(flag, "cannot read '{}'; write TYPE:chw for each tensor, as fp16:chw,int32:chw", text);
  if (std::ranges::count(split(parts[1], '+'), "chw") == 0) {
    refuse(flag,
           "Tare's inputs and outputs are dense and row-major, not '{}'; use {}:chw, or put a Transpose in "
           "the model",
           parts[1], parts[0]);
  }
  std::vector<std::string> names;
  for (const DataType type : kTypes) names.push_back(type_name(type));
  return kTypes[std::ranges::find(names, parse_choice(flag, parts[0], names)) - names.begin()];
}

bool can_become(DataType own, DataType type) {
  const auto is_index = [](DataType kind) { return kind == DataType::Int32 || kind == DataType::Int64; };
  // The builder judges a type that the model does not state.
  return own == type || own == DataType{} || (is_float(own) && is_float(type)) ||
         (is_index(own) && is_index(type));
}

}  // namespace

std::string type_name(DataType type) {
  switch (type) {
    case DataType::Float64: return "fp64";
    case DataType::Float32: return "fp32";
    case DataType::Float16: return "fp16";
    case DataType::BFloat16: return "bf16";
    default: return std::string(name_of(type));
  }
}

std::map<std::string, DataType> read_io_types(CommandLine& line, std::string_view flag,
                                              const std::vector<ModelTensor>& tensors, Console& console) {
  const std::optional<std::string> text = line.text(flag);
  if (!text) return {};
  std::vector<DataType> types;
  for (const std::string& format : split(*text, ',')) types.push_back(parse_format(flag, format));
  if (types.size() != 1 && types.size() != tensors.size()) {
    refuse(flag, "it has {} formats; give one for all, or one for each of '{}'", types.size(),
           join(cli::names_of(tensors), "', '"));
  }
  // One format for all is often given to a model that also has ids or a mask.
  const bool may_skip = types.size() == 1 && std::ranges::any_of(tensors, [&](const ModelTensor& tensor) {
                          return can_become(tensor.type, types[0]);
                        });
  std::map<std::string, DataType> changes;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const ModelTensor& tensor = tensors[index];
    const DataType type = types[index % types.size()];
    if (type == tensor.type) continue;
    if (can_become(tensor.type, type)) {
      changes[tensor.name] = type;
    } else if (may_skip) {
      console.log(LogLevel::Warning, fmt::format("{}: '{}' stays {}, since it cannot be {}", flag,
                                                 tensor.name, type_name(tensor.type), type_name(type)));
    } else {
      refuse(flag, "'{0}' is {1}, which Tare cannot make {2}; use {1}:chw, or put a Cast in the model",
             tensor.name, type_name(tensor.type), type_name(type));
    }
  }
  return changes;
}

}  // namespace tare::trtexec
