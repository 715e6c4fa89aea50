#include "targets/cpu/lower_routine.h"

#include "ir/core/print.h"
#include "ir/routines/scan.h"
#include "ir/routines/scatter.h"
#include "ir/routines/sort.h"
#include "ir/routines/suppress.h"
#include "ir/routines/write_rows.h"

namespace tare::targets::cpu {
namespace {

using format::CpuCombiner;

CpuCombiner file_combiner(std::optional<ir::Op> op) {
  if (!op) return CpuCombiner::Replace;
  switch (*op) {
    case ir::Op::Add: return CpuCombiner::Add;
    case ir::Op::Mul: return CpuCombiner::Mul;
    case ir::Op::Min: return CpuCombiner::Min;
    case ir::Op::Max: return CpuCombiner::Max;
    default: fail_invariant("a routine combines by Add, Mul, Min or Max");
  }
}

}  // namespace

void lower_routine(const ir::Node& node, Lowering& lowering) {
  const ir::Invoke& invoke = *node.as<ir::Invoke>();
  const DataType type = lowering.graph()[invoke.operands.front()].type;
  format::CpuRoutineT record;
  record.type = static_cast<std::uint8_t>(type);
  record.sizes = lowering.program().exprs(node.axes);
  for (const ir::ValueId operand : invoke.operands) record.inputs.push_back(lowering.buffer(operand));
  for (const ir::ValueId result : invoke.results) record.outputs.push_back(lowering.buffer(result));
  if (const auto* scan = node.routine<ir::Scan>()) {
    record.kind = format::CpuRoutineKind::Scan;
    record.combiner = file_combiner(scan->combiner);
  } else if (const auto* sort = node.routine<ir::Sort>()) {
    record.kind = format::CpuRoutineKind::Sort;
    record.is_descending = sort->is_descending;
    record.outputs.push_back(lowering.program().add_scratch(
        "sort entries", lowering.graph()[invoke.operands.front()].bytes() * 2));
  } else if (const auto* scatter = node.routine<ir::Scatter>()) {
    record.kind = format::CpuRoutineKind::Scatter;
    record.combiner = file_combiner(scatter->combiner);
  } else if (const auto* write = node.routine<ir::WriteRows>()) {
    record.kind = format::CpuRoutineKind::WriteRows;
    record.sizes.push_back(lowering.program().expr(write->length));
    record.wraps = write->wraps;
  } else {
    ensure(node.routine<ir::Suppress>() != nullptr, "the CPU target knows every routine");
    record.kind = format::CpuRoutineKind::Suppress;
  }
  lowering.add_step(node, invoke.routine->text(), std::move(record),
                    ir::types_text(lowering.graph(), node, node));
}

}  // namespace tare::targets::cpu
