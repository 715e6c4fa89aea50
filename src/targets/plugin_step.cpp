#include "targets/plugin_step.h"

#include "base/text.h"
#include "ir/routines/plugin_call.h"
#include "plugin/catalog.h"

namespace tare::targets {
namespace {

using Tensors = std::vector<std::unique_ptr<format::PluginTensorT>>;

Tensors write_tensors(ProgramWriter& program, const std::vector<std::optional<ir::ResultType>>& tensors,
                      const std::vector<ir::ValueId>& values) {
  Tensors records;
  auto value = values.begin();
  for (const auto& tensor : tensors) {
    auto& record = *records.emplace_back(std::make_unique<format::PluginTensorT>());
    if (!tensor) continue;
    record.type = static_cast<std::uint8_t>(tensor->type);
    record.shape = program.exprs(tensor->shape);
    if (ir::PluginCall::has_value(tensor)) record.buffer = program.buffer(*value++);
  }
  return records;
}

std::unique_ptr<format::PluginTensorT> write_scratch(ProgramWriter& program, const std::string& node,
                                                     const Dim& bytes) {
  auto record = std::make_unique<format::PluginTensorT>();
  record->type = static_cast<std::uint8_t>(DataType::UInt8);
  record->shape = {program.expr(bytes)};
  if (bytes != 0) record->buffer = program.add_scratch(node + " scratch", bytes);
  return record;
}

std::unique_ptr<format::PluginAttributeT> write_attribute(const plugin::Attribute& attribute) {
  auto record = std::make_unique<format::PluginAttributeT>();
  record->name = attribute.name;
  record->type = attribute.type;
  for (const std::byte byte : attribute.numbers) record->numbers.push_back(static_cast<std::uint8_t>(byte));
  record->strings = attribute.strings;
  return record;
}

}  // namespace

void add_plugin_step(ProgramWriter& program, const ir::Node& node) {
  const ir::PluginCall& call = *node.routine<ir::PluginCall>();
  const std::string name = join(node.origins, ", ");
  with_context(fmt::format("node '{}'", name),
               [&] { plugin::require_code(*call.plugin, program.description().architecture == 0); });
  format::PluginCallT record;
  record.domain = call.plugin->domain;
  record.name = call.plugin->name;
  record.version = call.plugin->version;
  for (const plugin::Attribute& attribute : call.attributes)
    record.attributes.push_back(write_attribute(attribute));
  record.inputs = write_tensors(program, call.inputs, node.as<ir::Invoke>()->operands);
  record.outputs = write_tensors(program, call.outputs, node.as<ir::Invoke>()->results);
  record.scratch = write_scratch(program, name, call.scratch_bytes);
  format::WorkUnion work;
  work.Set(std::move(record));
  program.add_step(node, call.text(), std::move(work));
}

}  // namespace tare::targets
