#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ir/core/graph.h"

namespace tare::ir {

// Evaluates a body at a run of consecutive row-major positions of its axes. The arguments must outlive it.
class BodyEvaluator {
 public:
  BodyEvaluator(const Graph& graph, const Body& body, Shape axes, const std::map<ValueId, Bytes>& inputs,
                std::span<const std::int64_t> symbols);

  // For a body with reductions, the run is one whole row. `results` gives Op::Result at each position.
  void run(std::int64_t first, std::int64_t count, std::span<const Scalar> results = {});

  // These give one element for each position of the last run.
  const std::vector<Scalar>& values(Ref ref) const { return values_[ref]; }
  std::vector<std::int64_t> indices(const Dim& index) const;

 private:
  std::vector<std::int64_t> atom_values(const Atom& atom) const;
  void run_instr(const Instr& instr, std::vector<Scalar>& out, std::span<const Scalar> results);

  const Graph& graph_;
  const Body& body_;
  Shape axes_;
  const std::map<ValueId, Bytes>& inputs_;
  std::span<const std::int64_t> symbols_;
  std::size_t count_ = 0;
  std::vector<std::vector<std::int64_t>> positions_;  // by axis
  std::vector<std::vector<Scalar>> values_;           // by instruction
};

}  // namespace tare::ir
