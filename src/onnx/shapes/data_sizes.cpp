#include "onnx/shapes/data_sizes.h"

#include <algorithm>

#include "base/dim_table.h"
#include "base/text.h"
#include "ir/routines/read_size.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

std::vector<std::string> patterns_of(const std::map<std::string, std::int64_t>& bounds) {
  std::vector<std::string> patterns;
  for (const auto& [pattern, bound] : bounds) {
    if (bound < 1 || bound > kMaxElements) {
      fail(ErrorCode::InvalidArgument, "{} is out of range; a bound lies from 1 to 2^40",
           bound_flag(pattern, std::to_string(bound)));
    }
    patterns.push_back(pattern);
  }
  return patterns;
}

}  // namespace

DataSizes::DataSizes(ir::GraphBuilder& builder, KnownValues& known,
                     const std::map<std::string, std::int64_t>& bounds)
    : builder_(builder),
      known_(known),
      bounds_(bounds),
      patterns_("--bound", patterns_of(bounds)),
      ranges_(builder.graph(), known) {}

void DataSizes::add_input(ir::ValueId input) {
  const auto bound = bounds_.find(builder_.graph()[input].name);
  if (bound == bounds_.end()) return;
  patterns_.match(bound->first);
  ranges_.assume(input, {.high = static_cast<double>(bound->second)});
}

std::optional<std::int64_t> DataSizes::bound_for(const std::string& name) const {
  if (bounds_.contains(name)) return bounds_.at(name);
  const std::string* longest = nullptr;
  for (const auto& [pattern, bound] : bounds_) {
    if (fits_pattern(pattern, name) && (longest == nullptr || pattern.size() > longest->size()))
      longest = &pattern;
  }
  return longest != nullptr ? std::optional(bounds_.at(*longest)) : std::nullopt;
}

std::int64_t DataSizes::needed_bound() {
  constexpr std::int64_t kMadeUp = 512;
  const std::optional<std::int64_t> given = given_bound();
  if (!given && std::ranges::count(unbounded_, builder_.origin()) == 0)
    unbounded_.push_back(builder_.origin());
  return given.value_or(kMadeUp);
}

Dim DataSizes::read(const Element& element, const SizeLimits& limits) {
  const auto [known, origin] = known_.trace(element);
  if (known && !limits.even_if_known) return simplest(to_dim(*known));
  const ValueRange range = ranges_.of(origin.value);
  const auto is_useful = [](double bound) { return std::abs(bound) <= kMaxInferredBound; };
  if (range.low == range.high && is_useful(range.low)) return static_cast<std::int64_t>(range.low);

  ir::ReadLimits read{.low = limits.low, .high = limits.high.value_or(INT64_MAX), .group = limits.group};
  if (limits.group < 0) {
    if (is_useful(range.low)) read.low = std::max(read.low, static_cast<std::int64_t>(range.low));
    if (is_useful(range.high)) read.high = std::min(read.high, static_cast<std::int64_t>(range.high));
    // A wildcard is for the nodes that have no limit of their own.
    const bool has_bound = limits.high ? bounds_.contains(builder_.origin()) : given_bound().has_value();
    if ((has_bound || read.high == INT64_MAX) && needed_bound() < read.high) {
      read.high = needed_bound();
      read.rule = SizeRule::Bound;
    }
  }
  read.low = std::min(read.low, read.high = std::max(read.high, limits.low));
  // A bound leaves room to spare.
  read.usual = limits.group >= 0 ? 1 : limits.high ? read.high : ceil_div(read.high, 4);
  const Dim size = ir::read_element(builder_, element.value, element.offset, read);
  known_.note_read(origin, size);
  return size;
}

Dim DataSizes::within_bound(const Dim& size) {
  const std::optional<std::int64_t> bound = given_bound();
  if (!bound) return size;
  if (!builder_.require(SizeRule::Bound, size, *bound))
    fail(ErrorCode::InvalidArgument, "{}",
         broken_rule_text(SizeRule::Bound, size.lowest(), *bound, builder_.origin()));
  return min(size, *bound);
}

void DataSizes::require_bounds() const {
  constexpr std::size_t kMostListed = 8;
  if (unbounded_.empty()) return;
  std::vector<std::string> flags;
  flags.reserve(unbounded_.size());
  for (const std::string& node : unbounded_) flags.push_back(bound_flag(node, "N"));
  if (flags.size() > kMostListed) flags = {bound_flag("*", "N")};
  const bool is_one = unbounded_.size() == 1;
  fail(ErrorCode::InvalidArgument,
       "add {}, where N is the most that the size may be, or a loop's rounds. {} from data, and the engine "
       "must know how much memory to plan",
       join(flags, " "),
       is_one ? "That node takes it" : fmt::format("{} nodes take theirs", unbounded_.size()));
}

}  // namespace tare::onnx
