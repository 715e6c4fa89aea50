#include "ir/core/size_facts.h"

#include <algorithm>

#include "base/dim_table.h"
#include "ir/routines/host_sizes.h"

namespace tare::ir {
namespace {

bool is_never_zero(const Dim& size) {
  if (always_less(0, size) || always_less(size, 0)) return true;
  return size.typical() != 0 && for_all_values(size, [](std::span<const std::int64_t> values) {
           return std::ranges::count(values, 0) == 0;
         });
}

}  // namespace

SizeFacts::Region::Region(SizeFacts& facts, Dim condition, std::optional<Dim> round) : facts_(facts) {
  facts.regions_.push_back({std::move(condition), std::move(round)});
}

Dims SizeFacts::rounds() const {
  Dims counters;
  for (const Enclosing& region : regions_) {
    if (region.round) counters.push_back(*region.round);
  }
  return counters;
}

bool SizeFacts::is_checked(SizeRule rule, const Dim& size, const Dim& limit) const {
  const auto [first, end] = facts_.equal_range(size - limit);
  return std::any_of(first, end, [&](const auto& entry) {
    const Fact& fact = entry.second;
    // A node that has moved into its region leaves a blank.
    if (fact.place && graph_.nodes[*fact.place].routine<CheckSize>() == nullptr) return false;
    return fact.rule == SizeRule::Equal || (fact.rule == rule && fact.size == size);
  });
}

std::optional<bool> SizeFacts::holds(SizeRule rule, const Dim& size, const Dim& limit) const {
  if (size == limit || is_checked(rule, size, limit)) return true;
  if (rule == SizeRule::Equal || rule == SizeRule::EqualOrOne) {
    const bool stretches = rule == SizeRule::EqualOrOne;
    if (is_always_zero(size - limit) || (stretches && size == 1)) return true;
    if (is_never_zero(size - limit) && (!stretches || is_never_zero(size - 1))) return false;
    return std::nullopt;
  }
  const Dim margin = rule == SizeRule::AtLeast ? size - limit : limit - size;
  if (is_never_negative(margin)) return true;
  return always_less(margin, 0) ? std::optional(false) : std::nullopt;
}

std::optional<bool> SizeFacts::holds(const Dim& condition) const {
  for (const bool outcome : {false, true}) {
    const Dim is_so = outcome ? condition : 1 - condition;
    if (is_always_zero(1 - is_so) || is_checked(SizeRule::Equal, is_so, 1)) return outcome;
    for (const Enclosing& region : regions_) {
      if (region.condition != 1 && is_never_negative(is_so - region.condition)) return outcome;
    }
  }
  return std::nullopt;
}

void SizeFacts::add(const SizeCheck& check, std::optional<std::size_t> place) {
  facts_.emplace(check.size - check.limit, Fact{check.rule, check.size, place});
  if (check.rule != SizeRule::Equal) return;
  facts_.emplace(check.limit - check.size, Fact{check.rule, check.limit, place});
  if (place) return;
  for (OpenBroadcast& open : broadcasts) {
    for (const Dim& own : {open.first, open.second}) {
      const auto stands_for = [&](const Dim& a, const Dim& b) {
        const std::optional<Dim> scale = exact_div(a, open.either);
        return scale && scale->lowest() > 0 && *scale * own == b;
      };
      if (!open.result && (stands_for(check.size, check.limit) || stands_for(check.limit, check.size)))
        open.result = own;
    }
  }
}

}  // namespace tare::ir
