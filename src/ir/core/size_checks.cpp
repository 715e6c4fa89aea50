// GraphBuilder's rules for sizes: what it cannot prove becomes a check.
#include <algorithm>

#include "ir/core/graph_builder.h"
#include "ir/routines/host_sizes.h"

namespace tare::ir {
namespace {

// Far above real models, and low enough that no offset or byte count overflows.
constexpr std::int64_t kMostElements = std::int64_t{1} << 40;

}  // namespace

bool GraphBuilder::require(SizeRule rule, const Dim& size, const Dim& limit, std::string reason) {
  if (const std::optional<bool> known = facts_.holds(rule, size, limit)) return *known;
  const SizeCheck check{rule, size, limit, origin_, std::move(reason)};
  if (facts_.is_in_region() || uses_internal_symbol(graph_, size) || uses_internal_symbol(graph_, limit)) {
    facts_.add(check, graph_.nodes.size());
    invoke(std::make_shared<CheckSize>(check), {}, {}, {});
  } else {
    facts_.add(check, std::nullopt);
    graph_.size_checks.push_back(check);
  }
  return true;
}

Dim GraphBuilder::at_least(const Dim& size, std::int64_t least) {
  if (always_at_most(least, size)) return size;
  if (!require(SizeRule::AtLeast, size, least))
    fail(ErrorCode::InvalidModel, "it gets a size of {}, but needs at least {}", size.text(), least);
  return max(size, least);
}

bool GraphBuilder::same_shape(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [&](const Dim& x, const Dim& y) { return same_size(x, y); });
}

Dim GraphBuilder::better_of(const Dim& a, const Dim& b) const {
  const auto cost = [&](const Dim& size) {
    return std::pair(uses_internal_symbol(graph_, size), size.weight());
  };
  return cost(b) < cost(a) ? b : a;
}

std::optional<Dim> GraphBuilder::broadcast_size(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (facts_.holds(SizeRule::Equal, a, b) == true) return better_of(a, b);
  const auto stretches = [&](const Dim& size) { return facts_.holds(SizeRule::Equal, size, 1) != false; };
  if (!stretches(a) && !stretches(b)) return same_size(a, b) ? std::optional(better_of(a, b)) : std::nullopt;
  Dim result = stretches(a) ? b : a;
  if (stretches(a) && stretches(b)) {
    result = may_be_empty({a, b}) ? min(max(a, b), a * b) : max(a, b);
    const auto known = std::ranges::find(facts_.broadcasts, result, &OpenBroadcast::either);
    if (known != facts_.broadcasts.end()) {
      result = known->result.value_or(result);
    } else if (result != a && result != b && !uses_internal_symbol(graph_, result)) {
      facts_.broadcasts.push_back({a, b, result});
    }
  }
  const bool fits = require(SizeRule::EqualOrOne, a, result) && require(SizeRule::EqualOrOne, b, result);
  return fits ? std::optional(result) : std::nullopt;
}

Dims GraphBuilder::broadcast(const Dims& a, const Dims& b) {
  Dims shape = a.size() >= b.size() ? a : b;
  for (std::size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const std::optional<Dim> size = broadcast_size(a[a.size() - i], b[b.size() - i]);
    if (!size)
      fail(ErrorCode::InvalidModel, "the shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
    shape[shape.size() - i] = *size;
  }
  return shape;
}

void GraphBuilder::admit_shape(const Dims& shape) {
  for (const Dim& size : shape) {
    if (size.lowest() < 0 && !require(SizeRule::AtLeast, size, 0))
      fail(ErrorCode::InvalidModel, "the shape {} has a negative size", shape_text(shape));
  }
  if (product(shape).highest() > kMostElements) {
    fail(ErrorCode::LimitExceeded, "a tensor of shape {} has more than the limit of 2^40 elements",
         shape_text(shape));
  }
}

}  // namespace tare::ir
