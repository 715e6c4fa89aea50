#include "onnx/import/name_uses.h"

namespace tare::onnx {

void for_each_use(const Node& node, const std::function<void(const std::string&)>& visit) {
  for (const std::string& name : node.inputs) visit(name);
  for (const Attribute& attribute : node.attributes) {
    const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute.value);
    if (graph == nullptr) continue;
    for (const Node& inner : (*graph)->nodes) for_each_use(inner, visit);
    for (const ValueInfo& output : (*graph)->outputs) visit(output.name);
  }
}

}  // namespace tare::onnx
