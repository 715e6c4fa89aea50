#include "tuner/tuner.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/log.h"
#include "base/text.h"
#include "device/cuda/gpu_query.h"
#include "ir/routines/routine.h"
#include "tuner/contest.h"
#include "tuner/layer_key.h"
#include "tuner/lone_layer.h"

namespace tare::tuner {
namespace {

using targets::cuda::describe;
using targets::cuda::TargetOptions;

// The first node with a key.
struct Layer {
  std::string key;
  const ir::Graph* graph = nullptr;
  const ir::Node* node = nullptr;
  int count = 0;
  std::optional<std::string> stale_tactic;
};

// A routine has one kernel, and a node that is empty at the usual sizes cannot be timed.
bool can_be_tuned(const ir::Node& node) {
  return !node.body.stores.empty() && product(node.axes).typical() > 0 &&
         std::ranges::all_of(node.views(),
                             [](const ir::View* view) { return product(view->shape).typical() > 0; });
}

void require_gpu(const TargetOptions& target, std::size_t layers) {
  const std::string place = fmt::format("cannot tune the {} layers that no timing cache has", layers);
  with_context(place, [&] {
    const device::cuda::GpuDescription gpu = device::cuda::describe_gpu(0);
    if (gpu.architecture == target.gpu.number || (target.portable && gpu.architecture > target.gpu.number))
      return;
    fail(ErrorCode::WrongGpu,
         "the target is sm_{}, but GPU 0 ({}) is sm_{}; tune on such a GPU, and bring its timing cache here",
         target.gpu.number, gpu.name, gpu.architecture);
  });
}

class TunedTarget final : public targets::Target {
 public:
  TunedTarget(TargetOptions target, TunerOptions options)
      : target_(std::move(target)), options_(std::move(options)) {
    target_.known_cubin = [this](const std::string& source) { return compiled_.find(source); };
    TargetOptions choosing = target_;
    choosing.choose_kernel = [this](const ir::Graph& graph, const ir::Node& node) {
      return choose(graph, node);
    };
    // Lowering again would repeat each message.
    choosing.logger = [this](LogLevel level, std::string_view message) {
      if (said_.emplace(message).second) log(target_.logger, level, "{}", message);
    };
    inner_ = targets::cuda::make_target(std::move(choosing));
  }

  bool stores_half() const override { return inner_->stores_half(); }
  bool runs_attention(const ir::Node& node, DataType type) const override {
    return inner_->runs_attention(node, type);
  }
  bool multiplies(DataType codes) const override { return inner_->multiplies(codes); }
  bool unpacks_weights(const ir::Graph& graph, const ir::Node& node) const override {
    return inner_->unpacks_weights(graph, node);
  }
  bool rounds_to_tf32(const ir::Graph& graph, const ir::Node& node) const override {
    return inner_->rounds_to_tf32(graph, node);
  }
  void legalize(ir::Graph& graph) const override { inner_->legalize(graph); }
  bool gathers_peaks() const override { return inner_->gathers_peaks(); }
  bool coalesces_stores() const override { return inner_->coalesces_stores(); }
  bool can_work_in_place(const ir::Node& node) const override { return inner_->can_work_in_place(node); }
  void lower(const ir::Graph& graph, targets::ProgramWriter& program,
             const targets::Progress& progress) const override {
    inner_->lower(graph, program, progress);
  }

  bool reconsider(std::span<const ir::Graph> graphs, const targets::Progress& progress) const override {
    std::vector<Layer> layers = find_layers(graphs);
    const std::size_t all = layers.size();
    std::erase_if(layers, [&](Layer& layer) { return is_cached(layer); });
    if (attempted_.empty() && options_.cache.size() > 0)
      log(target_.logger, LogLevel::Info, "the timing cache has {} of {} distinct layers",
          all - layers.size(), all);
    if (!options_.tunes) return false;
    std::erase_if(layers,
                  [&](const Layer& layer) { return !attempted_.insert(layer.key).second || !fits(layer); });
    if (!layers.empty()) tune(layers, progress);
    // Another build may have added to the cache too.
    return std::ranges::any_of(std::exchange(missed_, {}), [&](const auto& miss) {
      const auto entry = options_.cache.state().find(miss.first);
      return entry && entry->tactic != miss.second;
    });
  }

 private:
  Tactics tactics_of(const ir::Graph& graph, const ir::Node& node) const {
    return {graph, node, target_, options_.list_candidates};
  }

  // Null if no candidate has the entry's name.
  std::optional<Kernel> kernel_of(const TimingCache::State::Entry& entry, const ir::Graph& graph,
                                  const ir::Node& node) const {
    TargetOptions planned = target_;
    if (entry.is_for_any_card) {
      planned.gpu = target_.gpu.limited_to(portable_architecture());
      planned.gpu.multiprocessors = portable_architecture().multiprocessors;
    }
    Tactics tactics(graph, node, planned, options_.list_candidates);
    const Tactic* tactic = tactics.find(entry.tactic);
    return tactic != nullptr ? std::optional(tactic->kernel) : std::nullopt;
  }

  std::optional<Kernel> choose(const ir::Graph& graph, const ir::Node& node) const {
    if (!can_be_tuned(node)) return std::nullopt;
    const std::string key = layer_key(graph, node, target_);
    const auto entry = options_.cache.state().find(key);
    if (auto kernel = entry ? kernel_of(*entry, graph, node) : std::nullopt;
        kernel && scratch_bytes(*kernel) <= options_.scratch_limit.value_or(UINT64_MAX)) {
      return kernel;
    }
    missed_.try_emplace(key, entry ? std::optional(entry->tactic) : std::nullopt);
    return std::nullopt;
  }

  // Those that have a choice of kernels.
  std::vector<Layer> find_layers(std::span<const ir::Graph> graphs) const {
    std::vector<Layer> layers;
    std::map<std::string, std::size_t> numbers;
    for (const ir::Graph& graph : graphs) {
      for (const ir::Node& node : graph.nodes) {
        if (!can_be_tuned(node)) continue;
        const auto [known, is_new] = numbers.try_emplace(layer_key(graph, node, target_), layers.size());
        if (is_new) layers.push_back({known->first, &graph, &node});
        ++layers[known->second].count;
      }
    }
    std::erase_if(layers, [&](const Layer& layer) {
      return tactics_of(*layer.graph, *layer.node).shortlist().size() < 2;
    });
    return layers;
  }

  bool is_cached(Layer& layer) const {
    const auto entry = options_.cache.state().find(layer.key);
    if (!entry) return false;
    if (kernel_of(*entry, *layer.graph, *layer.node)) return true;
    layer.stale_tactic = entry->tactic;
    if (attempted_.contains(layer.key)) return false;
    log(target_.logger, options_.tunes ? LogLevel::Info : LogLevel::Warning,
        "{}: the timing cache's tactic '{}' does not exist in this release, so {}", describe(*layer.node),
        entry->tactic,
        options_.tunes ? "it is tuned again" : "the cost model chooses; tune again to replace it");
    return false;
  }

  bool fits(const Layer& layer) const {
    const std::uint64_t least = LoneLayer::least_memory(*layer.graph, *layer.node);
    if (least <= options_.memory_limit.value_or(UINT64_MAX)) return true;
    log(target_.logger, LogLevel::Warning, "{} is not tuned: that takes {}, which is over the memory limit",
        describe(*layer.node), size_text(least));
    return false;
  }

  std::set<std::string> sources_for(const std::vector<Layer>& layers) const {
    std::set<std::string> sources;
    for (const Layer& layer : layers) {
      Tactics tactics = tactics_of(*layer.graph, *layer.node);
      std::vector<const Tactic*> list = tactics.shortlist();
      list.push_back(&tactics.trusted());
      for (const Tactic* tactic : list) {
        for (std::string& source : sources_of(tactic->kernel)) sources.insert(std::move(source));
      }
    }
    return sources;
  }

  void tune(const std::vector<Layer>& layers, const targets::Progress& progress) const {
    const Clock::time_point start = Clock::now();
    require_gpu(target_, layers.size());
    GpuWorker gpu(targets::cuda::nvrtc_folder(target_.toolchain()));
    // Nothing compiles while anything is timed.
    const std::set<std::string> sources = sources_for(layers);
    compiled_.add(sources, target_, progress);
    const Seconds compiling = Clock::now() - start;

    Venue venue{target_, options_, compiled_, gpu};
    std::size_t done = 0, tuned = 0, changed = 0;
    double saved = 0;
    for (const Layer& layer : layers) {
      progress("timing candidates", done++, layers.size());
      log(target_.logger, LogLevel::Debug, "{}: tuning {}", describe(*layer.node), layer.key);
      const std::optional<TunedLayer> result = hold_contest(*layer.graph, *layer.node, venue);
      if (!result) continue;
      options_.cache.state().record(layer.key, *result, layer.stale_tactic);
      ++tuned;
      if (result->tactic != result->untuned_tactic) ++changed;
      saved +=
          layer.count * (result->untuned_microseconds.value_or(result->microseconds) - result->microseconds);
    }
    if (!venue.has_cleared_l2) {
      log(target_.logger, LogLevel::Info,
          "there was too little memory to clear the GPU's L2 cache, so some layers were timed with their "
          "weights in it");
    }
    log(target_.logger, LogLevel::Info,
        "tuned {} layers in {:.1f} s, of which {:.1f} s to compile {} kernels; {} have a new kernel, which "
        "should save {:.1f} us in all",
        tuned, Seconds(Clock::now() - start).count(), compiling.count(), sources.size(), changed, saved);
  }

  TargetOptions target_;
  TunerOptions options_;
  std::unique_ptr<Target> inner_;
  mutable CompiledKernels compiled_;
  mutable std::set<std::string> attempted_, said_;
  // The layers that were left to the cost model, with what the cache then had for them.
  mutable std::map<std::string, std::optional<std::string>> missed_;
};

}  // namespace

TunerOptions options_for(const BuildOptions& build) {
  TunerOptions options{build.timing_cache.value_or(TimingCache()), build.tune, build.memory_limit,
                       build.scratch_limit};
  const char* variable = std::getenv("TARE_TUNE_TIMEOUT");
  const std::string_view text = variable != nullptr ? variable : "";
  if (!build.tune || text.empty()) return options;
  unsigned seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || seconds == 0)
    fail(ErrorCode::InvalidArgument, "TARE_TUNE_TIMEOUT is '{}'; give a whole number of seconds, such as 60",
         text);
  options.patience = Seconds(seconds);
  return options;
}

std::unique_ptr<targets::Target> make_target(TargetOptions target, TunerOptions options) {
  return std::make_unique<TunedTarget>(std::move(target), std::move(options));
}

}  // namespace tare::tuner
