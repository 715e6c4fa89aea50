#include "targets/cuda/groups.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "ir/routines/plugin_call.h"
#include "ir/routines/routine.h"

namespace tare::targets::cuda {
namespace {

// A loop's state is written where it lies, and one kernel's blocks run in no order. So a group ends before a
// node that writes what an earlier one of it reads. It also leaves a preferred family the start of its group.
Match match_group(const TargetOptions& options, const Workload& workload) {
  const Match match = first_match(options.families, workload);
  std::set<ir::ValueId> read;
  for (std::size_t place = 0; place < match.workload.nodes.size(); ++place) {
    const ir::Node& node = workload.nodes[place];
    Workload rest = workload;
    rest.nodes = rest.nodes.subspan(place);
    const auto starts_group = [&](const Family& family) { return family.matches(rest) > 1; };
    if (std::ranges::any_of(node.outputs(), [&](ir::ValueId id) { return read.contains(id); }) ||
        (place > 0 && std::any_of(options.families.data(), &match.family, starts_group)))
      return match_group(options, workload.first(place));
    std::ranges::copy(node.inputs(), std::inserter(read, read.end()));
  }
  return match;
}

}  // namespace

std::string Group::source_of(const Kernel& launch) const {
  if (role == Role::Alone) return launch.source;
  return fmt::format("#define TARE_ROLE {}\n{}", role == Role::Leads ? "Leads" : "Follows", launch.source);
}

const ir::Node& main_node(const Group& group) {
  const auto product =
      std::ranges::find_if(group.nodes, [](const ir::Node& node) { return !node.views().empty(); });
  return product != group.nodes.end() ? *product : group.nodes.front();
}

std::vector<Group> form_groups(const ir::Graph& graph, std::span<const int> readers,
                               const TargetOptions& options) {
  const auto is_control = [](const ir::Node& node) {
    return ir::sets_symbols(node) || node.routine<ir::PluginCall>() != nullptr;
  };
  std::vector<Group> groups;
  // No group reaches across a control step, or replaces a state that its own earlier nodes may be reading.
  const auto starts_run = [&](const ir::Node& node) {
    return is_control(node) || std::ranges::any_of(graph.states, [&](const ir::State& state) {
             return state.update == ir::State::Update::Whole &&
                    std::ranges::count(node.body.stores, state.after, &ir::Store::target) > 0;
           });
  };
  auto run_end = graph.nodes.begin();
  for (auto node = graph.nodes.begin(); node != graph.nodes.end(); node += std::ssize(groups.back().nodes)) {
    if (is_control(*node)) {
      const Workload rest{graph, {node, graph.nodes.end()}, options.gpu, options.tf32, readers};
      Group& group = groups.emplace_back(Group{{node, 1}});
      for (const Family& family : options.families) {
        const std::size_t taken = family.takes_loops && !group.match ? family.matches(rest) : 0;
        if (taken > 0) group.nodes = group.match.emplace(family, rest.first(taken)).workload.nodes;
      }
      continue;
    }
    if (run_end <= node) run_end = std::find_if(node + 1, graph.nodes.end(), starts_run);
    const Match match = match_group(options, {graph, {node, run_end}, options.gpu, options.tf32, readers});
    groups.push_back({match.workload.nodes, match});
  }
  return groups;
}

}  // namespace tare::targets::cuda
