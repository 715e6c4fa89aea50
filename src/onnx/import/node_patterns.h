#pragma once

#include <span>
#include <string>
#include <vector>

namespace tare::onnx {

// The patterns of a flag such as --keep-fp32. In one, * stands for any text and ? for any one character.
class NodePatterns {
 public:
  NodePatterns(std::string flag, std::vector<std::string> patterns)
      : flag_(std::move(flag)), patterns_(std::move(patterns)), is_used_(patterns_.size()) {}

  // To be called for every node of the model.
  bool match(const std::string& node);
  // Throws InvalidArgument, with the nearest name, if a pattern has matched nothing.
  void check_all_used() const;

 private:
  std::string flag_;
  std::vector<std::string> patterns_;
  std::vector<bool> is_used_;
  std::vector<std::string> nodes_;
};

}  // namespace tare::onnx
