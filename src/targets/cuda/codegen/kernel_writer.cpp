#include "targets/cuda/codegen/kernel_writer.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace tare::targets::cuda {

std::string_view stored_name(DataType type) {
  switch (type) {
    case DataType::Float16: return "Half";
    case DataType::BFloat16: return "BFloat";
    case DataType::Float32: return "float";
    case DataType::Float64: return "double";
    case DataType::Float8E4M3FN: return "E4M3";
    case DataType::Float8E4M3FNUZ: return "E4M3Fnuz";
    case DataType::Float8E5M2: return "E5M2";
    case DataType::Float8E5M2FNUZ: return "E5M2Fnuz";
    case DataType::Float8E8M0: return "E8M0";
    case DataType::Int4: return "Int4";
    case DataType::UInt4: return "UInt4";
    case DataType::Bool: return "Flag";
    case DataType::Int8: return "signed char";
    case DataType::UInt8: return "unsigned char";
    case DataType::Int16: return "short";
    case DataType::UInt16: return "unsigned short";
    case DataType::Int32: return "int";
    case DataType::UInt32: return "unsigned";
    case DataType::Int64: return "Int64";
    default: return "UInt64";
  }
}

std::string_view compute_name(DataType type) {
  return type == DataType::Bool ? "bool" : stored_name(compute_type(type));
}

KernelWriter::KernelWriter(const ir::Graph& graph, std::span<const ir::Node> nodes) : graph_(graph) {
  for (const ir::Node& node : nodes) {
    const std::vector<ir::ValueId> outputs = node.outputs();
    written_.insert(written_.end(), outputs.begin(), outputs.end());
    note_size(product(node.axes));
    for (const auto& values : {node.inputs(), outputs}) {
      for (const ir::ValueId id : values) {
        note_size(graph[id].count());
        is_quantized_ |= is_narrow(graph[id].type);
      }
    }
    is_quantized_ |= node.results() != outputs;
    for (const ir::Body* body : node.bodies())
      is_quantized_ |= std::ranges::any_of(body->code, &ir::Instr::quantizes);
  }
}

void KernelWriter::note_size(const Dim& dim) {
  // Half of int's range, which leaves room for tiles that overhang and for sums of two terms.
  constexpr std::int64_t kNarrowLimit = std::int64_t{1} << 30;
  is_wide_ = is_wide_ || dim.highest() >= kNarrowLimit || dim.lowest() <= -kNarrowLimit;
}

std::string KernelWriter::pointer(ir::ValueId value) {
  if (const auto place = shared_places_.find(value); place != shared_places_.end())
    return fmt::format("(shared_array<{}>({}) - {})", stored_name(type_of(value)), place->second.offset,
                       place->second.first);
  const std::size_t slot = std::find(pointers_.begin(), pointers_.end(), value) - pointers_.begin();
  if (slot == pointers_.size()) pointers_.push_back(value);
  return fmt::format("p{}", slot);
}

std::string KernelWriter::packed_pointer(Argument weights) {
  packed_.push_back(std::move(weights));
  return fmt::format("w{}", packed_.size() - 1);
}

std::string KernelWriter::fault(const std::shared_ptr<const CheckSite>& site) {
  faults_.push_back(site);
  return fmt::format("f{}", faults_.size() - 1);
}

std::string KernelWriter::number(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return fmt::format("__uint_as_float({})", value == 0 || value == 1 ? std::to_string(bits) : integer(bits));
}

std::string KernelWriter::integer(std::int64_t value) {
  if (!is_quantized_) return std::to_string(value);
  numbers_.push_back(value);
  return fmt::format("n{}", numbers_.size() - 1);
}

std::string KernelWriter::peak(const ir::Store& store) {
  const std::string name = fmt::format("peak{}", std::ranges::count(body_members_, '\n')),
                    target = pointer(store.target);
  body_members_ += fmt::format("  mutable Peak<{}> {}{{{} + {}}};\n", store.peak == ir::Op::Max, name, target,
                               integer(store.offset.constant()));
  return name;
}

std::string KernelWriter::atom_text(const Atom& atom, const VariableNamer& name_variable) {
  if (atom.kind == Atom::Kind::Variable) return name_variable(atom.id);
  if (atom.kind == Atom::Kind::Symbol) {
    symbols_.try_emplace(atom.id, Dim::of(atom));
    return fmt::format("s{}", atom.id);
  }
  if (atom.is_opaque) {
    // The host computes it. No graph has as many symbols as the first number.
    constexpr int kFirstOpaque = 1 << 30;
    const Dim size = Dim::of(Term{1, {std::make_shared<Atom>(atom)}});
    const auto known =
        std::ranges::find_if(symbols_, [&](const auto& entry) { return entry.second == size; });
    const int id = known != symbols_.end() ? known->first : kFirstOpaque + static_cast<int>(symbols_.size());
    symbols_.try_emplace(id, size);
    return fmt::format("s{}", id);
  }
  const std::string left = index(atom.left, name_variable), right = index(atom.safe_right(), name_variable);
  if (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max) {
    return fmt::format("{}<Index>({}, {})", atom.kind == Atom::Kind::Min ? "least" : "most", left, right);
  }
  const bool divides = atom.kind == Atom::Kind::FloorDiv;
  const bool is_size = !atom.right.is_constant() && !atom.right.has_variables();
  if (atom.left.lowest() < 0) {
    return fmt::format("floor_{}<Index>({}, {})", divides ? "div" : "mod", left,
                       is_size ? divisor_text(atom.safe_right()) : right);
  }
  return fmt::format("Index(Unsigned({}) {} {})", left, divides ? '/' : '%',
                     is_size ? divisor_text(atom.safe_right()) : fmt::format("Unsigned({})", right));
}

std::string KernelWriter::divisor_text(const Dim& value) {
  if (value.is_constant()) return fmt::format("Index({})", index(value));
  const std::size_t slot = std::ranges::find(divisors_, value) - divisors_.begin();
  if (slot == divisors_.size()) divisors_.push_back(value);
  note_size(value);
  return fmt::format("d{}", slot);
}

std::string KernelWriter::index(const Dim& dim, const VariableNamer& name_variable) {
  note_size(dim);
  std::vector<std::string> terms;
  for (const Term& term : dim.terms()) {
    note_size(Dim::of(term));
    std::vector<std::string> factors;
    factors.reserve(term.factors.size() + 1);
    for (const AtomPtr& atom : term.factors) factors.push_back(atom_text(*atom, name_variable));
    if (term.coefficient != 1) factors.push_back(std::to_string(term.coefficient));
    terms.push_back(join(factors, " * "));
  }
  if (terms.empty() || dim.constant_term() != 0) terms.push_back(std::to_string(dim.constant_term()));
  return join(terms, " + ");
}

void KernelWriter::member(std::string_view text) { config_ += fmt::format("  {}\n", text); }

void KernelWriter::constant(std::string_view name, std::int64_t value) {
  member(fmt::format("static constexpr int {} = {};", name, value));
}

void KernelWriter::flag(std::string_view name, bool value) {
  member(fmt::format("static constexpr bool {} = {};", name, value));
}

void KernelWriter::size(std::string_view name, const Dim& value) {
  member(fmt::format("TARE_INLINE Index {}() const {{ return {}; }}", name, index(value)));
}

void KernelWriter::divisor(std::string_view name, const Dim& value) {
  member(fmt::format("TARE_INLINE auto {}() const {{ return {}; }}", name, divisor_text(value)));
}

void KernelWriter::add_body(std::string_view name, std::string_view members) {
  bodies_ +=
      fmt::format("struct {} : Arguments {{\n{}{}}};\n\n", name, members, std::exchange(body_members_, {}));
  call_ += fmt::format(", {}{{arguments}}", name);
}

void KernelWriter::add_argument(std::string_view type, Argument argument) {
  const std::string name = fmt::format("a{}", arguments_.size());
  parameters_.push_back(fmt::format("{} {}", type, name));
  call_ += ", " + name;
  arguments_.push_back(std::move(argument));
}

Kernel KernelWriter::finish(std::string_view path, Kernel kernel, int occupancy) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  std::string fields;
  std::vector<std::string> values;
  for (const ir::ValueId value : pointers_) {
    const bool is_written = std::count(written_.begin(), written_.end(), value) != 0;
    values.push_back(pointer(value));
    parameters_.push_back(
        fmt::format("{}{}* {}", is_written ? "" : "const ", stored_name(graph_[value].type), values.back()));
    fields += fmt::format("  {};\n", parameters_.back());
    arguments_.push_back({value, advances_[value] * static_cast<std::int64_t>(size_of(graph_[value].type))});
  }
  for (std::size_t slot = 0; slot < packed_.size(); ++slot) {
    values.push_back(fmt::format("w{}", slot));
    parameters_.push_back(
        fmt::format("const {}* {}", stored_name(graph_[packed_[slot].value].type), values.back()));
    fields += fmt::format("  {};\n", parameters_.back());
    arguments_.push_back(std::move(packed_[slot]));
  }
  for (std::size_t slot = 0; slot < faults_.size(); ++slot) {
    values.push_back(fmt::format("f{}", slot));
    parameters_.push_back("Fault* " + values.back());
    fields += fmt::format("  {};\n", parameters_.back());
    arguments_.push_back({.fault = faults_[slot]});
  }
  for (const auto& [id, symbol] : symbols_) {
    values.push_back(fmt::format("Index(s{})", id));
    parameters_.push_back(fmt::format("Int64 s{}", id));
    fields += fmt::format("  Index s{};\n", id);
    arguments_.push_back({.number = symbol});
  }
  for (std::size_t slot = 0; slot < divisors_.size(); ++slot) {
    values.push_back(fmt::format("{{d{0}, r{0}}}", slot));
    parameters_.push_back(fmt::format("Int64 d{0}, Int64 r{0}", slot));
    fields += fmt::format("  Divisor d{};\n", slot);
    arguments_.push_back({.number = divisors_[slot]});
    arguments_.push_back({.number = floor_div(std::int64_t{1} << 62, divisors_[slot]) + 1});
  }
  for (std::size_t slot = 0; slot < numbers_.size(); ++slot) {
    values.push_back(fmt::format("n{}", slot));
    parameters_.push_back(fmt::format("Int64 n{}", slot));
    fields += fmt::format("  Int64 n{};\n", slot);
    arguments_.push_back({.number = numbers_[slot]});
  }
  if (has_direction_) {
    values.emplace_back("backwards != 0");
    parameters_.emplace_back("Int64 backwards");
    fields += "  bool backwards;\n";
    arguments_.push_back({.is_direction = true});
  }
  if (kernel.blocks.highest() > INT32_MAX) {
    fail(ErrorCode::LimitExceeded,
         "it needs {} thread blocks, and a launch has at most {}; use a smaller batch",
         kernel.blocks.highest(), INT32_MAX);
  }
  kernel.entry = fmt::format("tare_{}", name);
  kernel.arguments = std::move(arguments_);
  kernel.source = fmt::format(
      "#include \"{12}.cuh\"\nusing namespace tare;\nusing Index = {1};\nusing Unsigned = {2};\n\n"
      "struct Arguments {{\n{3}}};\n\nstruct Config : Arguments {{\n  using Index = ::Index;\n{4}}};\n\n{5}"
      "extern \"C\" __global__ __launch_bounds__({6}, {7}) void {8}({9}) {{\n"
      "  const Arguments arguments{{{10}}};\n  {0}(Config{{arguments}}{11});\n  wait_for_level();\n}}\n",
      name, is_wide_ ? "Int64" : "int", is_wide_ ? "UInt64" : "unsigned", fields, config_, bodies_,
      kernel.threads, occupancy, kernel.entry, join(parameters_, ", "), join(values, ", "), call_, path);
  return kernel;
}

}  // namespace tare::targets::cuda
