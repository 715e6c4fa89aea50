#pragma once

#include <span>
#include <string>
#include <vector>

namespace tare::onnx {

// The patterns of --keep-fp32. In one, * stands for any text and ? for any one character.
class NodePatterns {
 public:
  // The patterns must outlive this.
  explicit NodePatterns(std::span<const std::string> patterns)
      : patterns_(patterns), is_used_(patterns.size()) {}

  // To be called for every node of the model.
  bool match(const std::string& node);
  // Throws InvalidArgument, with the nearest name, if a pattern has matched nothing.
  void check_all_used() const;

 private:
  std::span<const std::string> patterns_;
  std::vector<bool> is_used_;
  std::vector<std::string> nodes_;
};

}  // namespace tare::onnx
