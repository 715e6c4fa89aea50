#include "targets/cuda/codegen/row_body.h"

#include <algorithm>

#include "ir/core/indexing.h"

namespace tare::targets::cuda {

using namespace ir;

namespace {

Sweep make_sweep(const Node& node, bool is_along_row, int vector_size) {
  const auto kept = node.kept_axes(), reduced = std::span(node.axes).subspan(kept.size());
  Sweep sweep{is_along_row, floor_div(product(kept), is_along_row ? 1 : vector_size),
              floor_div(product(reduced), is_along_row ? vector_size : 1)};
  const int lane_id = is_along_row ? 2 : 1, column_id = is_along_row ? 1 : 2;
  Dim row = Dim::variable(0, sweep.rows), column = Dim::variable(column_id, sweep.columns);
  Dim& vector = is_along_row ? column : row;
  vector = vector * vector_size + Dim::variable(lane_id, vector_size);
  sweep.coordinates = {
      {"row.index", "column", "column"}, lane_id, vector_size, column_id, unflatten(row, kept)};
  for (const Dim& index : unflatten(column, reduced)) sweep.coordinates.position.push_back(index);
  return sweep;
}

// Writes run(): one pass over the row for each round of dependent reductions, and one more for the last
// stores. A short row's values stay in registers between passes; a long row's are computed again.
class PassWriter {
 public:
  PassWriter(KernelWriter& writer, const Node& node, const Sweep& sweep, int steps, int register_budget)
      : writer_(writer),
        graph_(writer.graph()),
        sweep_(sweep),
        node_(node),
        code_(writer, node.body, sweep.coordinates),
        body_(code_.body()),
        in_row_(varies_along(body_, sweep.coordinates.first_reduced, 3, sweep.coordinates.first_reduced)),
        is_held_(body_.code.size()),
        is_ready_(body_.code.size()),
        rounds_(rounds_of(body_)),
        most_slots_(steps > 0 ? steps : 8),
        register_budget_(register_budget) {
    if (steps > 0) choose_held(register_budget / (steps * sweep.coordinates.vector_size));
  }

  std::string write() {
    std::string text, early;
    for (Ref ref = 0; ref < body_.code.size(); ++ref) {
      if (!is_held_[ref]) continue;
      text += code_.declare(ref, fmt::format("t{}[Config::kSteps]", ref));
      code_.keep_at(ref, fmt::format("t{}[step]", ref));
      if (is_weight(ref)) early += code_.assign(ref), is_ready_[ref] = true;
    }
    text += each_column(1, early, "") + "    wait_for_inputs();\n";
    for (int round = 0; round <= last_round(); ++round) text += write_round(round);
    return fmt::format(
        "  static constexpr int kVectorSize = {};\n  TARE_INLINE void run(const Row<Config>& row) const "
        "{{\n{}  "
        "}}\n",
        sweep_.coordinates.vector_size, text);
  }

 private:
  int last_round() const { return *std::max_element(rounds_.begin(), rounds_.end()); }
  bool is_for_row(const Store& store) const {
    return node_.is_for_row(node_.body.stores[&store - body_.stores.data()]);
  }

  bool is_weight(Ref ref) const {
    const Instr& instr = body_.code[ref];
    return instr.op == Op::Load && graph_[instr.source].data && instr.dependencies().empty();
  }

  static std::string each_column(int slots, const std::string& loads, const std::string& uses) {
    if (loads.empty() && uses.empty()) return "";
    return fmt::format("    row.each<{0}>({1} {{\n{2}    }}, {1} {{\n{3}    }});\n", slots,
                       "[&](int step, int slot, Index column)", loads, uses);
  }

  // Whether it is a load whose address is known when a pass starts.
  bool can_start_early(Ref ref) const {
    return body_.code[ref].op == Op::Load &&
           std::ranges::all_of(body_.code[ref].dependencies(), [&](Ref used) { return !in_row_[used]; });
  }

  bool is_packed_max(const Instr& reduction) const {
    if (reduction.op != Op::ReduceMax || reduction.type != DataType::Float32 ||
        !code_.is_packed(reduction.args[0]))
      return false;
    const DataType type = writer_.type_of(body_.code[reduction.args[0]].source);
    return sweep_.coordinates.vector_size >= 4 && !sweep_.is_along_row &&
           (type == DataType::Float16 || type == DataType::Int8 || type == DataType::UInt8);
  }

  // The columns whose loads there is room for.
  int count_slots(const std::vector<bool>& used) const {
    int registers = 0;
    for (Ref ref = 0; ref < body_.code.size(); ++ref) {
      if (used[ref] && !is_held_[ref] && can_start_early(ref)) registers += code_.registers_of(ref);
    }
    const int budget = std::ranges::count(is_held_, true) > 0 ? register_budget_ / 2 : register_budget_;
    return ceil_div(most_slots_, ceil_div(most_slots_, std::max(1, budget / std::max(registers, 1))));
  }

  // The values along the row that a pass uses, looking no further back than those that are `ready`.
  std::vector<bool> used_in(int round, const std::vector<bool>& ready) const {
    std::vector<bool> used(body_.code.size());
    for (const Store& store : body_.stores) {
      if (rounds_[store.value] == round) used[store.value] = in_row_[store.value];
    }
    for (Ref ref = static_cast<Ref>(used.size()) - 1; ref >= 0; --ref) {
      const bool accumulates = is_reduction(body_.code[ref].op) && rounds_[ref] == round + 1;
      if (!accumulates && (!used[ref] || ready[ref])) continue;
      for (const Ref operand : body_.code[ref].dependencies()) used[operand] = in_row_[operand];
    }
    return used;
  }

  void choose_held(int most) {
    std::vector<bool> computed(body_.code.size());
    for (int round = 0; round <= last_round(); ++round) {
      const std::vector<bool> used = used_in(round, computed);
      for (std::size_t ref = 0; ref < used.size(); ++ref) {
        if (used[ref] && computed[ref]) is_held_[ref] = true;
        if (used[ref]) computed[ref] = true;
      }
    }
    int count = static_cast<int>(std::count(is_held_.begin(), is_held_.end(), true));
    if (count > most) is_held_.assign(is_held_.size(), false);
    // Where registers are plenty, the weights are loaded while the kernel before this one still runs.
    for (Ref ref = 0; ref < body_.code.size(); ++ref) {
      if (in_row_[ref] && is_weight(ref) && !is_held_[ref] && 2 * ++count <= most) is_held_[ref] = true;
    }
  }

  std::string write_round(int round) {
    std::string before, declarations, loads, inside, after;
    for (Ref ref = 0; ref < body_.code.size(); ++ref) {
      if (!in_row_[ref] && rounds_[ref] == round && !is_reduction(body_.code[ref].op))
        before += code_.define(ref);
    }
    const std::vector<bool> used = used_in(round, is_ready_);
    const int slots = count_slots(used);
    for (Ref ref = 0; ref < body_.code.size(); ++ref) {
      if (!used[ref] || is_ready_[ref]) continue;
      if (can_start_early(ref) && !is_held_[ref]) {
        declarations += code_.declare(ref, fmt::format("t{}[{}]", ref, slots));
        code_.keep_at(ref, fmt::format("t{}[slot]", ref));
      }
      if (can_start_early(ref))
        loads += code_.assign(ref);
      else
        inside += is_held_[ref] ? code_.assign(ref) : code_.define(ref);
      is_ready_[ref] = is_held_[ref];
    }
    for (const Store& store : body_.stores) {
      if (rounds_[store.value] != round) continue;
      (is_for_row(store) ? before : inside) +=
          fmt::format("    if (row.{}) {{\n{}    }}\n", is_for_row(store) ? "stores_for_row()" : "stores",
                      code_.store(store));
    }
    for (Ref ref = 0; ref < body_.code.size(); ++ref) {
      const Instr& instr = body_.code[ref];
      if (!is_reduction(instr.op) || rounds_[ref] != round + 1) continue;
      const std::string_view combine = name_of(combiner_of(instr.op));
      before += fmt::format("    {0} t{1}[{2}];\n    TARE_UNROLL for (auto& start : t{1}) start = {3};\n",
                            compute_name(instr.type), ref, code_.is_vector(ref) ? "kVectorSize" : "1",
                            code_.literal(instr.type, identity_of(instr.op, instr.type)));
      if (!code_.is_vector(ref)) code_.keep_at(ref, fmt::format("t{}[0]", ref));
      const auto accumulate = [&](const std::string& term) {
        return fmt::format("    {0}{1} = op_{2}({1}, {3});\n",
                           sweep_.is_along_row || code_.is_vector(ref) ? "TARE_EACH_COMPONENT " : "",
                           code_.element(ref), combine, term);
      };
      if (is_packed_max(instr)) {
        before += fmt::format("    PackedMax<{}, kVectorSize> m{};\n",
                              stored_name(graph_[body_.code[instr.args[0]].source].type), ref);
        inside += fmt::format("    m{}.take({});\n", ref, code_.place(instr.args[0]));
        after += accumulate(fmt::format("m{}[component]", ref));
      } else {
        inside += accumulate(code_.element(instr.args[0]));
      }
      after +=
          fmt::format("    row.combine(t{}, [](auto a, auto b) {{ return op_{}(a, b); }});\n", ref, combine);
    }
    return fmt::format("{}    {{\n{}{}    }}\n{}", before, declarations, each_column(slots, loads, inside),
                       after);
  }

  const KernelWriter& writer_;
  const Graph& graph_;
  const Sweep& sweep_;
  const Node& node_;
  VectorCode code_;
  const Body& body_;
  std::vector<bool> in_row_, is_held_, is_ready_;
  std::vector<int> rounds_;
  const int most_slots_, register_budget_;
};

}  // namespace

Sweep choose_sweep(const Graph& graph, const Node& node, int largest_vector_size) {
  const Instr* largest = largest_load(graph, node.body);
  const Dim rows = product(node.kept_axes()),
            columns = product(std::span(node.axes).subspan(node.kept_axes().size()));
  if (largest == nullptr) return make_sweep(node, true, 1);
  for (const bool is_along_row : {true, false}) {
    for (int vector_size =
             choose_vector_size(graph, node.body, is_along_row ? columns : rows, largest_vector_size);
         vector_size > 1; vector_size /= 2) {
      Sweep sweep = make_sweep(node, is_along_row, vector_size);
      if (is_aligned_vector(at_position(largest->index, sweep.coordinates.position), sweep.coordinates))
        return sweep;
    }
  }
  const auto affine = as_affine(largest->index, node.axes.size());
  const bool is_contiguous = affine && affine->strides.back() == 1 && columns.typical() >= 16;
  return make_sweep(node, is_contiguous || rows.typical() < 32, 1);
}

Sweep sweep_across(const Node& node, int vector_size) { return make_sweep(node, false, vector_size); }

void add_row_body(KernelWriter& writer, std::string_view name, const Node& node, const Sweep& sweep,
                  int threads, int parts, int backoff) {
  const std::int64_t most_steps = ceil_div(sweep.columns.highest(), parts);
  const int steps = most_steps <= 16 && most_steps * node.body.code.size() <= 512 && backoff < 2
                        ? static_cast<int>(most_steps)
                        : 0;
  const std::string sizes = fmt::format(
      "  struct Config {{\n    using Index = ::Index;\n    static constexpr int kThreads = {}, kParts = {}, "
      "kSteps = {};\n"
      "    static constexpr bool kPartsAreAdjacent = {};\n  }};\n"
      "  TARE_INLINE Index rows() const {{ return {}; }}\n  TARE_INLINE Index columns() const {{ return {}; "
      "}}\n",
      threads, parts, steps, sweep.is_along_row, writer.index(sweep.rows), writer.index(sweep.columns));
  writer.add_body(name, sizes + PassWriter(writer, node, sweep, steps, 80 >> backoff).write());
}

}  // namespace tare::targets::cuda
