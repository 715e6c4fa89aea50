#include "passes/checks/foresee_check.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"
#include "ir/routines/host_sizes.h"
#include "ir/routines/routine.h"
#include "passes/editing.h"

namespace tare::passes {
namespace {

using namespace ir;

// Beyond these, the check is left to the run.
constexpr std::int64_t kMostForeseenPositions = std::int64_t{1} << 22;
constexpr std::size_t kMostForeseenSymbols = 4;

// The last value on the way from `good` to `bad` at which `holds` still does.
std::int64_t last_that_holds(std::int64_t good, std::int64_t bad,
                             const std::function<bool(std::int64_t)>& holds) {
  while (std::abs(bad - good) > 1) {
    const std::int64_t middle = good + (bad - good) / 2;
    (holds(middle) ? good : bad) = middle;
  }
  return good;
}

// A check, and the nodes that compute what it reads.
class Rehearsal {
 public:
  Rehearsal(const Graph& graph, const Node& check) : graph_(graph), check_(check) {}

  // False if the check depends on data, or is too much work.
  bool collect() {
    std::set<ValueId> wanted;
    double positions = 0;
    const auto take = [&](const Node& node) {
      positions += static_cast<double>(node.views().empty() ? product(node.axes).highest() : INT32_MAX);
      for (const ValueId input : node.inputs()) {
        if (!graph_[input].data) wanted.insert(input);
      }
      for (const Dim& size : dims_in(node)) {
        size.any_atom([&](const Atom& atom) {
          if (atom.kind == Atom::Kind::Symbol) symbols_.insert(atom.id);
          return false;
        });
      }
      return can_fold(node) && positions <= kMostForeseenPositions &&
             std::ranges::none_of(graph_.inputs, [&](ValueId id) { return wanted.contains(id); });
    };
    if (!take(check_)) return false;
    for (auto node = graph_.nodes.rbegin(); !wanted.empty() && node != graph_.nodes.rend(); ++node) {
      std::size_t needed = 0;
      for (const ValueId output : node->outputs()) needed += wanted.erase(output);
      if (needed == 0) continue;
      if (!take(*node)) return false;
      nodes_.insert(nodes_.begin(), &*node);
    }
    return symbols_.size() <= kMostForeseenSymbols &&
           std::ranges::all_of(symbols_, [&](int id) { return graph_.symbols[id].is_from_inputs(); });
  }

  bool is_static() const { return symbols_.empty(); }

  // Why the check fails whatever the data, with the remedy. Empty if every size has some use.
  std::string find_obstacle() const {
    for (const int id : symbols_) {
      const Symbol& symbol = graph_.symbols[id];
      const auto is_usable = [&](std::int64_t value) { return failure_at_corners(id, value).empty(); };
      for (const auto& [bad, good] : {std::pair{symbol.max, symbol.min}, {symbol.min, symbol.max}}) {
        const std::string failure = failure_at_corners(id, bad);
        // A range may start at 0 for the sake of another part of the model.
        if (failure.empty() || !is_usable(good) || (bad == 0 && is_usable(1))) continue;
        return fmt::format("{}, when '{}' is {}. The {} size that would do is {}; narrow the range to that",
                           failure, symbol.name, size_at(id, bad), bad > good ? "largest" : "smallest",
                           size_at(id, last_that_holds(good, bad, is_usable)));
      }
    }
    const std::string failure = failure_at_corners(-1, 0);
    return failure.empty() ? "" : failure + fixed_remedy();
  }

 private:
  Shape least_sizes() const {
    Shape sizes;
    for (const Symbol& symbol : graph_.symbols) sizes.push_back(symbol.min);
    return sizes;
  }

  // An input's size may go in steps of its symbol.
  std::int64_t size_at(int id, std::int64_t value) const {
    Shape sizes = least_sizes();
    sizes[id] = value;
    for (const ValueId input : graph_.inputs) {
      for (const Dim& size : graph_[input].shape) {
        if (size.uses_symbol(id)) return evaluate_size(size, sizes);
      }
    }
    return value;
  }

  // No run gets as far as the check with sizes that the model does not take.
  bool are_taken(const Shape& sizes) const {
    return std::ranges::all_of(graph_.size_checks, [&](const SizeCheck& check) {
      const auto is_other = [&](const Atom& atom) { return atom.is_leaf() && !symbols_.contains(atom.id); };
      return check.size.any_atom(is_other) || check.limit.any_atom(is_other) || ir::passes(check, sizes);
    });
  }

  std::string failure_at(const Node& check, const Shape& sizes) const try {
    std::map<ValueId, Bytes> results;
    const auto contents = [&](ValueId id) { return graph_[id].data ? *graph_[id].data : results.at(id); };
    for (const Node* node : nodes_) {
      const std::vector<Bytes> bytes = evaluate(graph_, *node, contents, sizes);
      for (std::size_t k = 0; k < bytes.size(); ++k) results[node->outputs()[k]] = bytes[k];
    }
    evaluate(graph_, check, contents, sizes);
    return "";
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument) throw;
    return error.what();
  }

  // Empty unless it fails with one symbol at `value` and each other at either end of its range.
  std::string failure_at_corners(int held, std::int64_t value) const {
    std::string failure;
    for (unsigned corner = 0; corner < 1U << (symbols_.size() - symbols_.count(held)); ++corner) {
      Shape sizes = least_sizes();
      for (unsigned bit = 0; const int id : symbols_)
        sizes[id] = id == held ? value : (corner >> bit++ & 1) != 0 ? graph_.symbols[id].max : sizes[id];
      failure = are_taken(sizes) ? failure_at(check_, sizes) : "";
      if (failure.empty()) break;
    }
    return failure;
  }

  // Positions that are counted along an axis, as for a table of them, pass up to some size.
  std::string fixed_remedy() const {
    for (std::size_t axis = check_.axes.size(); is_static() && axis-- > 0;) {
      const auto holds = [&](std::int64_t size) {
        Node shorter = check_;
        shorter.axes[axis] = size;
        BodyBuilder body(graph_);
        body.append(check_.body, axis_variables(shorter.axes));
        shorter.body = body.finish();
        return failure_at(shorter, least_sizes()).empty();
      };
      const std::int64_t size = check_.axes[axis].constant();
      if (size > 1 && holds(1)) {
        return fmt::format(
            ", along an axis of size {}. The largest size that would do is {}; use that shape, or "
            "correct the model",
            size, last_that_holds(1, size, holds));
      }
    }
    return ", whatever the inputs; correct the model, or the shapes";
  }

  const Graph& graph_;
  const Node& check_;
  std::vector<const Node*> nodes_;  // in running order
  std::set<int> symbols_;
};

}  // namespace

bool foresee_check(const Graph& graph, const Node& check, Foresight foresight, const Logger& logger) {
  Rehearsal rehearsal(graph, check);
  // In a branch or a loop, other sizes may never get here.
  if (!rehearsal.collect() || (foresight == Foresight::RefuseNone && !rehearsal.is_static())) return false;
  const std::string obstacle = rehearsal.find_obstacle();
  if (obstacle.empty()) return rehearsal.is_static();
  if (foresight == Foresight::RefuseNone) return false;
  const bool is_gather =
      std::ranges::find(check.body.code, Op::Check, &Instr::op)->site->kind == CheckKind::Gather;
  if (foresight == Foresight::RefuseAll || !is_gather) fail(ErrorCode::InvalidArgument, "{}", obstacle);
  log(logger, LogLevel::Warning, "{}. Until then, such an index gives zeros", obstacle);
  return false;
}

}  // namespace tare::passes
