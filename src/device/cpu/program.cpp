#include "device/cpu/program.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "device/cpu/loop_task.h"
#include "device/cpu/product_task.h"
#include "device/cpu/routine_task.h"
#include "device/cpu/team_size.h"
#include "device/plugin_steps.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "format/step_walker.h"

namespace tare::device::cpu {
namespace {

using format::items;

template <class Work>
void with_dnnl_errors(const Work& work) {
  try {
    work();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? ErrorCode::OutOfMemory : ErrorCode::DeviceFailure, "oneDNN {}",
         error.what());
  }
}

// Calls visit(number) for each step. A failure leaves as an Error that names the step.
template <class Visit>
void for_each_step(const format::Profile& profile, int threads, const Visit& visit) {
  const TeamSize team(threads);
  const auto& steps = items(profile.steps());
  for (std::uint32_t i = 0; i < steps.size(); ++i) {
    try {
      with_dnnl_errors([&] { visit(i); });
    } catch (Error& error) {
      error.add_context(fmt::format("step {} ({})", i, format::text(steps[i]->kernel())));
      throw;
    }
  }
}

template <class Work>
double milliseconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const format::Profile& profile, const Products& products, const PluginSteps& plugins,
              int threads)
      : profile_(profile),
        products_(products),
        plugins_(plugins, profile),
        threads_(threads),
        walker_(profile),
        tasks_(items(profile.steps()).size()) {
    const std::vector<std::int64_t> usual = format::evaluate_exprs(profile, &format::Symbol::opt);
    if (format::passes_size_checks(profile, usual)) prepare(usual);
  }

  void enqueue(const Frame& frame, Stream /*stream*/) override {
    prepare(frame.exprs);
    walk(frame, [&](std::uint32_t step) { run_step(step, frame); });
  }

  void synchronize() override {}

  Timings time(const Frame& frame, int runs, bool each_step) override {
    prepare(frame.exprs);
    Timings timings;
    std::vector<std::vector<double>> samples(each_step && runs > 0 ? tasks_.size() : 0,
                                             std::vector<double>(runs));
    for (int run = 0; run < runs; ++run) {
      timings.runs_ms.push_back(milliseconds_for([&] {
        walk(frame, [&](std::uint32_t step) {
          if (!each_step) return run_step(step, frame);
          samples[step][run] += milliseconds_for([&] { run_step(step, frame); });
        });
      }));
    }
    for (std::vector<double>& times : samples) {
      std::ranges::sort(times);
      timings.steps_ms.push_back(times[times.size() / 2]);
    }
    return timings;
  }

  std::span<const std::int64_t> final_exprs() const override { return walker_.exprs(); }

 private:
  struct Prepared {
    std::unique_ptr<Task> task;
    std::vector<std::int64_t> internal_symbols;  // the values that it was made for
    bool is_stale = false;                       // some size has changed since
  };

  template <class Run>
  void walk(const Frame& frame, const Run& run) {
    const TeamSize team(threads_);
    const auto read = [&](std::uint32_t buffer) {
      frame.raise_faults();
      std::int64_t size = 0;
      std::memcpy(&size, frame.buffers[buffer], sizeof size);
      return size;
    };
    walker_.start(frame.exprs);
    walker_.walk(0, tasks_.size(), {[&](std::uint32_t step) { with_dnnl_errors([&] { run(step); }); }, read});
    frame.raise_faults();
  }

  void run_step(std::uint32_t step, const Frame& frame) {
    if (calls_plugin(profile_, step))
      return plugins_.run(step, {walker_.exprs(), frame.buffers}, nullptr, threads_);
    Prepared& prepared = tasks_[step];
    const auto& symbols = items(profile_.steps()->Get(step)->internal_symbols());
    prepared.internal_symbols.resize(symbols.size());
    for (std::uint32_t k = 0; k < symbols.size(); ++k) {
      const std::int64_t value = walker_.symbol(symbols[k]);
      prepared.is_stale |= std::exchange(prepared.internal_symbols[k], value) != value;
    }
    task_for(step, walker_.exprs()).run(frame.buffers);
  }

  Task& task_for(std::uint32_t step, std::span<const std::int64_t> exprs) {
    Prepared& prepared = tasks_[step];
    if (std::exchange(prepared.is_stale, false) && prepared.task && !prepared.task->adapt(exprs))
      prepared.task.reset();
    if (!prepared.task) prepared.task = make_task(step, exprs);
    return *prepared.task;
  }

  std::unique_ptr<Task> make_task(std::uint32_t step, std::span<const std::int64_t> exprs) const {
    const format::CpuWork& work = *profile_.steps()->Get(step)->work_as_CpuWork();
    if (const format::CpuLoop* loop = work.task_as_CpuLoop()) return make_loop_task(*loop, exprs, threads_);
    if (const auto* routine = work.task_as_CpuRoutine()) return make_routine_task(*routine, exprs);
    return products_.make_task(*work.task_as_CpuProduct(), profile_, exprs);
  }

  // With control steps, a task is made when the run gets to it. After a failure, the next run prepares again.
  void prepare(std::span<const std::int64_t> exprs) {
    if (exprs_ && std::ranges::equal(exprs, *exprs_)) return;
    exprs_.reset();
    for (Prepared& prepared : tasks_) prepared.is_stale = true;
    if (!format::has_control_steps(profile_)) {
      for_each_step(profile_, threads_, [&](std::uint32_t step) {
        if (!calls_plugin(profile_, step) && !format::is_left_out(*profile_.steps()->Get(step), exprs))
          task_for(step, exprs);
      });
    }
    exprs_.emplace(exprs.begin(), exprs.end());
  }

  const format::Profile& profile_;
  const Products& products_;
  ContextPlugins plugins_;
  const int threads_;
  format::StepWalker walker_;
  std::optional<std::vector<std::int64_t>> exprs_;  // that the tasks are prepared for
  std::vector<Prepared> tasks_;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(const format::Engine& engine, std::byte* weights, int threads, const plugin::Catalog& plugins)
      : engine_(engine), threads_(threads), plugins_(engine, plugins, kCpu) {
    for (const format::Profile* profile : items(engine.profiles())) {
      const std::vector<std::int64_t> exprs = format::evaluate_exprs(*profile, &format::Symbol::opt);
      for_each_step(*profile, threads, [&](std::uint32_t step) {
        const format::CpuWork* work = profile->steps()->Get(step)->work_as_CpuWork();
        if (const auto* product = work != nullptr ? work->task_as_CpuProduct() : nullptr)
          products_.pack_weights(*product, *profile, exprs, weights);
      });
    }
  }

  std::unique_ptr<Executor> create_executor(std::size_t profile) const override {
    return std::make_unique<CpuExecutor>(*engine_.profiles()->Get(profile), products_, plugins_, threads_);
  }

  void take_new_weights(std::byte* weights) override {
    const TeamSize team(threads_);
    with_dnnl_errors([&] { products_.pack_again(weights); });
  }

 private:
  const format::Engine& engine_;
  const int threads_;
  PluginSteps plugins_;
  Products products_;
};

}  // namespace

std::unique_ptr<Program> load_program(const format::Engine& engine, std::byte* weights, int threads,
                                      const plugin::Catalog& plugins) {
  return std::make_unique<CpuProgram>(engine, weights, threads, plugins);
}

}  // namespace tare::device::cpu
