#include "targets/cuda/step_order.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tare::targets::cuda {
namespace {

// Values that share their memory count as the first of them.
struct StepUses {
  std::vector<ir::ValueId> reads, writes;
  std::vector<ir::ValueId> in_arena;  // of its writes
  bool stays_alone = false;           // and no step moves past it
};

// A run leaves out a step that is empty, and a level must not lose its first.
bool must_stay_alone(const Group& group) {
  return !group.match || group.match->family.may_launch_twice ||
         std::ranges::any_of(group.nodes, [](const ir::Node& node) {
           return node.as<ir::Invoke>() != nullptr || node.results() != node.outputs() ||
                  ir::may_be_empty(node.axes);
         });
}

// Whether only the group's later nodes read it. Such a value mostly takes no memory.
bool stays_within(const Group& group, ir::ValueId value) {
  const auto reads = [&](const ir::Node& node) { return std::ranges::count(node.inputs(), value) > 0; };
  return group.nodes.size() > 1 &&
         std::ranges::count_if(group.nodes, reads) == group.match->workload.readers[value];
}

std::vector<StepUses> find_uses(const ir::Graph& graph, const std::vector<Group>& groups,
                                const std::map<ir::ValueId, ir::ValueId>& overwrites) {
  std::vector<ir::ValueId> memory(graph.values.size());
  std::iota(memory.begin(), memory.end(), 0);
  for (const ir::State& state : graph.states) memory[state.before] = state.after;
  // The caller may give an output the memory of an input.
  constexpr ir::ValueId kCallersMemory = ir::kNoValue;
  for (const ir::ValueId input : graph.inputs) {
    if (!graph.is_state(input)) memory[input] = kCallersMemory;
  }
  std::vector<StepUses> steps;
  for (const Group& group : groups) {
    StepUses& step = steps.emplace_back(StepUses{.stays_alone = must_stay_alone(group)});
    for (const ir::Node& node : group.nodes) {
      for (const ir::ValueId id : node.inputs()) step.reads.push_back(memory[id]);
      for (const ir::ValueId id : node.outputs()) {
        if (overwrites.contains(id)) memory[id] = memory[overwrites.at(id)];
        step.writes.push_back(memory[id]);
        if (graph.is_output(id) && !graph.is_state(id)) step.writes.push_back(kCallersMemory);
        if (!graph.is_output(id) && !stays_within(group, id)) step.in_arena.push_back(memory[id]);
      }
    }
  }
  return steps;
}

// Where in the steps' first order each piece of the arena is alive.
class LiveBytes {
 public:
  LiveBytes(const ir::Graph& graph, const std::vector<StepUses>& steps)
      : graph_(graph), live_(steps.size() + 1) {
    std::map<ir::ValueId, std::size_t> last;
    for (std::size_t place = 0; place < steps.size(); ++place) {
      for (const ir::ValueId id : steps[place].reads) last[id] = place;
      for (const ir::ValueId id : steps[place].in_arena) first_.try_emplace(id, place), last[id] = place;
    }
    for (const auto& [id, first] : first_) live_[first] += bytes_of(id), live_[last[id] + 1] -= bytes_of(id);
    std::partial_sum(live_.begin(), live_.end(), live_.begin());
    peak_ = std::ranges::max(live_);
  }

  // Has the values alive from `place` on, unless that would raise the peak.
  bool try_to_start(const std::vector<ir::ValueId>& values, std::size_t place) {
    std::vector<std::int64_t> raised;
    for (const ir::ValueId id : values) {
      for (std::size_t step = place; first_.contains(id) && step < first_[id]; ++step) {
        if (raised.size() == step - place) raised.push_back(live_[step]);
        raised[step - place] += bytes_of(id);
        if (raised[step - place] > peak_) return false;
      }
    }
    std::ranges::copy(raised, live_.begin() + place);
    for (const ir::ValueId id : values) {
      if (first_.contains(id)) first_[id] = std::min(first_[id], place);
    }
    return true;
  }

 private:
  std::int64_t bytes_of(ir::ValueId id) const { return graph_[id].bytes().highest(); }

  const ir::Graph& graph_;
  std::map<ir::ValueId, std::size_t> first_;
  std::vector<std::int64_t> live_;
  std::int64_t peak_ = 0;
};

}  // namespace

void form_levels(const ir::Graph& graph, std::vector<Group>& groups,
                 const std::map<ir::ValueId, ir::ValueId>& overwrites) {
  constexpr std::size_t kFarthest = 16, kMostSteps = 4;
  const std::vector<StepUses> steps = find_uses(graph, groups, overwrites);
  std::vector<Group> given = std::exchange(groups, {});
  LiveBytes live(graph, steps);
  std::vector<bool> is_placed(steps.size());
  const auto in = [](const std::set<ir::ValueId>& set) {
    return [&set](ir::ValueId id) { return set.contains(id); };
  };
  for (std::size_t first = 0; first < steps.size(); ++first) {
    if (is_placed[first]) continue;
    std::set<ir::ValueId> read, written;  // by the level, and by the steps that it passes over
    const std::size_t leader = groups.size(), full = leader + kMostSteps;
    for (std::size_t next = first; next < std::min(first + kFarthest, steps.size()) && groups.size() < full;
         ++next) {
      const StepUses& step = steps[next];
      if (is_placed[next]) continue;
      // Two that write one value fill different parts of it.
      if (next == first ||
          (!step.stays_alone && std::ranges::none_of(step.reads, in(written)) &&
           std::ranges::none_of(step.writes, in(read)) && live.try_to_start(step.in_arena, first))) {
        groups.push_back(std::move(given[next]));
        is_placed[next] = true;
      }
      if (step.stays_alone) break;
      read.insert(step.reads.begin(), step.reads.end());
      written.insert(step.writes.begin(), step.writes.end());
    }
    if (groups.size() > leader + 1) groups[leader].role = Group::Role::Leads;
    for (Group& follower : std::span(groups).subspan(leader + 1)) follower.role = Group::Role::Follows;
  }
}

void alternate_directions(const ir::Graph& graph, std::vector<Group>& groups) {
  std::map<ir::ValueId, bool> went_backwards;
  const auto bytes = [&](ir::ValueId value) {
    return went_backwards.contains(value) ? graph[value].count().typical() * size_of(graph[value].type) : 0;
  };
  for (Group& group : groups) {
    const std::vector<ir::ValueId> inputs = group.nodes.front().inputs();
    const auto largest = std::ranges::max_element(inputs, {}, bytes);
    const auto direction = std::ranges::find(group.kernel.arguments, true, &Argument::is_direction);
    const bool backwards = direction != group.kernel.arguments.end() && largest != inputs.end() &&
                           bytes(*largest) > 0 && !went_backwards[*largest];
    if (backwards) direction->number = 1;
    for (const auto& values : {inputs, group.nodes.back().outputs()}) {
      for (const ir::ValueId value : values) {
        if (!graph[value].data) went_backwards[value] = backwards;
      }
    }
  }
}

}  // namespace tare::targets::cuda
