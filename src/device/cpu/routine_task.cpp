#include "device/cpu/routine_task.h"

#include "device/cpu/routines.h"

namespace tare::device::cpu {
namespace {

class RoutineTask final : public Task {
 public:
  RoutineTask(const format::CpuRoutine& record, std::span<const std::int64_t> exprs) : record_(record) {
    for (std::uint32_t k = 0; k < record.sizes()->size(); ++k) sizes_.at(k) = exprs[record.sizes()->Get(k)];
  }

  void run(std::span<std::byte* const> buffers) override {
    const RoutineArguments call{record_, sizes_, buffers};
    switch (record_.kind()) {
      case format::CpuRoutineKind::Scan: return run_scan(call);
      case format::CpuRoutineKind::Sort: return run_sort(call);
      case format::CpuRoutineKind::Scatter: return run_scatter(call);
      case format::CpuRoutineKind::Suppress: return run_suppress(call);
      case format::CpuRoutineKind::WriteRows: return run_write_rows(call);
    }
  }

 private:
  const format::CpuRoutine& record_;
  std::array<std::int64_t, 5> sizes_{};
};

}  // namespace

std::unique_ptr<Task> make_routine_task(const format::CpuRoutine& routine,
                                        std::span<const std::int64_t> exprs) {
  return std::make_unique<RoutineTask>(routine, exprs);
}

}  // namespace tare::device::cpu
