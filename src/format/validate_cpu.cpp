#include "format/validate_cpu.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <vector>

#include "base/data_type.h"
#include "format/fields.h"
#include "format/validate.h"

namespace tare::format {
namespace {

void require_each_expr(std::initializer_list<std::uint32_t> numbers, const Profile& profile) {
  for (const std::uint32_t number : numbers) {
    require(number < items(profile.exprs()).size(), "there is no expression {}", number);
  }
}

Space space_of(std::uint32_t buffer, const Profile& profile) {
  require(buffer < items(profile.buffers()).size(), "there is no buffer {}", buffer);
  return profile.buffers()->Get(buffer)->space();
}

void require_writable(std::uint32_t buffer, const Profile& profile) {
  const Space space = space_of(buffer, profile);
  require(space == Space::Arena || space == Space::Output || space == Space::State,
          "it writes to the read-only buffer {}", buffer);
}

void validate_index(const CpuIndex* index, const CpuLoop& loop, const Profile& profile) {
  require(index != nullptr, "an instruction lacks its index");
  require_each_expr({index->offset()}, profile);
  require_exprs(index->strides(), profile);
  const auto strides = items(index->strides()).size();
  require(strides == 0 || strides == items(loop.axes()).size(), "an index has {} strides", strides);
}

bool has_result(CpuOp op) { return op != CpuOp::Store && op != CpuOp::Check; }

// `given` holds the types of the operands that the instruction has.
std::vector<DataType> wanted_operands(const CpuInstr& instr, const std::vector<DataType>& given) {
  const DataType type{instr.type()};
  const DataType first = given.empty() ? type : given.front();
  switch (instr.op()) {
    case CpuOp::Constant:
    case CpuOp::Index: return {};
    case CpuOp::Load: return std::vector(given.size(), DataType::Int64);
    case CpuOp::Store: {
      std::vector wanted(std::max<std::size_t>(given.size(), 1), DataType::Int64);
      wanted.front() = type;
      return wanted;
    }
    case CpuOp::Check: return std::vector(3, DataType::Int64);
    case CpuOp::Convert: return {first};
    case CpuOp::Select: return {DataType::Bool, type, type};
    default:
      if (instr.op() >= CpuOp::Equal) return {first, first};
      return std::vector(instr.op() >= CpuOp::Add ? 2 : 1, type);
  }
}

void validate_instr(const CpuInstr& instr, std::uint32_t number, const CpuLoop& loop,
                    const Profile& profile) {
  const CpuOp op = instr.op();
  const DataType type{instr.type()}, stored{instr.stored()};
  const auto& known = EnumValuesCpuOp();
  require(std::ranges::find(known, op) != std::end(known), "operation {} is unknown", static_cast<int>(op));
  const bool accesses = op == CpuOp::Load || op == CpuOp::Store;

  std::vector<DataType> given;
  for (const std::uint32_t operand : items(instr.operands())) {
    require(operand < number && has_result(loop.code()->Get(operand)->op()),
            "instruction {} uses {}, which is no earlier value", number, operand);
    given.push_back(DataType{loop.code()->Get(operand)->type()});
  }
  require(given == wanted_operands(instr, given), "instruction {} has the wrong operands", number);

  bool typed = size_of(type) != 0 && compute_type(type) == type;
  if (op == CpuOp::Index) typed = type == DataType::Int64;
  if (op >= CpuOp::Equal) typed = type == DataType::Bool;
  if (accesses || op == CpuOp::Narrow) {
    const bool is_code = type == DataType::Float32 && is_integer(stored) && size_of(stored) <= 2;
    typed = size_of(stored) != 0 && (compute_type(stored) == type || is_code);
  }
  require(typed, "instruction {} has the wrong type", number);

  if (accesses || op == CpuOp::Index) validate_index(instr.index(), loop, profile);
  if (op == CpuOp::Load) space_of(instr.buffer(), profile);
  if (op == CpuOp::Store) require_writable(instr.buffer(), profile);
  if (op == CpuOp::Check) require(space_of(instr.buffer(), profile) == Space::Fault, "a check has no record");
}

void validate_loop(const CpuLoop& loop, const Profile& profile) {
  const auto rank = items(loop.axes()).size();
  require(rank <= kMaxCpuAxes && loop.kept() <= rank, "a loop keeps {} of {} axes", loop.kept(), rank);
  require_exprs(loop.axes(), profile);
  const auto& code = items(loop.code());
  for (std::uint32_t i = 0; i < code.size(); ++i) validate_instr(*code[i], i, loop, profile);
}

void validate_conv(const CpuConv& conv, const Profile& profile) {
  const auto spatial = items(conv.strides()).size();
  require(spatial >= 1 && spatial <= kMaxCpuSpatialAxes, "a convolution has {} spatial axes", spatial);
  const auto require_list = [&](const flatbuffers::Vector<std::uint32_t>* list, std::uint32_t length) {
    require(items(list).size() == length, "a convolution's lists differ in length");
    require_exprs(list, profile);
  };
  for (const auto* list : {conv.strides(), conv.dilations(), conv.pads()}) require_list(list, spatial);
  for (const auto* list : {conv.input_shape(), conv.weights_shape(), conv.output_shape()}) {
    require_list(list, spatial + 2);
  }
  require_each_expr({conv.groups()}, profile);
}

void validate_matmul(const CpuMatmul& matmul, const CpuProduct& product, const Profile& profile) {
  require_each_expr({matmul.batch(), matmul.m(), matmul.n(), matmul.k()}, profile);
  require_exprs(matmul.batch_shape(), profile);
  require_exprs(matmul.weights_strides(), profile);
  const auto strides = items(matmul.weights_strides()).size();
  require(strides == 0 || strides == items(matmul.batch_shape()).size() + 1,
          "a matmul's lists differ in length");
  require(
      (strides == 0 && !matmul.transposed_weights()) || (!product.packs_weights() && !product.is_integer()),
      "a matmul's weights are not dense, though they are packed or are codes");
}

Space validate_operand(const CpuOperand* operand, const Profile& profile) {
  require(operand != nullptr, "a product lacks an operand");
  require_each_expr({operand->offset()}, profile);
  return space_of(operand->buffer(), profile);
}

void validate_product(const CpuProduct& product, const Profile& profile) {
  if (const CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
    validate_matmul(*matmul, product, profile);
  } else {
    require(product.geometry_as_CpuConv() != nullptr, "it is an unknown kind of product");
    validate_conv(*product.geometry_as_CpuConv(), profile);
  }
  validate_operand(product.input(), profile);
  validate_operand(product.output(), profile);
  if (product.bias() != nullptr) validate_operand(product.bias(), profile);
  require(validate_operand(product.weights(), profile) == Space::Weights || !product.packs_weights(),
          "it packs weights that are not constant");
  require_writable(product.output()->buffer(), profile);
  require_writable(product.scratch(), profile);
  require(product.activation() <= CpuActivation::MAX, "its activation is unknown");
  require(!product.is_integer() || (product.bias() == nullptr && product.activation() == CpuActivation::None),
          "an integer product has an epilogue");
}

void validate_routine(const CpuRoutine& routine, const Profile& profile) {
  // The numbers of sizes, inputs and outputs of each kind.
  constexpr std::array<std::uint32_t, 3> kLengths[] = {{2, 1, 1}, {3, 1, 2}, {3, 3, 1}, {4, 4, 2}, {5, 3, 1}};
  require(routine.kind() <= CpuRoutineKind::MAX, "it is an unknown kind of routine");
  const std::array lengths{items(routine.sizes()).size(), items(routine.inputs()).size(),
                           items(routine.outputs()).size()};
  require(lengths == kLengths[static_cast<int>(routine.kind())], "a routine's lists have the wrong lengths");
  require_exprs(routine.sizes(), profile);
  for (const std::uint32_t buffer : *routine.inputs()) space_of(buffer, profile);
  for (const std::uint32_t buffer : *routine.outputs()) require_writable(buffer, profile);
  const DataType type{routine.type()};
  require(routine.kind() == CpuRoutineKind::Suppress    ? type == DataType::Float32
          : routine.kind() == CpuRoutineKind::WriteRows ? size_of(type) > 0
                                                        : size_of(type) >= 4 && compute_type(type) == type,
          "a routine has the wrong type");
  const CpuCombiner combiner = routine.combiner();
  require(routine.kind() == CpuRoutineKind::Scan
              ? combiner == CpuCombiner::Add || combiner == CpuCombiner::Mul
              : combiner <= CpuCombiner::MAX,
          "a routine has the wrong combiner");
}

}  // namespace

void validate_cpu_work(const CpuWork& work, const Profile& profile) {
  if (const CpuLoop* loop = work.task_as_CpuLoop()) {
    validate_loop(*loop, profile);
  } else if (const CpuRoutine* routine = work.task_as_CpuRoutine()) {
    validate_routine(*routine, profile);
  } else {
    require(work.task_as_CpuProduct() != nullptr, "it is an unknown kind of work");
    validate_product(*work.task_as_CpuProduct(), profile);
  }
}

}  // namespace tare::format
