#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/engine_state.h"
#include "runtime/profiles.h"
#include "runtime/states.h"

// Tensors are numbered through the inputs and then the outputs.

namespace tare::runtime {

using Binding = std::optional<std::span<std::byte>>;

// These throw InvalidArgument.

std::size_t find_input(const EngineInfo& info, std::string_view name);
// As in format::given_at().
std::size_t find_given(const EngineInfo& info, std::string_view name);
std::size_t find_state(const EngineInfo& info, std::string_view name);
std::optional<std::size_t> state_named(const EngineInfo& info, std::string_view name);
// An input that is also an output has both numbers.
std::vector<std::size_t> find_tensors(const EngineInfo& info, std::string_view name);

void require_room(const Engine::State& engine, std::size_t tensor, std::size_t bytes, const Sizes& sizes);

// The address of each of Profile.buffers, if every tensor is bound to enough memory and no output overlaps.
// Throws LimitExceeded if the arena is too small for these sizes.
std::vector<std::byte*> place_buffers(const Engine::State& engine, const DeviceMemory& arena,
                                      const States& states, std::byte* faults,
                                      std::span<const Binding> bindings, const Sizes& sizes);

const format::Tensor& tensor_at(const format::Profile& profile, std::size_t tensor);

}  // namespace tare::runtime
