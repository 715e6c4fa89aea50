#include "runtime/states.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/checked.h"
#include "base/error.h"
#include "base/float16.h"
#include "base/text.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "format/image.h"

namespace tare::runtime {
namespace {

using format::items;

std::size_t count_of(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
}

// Both types are Float32 or have 16 bits, unless they are the same.
std::vector<std::byte> converted(std::span<const std::byte> bytes, DataType from, DataType to) {
  if (from == to) return {bytes.begin(), bytes.end()};
  std::vector<std::byte> result(bytes.size() / size_of(from) * size_of(to));
  for (std::size_t i = 0; i < bytes.size() / size_of(from); ++i) {
    float wide = 0;
    std::uint16_t half = 0;
    std::memcpy(from == DataType::Float32 ? static_cast<void*>(&wide) : &half, &bytes[i * size_of(from)],
                size_of(from));
    if (from != DataType::Float32)
      wide = from == DataType::Float16 ? half_to_float(half) : bfloat_to_float(half);
    half = to == DataType::Float16 ? float_to_half(wide) : float_to_bfloat(wide);
    std::memcpy(&result[i * size_of(to)], to == DataType::Float32 ? static_cast<void*>(&wide) : &half,
                size_of(to));
  }
  return result;
}

// Calls visit(dense offset, offset in the state, bytes) for each unbroken run of a tensor of this shape.
template <class Visit>
void each_run(const format::State& state, const Shape& shape, const Visit& visit) {
  const Shape capacity(items(state.capacity()).begin(), items(state.capacity()).end());
  std::size_t outer = shape.size();
  while (outer > 0 && shape[outer - 1] == capacity[outer - 1]) --outer;
  outer -= outer > 0 ? 1 : 0;
  const std::size_t size = size_of(DataType{state.stored_type()}),
                    bytes = count_of(std::span(shape).subspan(outer)) * size;
  for (std::size_t run = 0; bytes > 0 && run < count_of(std::span(shape).first(outer)); ++run) {
    std::size_t offset = 0;
    for (std::size_t axis = outer, rest = run; axis-- > 0; rest /= shape[axis])
      offset += rest % shape[axis] * count_of(std::span(capacity).subspan(axis + 1));
    visit(run * bytes, offset * size, bytes);
  }
}

}  // namespace

StatePlan::StatePlan(const format::Profile& profile) {
  for (const format::State* state : items(profile.states())) {
    places.push_back(bytes);
    bytes += round_up(static_cast<std::int64_t>(format::bytes_of(*state)), format::kBufferAlignment);
  }
}

States::States(const Engine::State& engine)
    : engine_(&engine),
      places_(StatePlan(engine.profile(0)).places),
      shapes_(places_.size()),
      is_spoilt_(places_.size()) {
  if (empty()) return;
  memory_ = allocate(engine, engine.info.memory.state, "the states");
  reset();
}

bool States::any_grows() const {
  return std::ranges::any_of(engine_->info.states,
                             [](const TensorInfo& state) { return state.growing_axis >= 0; });
}

bool States::only_appends(std::size_t state) const {
  const auto& profiles = *engine_->record().profiles();
  return std::all_of(profiles.begin(), profiles.end(), [&](const format::Profile* profile) {
    return profile->states()->Get(state)->only_appends();
  });
}

void States::require_sound() const {
  const std::size_t state = std::ranges::find(is_spoilt_, true) - is_spoilt_.begin();
  if (state == is_spoilt_.size()) return;
  fail(ErrorCode::InvalidArgument,
       "a run that failed may have spoilt state '{}'; reset the states, or set it{}", info(state).name,
       only_appends(state) ? ", or cut them back to their length before that run" : "");
}

void States::advance(const format::Profile& profile, std::span<const std::int64_t> exprs) {
  for (std::size_t state = 0; state < shapes_.size(); ++state) {
    const auto& next = items(profile.states()->Get(state)->next_shape());
    std::transform(next.begin(), next.end(), shapes_[state].begin(),
                   [&](std::uint32_t expr) { return exprs[expr]; });
  }
}

void States::spoil(bool has_advanced) {
  for (std::size_t state = 0; state < shapes_.size(); ++state) {
    if (has_advanced || !only_appends(state)) is_spoilt_[state] = true;
  }
}

void States::clear(std::size_t state) const {
  if (only_appends(state)) return;
  constexpr std::uint64_t kChunk = 1 << 20;
  const std::uint64_t bytes = format::bytes_of(record(state));
  const std::vector<std::byte> zeros(std::min(bytes, kChunk));
  for (std::uint64_t done = 0; done < bytes; done += kChunk)
    engine_->device->copy_to_device(address_of(state) + done,
                                    std::span(zeros).first(std::min(kChunk, bytes - done)));
}

void States::reset() {
  for (std::size_t state = 0; state < shapes_.size(); ++state) {
    is_spoilt_[state] = true;
    clear(state);
    shapes_[state] = info(state).shape;
    if (info(state).growing_axis >= 0) shapes_[state][info(state).growing_axis] = 0;
    is_spoilt_[state] = false;
  }
}

Tensor States::read(std::size_t state, const Shape& shape) const {
  if (is_spoilt_[state]) require_sound();
  const DataType stored{record(state).stored_type()};
  std::vector<std::byte> bytes(count_of(shape) * size_of(stored));
  each_run(record(state), shape, [&](std::size_t dense, std::size_t offset, std::size_t count) {
    engine_->device->copy_to_host(std::span(bytes).subspan(dense, count), address_of(state) + offset);
  });
  return {info(state).name, info(state).type, shape, converted(bytes, stored, info(state).type)};
}

void States::write(std::size_t state, const TensorView& values) {
  const TensorInfo& own = info(state);
  if (values.type != own.type) {
    fail(ErrorCode::InvalidArgument,
         "state '{0}' is given as {1}, but the engine takes {2}; convert it to {2}", own.name,
         name_of(values.type), name_of(own.type));
  }
  const Shape capacity(items(record(state).capacity()).begin(), items(record(state).capacity()).end());
  bool fits = values.shape.size() == capacity.size();
  for (int axis = 0; fits && axis < capacity.size(); ++axis)
    fits = values.shape[axis] >= (axis == own.growing_axis ? 0 : own.range.min[axis]) &&
           values.shape[axis] <= capacity[axis];
  if (!fits) {
    fail(ErrorCode::InvalidArgument,
         "state '{}' is given the shape {}, but the engine takes {} to {}; reshape it", own.name,
         shape_text(values.shape), shape_text(own.range.min), shape_text(capacity));
  }
  const std::span given(static_cast<const std::byte*>(values.data),
                        count_of(values.shape) * size_of(own.type));
  if (values.data == nullptr && !given.empty())
    fail(ErrorCode::InvalidArgument, "the data of state '{}' is null; point it at the values", own.name);
  const std::vector<std::byte> bytes = converted(given, own.type, DataType{record(state).stored_type()});
  is_spoilt_[state] = true;
  if (values.shape != capacity) clear(state);
  each_run(record(state), values.shape, [&](std::size_t dense, std::size_t offset, std::size_t count) {
    engine_->device->copy_to_device(address_of(state) + offset, std::span(bytes).subspan(dense, count));
  });
  shapes_[state] = values.shape;
  is_spoilt_[state] = false;
}

void States::truncate(std::int64_t length) {
  if (!any_grows())
    fail(ErrorCode::InvalidArgument,
         "the engine has no state that grows, so there is nothing to cut back; reset or set its states");
  for (std::size_t state = 0; state < shapes_.size(); ++state) {
    const int axis = info(state).growing_axis;
    if (axis < 0 || (length >= 0 && length <= shapes_[state][axis])) continue;
    fail(ErrorCode::InvalidArgument,
         "state '{0}' has {1} rows, so it cannot be cut back to {2}; choose from 0 to {1}", info(state).name,
         shapes_[state][axis], length);
  }
  for (std::size_t state = 0; state < shapes_.size(); ++state) {
    if (info(state).growing_axis < 0) continue;
    shapes_[state][info(state).growing_axis] = length;
    if (only_appends(state)) is_spoilt_[state] = false;
  }
}

States::Snapshot States::snapshot() const {
  Snapshot contents(shapes_.size());
  for (std::size_t state = 0; state < shapes_.size(); ++state) {
    contents[state].resize(format::bytes_of(record(state)));
    engine_->device->copy_to_host(contents[state], address_of(state));
  }
  return contents;
}

void States::restore(const Snapshot& snapshot) const {
  for (std::size_t state = 0; state < shapes_.size(); ++state)
    engine_->device->copy_to_device(address_of(state), snapshot[state]);
}

}  // namespace tare::runtime
