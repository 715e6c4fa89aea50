#include "device/cuda/executor.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "device/cuda/graph.h"
#include "device/cuda/profiler.h"
#include "device/cuda/stopwatch.h"
#include "device/cuda/stream_executor.h"
#include "format/fields.h"

namespace tare::device::cuda {
namespace {

using format::items;

bool has_buffer(const format::Argument& argument) {
  return argument.kind() == format::ArgumentKind::Pointer ||
         argument.kind() == format::ArgumentKind::TensorMap;
}

bool may_work_in_place(const format::Launch& launch, const Frame& frame) {
  std::vector<const std::byte*> addresses;
  for (const format::Argument* argument : items(launch.arguments())) {
    if (has_buffer(*argument)) addresses.push_back(frame.buffers[argument->buffer()]);
  }
  std::ranges::sort(addresses);
  return std::ranges::adjacent_find(addresses) != addresses.end();
}

class CudaExecutor final : public StreamExecutor {
 public:
  CudaExecutor(const Gpu& gpu, const format::Profile& profile, std::span<const CUfunction> functions)
      : StreamExecutor(gpu),
        steps_(items(profile.steps())),
        functions_(functions),
        call_(gpu, profile),
        nodes_(steps_.size()) {}

  ~CudaExecutor() override { finish_work(); }

  void enqueue(const Frame& frame, Stream stream) override {
    const UsingGpu scope(gpu_);
    if (is_capturing(stream)) return launch_steps(steps_.size(), frame, stream);
    if (needs_single_launches_) {
      launch_in_turn(frame, stream);
    } else {
      prepare_graph(frame);
      graph_->launch(stream);
    }
    // An event outlives the caller's stream. Without one, only waiting now keeps the memory safe.
    const CUresult recorded = driver().cuEventRecord(last_run_.get(), stream);
    if (recorded != CUDA_SUCCESS) driver().cuStreamSynchronize(stream);
    check(recorded, "record an event");
  }

  Timings time(const Frame& frame, int runs, bool each_step) override {
    const UsingGpu scope(gpu_);
    run(frame);
    prepare_graph(frame);
    Timings timings{.runs_ms = time_graph(*graph_, runs)};
    if (each_step) {
      // Each step must find its real inputs, since the time of a gather or a sort depends on them. Repeating
      // one that works in place spoils its result.
      std::uint32_t first = 0;  // of the level. A later step of it counts for what it adds
      double before = 0;
      bool spoils = false;
      for (std::uint32_t step = 0; step < steps_.size(); ++step) {
        if (!launch_of(step).is_beside_last()) first = step, before = 0, spoils = false;
        const double ms = std::max(time_steps(first, step, frame), before);
        timings.steps_ms.push_back(ms - std::exchange(before, ms));
        spoils = spoils || may_work_in_place(launch_of(step), frame);
        if (spoils) launch_steps(step + 1, frame, own_stream_.get());
      }
      run(frame);
    }
    return timings;
  }

 private:
  const format::Launch& launch_of(std::uint32_t step) const { return *steps_[step]->work_as_Launch(); }

  // Fills in call_ for a step, and then runs `use`.
  template <class Use>
  void with_call(std::uint32_t step, const Frame& frame, const Use& use) {
    const StepRange range(*steps_[step]);
    try {
      call_.set(functions_[launch_of(step).kernel()], launch_of(step), frame);
      use();
    } catch (Error& error) {
      error.add_context(fmt::format("step {} ({})", step, format::text(steps_[step]->kernel())));
      throw;
    }
  }

  void launch_steps(std::uint32_t count, const Frame& frame, CUstream stream) {
    bool follows_step = false;
    for (std::uint32_t step = 0; step < count; ++step) {
      if (!has_work(*steps_[step], frame.exprs)) continue;
      with_call(step, frame, [&] { call_.launch(stream, follows_step); });
      follows_step = true;
    }
  }

  // Does what launching the graph does: runs share the arena, whatever their streams.
  void launch_in_turn(const Frame& frame, CUstream stream) {
    check(driver().cuStreamWaitEvent(stream, last_run_.get(), 0), "wait for the last run");
    try {
      launch_steps(steps_.size(), frame, stream);
    } catch (...) {
      driver().cuStreamSynchronize(stream);  // no event covers what was launched
      throw;
    }
  }

  void prepare_graph(const Frame& frame) {
    const bool same_sizes = is_prepared_ && std::ranges::equal(frame.exprs, exprs_);
    if (same_sizes && std::ranges::equal(frame.buffers, buffers_)) return;
    const bool can_update = same_sizes || (is_prepared_ && has_same_steps(frame));
    is_prepared_ = false;
    if (can_update) {
      for (std::uint32_t step = 0; step < steps_.size(); ++step) {
        if (nodes_[step] == nullptr || !has_changed(launch_of(step), frame)) continue;
        with_call(step, frame, [&] { graph_->update(nodes_[step], call_); });
      }
    } else {
      build_graph(frame);
    }
    exprs_.assign(frame.exprs.begin(), frame.exprs.end());
    buffers_.assign(frame.buffers.begin(), frame.buffers.end());
    is_prepared_ = true;
  }

  void build_graph(const Frame& frame) {
    // The driver orders the launches of one graph, on whatever streams, but not those of two.
    synchronize();
    graph_.emplace(gpu_);
    for (std::uint32_t step = 0; step < steps_.size(); ++step) {
      nodes_[step] = nullptr;
      if (!has_work(*steps_[step], frame.exprs)) continue;
      with_call(step, frame, [&] { nodes_[step] = graph_->append(call_); });
    }
    graph_->instantiate();
  }

  bool has_same_steps(const Frame& frame) const {
    for (std::uint32_t step = 0; step < steps_.size(); ++step) {
      if (has_work(*steps_[step], frame.exprs) != (nodes_[step] != nullptr)) return false;
    }
    return true;
  }

  bool has_changed(const format::Launch& launch, const Frame& frame) const {
    const auto any_differs = [&](const flatbuffers::Vector<std::uint32_t>* list) {
      return std::any_of(items(list).begin(), items(list).end(),
                         [&](std::uint32_t expr) { return frame.exprs[expr] != exprs_[expr]; });
    };
    const auto& arguments = items(launch.arguments());
    return any_differs(launch.grid()) ||
           std::any_of(arguments.begin(), arguments.end(), [&](const format::Argument* argument) {
             const format::TensorMap* map =
                 argument->kind() == format::ArgumentKind::TensorMap ? argument->map() : nullptr;
             return frame.exprs[argument->value()] != exprs_[argument->value()] ||
                    (has_buffer(*argument) &&
                     frame.buffers[argument->buffer()] != buffers_[argument->buffer()]) ||
                    (map != nullptr && (any_differs(map->extents()) || any_differs(map->strides())));
           });
  }

  std::vector<double> time_graph(const Graph& graph, int runs) const {
    return time_launches(
        gpu_, [&] { graph.launch(own_stream_.get()); }, own_stream_.get(), runs);
  }

  // A graph of the same kernels many times over has none of the host's gaps, and spreads the cost of its own
  // launch.
  double time_steps(std::uint32_t first, std::uint32_t last, const Frame& frame) {
    constexpr int kRepeats = 20, kSamples = 5;
    if (nodes_[last] == nullptr) return 0;
    Graph repeats(gpu_);
    for (int i = 0; i < kRepeats; ++i) {
      for (std::uint32_t step = first; step <= last; ++step) {
        if (nodes_[step] != nullptr) with_call(step, frame, [&] { repeats.append(call_); });
      }
    }
    std::vector<double> samples;
    with_call(last, frame, [&] {
      repeats.instantiate();
      samples = time_graph(repeats, kSamples);
    });
    std::ranges::sort(samples);
    return samples[kSamples / 2] / kRepeats;
  }

  const flatbuffers::Vector<flatbuffers::Offset<format::Step>>& steps_;
  std::span<const CUfunction> functions_;
  KernelCall call_;
  const bool needs_single_launches_ = profiler_needs_single_launches();

  std::optional<Graph> graph_;
  std::vector<CUgraphNode> nodes_;  // null for a step with an empty grid
  bool is_prepared_ = false;        // whether the graph holds the frame below
  std::vector<std::int64_t> exprs_;
  std::vector<std::byte*> buffers_;
};

}  // namespace

std::unique_ptr<Executor> create_executor(const Gpu& gpu, const format::Profile& profile,
                                          std::span<const CUfunction> functions) {
  return std::make_unique<CudaExecutor>(gpu, profile, functions);
}

}  // namespace tare::device::cuda
