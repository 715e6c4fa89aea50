#include <bit>

#include "base/text.h"
#include "ir/core/indexing.h"
#include "targets/cuda/codegen/tile_body.h"
#include "targets/cuda/families/estimates.h"
#include "targets/cuda/families/families.h"
#include "targets/cuda/families/gemm/weight_columns.h"
#include "targets/cuda/families/pointwise/plans.h"
#include "targets/cuda/families/pointwise/sample_chain.h"

namespace tare::targets::cuda {
namespace {

// The template says what these mean.
struct SampleStage {
  const ir::Node* node = nullptr;
  int sharers = 1;
  std::optional<MapPlan> map;
  std::optional<Sweep> sweep;
  std::optional<PointwiseProduct> product;
  Dim count;
  int parts = 1;  // the threads of a Reduce's row, or of a product's column
  std::int64_t pitch = 0, row_at = 0, weights_at = 0, barrier_at = 0;
};

// Bytes that one position of the node moves, apart from what is small or the same along most axes.
double bytes_at_position(const ir::Graph& graph, const ir::Node& node) {
  const double positions = product(node.axes).typical();
  double bytes = 0;
  for (const auto& values : {node.inputs(), node.outputs()}) {
    for (const ir::ValueId id : values)
      bytes += size_of(graph[id].type) * std::min(1.0, graph[id].count().typical() / positions);
  }
  return bytes;
}

double instructions_at_position(const ir::Node& node) {
  const std::vector<bool> varies =
      varies_along(node.body, node.as<ir::Reduce>() != nullptr ? node.kept_axes().size() : 0,
                   node.axes.size(), node.kept_axes().size());
  double instructions = 1;
  for (std::size_t ref = 0; ref < varies.size(); ++ref)
    instructions += varies[ref] ? std::max(1, cost_of(node.body.code[ref].op)) : 0;
  return instructions;
}

// The usual value of a size, or its largest.
using Size = std::int64_t (*)(const Dim&);

class SamplePlan {
 public:
  static constexpr int kThreads = 512;

  SamplePlan(const Workload& workload, int backoff) : workload_(workload), chain_(workload) {
    constexpr std::int64_t kPortableCluster = 8;
    const std::int64_t samples = std::max<std::int64_t>(chain_.samples.typical(), 1);
    blocks_ = static_cast<int>(std::bit_floor<std::uint64_t>(
        std::clamp<std::int64_t>(workload.gpu.multiprocessors / samples, 1, kPortableCluster)));
    for (const auto& [value, count] : chain_.small_values) places_[value] = reserve(4 * count);
    for (const ir::Node& node : workload.nodes) plan_stage(node, backoff);
  }

  bool fits() const {
    constexpr std::int64_t kMostStaticBytes = 48 << 10;
    return is_cut_by_sample_ && static_bytes_ <= kMostStaticBytes &&
           static_bytes_ + shared_bytes_ <= workload_.gpu.shared_budget(1);
  }

  double estimate_microseconds(Size size) const {
    constexpr double kLaunch = 0.8, kBlockRate = 55e3, kLaneRate = 140e3, kWeightByte = 1.8e-5;
    const ir::Graph& graph = workload_.graph;
    double time = 0;
    for (const SampleStage& stage : stages_) {
      const ir::Node& node = *stage.node;
      const auto is_far = [&](ir::ValueId id) { return !graph[id].data && !places_.contains(id); };
      time += (stage.sharers == 1 || &stage == &stages_.back() ? 0.05
               : passes_through_memory(stage)                  ? 0.8
                                                               : 0.15) +
              (std::ranges::any_of(node.inputs(), is_far) ? 0.45 : 0.15);
      if (stage.product) {
        const ir::View& weights = stage.product->weights;
        time += kWeightByte * product(weights.shape).constant() * size_of(graph[weights.value].type) /
                stage.sharers;
        continue;
      }
      const double share = ceil_div(size(stage.count), stage.sharers),
                   positions = share * size(product(node.axes)) / size(chain_.samples) / size(stage.count);
      // Across rows, a block's short runs fill only a part of each line.
      const bool is_across = stage.sweep && !stage.sweep->is_along_row;
      const double filled =
          is_across ? std::clamp(share * stage.sweep->coordinates.vector_size / 50, 0.3, 1.0) : 1;
      time += overlapped(positions * bytes_at_position(graph, node) / filled / kBlockRate,
                         positions * instructions_at_position(node) / kLaneRate, 3);
    }
    return kLaunch + time * ceil_div(size(chain_.samples) * blocks_, workload_.gpu.multiprocessors);
  }

  Kernel emit(int backoff) const {
    const ir::Graph& graph = workload_.graph;
    KernelWriter writer(graph, workload_.nodes);
    writer.constant("kThreads", kThreads);
    writer.constant("kBlocks", blocks_);
    std::vector<std::string> kinds;
    for (const SampleStage& stage : stages_) {
      kinds.emplace_back(stage.map ? "Map" : stage.sweep ? "Reduce" : "Product");
      writer.body_member(fmt::format("static constexpr auto kKind = StageKind::{};", kinds.back()));
      add_exchange(writer, stage);
      add_stage(writer, fmt::format("Stage{}", kinds.size()), stage, backoff);
      kinds.back()[0] += 'a' - 'A';
    }
    return writer.finish("pointwise/per_sample",
                         {.tactic = fmt::format("per_sample {} blocks={}", join(kinds, ","), blocks_),
                          .blocks = chain_.samples * blocks_,
                          .threads = kThreads,
                          .cluster = blocks_,
                          .shared_bytes = static_cast<int>(shared_bytes_)});
  }

 private:
  std::int64_t reserve(std::int64_t bytes) {
    return std::exchange(shared_bytes_, shared_bytes_ + round_up(bytes, 16));
  }

  void plan_stage(const ir::Node& node, int backoff) {
    const ir::Graph& graph = workload_.graph;
    SampleStage& stage = stages_.emplace_back(SampleStage{.node = &node});
    stage.product = PointwiseProduct::of(graph, node);
    // A little work is sooner done by every block than shared out.
    constexpr std::int64_t kMostRepeatedWork = 8192;
    const std::int64_t work = product(node.axes).highest() / chain_.samples.highest() *
                              (stage.product ? stage.product->weights.shape[1].constant() : 2);
    const auto is_small = [&](ir::ValueId id) { return places_.contains(id); };
    stage.sharers = work <= kMostRepeatedWork && std::ranges::all_of(node.outputs(), is_small) ? 1 : blocks_;
    stage.barrier_at = reserve(8);
    if (stage.product) return plan_product(stage);
    std::optional<Dim> count;
    // No vector may reach across two samples.
    for (; !count && backoff <= kMostBackoff; ++backoff) {
      count = exact_div(node.as<ir::Map>() != nullptr
                            ? stage.map.emplace(graph, node, backoff).vectors
                            : stage.sweep.emplace(ReducePlan(graph, node, workload_.gpu, backoff).sweep).rows,
                        chain_.samples);
    }
    is_cut_by_sample_ &= count && (!stage.map || !stage.map->transpose || stage.map->transpose->axis > 0);
    stage.count = count.value_or(1);
    if (stage.sweep) plan_reduce(stage);
  }

  void plan_reduce(SampleStage& stage) {
    const Sweep& sweep = *stage.sweep;
    const auto at_least = [&](std::int64_t count) {
      return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(count, kThreads)));
    };
    const std::int64_t columns = sweep.columns.typical();
    stage.parts = kThreads / at_least(ceil_div(stage.count.typical(), stage.sharers));
    // Along a row, neighbouring threads must fill sectors.
    if (sweep.is_along_row) stage.parts = std::max(stage.parts, 8);
    stage.parts = std::min(stage.parts, at_least(sweep.is_along_row ? columns : ceil_div(columns, 2)));
    const int rows = kThreads / stage.parts, in_warp = sweep.is_along_row ? 32 : std::max(32 / rows, 1);
    for (const ir::Instr& instr : stage.node->body.code) {
      if (!is_reduction(instr.op) || stage.parts <= in_warp) continue;
      static_bytes_ += std::int64_t{stage.parts} / in_warp * rows * std::max<int>(size_of(instr.type), 4) *
                       (sweep.is_along_row ? 1 : sweep.coordinates.vector_size);
    }
  }

  void plan_product(SampleStage& stage) {
    const ir::View& weights = stage.product->weights;
    const std::int64_t in_vector = vector_elements(workload_.graph[weights.value].type),
                       vectors = ceil_div(weights.shape[1].constant(), in_vector),
                       own = ceil_div(weights.shape[0].constant(), stage.sharers);
    stage.parts = static_cast<int>(
        std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(std::min(kThreads / own, vectors), 1, 32)));
    // The columns that are read together then lie in different banks.
    stage.pitch = stage.parts >= 8 ? vectors : round_up(vectors, stage.parts) | stage.parts;
    stage.row_at = reserve(vectors * 16);
    stage.weights_at = reserve(own * stage.pitch * 16);
  }

  // Whether a later stage reads one of its results from global memory.
  bool passes_through_memory(const SampleStage& stage) const {
    return std::ranges::any_of(stage.node->outputs(), [&](ir::ValueId value) {
      return !places_.contains(value) &&
             std::any_of(&stage + 1, std::to_address(stages_.end()), [&](const SampleStage& later) {
               return std::ranges::count(later.node->inputs(), value) > 0;
             });
    });
  }

  void add_exchange(KernelWriter& writer, const SampleStage& stage) const {
    const ir::Node& node = *stage.node;
    Dim sent = 0;
    for (const ir::Store& store : node.body.stores) {
      if (!places_.contains(store.target)) continue;
      KernelWriter::SharedPlace place{
          std::to_string(places_.at(store.target)),
          fmt::format("Index(blockIdx.x / {}) * {}", blocks_, chain_.small_values.at(store.target))};
      if (stage.sharers > 1) {
        place.send = fmt::format("send_to_cluster<{}>(barrier_at(kBarrierAt), ", blocks_);
        sent += *exact_div(product(node.is_for_row(store) ? node.kept_axes() : node.axes), chain_.samples);
      }
      writer.keep_in_shared_memory(store.target, place);
    }
    const bool waits = &stage != &stages_.back() && (stage.sharers == 1 || passes_through_memory(stage));
    writer.body_member(
        fmt::format("static constexpr auto kWait = StageWait::{}; static constexpr int kSharers = {}, "
                    "kSentBytes = {}, kBarrierAt = {};",
                    !waits               ? "Nothing"
                    : stage.sharers == 1 ? "Block"
                                         : "Cluster",
                    stage.sharers, 4 * sent.constant(), stage.barrier_at));
  }

  void add_stage(KernelWriter& writer, const std::string& name, const SampleStage& stage, int backoff) const {
    const ir::Node& node = *stage.node;
    if (stage.product) return add_product_stage(writer, name, stage);
    writer.body_member(
        fmt::format("TARE_INLINE Index count() const {{ return {}; }}", writer.index(stage.count)));
    if (stage.sweep) return add_row_body(writer, name, node, *stage.sweep, kThreads, stage.parts, backoff);
    const std::int64_t most = (node.body.code.size() > 24 ? 2 : 4) >> std::min(backoff, 1);
    writer.body_member(
        fmt::format("static constexpr int kRepeats = {};",
                    std::min(most, ceil_div(stage.count.typical(), kThreads * stage.sharers))));
    stage.map->add_body(writer, name, node.body, node.axes);
  }

  void add_product_stage(KernelWriter& writer, const std::string& name, const SampleStage& stage) const {
    const auto& [input, weights] = *stage.product;
    const WeightColumns columns(writer, *stage.node, weights, workload_.gpu);
    const std::string_view type = stored_name(workload_.graph[weights.value].type);
    writer.body_member(fmt::format(
        "using Weight = {}; static constexpr int kDepth = {}, kColumns = {}, kLanes = {}, kRowAt = {}, "
        "kWeightsAt = {}, kPitch = {};",
        type, weights.shape[1].constant(), weights.shape[0].constant(), stage.parts, stage.row_at,
        stage.weights_at, stage.pitch));
    writer.body_member(
        fmt::format("TARE_INLINE float element(Index sample, Index k) const {{ return widen({}[{}]); }}",
                    writer.pointer(input.value),
                    writer.index(input.offset_at(ir::axis_variables(input.shape)),
                                 [](int id) { return id == 0 ? "sample" : "k"; })));
    writer.body_member(
        fmt::format("TARE_INLINE const Weight* weights_of(Index column) const {{ return {} + {}; }}",
                    writer.packed_pointer(columns.argument), columns.offset_of_column));
    add_tile_body(writer, name, stage.node->body, Matrices::of_pixels(stage.node->axes, 1), 1);
  }

  Workload workload_;
  SampleChain chain_;
  int blocks_ = 1;
  std::vector<SampleStage> stages_;
  std::map<ir::ValueId, std::int64_t> places_;  // in shared memory
  std::int64_t shared_bytes_ = 0, static_bytes_ = 0;
  bool is_cut_by_sample_ = true;
};

// Both estimates are fitted to timings of about 80 chains on an H200. A Map alone counts for less than it
// takes, since the next kernel can start beside it, where the chain would leave it no room.
double microseconds_of_first(const Workload& workload, Size size) {
  constexpr double kBlockRate = 45e3, kLaneRate = 170e3;
  const ir::Node& node = workload.node();
  if (const auto product = PointwiseProduct::of(workload.graph, node))
    return 1.2 + 3e-6 * tare::product(product->weights.shape).constant();
  constexpr double kPrologue = 0.3;
  if (gemv_family().matches(workload) > 1) return kPrologue;
  const bool is_map = node.as<ir::Map>() != nullptr;
  const double positions = size(product(node.axes)),
               bytes = positions * bytes_at_position(workload.graph, node),
               blocks = std::min<double>(
                   workload.gpu.multiprocessors,
                   is_map ? std::ceil(positions / 1024)
                          : size(ReducePlan(workload.graph, node, workload.gpu, 0).blocks()));
  return (is_map ? 0.75 : 1.2) +
         std::max({bytes / workload.gpu.l2_rate / (is_map ? 1200 : 800), bytes / blocks / kBlockRate,
                   positions * instructions_at_position(node) / blocks / kLaneRate});
}

// The length that saves most at the usual sizes, and loses little at the largest.
std::size_t count_per_sample(const Workload& workload) {
  constexpr double kMostLoss = 2;
  constexpr Size kUsual = [](const Dim&dim) { return dim.typical(); },
                 kLargest = [](const Dim&dim) { return dim.highest(); };
  const std::size_t longest = workload.nodes.size() > 1 ? SampleChain::longest(workload) : 0;
  std::size_t best = 0;
  double usual = 0, largest = 0, most_saved = 0;
  for (std::size_t count = 1; count <= longest && longest > 1; ++count) {
    Workload rest = workload;
    rest.nodes = rest.nodes.subspan(count - 1);
    usual += microseconds_of_first(rest, kUsual), largest += microseconds_of_first(rest, kLargest);
    // Each sample would read the weights again, for the sake of one small node.
    if (count == 1 || (count == 2 && workload.node().is_map_or_reduce() && !rest.node().is_map_or_reduce()))
      continue;
    const SamplePlan plan(workload.first(count), 0);
    const double saved = usual - plan.estimate_microseconds(kUsual);
    if (plan.fits() && saved > most_saved && plan.estimate_microseconds(kLargest) <= kMostLoss * largest)
      best = count, most_saved = saved;
  }
  return best;
}

}  // namespace

Family per_sample_family() {
  Family family =
      family_by_backoff("per_sample", count_per_sample, [](const Workload& workload, int backoff) {
        const SamplePlan plan(workload, backoff);
        return plan.fits() ? plan.emit(backoff) : SamplePlan(workload, 0).emit(backoff);
      });
  family.takes_parts = false;
  return family;
}

}  // namespace tare::targets::cuda
