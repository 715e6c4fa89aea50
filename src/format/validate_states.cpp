#include "format/validate_states.h"

#include <algorithm>
#include <utility>

#include "base/data_type.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "format/validate.h"

namespace tare::format {

void validate_states(const Profile& profile) {
  std::uint64_t total = 0;
  for (const State* state : items(profile.states())) {
    require(state->tensor() != nullptr, "a state has no tensor");
    const std::string_view name = text(state->tensor()->name());
    const DataType type{state->tensor()->type()}, stored{state->stored_type()};
    const auto converts = [](DataType one) { return is_half(one) || one == DataType::Float32; };
    require(size_of(type) != 0 && (type == stored || (converts(type) && converts(stored))),
            "state '{}' has the wrong types", name);
    const auto& capacity = items(state->capacity());
    require(items(state->tensor()->shape()).size() == capacity.size() &&
                items(state->next_shape()).size() == capacity.size() &&
                std::cmp_less(state->growing_axis(), capacity.size()),
            "the shapes of state '{}' differ in rank", name);
    require_exprs(state->tensor()->shape(), profile);
    require_exprs(state->next_shape(), profile);
    require(std::all_of(capacity.begin(), capacity.end(), [](std::int64_t size) { return size > 0; }),
            "state '{}' has no room", name);
    total += bytes_of(*state);
    require(total <= kMaxBytes, "state '{}' is impossibly large", name);
  }
}

void validate_state_sizes(const Profile& profile, std::span<const std::int64_t> exprs) {
  for (const State* state : items(profile.states())) {
    for (std::uint32_t axis = 0; axis < items(state->capacity()).size(); ++axis) {
      for (const auto* shape : {state->tensor()->shape(), state->next_shape()}) {
        const std::int64_t size = exprs[shape->Get(axis)];
        require(size >= 0 && size <= state->capacity()->Get(axis),
                "state '{}' has no room for a dimension of {}", text(state->tensor()->name()), size);
      }
    }
  }
}

bool have_same_states(const Profile& a, const Profile& b) {
  const auto is_alike = [](const State* x, const State* y) {
    const auto &one = items(x->capacity()), &other = items(y->capacity());
    return x->tensor()->type() == y->tensor()->type() && x->stored_type() == y->stored_type() &&
           x->growing_axis() == y->growing_axis() &&
           std::equal(one.begin(), one.end(), other.begin(), other.end());
  };
  const auto &first = items(a.states()), &second = items(b.states());
  return std::equal(first.begin(), first.end(), second.begin(), second.end(), is_alike);
}

}  // namespace tare::format
