#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "device/cpu/routines.h"

namespace tare::device::cpu {

void run_write_rows(const RoutineArguments& call) {
  const auto [batch, runs, rows, width, length] = call.sizes;
  const std::size_t bytes = width * size_of(DataType{call.record.type()});
  auto* const result = call.output<std::byte>(0);
  if (batch * runs * length * bytes == 0) return;
  if (result != call.input<std::byte>(0))
    std::memcpy(result, call.input<std::byte>(0), batch * runs * length * bytes);
  for (std::int64_t run = 0; run < batch * runs; ++run) {
    const std::int64_t given = call.input<std::int64_t>(2)[run / runs];
    const std::int64_t start =
        call.record.wraps() ? floor_mod(given, length) : std::clamp(given, -rows, length);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t place = call.record.wraps() ? (start + row) % length : start + row;
      if (place >= 0 && place < length)
        std::memcpy(result + (run * length + place) * bytes,
                    call.input<std::byte>(1) + (run * rows + row) * bytes, bytes);
    }
  }
}

}  // namespace tare::device::cpu
