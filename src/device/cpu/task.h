#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tare::device::cpu {

// One step, prepared for one set of sizes. It belongs to one executor.
class Task {
 public:
  virtual ~Task() = default;

  virtual void run(std::span<std::byte* const> buffers) = 0;
  // Makes it the task for other sizes, if that is quick. If it returns false, the task must not run again.
  virtual bool adapt(std::span<const std::int64_t> /*exprs*/) { return false; }
};

}  // namespace tare::device::cpu
