#include "onnx/import/node_patterns.h"

#include "base/error.h"
#include "base/text.h"

namespace tare::onnx {

bool NodePatterns::match(const std::string& node) {
  if (patterns_.empty()) return false;
  nodes_.push_back(node);
  bool is_matched = false;
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    const std::string& pattern = patterns_[i];
    if (pattern.find_first_of("*?") == std::string::npos ? pattern != node : !fits_pattern(pattern, node))
      continue;
    is_used_[i] = true;
    is_matched = true;
  }
  return is_matched;
}

void NodePatterns::check_all_used() const {
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    if (is_used_[i]) continue;
    fail(ErrorCode::InvalidArgument,
         "{} '{}' matches no node; {}. A pattern covers a whole name, with * for any text", flag_,
         patterns_[i],
         nodes_.empty() ? "the model has none"
                        : fmt::format("the nearest is '{}'", nearest(patterns_[i], nodes_)));
  }
}

}  // namespace tare::onnx
