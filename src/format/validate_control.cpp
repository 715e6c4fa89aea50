#include "format/validate_control.h"

#include <vector>

#include "base/size_rule.h"
#include "format/fields.h"
#include "format/validate.h"

namespace tare::format {
namespace {

// Walking a Repeat recurses.
constexpr std::size_t kMostNesting = 64;

void require_internal(std::int64_t number, const Profile& profile) {
  const auto& symbols = items(profile.symbols());
  require(number >= 0 && number < symbols.size() && symbols[number]->is_internal(),
          "there is no internal symbol {}", number);
}

void validate_read(const ReadSize& read, const Profile& profile) {
  require_internal(read.symbol(), profile);
  const auto& buffers = items(profile.buffers());
  require(read.buffer() < buffers.size() && buffers[read.buffer()]->bytes() >= sizeof(std::int64_t),
          "buffer {} holds no size", read.buffer());
  require(read.offset() >= 0 && SizeRule{read.rule()} >= SizeRule::AtMost,
          "a size is read in an unknown way");
}

void validate_check(const SizeCheck& check, std::size_t exprs) {
  require(check.size() < exprs && check.limit() < exprs, "a check compares no expressions");
  require(SizeRule{check.rule()} <= SizeRule::Rounds, "a check has an unknown rule");
}

}  // namespace

void validate_control(const Profile& profile) {
  const std::size_t exprs = items(profile.exprs()).size();
  const auto& steps = items(profile.steps());
  std::vector<std::uint64_t> ends{steps.size()};  // of the profile, and of each open Repeat
  for (std::uint64_t number = 0; number < steps.size(); ++number) {
    while (ends.back() == number) ends.pop_back();
    const Step& step = *steps[number];
    for (const std::uint32_t symbol : items(step.internal_symbols())) require_internal(symbol, profile);
    require(step.is_empty() == 0 || step.is_empty() < exprs, "there is no expression {}", step.is_empty());
    if (const ReadSize* read = step.work_as_ReadSize()) validate_read(*read, profile);
    if (const SizeCheck* check = step.work_as_SizeCheck()) validate_check(*check, exprs);
    if (const SetSize* set = step.work_as_SetSize()) {
      require_internal(set->symbol(), profile);
      require(set->value() < exprs, "there is no expression {}", set->value());
    }
    if (const Repeat* repeat = step.work_as_Repeat()) {
      require(repeat->count() < exprs, "there is no expression {}", repeat->count());
      if (repeat->counter() >= 0) require_internal(repeat->counter(), profile);
      const std::uint64_t end = number + 1 + repeat->steps();
      require(end <= ends.back() && ends.size() <= kMostNesting, "the steps that step {} repeats do not nest",
              number);
      ends.push_back(end);
    }
  }
  for (const SizeCheck* check : items(profile.size_checks())) validate_check(*check, exprs);
  for (const Tensor* output : items(profile.outputs())) {
    require_exprs(output->real_shape(), profile);
    const std::size_t rank = items(output->real_shape()).size();
    require(rank == 0 || rank == items(output->shape()).size(), "'{}' has two ranks", text(output->name()));
  }
}

}  // namespace tare::format
