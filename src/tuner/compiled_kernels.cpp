#include "tuner/compiled_kernels.h"

#include <mutex>

#include "base/parallel.h"
#include "tuner/worker.h"

namespace tare::tuner {

using targets::cuda::Cubin;

void CompiledKernels::add(const std::set<std::string>& sources, const targets::cuda::TargetOptions& options,
                          const targets::Progress& progress) {
  std::vector<std::pair<const std::string, Result>*> jobs;
  for (const std::string& source : sources) {
    if (const auto [entry, is_new] = results_.try_emplace(source); is_new) jobs.push_back(&*entry);
  }
  std::mutex mutex;
  std::vector<std::unique_ptr<Worker>> idle;
  const auto compile = [&](std::size_t job) {
    std::unique_ptr<Worker> worker;
    if (const std::scoped_lock lock(mutex); !idle.empty()) {
      worker = std::move(idle.back());
      idle.pop_back();
    }
    if (!worker) worker = std::make_unique<Worker>(targets::cuda::nvrtc_folder(options.toolchain()));
    auto& [source, result] = *jobs[job];
    try {
      result.cubin =
          worker->ask<Cubin>(kAmpleTime, Request::Compile,
                             CompileJob{source, options.gpu.number, options.portable, options.driver});
    } catch (const Error& error) {
      if (error.code() == ErrorCode::NoNvrtc) throw;
      result.failure = error.what();
    }
    const std::scoped_lock lock(mutex);
    if (worker->is_alive()) idle.push_back(std::move(worker));
  };
  parallel_for(jobs.size(), compile,
               [&](std::size_t done) { progress("compiling candidates", done, jobs.size()); });
}

std::optional<Cubin> CompiledKernels::find(const std::string& source) const {
  const auto found = results_.find(source);
  return found != results_.end() ? found->second.cubin : std::nullopt;
}

std::string CompiledKernels::failure_of(const Kernel& kernel) const {
  for (const std::string& source : sources_of(kernel)) {
    if (const Result& result = results_.at(source); !result.cubin) return result.failure;
  }
  return "";
}

}  // namespace tare::tuner
