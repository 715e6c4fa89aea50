#pragma once

#include <set>
#include <string>
#include <vector>

#include "check/trial.h"
#include "tare/check.h"

namespace tare::checker {

// Where a trial first parts from FP32, and what might mend it.
class Diagnosis {
 public:
  // The trial must outlive this.
  Diagnosis(const Trial& trial, double tolerance);

  // Both are empty if no stored value differs.
  const std::string& node() const { return node_; }
  const std::string& cause() const { return cause_; }

  // The next nodes to pin: every one that overflows, and else ever more of what leads to the first that
  // differs. Empty when there are none left.
  std::vector<std::string> suspects(const std::vector<std::string>& pinned) const;
  std::vector<std::string> all_that_overflow() const;

 private:
  void find_parting(double tolerance);
  void describe(const ir::Node& step, ir::ValueId value);
  std::vector<std::string> products_in(const ir::Node& step) const;
  // The largest operand of a product, if that is beyond the type in which the product takes it; else 0.
  double overflowing_operand(const ir::Node& step) const;
  bool overflows(ir::ValueId value) const;
  std::vector<std::string> all_within(int steps) const;

  const Trial& trial_;
  const ir::Graph& graph_;
  std::vector<Reading> readings_;
  int step_ = -1;
  std::string node_, cause_;
};

// Each step that multiplies, by how much further its result is from FP32's than its inputs were. The largest
// comes first.
std::vector<CheckReport::Layer> rank_steps(const Trial& trial);

}  // namespace tare::checker
