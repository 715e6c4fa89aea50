#include "targets/program_writer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <ranges>

#include "base/dim_table.h"
#include "base/text.h"
#include "ir/core/regions.h"
#include "ir/eval/evaluate.h"
#include "ir/routines/host_sizes.h"
#include "ir/routines/plugin_call.h"
#include "ir/routines/read_size.h"
#include "ir/routines/write_rows.h"
#include "targets/plugin_step.h"

namespace tare::targets {
namespace {

using format::ExprOp;

constexpr std::uint32_t kUntouched = UINT32_MAX;
constexpr std::int64_t kCodeAlignment = 16;

format::ProfileT& add_profile(format::EngineT& engine) {
  return *engine.profiles.emplace_back(std::make_unique<format::ProfileT>());
}

// See ir::may_be_empty(). The memory for some shapes must also serve smaller ones.
Dim room_for(ir::Value value) {
  const std::int64_t most = value.bytes().highest();
  for (Dim& size : value.shape)
    size = size.is_constant() ? size : max(never_falls(size) ? size : size.highest(), 1);
  return min(value.bytes(), most);
}

// A gather or a slice moves only a part of its tensor.
std::int64_t bytes_moved(const ir::Graph& graph, const ir::Node& node, ir::ValueId value) {
  if (node.routine<ir::WriteRows>() != nullptr && graph.is_state(value))
    return product(node.axes).typical() * static_cast<std::int64_t>(size_of(graph[value].type));
  if (node.as<ir::Invoke>() != nullptr) return graph[value].bytes().typical();
  Dim accesses = 0;
  for (const ir::View* view : node.views()) accesses += view->value == value ? product(view->shape) : 0;
  for (const ir::Body* part : node.bodies()) {
    accesses += product(node.axes_of(*part)) * (std::ranges::count(part->code, value, &ir::Instr::source) +
                                                std::ranges::count(part->stores, value, &ir::Store::target));
  }
  return std::min(accesses.typical(), graph[value].count().typical()) *
         static_cast<std::int64_t>(size_of(graph[value].type));
}

}  // namespace

void fail_as_other_program() {
  fail(ErrorCode::Unsupported,
       "with these weights or this build of Tare, the model needs another program than the engine has; build "
       "the engine again, without --refittable if that is refused too");
}

ProgramWriter::ProgramWriter(const ir::Graph& graph, std::map<ir::ValueId, ir::ValueId> overwrites)
    : graph_(graph), overwrites_(std::move(overwrites)), profile_(add_profile(image_.description)) {
  image_.choices.emplace_back();
  for (const ir::Symbol& symbol : graph.symbols) {
    auto& record = *profile_.symbols.emplace_back(std::make_unique<format::SymbolT>());
    record.name = symbol.name;
    record.min = symbol.min;
    record.opt = symbol.opt;
    record.max = symbol.max;
    record.is_internal = symbol.is_internal;
    record.seed_shift = static_cast<std::int8_t>(symbol.seed_shift);
  }
  expr(0);  // so that an expression left at its default means 0
  describe_tensors(graph.inputs, format::Space::Input);
  describe_tensors(graph.outputs, format::Space::Output);
  for (const ir::State& state : graph.states) describe_state(state);
  for (const ir::SizeCheck& check : graph.size_checks)
    profile_.size_checks.emplace_back(std::make_unique<format::SizeCheckT>(record_of(check)))->node =
        check.node;
  add_room_for_empty_tensors();
  step_symbols_.clear();
}

format::SizeCheckT ProgramWriter::record_of(const ir::SizeCheck& check) {
  format::SizeCheckT record;
  record.size = expr(check.size);
  record.limit = expr(check.limit);
  record.rule = static_cast<std::uint8_t>(check.rule);
  record.reason = check.reason;
  return record;
}

// The runtime puts an empty input or output at the start of the arena, where loads from it must be safe.
void ProgramWriter::add_room_for_empty_tensors() {
  std::int64_t most = 0;
  for (const auto* values : {&graph_.inputs, &graph_.outputs}) {
    for (const ir::ValueId id : *values) {
      if (graph_[id].list_rank >= 0 || graph_.is_state(id)) continue;
      // Only the axes after an empty one move a load.
      Dim bytes = static_cast<std::int64_t>(size_of(graph_[id].type));
      for (const Dim& size : graph_[id].shape | std::views::reverse) {
        if (ir::may_be_empty({size}) && !ir::uses_internal_symbol(graph_, size))
          most = std::max(most, bytes.highest());
        bytes *= size;
      }
    }
  }
  if (most > 0) add_buffer("empty tensors", format::Space::Arena, 0, most);
}

void ProgramWriter::describe_tensors(const std::vector<ir::ValueId>& values, format::Space space) {
  auto& tensors = space == format::Space::Input ? profile_.inputs : profile_.outputs;
  for (const ir::ValueId id : values) {
    if (graph_.is_state(id)) continue;
    const ir::Value& value = graph_[id];
    ir::Value bounds = value;
    for (Dim& size : bounds.shape) size = ir::uses_internal_symbol(graph_, size) ? size.highest() : size;
    const std::int64_t most =
        value.list_rank >= 0 ? 0 : std::min(bounds.bytes().highest(), value.bytes().highest());
    value_buffers_[id] = add_buffer(value.name, space, tensors.size(), most);
    auto& tensor = *tensors.emplace_back(std::make_unique<format::TensorT>());
    tensor.name = value.name;
    tensor.type = static_cast<std::uint8_t>(value.type);
    tensor.shape = exprs(bounds.shape);
    tensor.list_rank = static_cast<std::int8_t>(value.list_rank);
    if (most < bounds.bytes().highest()) tensor.most_bytes = most;
    if (bounds.shape != value.shape) tensor.real_shape = exprs(value.shape);
    if (const auto input = ir::aliased_input(graph_, id))
      tensor.aliased_input = static_cast<std::int32_t>(profile_.buffers[value_buffers_.at(*input)]->place);
  }
}

void ProgramWriter::describe_state(const ir::State& state) {
  const ir::Value& memory = graph_[state.before];
  value_buffers_[state.before] = value_buffers_[state.after] =
      add_buffer(memory.name, format::Space::State, profile_.states.size(), memory.bytes().constant());
  auto& record = *profile_.states.emplace_back(std::make_unique<format::StateT>());
  record.tensor = std::make_unique<format::TensorT>();
  record.tensor->name = memory.name;
  record.tensor->type = static_cast<std::uint8_t>(state.type);
  record.tensor->shape = exprs(state.shape);
  record.next_shape = exprs(state.next_shape);
  record.stored_type = static_cast<std::uint8_t>(memory.type);
  for (const Dim& size : memory.shape) record.capacity.push_back(size.constant());
  record.growing_axis = state.growing_axis;
  record.only_appends = state.update == ir::State::Update::Append;
}

std::uint32_t ProgramWriter::add_expr(ExprOp op, std::int64_t value, std::uint32_t left,
                                      std::uint32_t right) {
  const auto [entry, is_new] = known_exprs_.try_emplace({op, value, left, right}, profile_.exprs.size());
  if (is_new) profile_.exprs.emplace_back(value, left, right, op);
  return entry->second;
}

std::uint32_t ProgramWriter::atom_expr(const Atom& atom) {
  ensure(atom.kind != Atom::Kind::Variable, "sizes use no loop variable");
  if (atom.kind == Atom::Kind::Symbol && graph_.symbols[atom.id].is_internal) step_symbols_.insert(atom.id);
  if (atom.kind == Atom::Kind::Symbol) return add_expr(ExprOp::Symbol, atom.id, 0, 0);
  for (const AtomPtr& symbol : atom.symbols) atom_expr(*symbol);
  if (const auto known = opaque_exprs_.find(atom.fingerprint); known != opaque_exprs_.end())
    return known->second;
  const ExprOp op = atom.kind == Atom::Kind::FloorDiv ? ExprOp::FloorDiv
                    : atom.kind == Atom::Kind::Mod    ? ExprOp::Mod
                    : atom.kind == Atom::Kind::Min    ? ExprOp::Min
                    : atom.kind == Atom::Kind::Max    ? ExprOp::Max
                                                      : ExprOp::Float;
  const std::uint32_t left = expr(atom.left), number = add_expr(op, atom.id, left, expr(atom.safe_right()));
  if (atom.is_opaque) opaque_exprs_[atom.fingerprint] = number;
  return number;
}

std::uint32_t ProgramWriter::expr(const Dim& dim) {
  std::optional<std::uint32_t> sum;
  if (dim.is_constant() || dim.constant_term() != 0)
    sum = add_expr(ExprOp::Constant, dim.constant_term(), 0, 0);
  for (const Term& term : dim.terms()) {
    std::optional<std::uint32_t> part;
    if (term.coefficient != 1) part = expr(term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      const std::uint32_t factor = atom_expr(*atom);
      part = part ? add_expr(ExprOp::Mul, 0, *part, factor) : factor;
    }
    sum = sum ? add_expr(ExprOp::Add, 0, *sum, *part) : *part;
  }
  return *sum;
}

std::vector<std::uint32_t> ProgramWriter::exprs(std::span<const Dim> dims) {
  std::vector<std::uint32_t> numbers;
  for (const Dim& dim : dims) numbers.push_back(expr(dim));
  return numbers;
}

std::uint32_t ProgramWriter::add_buffer(std::string name, format::Space space, std::uint64_t place,
                                        std::uint64_t bytes) {
  auto& record = *profile_.buffers.emplace_back(std::make_unique<format::BufferT>());
  record.name = std::move(name);
  record.space = space;
  record.place = place;
  record.bytes = bytes;
  record.first_step = kUntouched;
  record.is_read_in_part = space == format::Space::Weights;
  return profile_.buffers.size() - 1;
}

void ProgramWriter::touch(std::uint32_t buffer) {
  format::BufferT& record = *profile_.buffers.at(buffer);
  record.last_step = profile_.steps.size();
  record.first_step = std::min(record.first_step, record.last_step);
  step_traffic_.try_emplace(buffer, record.bytes);
}

void ProgramWriter::keep_last_step_alive() {
  kept_buffers_ = last_buffers_;
  for (const std::uint32_t number : kept_buffers_)
    profile_.buffers[number]->last_step = profile_.steps.size();
}

std::uint32_t ProgramWriter::buffer(ir::ValueId value) {
  const ir::Value& tensor = graph_[value];
  if (overwrites_.contains(value)) value_buffers_[value] = value_buffers_.at(overwrites_[value]);
  if (!value_buffers_.contains(value)) {
    value_buffers_[value] = tensor.data ? add_weights(tensor.name, [data = *tensor.data] { return data; })
                                        : add_tensor(tensor.name, room_for(tensor));
  }
  const std::uint32_t number = value_buffers_[value];
  touch(number);
  step_traffic_[number] = 0;
  step_values_.insert(value);
  return number;
}

std::uint32_t ProgramWriter::add_weights(std::string name, std::function<Bytes()> make) {
  if (given != nullptr) return add_weights_as_given(std::move(name), std::move(make));
  const Bytes contents = make();
  const std::uint64_t seed = keeps_names_apart ? XXH3_64bits(name.data(), name.size()) : 0;
  const std::uint64_t hash = XXH3_64bits_withSeed(contents.data(), contents.size(), seed);
  std::optional<std::uint32_t> number = find_weights(hash, contents);
  contents.release_pages();
  if (!number) {
    number = add_unshared_weights(std::move(name), contents.size(), make);
    weights_by_hash_.emplace(hash, std::pair(std::move(make), *number));
  }
  touch(*number);
  choices().weights.push_back({*number, contents.size()});
  return *number;
}

std::optional<std::uint32_t> ProgramWriter::find_weights(std::uint64_t hash, const Bytes& contents) const {
  for (auto [entry, end] = weights_by_hash_.equal_range(hash); entry != end; ++entry) {
    const auto& [make_known, number] = entry->second;
    const Bytes known = make_known();
    const bool are_equal = std::ranges::equal(known.span(), contents.span());
    known.release_pages();
    if (are_equal) return number;
  }
  return std::nullopt;
}

std::uint32_t ProgramWriter::add_weights_as_given(std::string name, std::function<Bytes()> make) {
  if (choices().weights.size() == given->weights.size()) fail_as_other_program();
  const auto [number, bytes] = choices().weights.emplace_back(given->weights[choices().weights.size()]);
  if (number >= profile_.buffers.size()) return add_unshared_weights(std::move(name), bytes, std::move(make));
  image_.weights.push_back({.offset = number, .make = std::move(make)});
  touch(number);
  return number;
}

std::uint32_t ProgramWriter::add_unshared_weights(std::string name, std::uint64_t bytes,
                                                  std::function<Bytes()> make, std::string arrangement) {
  std::uint64_t& total = image_.description.weights_bytes;
  if (keeps_names_apart) arrangement += name;
  const std::uint32_t number = add_buffer(std::move(name), format::Space::Weights, total, bytes);
  image_.weights.push_back({.offset = given != nullptr ? number : total,
                            .make = std::move(make),
                            .arrangement = std::move(arrangement)});
  total = round_up(total + bytes, format::kBufferAlignment);
  touch(number);
  return number;
}

std::uint32_t ProgramWriter::add_weights_within(ir::ValueId value, std::uint64_t offset,
                                                std::uint64_t bytes) {
  if (!value_buffers_.contains(value)) {
    value_buffers_[value] = add_weights(graph_[value].name, [data = *graph_[value].data] { return data; });
    step_traffic_.erase(value_buffers_[value]);
  }
  const std::uint64_t place = profile_.buffers[value_buffers_[value]]->place + offset;
  const std::uint32_t number = add_buffer(graph_[value].name, format::Space::Weights, place, bytes);
  touch(number);
  return number;
}

std::uint32_t ProgramWriter::add_scratch(std::string name, const Dim& bytes) {
  return *scratch_buffers_.insert(add_tensor(std::move(name), bytes)).first;
}

std::uint32_t ProgramWriter::add_tensor(std::string name, const Dim& bytes) {
  const std::uint32_t number = add_buffer(std::move(name), format::Space::Arena, 0, bytes.highest());
  if (!bytes.is_constant() && !ir::uses_internal_symbol(graph_, bytes))
    profile_.buffers[number]->size = static_cast<std::int32_t>(expr(bytes));
  touch(number);
  return number;
}

std::uint32_t ProgramWriter::add_fault(const CheckSite& site) {
  const std::uint32_t number =
      add_buffer("fault", format::Space::Fault, profile_.checks.size(), sizeof(Fault));
  auto& record = *profile_.checks.emplace_back(std::make_unique<format::CheckRecordT>());
  record.kind = static_cast<std::uint8_t>(site.kind);
  record.place = site.place;
  record.subject = site.subject;
  touch(number);
  return number;
}

std::uint32_t ProgramWriter::add_kernel(std::string entry, const Bytes& code, std::size_t ptx_bytes) {
  format::EngineT& engine = image_.description;
  auto& kernel = *engine.kernels.emplace_back(std::make_unique<format::KernelT>());
  kernel.entry = std::move(entry);
  kernel.cubin_offset = engine.code_bytes;
  kernel.cubin_bytes = code.size() - ptx_bytes;
  kernel.ptx_bytes = ptx_bytes;
  image_.code.push_back({engine.code_bytes, code});
  engine.code_bytes = round_up(engine.code_bytes + code.size(), kCodeAlignment);
  return engine.kernels.size() - 1;
}

void ProgramWriter::forbid_overwrites(std::span<const ir::Node> nodes) {
  std::set<ir::ValueId> touched;
  for (const ir::Node& node : nodes) {
    for (const ir::ValueId result : node.outputs()) {
      if (overwrites_.contains(result) && touched.contains(overwrites_[result])) overwrites_.erase(result);
    }
    for (const auto& values : {node.inputs(), node.outputs()}) touched.insert(values.begin(), values.end());
  }
}

// Only bodies can read less than all of a constant.
void ProgramWriter::note_whole_reads(std::span<const ir::Node> nodes) {
  for (const auto& [number, bytes] : step_traffic_) profile_.buffers[number]->is_read_in_part &= bytes == 0;
  for (const ir::ValueId value : step_values_) {
    for (const ir::Node& node : nodes) {
      const std::vector<const ir::View*> views = node.views();
      if (graph_[value].data && (std::ranges::count(views, value, &ir::View::value) > 0 ||
                                 bytes_moved(graph_, node, value) >= graph_[value].data->size()))
        profile_.buffers[value_buffers_.at(value)]->is_read_in_part = false;
    }
  }
}

void ProgramWriter::add_step(const ir::Node& node, std::string kernel, format::WorkUnion work) {
  add_step({&node, 1}, std::move(kernel), std::move(work));
}

void ProgramWriter::add_step(std::span<const ir::Node> nodes, std::string kernel, format::WorkUnion work) {
  auto& step = *profile_.steps.emplace_back(std::make_unique<format::StepT>());
  step.kernel = std::move(kernel);
  const bool is_first = std::exchange(last_node_, nodes.data()) != nodes.data();
  const auto* loop = nodes.size() > 1 ? nodes.front().routine<ir::RegionStart>() : nullptr;
  for (const ir::Node& node : nodes) {
    for (const std::string& origin : node.origins) {
      if (std::ranges::count(step.nodes, origin) == 0) step.nodes.push_back(origin);
    }
    step.flops += is_first ? ir::count_flops(node) * (loop != nullptr ? loop->count.typical() : 1) : 0;
  }
  note_whole_reads(nodes);
  std::uint64_t scratch = 0;
  last_buffers_ = std::exchange(kept_buffers_, {});
  for (const auto& [number, bytes] : std::exchange(step_traffic_, {})) {
    if (profile_.buffers[number]->space == format::Space::Arena) last_buffers_.push_back(number);
    step.bytes += bytes;
    if (scratch_buffers_.contains(number)) scratch += bytes;
  }
  if (scratch > most_scratch_.bytes)
    most_scratch_ = {scratch, fmt::format("node '{}' ({})", join(step.nodes, ", "), step.kernel)};
  for (const ir::ValueId value : std::exchange(step_values_, {})) {
    std::uint64_t moved = 0;
    for (const ir::Node& node : nodes)
      moved = std::max<std::uint64_t>(moved, bytes_moved(graph_, node, value));
    step.bytes += moved;
  }
  step.work = std::move(work);
  if (const ir::Node& node = nodes.front();
      nodes.size() == 1 && node.as<ir::Invoke>() == nullptr && ir::may_be_empty(node.axes)) {
    step.is_empty = expr(1 - min(product(node.axes), 1));
  }
  // A target may have asked for a product's sizes before an earlier step.
  for (const ir::Node& node : nodes) {
    for (const Dim& size : ir::dims_in({node.primitive, node.axes})) {
      if (!size.has_variables() && ir::uses_internal_symbol(graph_, size)) expr(size);
    }
  }
  step.internal_symbols.assign(step_symbols_.begin(), step_symbols_.end());
  step_symbols_.clear();
}

bool ProgramWriter::add_control_step(const ir::Node& node) {
  format::WorkUnion work;
  if (const auto* read = node.routine<ir::ReadSize>()) {
    format::ReadSizeT record;
    record.symbol = read->symbol.as_atom()->id;
    record.offset = read->offset;
    record.rule = static_cast<std::uint8_t>(read->rule);
    record.buffer = buffer(node.inputs().front());
    work.Set(record);
    add_step(node, "read size", std::move(work));
  } else if (const auto* set = node.routine<ir::SetSize>()) {
    format::SetSizeT record;
    record.symbol = set->symbol.as_atom()->id;
    record.value = expr(set->value);
    work.Set(record);
    add_step(node, "set size", std::move(work));
  } else if (const auto* sizes = node.routine<ir::CheckSize>()) {
    work.Set(record_of(sizes->check));
    add_step(node, "check sizes", std::move(work));
  } else if (const auto* start = node.routine<ir::RegionStart>()) {
    for (const ir::ValueId result : node.outputs()) buffer(result);
    step_values_.clear();  // it moves none of them
    format::RepeatT record;
    record.count = expr(start->count);
    record.counter = start->counter.value_or(-1);
    work.Set(record);
    open_repeats_.push_back(profile_.steps.size());
    add_step(node, start->counter ? "loop" : "branch", std::move(work));
  } else if (node.routine<ir::RegionEnd>() != nullptr) {
    const std::size_t last_step = profile_.steps.size() - 1;
    profile_.steps[open_repeats_.back()]->work.AsRepeat()->steps = last_step - open_repeats_.back();
    open_repeats_.pop_back();
    for (const ir::ValueId kept : node.inputs())
      profile_.buffers[value_buffers_.at(kept)]->last_step = last_step;
  } else if (node.routine<ir::PluginCall>() != nullptr) {
    add_plugin_step(*this, node);
  } else {
    return false;
  }
  return true;
}

format::Image ProgramWriter::finish() {
  ensure(step_traffic_.empty(), "every buffer is asked for before its step");
  for (const auto& record : profile_.buffers)
    record->first_step = std::min(record->first_step, record->last_step);
  return std::move(image_);
}

}  // namespace tare::targets
