#include "targets/cpu/lower_peaks.h"

#include <algorithm>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"

namespace tare::targets::cpu {

using namespace ir;

void lower_peaks(const Node& node, Lowering& lowering) {
  constexpr std::int64_t kLeastElements = 1 << 14, kLeastParts = 8;
  const Graph& graph = lowering.graph();
  int kept = 0;
  const auto parts = [&] { return Dims(node.axes.begin(), node.axes.begin() + kept); };
  while (kept + 1 < std::ssize(node.axes) && product(parts()).typical() < kLeastParts) ++kept;
  if (product(node.axes).typical() < kLeastElements || product(parts()) == 1)
    return lowering.add_loop(node, "reduce", node);

  std::map<Ref, std::pair<ValueId, ValueId>> found;  // for each reduction, its parts' peaks and its own
  for (Ref ref = 0; ref < node.body.code.size(); ++ref) {
    if (is_reduction(node.body.code[ref].op))
      found[ref] = {lowering.add_temporary("peaks", parts()), lowering.add_temporary("peak", {})};
  }
  Node by_part{Reduce{kept}, node.axes, {node.body.code}}, whole{Reduce{0}, parts()};
  BodyBuilder body(graph);
  for (const auto& [ref, values] : found) {
    by_part.body.stores.push_back({values.first, dense_offset(parts()), ref});
    body.store(values.second, 0,
               body.apply(node.body.code[ref].op, body.load_flat(values.first, dense_offset(parts()))));
  }
  remove_dead_code(by_part.body);
  whole.body = body.finish();
  lowering.add_loop(node, "peaks of parts", by_part);
  lowering.add_loop(node, "peaks", whole);

  for (const bool is_for_row : {true, false}) {
    Body rest = node.body;
    std::erase_if(rest.stores, [&](const Store& store) { return node.is_for_row(store) != is_for_row; });
    if (rest.stores.empty()) continue;
    const Dims axes = is_for_row ? Dims() : node.axes;
    body.append_with_stores(
        rest, is_for_row ? Dims(node.axes.size(), 0) : axis_variables(axes), [&](const Instr&, Ref original) {
          return found.contains(original) ? std::optional(body.load_flat(found.at(original).second, 0))
                                          : std::nullopt;
        });
    lowering.add_loop(node, "map", {Map(), axes, body.finish()});
  }
}

}  // namespace tare::targets::cpu
