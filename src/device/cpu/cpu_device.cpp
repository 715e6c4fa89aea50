#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <string_view>
#include <type_traits>

#include "base/checked.h"
#include "base/error.h"
#include "base/parallel.h"
#include "device/cpu/host_memory.h"
#include "device/cpu/program.h"

namespace tare::device::cpu {
namespace {

// A forked child has none of its parent's threads, and OpenMP would wait for them for ever. So the thread
// that forks first ends its team. Its next run makes another, in either process.
void survive_forks() {
  static const int host = omp_get_initial_device();
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { omp_pause_resource(omp_pause_soft, host); }, nullptr, nullptr);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads > 0 ? threads : usable_cores()) { survive_forks(); }

  std::string name() const override {
    return fmt::format("CPU, {} thread{}", threads_, threads_ == 1 ? "" : "s");
  }

  std::byte* allocate(std::size_t bytes) override { return allocate_host(bytes); }
  void release(std::byte* address) noexcept override { release_host(address); }

  void copy_to_device(std::byte* to, std::span<const std::byte> from) override {
    std::ranges::copy(from, to);
  }
  void copy_to_host(std::span<std::byte> to, const std::byte* from) override {
    std::copy_n(from, to.size(), to.begin());
  }

  std::shared_ptr<void> allocate_shared(std::size_t bytes) override {
    return std::make_shared<std::int64_t[]>(ceil_div(bytes, sizeof(std::int64_t)));
  }

  std::unique_ptr<Program> load(const format::Engine& engine, std::span<const std::byte> /*code*/,
                                std::byte* weights, const plugin::Catalog& plugins) override {
    return load_program(engine, weights, threads_, plugins);
  }

 private:
  const int threads_;
};

}  // namespace
}  // namespace tare::device::cpu

extern "C" TARE_API tare::device::Device* tare_open_cpu_device(const char* version, int threads) {
  return std::string_view(version) == TARE_VERSION ? new tare::device::cpu::CpuDevice(threads) : nullptr;
}

static_assert(std::is_same_v<decltype(&tare_open_cpu_device), tare::device::OpenCpuDevice>);
