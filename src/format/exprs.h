#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "format/engine_generated.h"
#include "tare/types.h"

namespace tare::format {

// The value of each of Profile.exprs, given one value for each symbol. Throws LimitExceeded on overflow, and
// DamagedFile for a malformed expression or a divisor that is not positive.
std::vector<std::int64_t> evaluate_exprs(const Profile& profile, std::span<const std::int64_t> symbols);
// The same, into `values`, which it does not reallocate once it has held them.
void evaluate_exprs(const Profile& profile, std::span<const std::int64_t> symbols,
                    std::vector<std::int64_t>& values);

// The same, with every symbol at `&Symbol::min`, `&Symbol::opt` or `&Symbol::max`.
std::vector<std::int64_t> evaluate_exprs(const Profile& profile, std::int64_t (Symbol::*corner)() const);

Shape shape_of(const Tensor& tensor, std::span<const std::int64_t> exprs);
// Throws LimitExceeded on overflow.
std::int64_t bytes_of(const Tensor& tensor, std::span<const std::int64_t> exprs);

// The bytes that a buffer needs under these exprs.
std::uint64_t bytes_of(const Buffer& buffer, std::span<const std::int64_t> exprs);

// Of its capacity. Throws LimitExceeded on overflow.
std::uint64_t bytes_of(const State& state);

// The tensors whose shapes a run is given: the inputs, and then the states.
std::size_t count_given(const Profile& profile);
const Tensor& given_at(const Profile& profile, std::size_t number);

// scale * symbol + offset, with a positive scale. An input's dimension of this form gives the symbol's value.
struct Linear {
  std::size_t symbol = 0;
  std::int64_t scale = 1, offset = 0;
};
std::optional<Linear> as_linear(const Profile& profile, std::uint32_t expr);

// The bytes of each input and then each output, at the largest shapes.
std::vector<std::uint64_t> io_capacities(const Profile& profile);

// Whether the step has nothing to compute.
bool is_left_out(const Step& step, std::span<const std::int64_t> exprs);

// Of Profile.size_checks.
bool passes_size_checks(const Profile& profile, std::span<const std::int64_t> exprs);
// Throws unless the check holds.
void enforce(const SizeCheck& check, std::span<const std::int64_t> exprs, std::string_view node);

}  // namespace tare::format
