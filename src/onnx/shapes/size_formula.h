#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dim.h"

namespace tare::onnx {

// A dimension's name that is a formula over other names, as PyTorch writes them: "2*s0", "(s0//2) + 1".
class SizeFormula {
 public:
  // Unset for a plain name, and for anything but integers, names, brackets and + - * // %.
  static std::optional<SizeFormula> parse(std::string_view text);

  std::vector<std::string> names() const;
  bool has_number() const;
  Dim evaluate(const std::function<Dim(const std::string&)>& size_of_name) const;

 private:
  std::vector<std::string> postfix_;
};

}  // namespace tare::onnx
