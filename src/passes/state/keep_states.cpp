#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "ir/core/indexing.h"
#include "ir/routines/write_rows.h"
#include "passes/editing.h"
#include "passes/passes.h"
#include "passes/state/state_pairs.h"
#include "passes/state/states.h"

namespace tare::passes {
namespace {

using namespace ir;

// What all profiles must agree on.
struct Layout {
  Dims capacity;
  int growing_axis = -1;
  DataType type{};
  bool writes_rows = true;
};

// An output that is an input with some rows written.
struct Update {
  ValueId result = kNoValue;  // the output is a copy of it
  RowWrite write;
};

// Finds the updates of one graph, and rewrites them. New nodes wait until finish(), so that `uses_` holds.
class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph), uses_(graph) {}

  Graph& graph() const { return graph_; }

  std::optional<Update> find_update(ValueId output) const {
    const ValueId result = original_of(output);
    const RowWrite* write = graph_[result].row_write.get();
    if (write == nullptr || uses_.writer(result) < 0 || !is_input(input_of(*write))) return std::nullopt;
    // Rows that start anywhere may replace some that another node is yet to read.
    for (ValueId id = write->cache, reader = result; write->starts != kNoValue;
         reader = std::exchange(id, source_of(id))) {
      if (!uses_.is_private_to(id, uses_.writer(reader)) && !only_feeds(id, uses_.writer(reader)))
        return std::nullopt;
      if (is_input(id)) break;
    }
    return Update{result, *write};
  }

  ValueId input_of(const RowWrite& write) const { return original_of(write.cache); }

  // `update` is unset for a state that is updated whole, or that is empty at first.
  void add_state(const StatePair& pair, const Layout& layout, const std::optional<Update>& update) {
    const Value input = graph_[graph_.inputs[pair.input]], output = graph_[graph_.outputs[pair.output]];
    State state{graph_.add_value({input.name, layout.type, layout.capacity, {}, input.is_pinned}),
                graph_.outputs[pair.output],
                input.type,
                input.shape,
                output.shape,
                layout.growing_axis};
    const ValueId old_input = std::exchange(graph_.inputs[pair.input], state.before);
    if (input.count() == 0)
      graph_.values[old_input].data.emplace();
    else
      before_[0].push_back(copy_node(graph_, part_of(state.before, input.shape), old_input));
    if (layout.writes_rows) {
      const ValueId whole = state.after;
      state.after = graph_.add_value({output.name, layout.type, layout.capacity, {}, output.is_pinned});
      graph_.outputs[pair.output] = state.after;
      state.update = update && update->write.starts != kNoValue ? State::Update::Rows : State::Update::Append;
      if (update) {
        write_rows(*update, state.before, state.after);
        redirect(update->result, part_of(state.after, output.shape));
      } else {
        append(graph_.nodes.size(), whole, state.before, state.after, std::make_shared<Append>(0, 0), {});
      }
    }
    graph_.states.push_back(std::move(state));
  }

  // Of an output that is no state.
  void allow_alias(ValueId& output) {
    const auto update = find_update(output);
    if (!update || update->write.starts == kNoValue || !update->write.is_exact ||
        is_rewritten(update->result))
      return;
    const ValueId input = input_of(update->write);
    const DataType type = graph_[input].type;
    if (type != graph_[output].type || type != graph_[update->result].type) return;
    output = graph_.add_value(Value(graph_[output]));
    write_rows(*update, input, output);
    redirect(update->result, graph_.view_of(output));
  }

  bool is_rewritten(ValueId result) const { return replacements_.contains(uses_.writer(result)); }

  void finish() {
    std::vector<Node> nodes;
    for (std::size_t place = 0; place <= graph_.nodes.size(); ++place) {
      std::ranges::move(before_[place], std::back_inserter(nodes));
      if (place == graph_.nodes.size()) break;
      const auto replacement = replacements_.find(place);
      nodes.push_back(
          std::move(replacement != replacements_.end() ? replacement->second : graph_.nodes[place]));
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  bool is_input(ValueId id) const { return std::ranges::count(graph_.inputs, id) > 0; }

  // Whether each other reader's results are never read, as is so of arithmetic on its shape.
  bool only_feeds(ValueId id, int reader) const {
    return !uses_.is_output(id) && std::ranges::all_of(uses_.readers(id), [&](int other) {
      const std::vector<ValueId> results = graph_.nodes[other].outputs();
      return other == reader || (!results.empty() && std::ranges::all_of(results, [&](ValueId result) {
               return !uses_.is_output(result) && uses_.readers(result).empty();
             }));
    });
  }

  // The value of which this one is a copy, perhaps in another float type.
  ValueId source_of(ValueId id) const {
    if (id >= values_ || uses_.writer(id) < 0) return kNoValue;
    const Node& node = graph_.nodes[uses_.writer(id)];
    if (node.as<Map>() == nullptr || !has_dense_result(node)) return kNoValue;
    const std::vector<Instr>& code = node.body.code;
    const bool rounds = code.size() == 2 && code[1].op == Op::Narrow && is_half(code[1].narrow);
    if (code[0].op != Op::Load || (code.size() > 1 && !rounds) || code[0].index != dense_offset(node.axes))
      return kNoValue;
    const Value &from = graph_[code[0].source], &to = graph_[id];
    const auto is_plain = [](DataType type) { return is_half(type) || type == DataType::Float32; };
    const bool is_copy =
        from.shape == to.shape && (from.type == to.type || (is_plain(from.type) && is_plain(to.type)));
    return is_copy ? code[0].source : kNoValue;
  }

  // A copy that rounds is followed only at either end, where it gives the same each time.
  ValueId original_of(ValueId id) const {
    const DataType outer = graph_[id].type;
    for (ValueId source = source_of(id); source != kNoValue; source = source_of(id)) {
      if (graph_[id].type != outer && graph_[source].type != graph_[id].type) break;
      id = source;
    }
    return id;
  }

  View part_of(ValueId id, const Dims& shape) const {
    return {id, shape, dense_strides(graph_[id].shape), 0};
  }

  // A copy that only the routine reads, so that its type can follow the state's.
  ValueId own_copy(std::size_t place, ValueId id, DataType type) {
    const ValueId copy = graph_.add_value({graph_[id].name, type, graph_[id].shape});
    before_[place].push_back(copy_node(graph_, graph_.view_of(id), copy));
    return copy;
  }

  void append(std::size_t place, ValueId rows, ValueId from, ValueId to, std::shared_ptr<Append> routine,
              std::vector<std::string> origins) {
    const ValueId own = own_copy(place, rows, graph_[to].type);
    before_[place].push_back(
        {Invoke{std::move(routine), {from, own}, {to}}, graph_[own].shape, {}, std::move(origins)});
  }

  void write_rows(const Update& update, ValueId from, ValueId to) {
    const RowWrite& write = update.write;
    const int place = uses_.writer(update.result);
    const std::vector<std::string>& origins = graph_.nodes[place].origins;
    if (write.starts == kNoValue) {
      return append(place, write.rows, from, to,
                    std::make_shared<Append>(write.axis, graph_[write.cache].shape[write.axis]), origins);
    }
    const ValueId own = own_copy(place, write.rows, graph_[to].type);
    const std::span shape(graph_[own].shape);
    const Dims axes{shape[0], product(shape.subspan(1, write.axis - 1)), shape[write.axis],
                    product(shape.subspan(write.axis + 1))};
    before_[place].push_back({Invoke{std::make_shared<WriteRows>(graph_[to].shape[write.axis], write.wraps),
                                     {from, own, write.starts},
                                     {to}},
                              axes,
                              {},
                              origins});
  }

  void redirect(ValueId result, const View& source) {
    replacements_[uses_.writer(result)] = copy_node(graph_, source, result);
  }

  Graph& graph_;
  const Uses uses_;
  const ValueId values_ = static_cast<ValueId>(graph_.values.size());  // that `uses_` knows
  std::map<std::size_t, std::vector<Node>> before_;  // by the place of the node that follows
  std::map<std::size_t, Node> replacements_;
};

void require_pair(const Graph& graph, const Value& input, const Value& output) {
  if (input.type != output.type || input.shape.size() != output.shape.size() || input.list_rank >= 0) {
    fail(ErrorCode::InvalidArgument,
         "it is {} {}, so output '{}', which is {} {}, cannot take its place; pair others",
         name_of(input.type), shape_text(input.shape), output.name, name_of(output.type),
         shape_text(output.shape));
  }
  if (std::ranges::any_of(output.shape, [&](const Dim& size) { return uses_internal_symbol(graph, size); })) {
    fail(ErrorCode::Unsupported,
         "the shape of output '{}' depends on data or on a branch, which is not supported for a state; leave "
         "the two "
         "an input and an output, or fix what chooses the branch with --constant",
         output.name);
  }
}

// Widens the layout to hold the state as one profile has it.
void include(Layout& layout, const Value& input, const Value& output, std::span<const Dims> every_profile) {
  layout.capacity.resize(input.shape.size(), 1);
  for (int axis = 0; axis < input.shape.size(); ++axis) {
    const Dim &size = input.shape[axis], &next = output.shape[axis];
    layout.capacity[axis] = std::max({layout.capacity[axis].constant(), size.highest(), next.highest()});
    if (size == next) continue;
    if (layout.growing_axis >= 0 && layout.growing_axis != axis) {
      fail(ErrorCode::Unsupported,
           "it goes from {} to {}, and a state that changes along two axes is not supported; leave the two "
           "an input and an output",
           shape_text(input.shape), shape_text(output.shape));
    }
    const auto is_alike = [&](const Dims& shape) { return shape[axis] == size; };
    if (size.is_constant() && std::ranges::all_of(every_profile, is_alike)) {
      fail(ErrorCode::InvalidArgument,
           "it goes from {} to {}, which the next run could not take; give axis {} a range with --dim or "
           "--shape, as 0:1024:2047. A GroupQueryAttention fills a cache of one size only if its "
           "total_sequence_length is known",
           shape_text(input.shape), shape_text(output.shape), axis);
    }
    layout.growing_axis = axis;
  }
}

// A routine sees the cache as (batch, runs, length, width).
bool fills_its_other_axes(const Dims& shape, const Dims& capacity, int axis) {
  for (int other = 1; other < shape.size(); ++other) {
    if (other != axis && shape[other] != capacity[other]) return false;
  }
  return true;
}

void keep_state(std::span<Rewriter> profiles, const StatePair& pair, const Logger& logger) {
  std::vector<Dims> shapes;
  shapes.reserve(profiles.size());
  for (const Rewriter& profile : profiles)
    shapes.push_back(profile.graph()[profile.graph().inputs[pair.input]].shape);
  Layout layout;
  for (const Rewriter& profile : profiles) {
    const Graph& graph = profile.graph();
    const Value &input = graph[graph.inputs[pair.input]], &output = graph[graph.outputs[pair.output]];
    require_pair(graph, input, output);
    include(layout, input, output, shapes);
    layout.type = input.type;
  }
  std::vector<std::optional<Update>> updates;
  DataType written = layout.type;
  for (const Rewriter& profile : profiles) {
    const Graph& graph = profile.graph();
    const ValueId input = graph.inputs[pair.input], output = graph.outputs[pair.output];
    auto& update =
        updates.emplace_back(graph[input].count() == 0 ? std::nullopt : profile.find_update(output));
    if (graph[input].count() == 0 && graph[output].count() != 0) continue;
    layout.writes_rows = layout.writes_rows && update && profile.input_of(update->write) == input &&
                         !profile.is_rewritten(update->result) &&
                         (update->write.starts == kNoValue ||
                          fills_its_other_axes(graph[input].shape, layout.capacity, update->write.axis));
    if (update) written = graph[update->result].type;
  }
  if (layout.writes_rows) layout.type = written;
  if (!layout.writes_rows && layout.growing_axis >= 0) {
    const Graph& graph = profiles.front().graph();
    log(logger, LogLevel::Info,
        "state '{}' is copied whole in each run, since the model does more than add rows to it",
        graph[graph.inputs[pair.input]].name);
  }
  for (std::size_t number = 0; number < profiles.size(); ++number)
    profiles[number].add_state(pair, layout, updates[number]);
}

}  // namespace

void keep_states(std::span<Graph> graphs, const std::map<std::string, std::string>& patterns,
                 const Logger& logger) {
  std::vector<Rewriter> profiles(graphs.begin(), graphs.end());
  const std::vector<StatePair> pairs = match_states(graphs.front(), patterns);
  for (const StatePair& pair : pairs) {
    const Graph& first = graphs.front();
    with_context(fmt::format("state '{}'", first[first.inputs[pair.input]].name),
                 [&] { keep_state(profiles, pair, logger); });
  }
  for (Rewriter& profile : profiles) {
    for (ValueId& output : profile.graph().outputs) {
      if (!profile.graph().is_state(output)) profile.allow_alias(output);
    }
    profile.finish();
  }
}

}  // namespace tare::passes
