#include "device/cpu/loop_actions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <tuple>

#include "format/fields.h"

namespace tare::device::cpu {
namespace {

using format::CpuInstr;
using format::CpuOp;
using format::items;
using Kind = Action::Kind;

CpuOp combiner_of(CpuOp reduction) {
  if (reduction == CpuOp::ReduceSum) return CpuOp::Add;
  if (reduction == CpuOp::ReduceProd) return CpuOp::Mul;
  return reduction == CpuOp::ReduceMin ? CpuOp::Min : CpuOp::Max;
}

std::uint64_t identity_bits(CpuOp combiner, DataType type) {
  return with_compute_type(type, [combiner]<class T>(T identity) {
    using Limits = std::numeric_limits<T>;
    if (combiner == CpuOp::Mul) identity = 1;
    if (combiner == CpuOp::Min)
      identity = Limits::has_infinity ? Limits::infinity() : sizeof(T) == 1 ? 1 : Limits::max();
    if (combiner == CpuOp::Max) identity = Limits::has_infinity ? -Limits::infinity() : Limits::min();
    std::uint64_t bits = 0;
    std::memcpy(&bits, &identity, sizeof identity);
    return bits;
  });
}

class Expander {
 public:
  Expander(const LoopNest& nest, TileShape tile)
      : nest_(nest), whole_{tile.rows > 1, tile.columns > 1}, cuts_columns_(tile.columns < nest.columns()) {}

  std::vector<Action> expand(const format::CpuLoop& loop) && {
    const auto& code = items(loop.code());
    std::vector<int> results;
    for (std::uint32_t i = 0; i < code.size(); ++i) {
      std::vector<int> operands;
      for (const std::uint32_t operand : items(code[i]->operands())) operands.push_back(results[operand]);
      results.push_back(expand(*code[i], operands, nest_.indices[i], i + 1 == code.size()));
    }
    return std::move(actions_);
  }

 private:
  int expand(const CpuInstr& instr, std::span<const int> operands, const Affine& index, bool is_last) {
    const DataType type{instr.type()}, stored{instr.stored()};
    switch (instr.op()) {
      case CpuOp::Constant: return add(constant(type, instr.bits()));
      case CpuOp::Index:
        return sum(row_index(index), index.strides.back() != 0 ? column_index(index) : kNone);
      case CpuOp::Load: {
        const int loaded = add(access(Kind::Gather, instr, operands, index));
        // The caller's Bools may be any byte.
        return type == DataType::Bool ? apply(find_conversion(type, type), type, {loaded})
                                      : convert(loaded, type);
      }
      case CpuOp::Store:
        return store(instr, convert(operands[0], stored), operands.subspan(1), index, is_last);
      case CpuOp::Check: return check(instr, operands);
      case CpuOp::Convert: return convert(operands[0], type);
      case CpuOp::Narrow: return convert(convert(operands[0], stored), type);
      case CpuOp::ReduceSum:
      case CpuOp::ReduceProd:
      case CpuOp::ReduceMin:
      case CpuOp::ReduceMax: return reduce(combiner_of(instr.op()), operands[0]);
      case CpuOp::Min:
      case CpuOp::Max:
        if (is_bound(operands[1])) return clamp(instr.op(), operands[0], operands[1]);
        if (is_bound(operands[0])) return clamp(instr.op(), operands[1], operands[0]);
        [[fallthrough]];
      default: {
        const int result = apply(find_kernel(instr.op(), actions_[operands.back()].type), type,
                                 {operands.begin(), operands.end()});
        if (instr.op() == CpuOp::Select) selections_[result] = {operands[0], operands[1], operands[2]};
        return result;
      }
    }
  }

  // The action comes no earlier than its inputs.
  int add(Action action) {
    for (const int input : action.inputs) {
      if (input == kNone) continue;
      action.stage = std::max(action.stage, actions_[input].stage);
      action.pass = std::max(action.pass, actions_[input].pass);
    }
    actions_.push_back(action);
    return static_cast<int>(actions_.size()) - 1;
  }

  static Action constant(DataType type, std::uint64_t bits) {
    return {
        .kind = Kind::Constant, .type = type, .row_kernel = find_spread_across(size_of(type)), .bits = bits};
  }

  int spread(int value, Variation variation) {
    const Action& from = actions_[value];
    if (from.variation == variation) return value;
    const auto [known, is_new] = spreads_.try_emplace({value, variation.by_row, variation.by_column});
    if (is_new) {
      const auto find = from.variation.by_column ? find_spread_down : find_spread_across;
      known->second = add({.kind = Kind::Spread,
                           .type = from.type,
                           .variation = variation,
                           .inputs = {value, kNone, kNone},
                           .row_kernel = find(size_of(from.type))});
    }
    return known->second;
  }

  int apply(Kernel kernel, DataType type, const std::vector<int>& operands) {
    Action action{.kind = Kind::Apply, .type = type, .kernel = kernel};
    for (const int operand : operands) action.variation = action.variation | actions_[operand].variation;
    for (std::size_t k = 0; k < operands.size(); ++k)
      action.inputs[k] = spread(operands[k], action.variation);
    return add(action);
  }

  int convert(int value, DataType type) {
    const DataType from = actions_[value].type;
    return from == type ? value : apply(find_conversion(from, type), type, {value});
  }

  float float_in(int constant) const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(actions_[constant].bits));
  }

  bool is_bound(int value) const {
    return actions_[value].kind == Kind::Constant && actions_[value].type == DataType::Float32 &&
           !std::isnan(float_in(value));
  }

  // ReLU and Clip follow most convolutions, so they get a kernel of their own.
  int clamp(CpuOp op, int value, int bound) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    Bounds bounds{-kInfinity, kInfinity};
    if (const Action& inner = actions_[value];
        op == CpuOp::Min && inner.kind == Kind::Clamp && inner.bounds.high == kInfinity) {
      bounds = inner.bounds;
      value = inner.inputs[0];
    }
    (op == CpuOp::Min ? bounds.high : bounds.low) = float_in(bound);
    return add({.kind = Kind::Clamp,
                .type = DataType::Float32,
                .variation = actions_[value].variation,
                .inputs = {value, kNone, kNone},
                .kernel = find_clamp(),
                .bounds = bounds});
  }

  // Of offsets, either of which may be absent.
  int sum(int a, int b) {
    if (a == kNone || b == kNone) return a == kNone ? b : a;
    return apply(find_kernel(CpuOp::Add, DataType::Int64), DataType::Int64, {a, b});
  }

  static bool moves(const Affine& index, std::size_t first_axis, std::size_t end_axis) {
    return std::any_of(index.strides.data() + first_axis, index.strides.data() + end_axis,
                       [](std::int64_t stride) { return stride != 0; });
  }

  bool moves_by_row(const Affine& index) const {
    return moves(index, nest_.first_tile_axis(), nest_.end_tile_axis());
  }

  // These two say how the terms of an index, for the other axes and for the columns, make an action change.

  void follow_rows(Action& action) const {
    if (moves(*action.index, 0, nest_.row_axes)) action.stage = std::max(action.stage, Stage::Tile);
    if (moves(*action.index, nest_.row_axes, nest_.column_axis())) action.stage = Stage::Sweep;
    if (moves_by_row(*action.index)) action.variation.by_row = whole_.by_row;
  }

  void follow_columns(Action& action) const {
    if (action.index->strides.back() == 0) return;
    action.variation.by_column = whole_.by_column;
    if (cuts_columns_)
      action.stage = std::max(action.stage, nest_.reduces_columns ? Stage::Sweep : Stage::Tile);
  }

  int row_index(const Affine& index) {
    Action action{.kind = Kind::RowIndex, .type = DataType::Int64, .index = &index};
    follow_rows(action);
    return add(action);
  }

  int column_index(const Affine& index) {
    Action action{.kind = Kind::ColumnIndex, .type = DataType::Int64, .index = &index};
    follow_columns(action);
    return add(action);
  }

  // Whether each tile's elements lie in memory as they would in a block.
  bool is_contiguous(const Affine& index) const {
    if (index.strides.back() != 1) return false;
    if (!whole_.by_row || !moves_by_row(index)) return true;
    std::int64_t dense = nest_.columns();
    for (std::size_t axis = nest_.end_tile_axis(); axis-- > nest_.first_tile_axis();
         dense *= nest_.extents[axis]) {
      if (index.strides[axis] != dense) return false;
    }
    return !cuts_columns_;
  }

  // A Gather or Scatter, or Memory where no elements need to move. It varies at least by `least`.
  Action access(Kind kind, const CpuInstr& instr, std::span<const int> terms, const Affine& index,
                Variation least = {}) {
    Action action{
        .kind = Kind::Memory, .type = DataType{instr.stored()}, .buffer = instr.buffer(), .index = &index};
    follow_rows(action);
    follow_columns(action);
    if (terms.empty() && is_contiguous(index) && (action.variation | least) == action.variation)
      return action;

    int row_offsets = row_index(index), column_offsets = kNone;
    action.variation = action.variation | least;
    for (const int term : terms) {
      const Variation variation = actions_[term].variation;
      int& offsets = variation.by_column ? column_offsets : row_offsets;
      offsets = sum(offsets, term);
      action.variation = action.variation | variation;
    }
    if (column_offsets != kNone && index.strides.back() != 0)
      column_offsets = sum(column_offsets, column_index(index));
    action.kind = kind;
    action.move_kernel = (kind == Kind::Gather ? find_gather : find_scatter)(size_of(action.type));
    action.inputs = {spread(row_offsets, {.by_row = action.variation.by_row}), column_offsets, kNone};
    return action;
  }

  int store(const CpuInstr& instr, int value, std::span<const int> terms, const Affine& index, bool is_last) {
    Action target = access(Kind::Scatter, instr, terms, index, actions_[value].variation);
    target.stage = std::max({target.stage, actions_[value].stage, Stage::Tile});
    value = spread(value, target.variation);
    if (target.kind == Kind::Scatter) {
      target.inputs[2] = value;
      return add(target);
    }
    // The value is computed straight into memory if nothing else can be using it.
    const Action& source = actions_[value];
    if (!is_last || value + 1 != actions_.size() || source.kind == Kind::Memory ||
        source.stage != target.stage) {
      value = apply(find_copy(size_of(target.type)), target.type, {value});
      actions_[value].stage = target.stage;
    }
    const int memory = add(target);
    actions_[value].into = memory;
    return value;
  }

  int check(const CpuInstr& instr, std::span<const int> operands) {
    const int record = add({.kind = Kind::Memory, .type = DataType::Int64, .buffer = instr.buffer()});
    const int test = apply(find_check(), DataType::Int64, {operands.begin(), operands.end()});
    actions_[test].stage = std::max(actions_[test].stage, Stage::Tile);
    actions_[test].into = record;
    return test;
  }

  // What one step of a sweep adds to a reduction.
  int fold(CpuOp combiner, int operand) {
    const DataType type = actions_[operand].type;
    // The last run of rows or columns may be shorter, so even a value that stays the same is folded anew.
    Action action{.kind = Kind::Fold, .type = type, .inputs = {spread(operand, whole_), kNone, kNone}};
    if (nest_.reduces_columns && whole_.by_column) {
      action.variation.by_row = whole_.by_row;
      action.stage = cuts_columns_ ? Stage::Sweep : Stage::Tile;
      action.row_kernel = find_fold(combiner, type);
    } else if (nest_.reduces_rows && whole_.by_row) {
      action.variation.by_column = whole_.by_column;
      action.stage = Stage::Sweep;
      action.row_kernel = find_fold_down(combiner, type);
    } else {
      return action.inputs[0];
    }
    return add(action);
  }

  // A step that takes a pool's rows straight from memory, and skips those of its padding, if `operand` is so.
  std::optional<Action> accumulation(CpuOp combiner, int operand) const {
    int taken = kNone;
    if (const auto selection = selections_.find(operand); selection != selections_.end()) {
      const auto [flag, chosen, other] = selection->second;
      if (actions_[flag].variation != Variation{.by_row = whole_.by_row} ||
          actions_[other].kind != Kind::Constant ||
          actions_[other].bits != identity_bits(combiner, actions_[other].type))
        return std::nullopt;
      taken = flag;
      operand = chosen;
    }
    Action action = actions_[operand];
    if (nest_.reduces_columns || nest_.reduces_rows || action.kind != Kind::Gather ||
        action.type != DataType::Float32 || action.variation != whole_ || action.inputs[1] != kNone ||
        action.index->strides.back() != 1)
      return std::nullopt;
    action.kind = Kind::Accumulate;
    action.inputs[1] = taken;
    action.move_kernel = find_accumulate(combiner);
    return action;
  }

  int reduce(CpuOp combiner, int operand) {
    const DataType type = actions_[operand].type;
    const bool sweeps_columns = nest_.reduces_columns && cuts_columns_;
    if (nest_.sweeps() == 1 && !sweeps_columns) return fold(combiner, operand);

    // A long Float32 sum would lose its small terms.
    constexpr std::int64_t kShortSum = 16;
    const bool widens =
        type == DataType::Float32 && combiner == CpuOp::Add && (sweeps_columns || nest_.sweeps() > kShortSum);
    const DataType wide = widens ? DataType::Float64 : type;
    std::optional<Action> direct = widens ? std::nullopt : accumulation(combiner, operand);
    const int part = direct ? operand : convert(fold(combiner, operand), wide);
    Action start = constant(wide, identity_bits(combiner, wide));
    start.variation = actions_[part].variation;
    start.stage = Stage::Tile;
    start.pass = actions_[part].pass;
    const int total = add(start);
    if (direct) direct->inputs[2] = total;
    const int step = direct ? add(*direct) : apply(find_kernel(combiner, wide), wide, {total, part});
    actions_[step].stage = Stage::Sweep;
    actions_[step].into = total;
    int result = apply(find_conversion(wide, type), type, {total});
    ++actions_[result].pass;
    if (nest_.group == 1) return result;
    for (const RowKernel kernel : {find_fold(combiner, type), find_spread_across(size_of(type))}) {
      result = add({.kind = Kind::Groups,
                    .type = type,
                    .variation = actions_[result].variation,
                    .inputs = {result, kNone, kNone},
                    .row_kernel = kernel});
    }
    return result;
  }

  const LoopNest& nest_;
  const Variation whole_;  // of a value that differs at each element of a tile
  const bool cuts_columns_;
  std::vector<Action> actions_;
  std::map<std::tuple<int, bool, bool>, int> spreads_;
  std::map<int, std::array<int, 3>> selections_;  // the operands of each Select, before they are spread
};

}  // namespace

std::vector<Action> expand_code(const format::CpuLoop& loop, const LoopNest& nest, TileShape tile) {
  return Expander(nest, tile).expand(loop);
}

}  // namespace tare::device::cpu
