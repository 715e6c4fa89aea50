#include "onnx/import/branches.h"

#include <algorithm>

#include "base/dim_table.h"

namespace tare::onnx {
namespace {

// What outlasts a side's nodes.
struct SideResult {
  Dims shape;
  std::optional<Dims> elements;  // of a short list of integers that is known
};

SideResult summary_of(Emitter& g, KnownValues& known, ValueId value) {
  constexpr std::int64_t kLongestList = 64;
  SideResult result{g.shape(value)};
  const Dim count = product(result.shape);
  if (is_float(g.type(value)) || !count.is_constant() || count.constant() > kLongestList || count == 0 ||
      !(known.is_constant(value) || known.symbolic(value) != nullptr))
    return result;
  result.elements.emplace();
  for (std::int64_t k = 0; k < count.constant(); ++k)
    result.elements->push_back(to_dim(*known.trace({value, k}).value));
  const auto is_tame = [](const Dim& element) {
    return element.lowest() > INT32_MIN && element.highest() < INT32_MAX;
  };
  if (!std::ranges::all_of(*result.elements, is_tame)) result.elements.reset();
  return result;
}

}  // namespace

std::vector<ValueId> choose(Emitter& g, KnownValues& known, const Dim& condition,
                            const ir::BranchSide& if_true, const ir::BranchSide& if_false,
                            bool needs_lists_alike) {
  const std::size_t first_node = g.graph().nodes.size();
  std::vector<SideResult> yes, no;
  bool sets_symbols = false;
  const auto run = [&](const ir::BranchSide& side, std::vector<SideResult>& summaries) {
    std::vector<ValueId> results = side();
    g.require_tensors(results, "the result of a branch that is chosen at run time");
    for (const ValueId result : results) summaries.push_back(summary_of(g, known, result));
    sets_symbols =
        sets_symbols || std::ranges::any_of(std::span(g.graph().nodes).subspan(first_node), ir::sets_symbols);
    for (std::size_t k = 0; k < std::min(yes.size(), no.size()); ++k) {
      const bool are_lists = needs_lists_alike && yes[k].elements && no[k].elements;
      if (are_lists ? yes[k].shape == no[k].shape : yes[k].shape.size() == no[k].shape.size()) continue;
      ir::discard_nodes(g.graph(), first_node);
      throw SidesDiffer{k, yes[k].shape.size(), no[k].shape.size()};
    }
    return results;
  };
  std::vector<ValueId> results = ir::add_branch(
      g, condition, [&] { return run(if_true, yes); }, [&] { return run(if_false, no); });

  const auto is_known = [&](std::size_t k) {
    return yes[k].elements && no[k].elements && yes[k].shape == no[k].shape;
  };
  bool are_all_known = !sets_symbols;
  for (std::size_t k = 0; k < results.size(); ++k) are_all_known = are_all_known && is_known(k);
  if (are_all_known) ir::discard_nodes(g.graph(), first_node);
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (!is_known(k)) continue;
    Dims elements;
    for (const Dim& element : *yes[k].elements)
      elements.push_back(either(condition, element, (*no[k].elements)[elements.size()]));
    results[k] = g.from_dims(g.type(results[k]), yes[k].shape, elements);
  }
  return results;
}

}  // namespace tare::onnx
