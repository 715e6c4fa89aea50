#include "targets/cpu/cpu_target.h"

#include "ir/core/print.h"
#include "ir/core/quantization.h"
#include "targets/cpu/as_reduction.h"
#include "targets/cpu/late_pools.h"
#include "targets/cpu/lower_peaks.h"
#include "targets/cpu/lower_product.h"
#include "targets/cpu/lower_routine.h"
#include "targets/cpu/lowering.h"
#include "targets/tied_weights.h"

namespace tare::targets::cpu {
namespace {

void lower_node(const ir::Node& node, Lowering& lowering) {
  ensure(node.as<ir::Attention>() == nullptr, "the CPU target is given no Attention");
  if (lowering.program().add_control_step(node)) return;
  if (ir::finds_only_peaks(node)) {
    lower_peaks(node, lowering);
  } else if (node.is_map_or_reduce() || node.as<ir::Check>() != nullptr) {
    lowering.add_loop(node, std::string(ir::kind_name(node)), node);
  } else if (node.as<ir::Invoke>() != nullptr) {
    lower_routine(node, lowering);
  } else if (is_library_product(lowering.graph(), node)) {
    lower_product(node, lowering);
  } else {
    lowering.add_loop(node, node.as<ir::Conv>() != nullptr ? "conv loop" : "matmul loop",
                      as_reduction(lowering.graph(), node));
  }
}

class CpuTarget final : public Target {
 public:
  bool stores_half() const override { return false; }
  bool runs_attention(const ir::Node& /*node*/, DataType /*type*/) const override { return false; }

  // Without VNNI, oneDNN halves the weights for signed inputs, and so is not exact.
  bool multiplies(DataType /*codes*/) const override { return false; }

  bool unpacks_weights(const ir::Graph& /*graph*/, const ir::Node& /*node*/) const override { return false; }

  // lower() copies strided operands itself, into scratch memory.
  void legalize(ir::Graph& graph) const override {
    tie_weights(graph);
    pool_after_narrowing(graph);
  }

  // A product is written before its epilogue reads anything.
  bool can_work_in_place(const ir::Node& node) const override { return node.as<ir::Map>() != nullptr; }

  void lower(const ir::Graph& graph, ProgramWriter& program, const Progress& progress) const override {
    program.description().target = "cpu";
    program.description().architecture = 0;
    Lowering lowering(graph, program);
    std::size_t done = 0;
    for (const ir::Node& node : graph.nodes) {
      lower_node(node, lowering);
      if (progress) progress("writing steps", ++done, graph.nodes.size());
    }
  }
};

}  // namespace

std::unique_ptr<Target> make_target() { return std::make_unique<CpuTarget>(); }

}  // namespace tare::targets::cpu
