#include "format/step_walker.h"

#include <algorithm>

#include "base/error.h"
#include "base/size_rule.h"
#include "format/exprs.h"
#include "format/fields.h"

namespace tare::format {
namespace {

template <class Work>
void at_step(const Profile& profile, std::uint32_t step, const Work& work) {
  try {
    work();
  } catch (Error& error) {
    error.add_context(fmt::format("step {} ({})", step, text(profile.steps()->Get(step)->kernel())));
    throw;
  }
}

std::string_view node_of(const Step& step) {
  const auto& nodes = items(step.nodes());
  return nodes.size() == 0 ? "" : text(nodes[0]);
}

}  // namespace

bool is_control_step(const Step& step) {
  return step.work_as_ReadSize() != nullptr || step.work_as_Repeat() != nullptr ||
         step.work_as_SizeCheck() != nullptr || step.work_as_SetSize() != nullptr;
}

bool has_control_steps(const Profile& profile) {
  const auto& steps = items(profile.steps());
  return std::any_of(steps.begin(), steps.end(), [](const Step* step) { return is_control_step(*step); });
}

std::uint32_t step_after(const Profile& profile, std::uint32_t step) {
  const Repeat* repeat = profile.steps()->Get(step)->work_as_Repeat();
  return step + 1 + (repeat != nullptr ? repeat->steps() : 0);
}

StepWalker::StepWalker(const Profile& profile)
    : profile_(profile), symbols_(items(profile.symbols()).size()), exprs_(items(profile.exprs()).size()) {}

void StepWalker::start(std::span<const std::int64_t> exprs) {
  exprs_.assign(exprs.begin(), exprs.end());
  for (std::uint32_t number = 0; number < exprs_.size(); ++number) {
    const Expr& expr = *profile_.exprs()->Get(number);
    if (expr.op() == ExprOp::Symbol) symbols_[expr.value()] = exprs_[number];
  }
}

void StepWalker::set_symbol(std::uint32_t number, std::int64_t value) {
  const Symbol& symbol = *profile_.symbols()->Get(number);
  if (value < symbol.min() || value > symbol.max()) {
    fail(ErrorCode::LimitExceeded, "the data takes '{}' to {}, outside the engine's bounds of {} to {}",
         text(symbol.name()), value, symbol.min(), symbol.max());
  }
  if (std::exchange(symbols_[number], value) != value) evaluate_exprs(profile_, symbols_, exprs_);
}

void StepWalker::read_size(const Step& step, const Actions& actions) {
  const ReadSize& read = *step.work_as_ReadSize();
  const Symbol& symbol = *profile_.symbols()->Get(read.symbol());
  const std::int64_t size = actions.read(read.buffer());
  enforce(SizeRule::AtLeast, size, symbol.min() - read.offset(), node_of(step));
  enforce(SizeRule{read.rule()}, size, symbol.max() - read.offset(), node_of(step));
  set_symbol(read.symbol(), size + read.offset());
}

void StepWalker::repeat(std::uint32_t step, const Actions& actions) {
  const Repeat& record = *profile_.steps()->Get(step)->work_as_Repeat();
  for (std::int64_t round = 0; round < exprs_[record.count()]; ++round) {
    if (record.counter() >= 0) at_step(profile_, step, [&] { set_symbol(record.counter(), round); });
    walk(step + 1, step_after(profile_, step), actions);
  }
}

void StepWalker::walk(std::uint32_t first, std::uint32_t end, const Actions& actions) {
  for (std::uint32_t step = first; step < end; step = step_after(profile_, step)) {
    const Step& record = *profile_.steps()->Get(step);
    if (record.work_type() == Work::Repeat) {
      repeat(step, actions);
    } else if (record.work_type() == Work::ReadSize) {
      read_size(record, actions);
    } else if (const SetSize* set = record.work_as_SetSize()) {
      at_step(profile_, step, [&] { set_symbol(set->symbol(), exprs_[set->value()]); });
    } else if (const SizeCheck* check = record.work_as_SizeCheck()) {
      enforce(*check, exprs_, node_of(record));
    } else if (!is_left_out(record, exprs_)) {
      at_step(profile_, step, [&] { actions.run(step); });
    }
  }
}

}  // namespace tare::format
