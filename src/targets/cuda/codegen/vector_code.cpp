#include "targets/cuda/codegen/vector_code.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/text.h"
#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/quantization.h"

namespace tare::targets::cuda {

using namespace ir;

namespace {

Body over_coordinates(const Graph& graph, const Body& body, const Dims& position) {
  BodyBuilder builder(graph);
  // A conversion to 16 bits has a ReLU for free, so of a ReLU6's two limits that one comes last.
  builder.append_with_stores(body, position, [&](const Instr& instr, Ref ref) -> std::optional<Ref> {
    const auto is_narrowed = [&](const Store& store) {
      return store.value == ref && store.target != kNoValue && is_half(graph[store.target].type);
    };
    if (instr.op != Op::Min || std::ranges::none_of(body.stores, is_narrowed)) return std::nullopt;
    const Instr inner = builder[instr.args[0]], high = builder[instr.args[1]];
    if (inner.op != Op::Max || inner.args[1] != builder.number(instr.type, 0) || high.op != Op::Constant ||
        !(high.constant.real > 0))
      return std::nullopt;
    return builder.apply(Op::Max, builder.apply(Op::Min, inner.args[0], instr.args[1]), inner.args[1]);
  });
  return builder.finish();
}

// At most. One column of a large tensor is a small load.
double elements_read(const Graph& graph, const Instr& load) {
  std::map<int, double> extents;
  load.index.any_atom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Variable) extents[atom.id] = static_cast<double>(atom.left.typical());
    return false;
  });
  double positions = 1;
  for (const auto& [id, extent] : extents) positions *= extent;
  return std::min(positions, static_cast<double>(graph[load.source].count().typical()));
}

// A padded copy repeats its last element.
Dim without_clamps(const Dim& index) {
  Dim plain = index.constant_term();
  for (const Term& term : index.terms()) {
    Dim part = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const bool is_clamp =
          atom->kind == Atom::Kind::Min && atom->left.has_variables() != atom->right.has_variables();
      part *= !is_clamp ? Dim::of(Term{1, {atom}}) : atom->left.has_variables() ? atom->left : atom->right;
    }
    plain += part;
  }
  return plain;
}

bool has_quick_form(const Instr& instr) { return instr.type == DataType::Float32 && has(instr.op, kQuick); }

// A last-place error is harmless in a value, but not in what is floored, compared or made an index.
bool tolerates_quick_forms(const Graph& graph, const Body& body, bool has_tf32_result) {
  std::vector<bool> is_approximate, follows_tf32;
  for (const Instr& instr : body.code) {
    const auto operands = instr.operands();
    const auto any_operand = [&](const std::vector<bool>& flags) {
      return std::any_of(operands.begin(), operands.end(), [&](Ref ref) { return flags[ref]; });
    };
    // A code may be a step off, unless it is the model's own exact quotient that is rounded.
    const bool is_requantized = instr.quantizes() && body.code[instr.args[0]].op != Op::Div;
    const bool inherits = any_operand(is_approximate) && !is_requantized;
    follows_tf32.push_back(instr.op == Op::Result ? has_tf32_result : any_operand(follows_tf32));
    const bool tests_for_nan = instr.op == Op::Equal && instr.args[0] == instr.args[1];
    if (inherits && has(instr.op, kSteps) && !tests_for_nan) return false;
    is_approximate.push_back(inherits || has_quick_form(instr));
  }
  return std::all_of(body.stores.begin(), body.stores.end(), [&](const Store& store) {
    return store.peak || !is_approximate[store.value] || follows_tf32[store.value] ||
           (store.target != kNoValue && is_half(graph[store.target].type));
  });
}

// As in a softmax. `instr` is one of the body's own.
bool is_shift_by_peak(const Body& body, const Instr& instr) {
  if (instr.op != Op::Sub || !is_float(instr.type)) return false;
  const auto exponentiates_it = [&](const Instr& user) {
    return user.op == Op::Exp && &body.code[user.args[0]] == &instr;
  };
  return body.code[instr.args[1]].op == Op::ReduceMax || std::ranges::any_of(body.code, exponentiates_it);
}

// Whether it divides by a scale, and only codes come of that. `instr` is one of the body's own.
bool is_quotient_for_code(const Graph& graph, const Body& body, const Instr& instr, int depth = 0) {
  const Ref ref = static_cast<Ref>(&instr - body.code.data());
  const auto is_code = [](DataType type) {
    return is_narrow(type) && (is_integer(type) || type == DataType::Float8E4M3FN);
  };
  const auto takes_code = [&](const Store& store) {
    return store.value != ref || (store.target != kNoValue && is_code(graph[store.target].type));
  };
  const auto makes_code = [&](const Instr& user) {
    if (std::ranges::count(user.dependencies(), ref) == 0 || (user.quantizes() && is_code(user.narrow)))
      return true;
    return depth < 2 && user.op == (depth == 0 ? Op::Round : Op::Add) &&
           is_quotient_for_code(graph, body, user, depth + 1);
  };
  return instr.type == DataType::Float32 && (depth > 0 || instr.op == Op::Div) &&
         std::ranges::all_of(body.stores, takes_code) && std::ranges::all_of(body.code, makes_code);
}

}  // namespace

int choose_vector_size(const Graph& graph, const Body& body, const Dim& extent, int most) {
  std::size_t narrowest = 8, bytes = 0;
  const auto note = [&](ValueId value) {
    if (value == kNoValue) return;
    bytes += size_of(graph[value].type);
    if (!graph[value].data) narrowest = std::min(narrowest, size_of(graph[value].type));
  };
  for (const Instr& instr : body.code) note(instr.source);
  for (const Store& store : body.stores) note(store.peak ? kNoValue : store.target);
  constexpr std::size_t kMostBytes = 256;  // of registers for one vector's loads and stores
  int vector_size = std::min<int>(most, 16 / narrowest);
  // A store of over 16 bytes takes several instructions, which each fill only part of every sector.
  const Instr* largest = largest_load(graph, body);
  for (const Store& store : body.stores) {
    const Value& target = graph[store.target];
    if (store.peak) continue;
    if (largest == nullptr || 2 * target.count().typical() >= graph[largest->source].count().typical())
      vector_size = std::min<int>(vector_size, 16 / size_of(target.type));
  }
  while (vector_size > 1 && (!exact_div(extent, vector_size) || vector_size * bytes > kMostBytes))
    vector_size /= 2;
  return vector_size;
}

int fit_to_stores(const Node& node, int vector_size) {
  if (node.axes.empty()) return vector_size;
  const Dim last = axis_variables(node.axes).back();
  for (const Store& store : node.body.stores) {
    if (store.peak || node.axes.back() == 1 || (store.offset - last).uses_variable(node.axes.size() - 1))
      continue;
    const auto is_whole = [&] {
      const Dim place = Dim::variable(0, ceil_div(product(node.axes), vector_size)) * vector_size +
                        Dim::variable(1, vector_size);
      return is_aligned_vector(at_position(store.offset, unflatten(place, node.axes)),
                               {.component = 1, .vector_size = vector_size});
    };
    while (vector_size > 1 && !is_whole()) vector_size /= 2;
  }
  return vector_size;
}

const Instr* largest_load(const Graph& graph, const Body& body) {
  const Instr* largest = nullptr;
  for (const Instr& instr : body.code) {
    if (instr.op == Op::Load &&
        (largest == nullptr || elements_read(graph, instr) > elements_read(graph, *largest)))
      largest = &instr;
  }
  return largest;
}

Dims largest_input_strides(const Graph& graph, const Node& node) {
  const Instr* load = largest_load(graph, node.body);
  const auto affine =
      load != nullptr ? as_affine(without_clamps(load->index), node.axes.size()) : std::nullopt;
  return affine ? affine->strides : Dims(node.axes.size());
}

bool is_aligned_vector(const Dim& offset, const Coordinates& coordinates) {
  const Dim start = offset - Dim::variable(coordinates.component, coordinates.vector_size);
  return coordinates.vector_size > 1 && !start.uses_variable(coordinates.component) &&
         exact_div(start, coordinates.vector_size);
}

VectorCode::VectorCode(KernelWriter& writer, const Body& body, Coordinates coordinates, bool has_tf32_result)
    : writer_(writer),
      coordinates_(std::move(coordinates)),
      body_(
          with_float_accesses(writer.graph(), over_coordinates(writer.graph(), body, coordinates_.position))),
      is_vector_(varies_along(body_, coordinates_.component, coordinates_.component + 1,
                              coordinates_.first_reduced)),
      is_rounded_(tolerates_quick_forms(writer.graph(), body, has_tf32_result)),
      has_tf32_result_(has_tf32_result) {
  for (std::size_t ref = 0; ref < body_.code.size(); ++ref) places_.push_back(fmt::format("t{}", ref));
  find_guards();
}

// A Concat's body loads from every part and selects one. Guards let a thread skip the other loads.
void VectorCode::find_guards() {
  std::vector<std::optional<Dims>> guards(body_.code.size());
  const auto need = [&](Ref ref, const Dims& where) {
    if (!guards[ref]) guards[ref] = where;
    std::erase_if(*guards[ref], [&](const Dim& guard) { return std::ranges::count(where, guard) == 0; });
  };
  // Negative where the condition holds, if it compares a position with a constant, alike in all components.
  const auto margin = [&](const Instr& condition) -> std::optional<Dim> {
    if (condition.op != Op::Less) return std::nullopt;
    const Instr &left = body_.code[condition.args[0]], &right = body_.code[condition.args[1]];
    if (left.op != Op::Index || right.op != Op::Constant || !left.dependencies().empty() ||
        right.constant.integer < left.index.lowest() || right.constant.integer > left.index.highest())
      return std::nullopt;
    const Dim vectors = floor_div(left.index - right.constant.integer, coordinates_.vector_size);
    return vectors.uses_variable(coordinates_.component) ? std::nullopt : std::optional(vectors);
  };
  for (const Store& store : body_.stores) need(store.value, {});
  for (Ref ref = static_cast<Ref>(body_.code.size()) - 1; ref >= 0; --ref) {
    const Instr& instr = body_.code[ref];
    if (instr.op == Op::Check) need(ref, {});
    // A reduction takes in other positions than the one that needs its result.
    const Dims where = is_reduction(instr.op) ? Dims() : *guards[ref];
    const auto choice = instr.op == Op::Select ? margin(body_.code[instr.args[0]]) : std::nullopt;
    const std::vector<Ref> used = instr.dependencies();
    for (std::size_t i = 0; i < used.size(); ++i) {
      Dims narrower = where;
      if (choice && i > 0) narrower.push_back(i == 1 ? *choice : -1 - *choice);
      need(used[i], narrower);
    }
  }
  for (Ref ref = 0; ref < guards.size(); ++ref) {
    // A load is not moved to where a coordinate that it does not use is known.
    const auto is_foreign = [&](const Dim& guard) {
      return guard.any_atom([&](const Atom& atom) {
        return atom.kind == Atom::Kind::Variable && !body_.code[ref].index.uses_variable(atom.id);
      });
    };
    std::erase_if(guards_.emplace_back(*guards[ref]), is_foreign);
  }
}

std::string VectorCode::element(Ref ref) const {
  const Instr& instr = body_.code[ref];
  if (instr.op == Op::Load && is_float(instr.type) && is_integer(writer_.type_of(instr.source)) &&
      is_packed(ref))
    return places_[ref] + ".real(component)";
  return is_vector(ref) ? places_[ref] + "[component]" : places_[ref];
}

int VectorCode::registers_of(Ref ref) const {
  const Instr& instr = body_.code[ref];
  const std::size_t bytes =
      is_packed(ref) ? size_of(writer_.type_of(instr.source)) : std::max<std::size_t>(size_of(instr.type), 4);
  return static_cast<int>(ceil_div(bytes * (is_vector(ref) ? coordinates_.vector_size : 1), 4));
}

bool VectorCode::is_packed(Ref ref) const {
  const Instr& instr = body_.code[ref];
  const auto computed = instr.dependencies();
  return instr.op == Op::Load && is_aligned_vector(instr.index, coordinates_) &&
         std::none_of(computed.begin(), computed.end(), [&](Ref used) { return is_vector(used); });
}

std::string VectorCode::index(const Dim& dim) {
  return writer_.index(dim, [&](int id) {
    if (id >= kFirstComputed) return fmt::format("Index({})", element(id - kFirstComputed));
    return id == coordinates_.component ? std::string("Index(component)") : coordinates_.names.at(id);
  });
}

std::string VectorCode::literal(DataType type, Scalar value) const {
  if (type == DataType::Float32) {
    return fmt::format("__uint_as_float({:#x}u)",
                       std::bit_cast<std::uint32_t>(static_cast<float>(value.real)));
  }
  if (type == DataType::Float64)
    return fmt::format("__longlong_as_double({:#x}ull)", std::bit_cast<std::uint64_t>(value.real));
  return fmt::format("{}({:#x}ull)", compute_name(type), static_cast<std::uint64_t>(value.integer));
}

std::string_view VectorCode::form_of(const Instr& instr) const {
  if (!is_rounded_ || !has_quick_form(instr)) return "op";
  return has_tf32_result_ && has(instr.op, kClose) ? "close" : "quick";
}

std::string VectorCode::expression(const Instr& instr) {
  std::vector<std::string> operands;
  for (const Ref operand : instr.operands()) operands.push_back(element(operand));
  const std::string list = join(operands, ", ");
  if (is_shift_by_peak(body_, instr)) return fmt::format("unfused_sub({})", list);
  if (is_quotient_for_code(writer_.graph(), body_, instr) && !is_vector(instr.args[1]))
    return fmt::format("divide_by_scale({})", list);
  switch (instr.op) {
    case Op::Constant:
      return instr.type == DataType::Float32 ? writer_.number(static_cast<float>(instr.constant.real))
                                             : literal(instr.type, instr.constant);
    case Op::Index: return index(instr.index);
    case Op::Result:
      return coordinates_.sums_per_element == 1
                 ? "result[component]"
                 : fmt::format("result[{} * component + {}]", coordinates_.sums_per_element,
                               instr.index.constant());
    case Op::Load: {
      if (const auto place = writer_.given_place(instr.source)) return fmt::format("given[{}]", *place);
      const std::string pointer = writer_.pointer(instr.source);
      return fmt::format(
          "widen({}[{}])", pointer,
          instr.index.is_constant() ? writer_.integer(instr.index.constant()) : index(instr.index));
    }
    case Op::AsIndex:
      return fmt::format("most<Int64>(0, least<Int64>({}, {}))", list, index(instr.index - 1));
    case Op::Check: return fmt::format("op_check({}, {})", list, writer_.fault(instr.site));
    case Op::Convert: return fmt::format("op_convert<{}>({})", compute_name(instr.type), list);
    case Op::Narrow:
      return instr.quantizes() && is_integer(instr.narrow)
                 ? fmt::format("nearest_code<{}>({})", stored_name(instr.narrow), list)
                 : fmt::format("widen(narrow<{}>({}))", stored_name(instr.narrow), list);
    default: return fmt::format("{}_{}({})", form_of(instr), name_of(instr.op), list);
  }
}

std::string VectorCode::declare(Ref ref, std::string_view name) const {
  const Instr& instr = body_.code[ref];
  if (is_packed(ref))
    return fmt::format("    Pack<{}, kVectorSize> {};\n", stored_name(writer_.type_of(instr.source)), name);
  return fmt::format("    {} {}{};\n", compute_name(instr.type), name, is_vector(ref) ? "[kVectorSize]" : "");
}

std::string VectorCode::assign(Ref ref) {
  const Instr& instr = body_.code[ref];
  if (is_packed(ref)) {
    const std::string pointer = writer_.pointer(instr.source);
    const std::string load =
        fmt::format("{} = load_pack<kVectorSize>({} + ({}));", places_[ref], pointer,
                    index(instr.index - Dim::variable(coordinates_.component, coordinates_.vector_size)));
    std::vector<std::string> tests;
    tests.reserve(guards_[ref].size());
    for (const Dim& guard : guards_[ref]) tests.push_back(index(guard) + " < 0");
    if (tests.empty()) return fmt::format("    {}\n", load);
    return fmt::format("    {} = {{}};\n    if ({}) {}\n", places_[ref], join(tests, " && "), load);
  }
  return fmt::format("    {}{} = {};\n", is_vector(ref) ? "TARE_EACH_COMPONENT " : "", element(ref),
                     expression(instr));
}

std::string VectorCode::prefetch(Ref ref) {
  if (!is_packed(ref) || !guards_[ref].empty()) return "";
  const Instr& load = body_.code[ref];
  const std::string pointer = writer_.pointer(load.source);
  return fmt::format("    prefetch_to_l2({} + ({}));\n", pointer,
                     index(load.index - Dim::variable(coordinates_.component, coordinates_.vector_size)));
}

std::string VectorCode::define(Ref ref) {
  keep_at(ref, fmt::format("t{}", ref));
  return declare(ref, places_[ref]) + assign(ref);
}

std::string VectorCode::store(const Store& store) {
  const std::string value = element(store.value);
  if (store.target == kNoValue && coordinates_.sums_per_element > 1)
    return fmt::format("    TARE_EACH_COMPONENT result[{}] = {};\n", store.offset.constant(), value);
  if (store.target == kNoValue)
    return fmt::format("    TARE_EACH_COMPONENT result[component] = {};\n", value);
  if (store.peak) return fmt::format("    TARE_EACH_COMPONENT {}.take({});\n", writer_.peak(store), value);
  const DataType type = writer_.graph()[store.target].type;
  using Kept = KernelWriter::Kept;
  const Kept kept = writer_.kept(store.target);
  if (kept == Kept::AsFloats)
    return fmt::format("    TARE_EACH_COMPONENT result[component] = as_if_stored<{}>({});\n",
                       stored_name(type), value);
  const auto with_values = [&](const std::string& call) {
    return fmt::format(
        "    {{ {} values[kVectorSize]; TARE_EACH_COMPONENT values[component] = {}; {}, values); }}\n",
        compute_name(body_.code[store.value].type), value, call);
  };
  std::string text =
      kept == Kept::No ? "" : with_values(fmt::format("keep_words<{}>(result", stored_name(type)));
  if (kept == Kept::AsWords) return text;
  const std::string pointer = writer_.pointer(store.target), send = writer_.send_of(store.target);
  if (is_aligned_vector(store.offset, coordinates_)) {
    const Dim start = store.offset - Dim::variable(coordinates_.component, coordinates_.vector_size);
    return text + with_values(
                      fmt::format("{}{} + ({})", send.empty() ? "store_pack(" : send, pointer, index(start)));
  }
  const bool loops = is_vector(store.value) || store.offset.uses_variable(coordinates_.component);
  if (!send.empty())
    return fmt::format("    {}{}{} + ({}), {{{}}});\n", loops ? "TARE_EACH_COMPONENT " : "", send, pointer,
                       index(store.offset), value);
  return text + fmt::format("    {}{}[{}] = narrow<{}>({});\n", loops ? "TARE_EACH_COMPONENT " : "", pointer,
                            index(store.offset), stored_name(type), value);
}

}  // namespace tare::targets::cuda
