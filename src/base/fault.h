#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace tare {

// The numbers are stable.
enum class CheckKind : std::uint8_t {
  Range = 0,    // a value lies in [low, high]
  Gather = 1,   // the same for the index of a gather, which gives 0 where it does not
  Divisor = 2,  // an integer divisor is not 0; the value is 1 if so
};

// What a run checks at one place in a model.
struct CheckSite {
  CheckKind kind{};
  std::string place;    // "Gather node 'embed'"
  std::string subject;  // "the index"

  auto operator<=>(const CheckSite&) const = default;
};

// What a failed check leaves in its context's fault record. Kernels have the same struct.
struct Fault {
  std::int64_t value = 0, low = 0, high = 0;
  std::int64_t is_set = 0;  // written last
};

// "Gather node 'embed': the index is 6, outside its range of -4 to 3"
std::string fault_text(const CheckSite& site, const Fault& fault);

}  // namespace tare
