#include "onnx/shapes/open_sizes.h"

#include <algorithm>

#include "base/text.h"
#include "onnx/proto/errors.h"
#include "onnx/shapes/size_formula.h"

namespace tare::onnx {
namespace {

std::string range_text(const SizeRange& range) {
  if (range.min == range.max) return std::to_string(range.min);
  return fmt::format("{}:{}:{}", range.min, range.opt, range.max);
}

SizeRange range_of(const Dim& size) {
  return {size.evaluate([](const Atom& symbol) { return symbol.lowest; }), size.typical(),
          size.evaluate([](const Atom& symbol) { return symbol.highest; })};
}

void check_range(const SizeRange& range, const std::string& what) {
  if (0 <= range.min && range.min <= range.opt && range.opt <= range.max) return;
  fail(ErrorCode::InvalidArgument, "{} is given as {}:{}:{}, but a range needs 0 <= min <= opt <= max", what,
       range.min, range.opt, range.max);
}

// "<batch>x3x224x224".
std::string pattern(const ValueInfo& input) {
  if (!input.shape) return "<shape>";
  std::vector<std::string> sizes;
  for (const DeclaredDim& declared : *input.shape) {
    sizes.push_back(declared.size ? std::to_string(*declared.size)
                                  : fmt::format("<{}>", declared.name.empty() ? "size" : declared.name));
  }
  return sizes.empty() ? "scalar" : join(sizes, "x");
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

// What converters write for a size that they know nothing of.
bool is_placeholder(std::string_view name) {
  constexpr std::string_view kNames[] = {"None", "none", "null", "-1", "*", "unk", "unknown", "dynamic"};
  return std::ranges::find(kNames, name) != std::end(kNames);
}

// Whether the runtime can work the symbol out from this size: see format::Linear.
bool gives_symbol(const Dim& size, int symbol) {
  if (size.terms().size() != 1) return false;
  const Term& term = size.terms().front();
  return term.coefficient > 0 && term.factors.size() == 1 && term.factors[0]->kind == Atom::Kind::Symbol &&
         term.factors[0]->id == symbol;
}

struct Axis {
  const ValueInfo* input = nullptr;
  std::size_t number = 0;
  DeclaredDim declared;
  std::optional<SizeFormula> formula;
  std::optional<SizeRange> given;  // by --shape
  std::optional<Dim> size;
};

class OpenSizes {
 public:
  OpenSizes(ir::GraphBuilder& builder, const ImportOptions& options) : builder_(builder), options_(options) {}

  void add_input(const ValueInfo& input, const ShapeRange* given) {
    if (given == nullptr && !input.shape) return add_once(lack_shapes_, shape_flag(input));
    const std::size_t rank = given != nullptr ? given->opt.size() : input.shape->size();
    if (given != nullptr && (given->min.size() != rank || given->max.size() != rank)) {
      fail(ErrorCode::InvalidArgument, "its least, usual and greatest shapes differ in rank");
    }
    if (input.shape && input.shape->size() != rank) {
      fail(ErrorCode::InvalidArgument, "the shape {} has rank {}, but the model's is {}, of rank {}",
           shape_text(given->opt), rank, pattern(input), input.shape->size());
    }
    for (std::size_t number = 0; number < rank; ++number) {
      Axis& axis =
          axes_.emplace_back(Axis{&input, number, input.shape ? (*input.shape)[number] : DeclaredDim{}});
      if (!axis.declared.size && !is_placeholder(axis.declared.name))
        axis.formula = SizeFormula::parse(axis.declared.name);
      if (given != nullptr) axis.given = {given->min[number], given->opt[number], given->max[number]};
    }
  }

  std::span<const Axis> settle() {
    check_dims();
    // Formulas need the plain names, and an axis with no range of its own needs those that have one.
    for (const bool is_formula : {false, true}) {
      for (const bool is_given : {true, false}) {
        for (Axis& axis : axes_) {
          if (axis.formula.has_value() != is_formula || axis.given.has_value() != is_given) continue;
          axis.size = with_context(place_of(*axis.input), [&] { return size_of(axis); });
        }
      }
    }
    require_every_size();
    require_symbols_given();
    return axes_;
  }

 private:
  struct Settled {
    Dim size;
    std::string input;
  };

  static std::string shape_flag(const ValueInfo& input) {
    return fmt::format("--shape {}={}", input.name, pattern(input));
  }

  bool is_axis_name(const std::string& name) const {
    return std::ranges::any_of(axes_, [&](const Axis& axis) { return axis.declared.name == name; });
  }

  // What --dim should give for the axis. A name such as "batch-size" only looks like a formula.
  std::vector<std::string> names_behind(const Axis& axis) const {
    if (!axis.formula) return {axis.declared.name};
    std::vector<std::string> names = axis.formula->names();
    const bool is_real = axis.formula->has_number() ||
                         std::ranges::any_of(names, [&](const auto& name) { return is_axis_name(name); });
    return is_real ? names : std::vector{axis.declared.name};
  }

  void check_dims() const {
    if (options_.dims.empty()) return;
    std::vector<std::string> names;
    for (const Axis& axis : axes_) {
      if (axis.declared.size || axis.declared.name.empty()) continue;
      for (const std::string& name : names_behind(axis)) add_once(names, name);
      add_once(names, axis.declared.name);
    }
    for (const auto& [name, range] : options_.dims) {
      if (std::ranges::find(names, name) == names.end()) {
        fail(ErrorCode::InvalidArgument, "the model's inputs have no dimension '{}'; {}", name,
             names.empty() ? "they name none, so use --shape for any that is open" : suggest(name, names));
      }
      check_range(range, fmt::format("the dimension '{}'", name));
    }
  }

  // Unset if it is still open.
  std::optional<Dim> size_of(const Axis& axis) {
    const auto& [fixed, name] = axis.declared;
    if (axis.given) check_range(*axis.given, fmt::format("axis {}", axis.number));
    if (fixed) {
      if (!axis.given || (axis.given->min == *fixed && axis.given->max == *fixed)) return *fixed;
      fail(
          ErrorCode::InvalidArgument,
          "axis {} is given as {}, but the model fixes it at {} (its shape is {}); keep that size, or export "
          "the model with the axis dynamic",
          axis.number, range_text(*axis.given), *fixed, pattern(*axis.input));
    }
    if (name.empty() || is_placeholder(name)) {
      const std::optional<SizeRange> own =
          axis.given || name.empty() ? axis.given : range_of_placeholder(name);
      if (!own) return std::nullopt;
      return new_size(fmt::format("{}[{}]", axis.input->name, axis.number), *own);
    }
    const std::optional<SizeRange> range = given_range(axis);
    if (const auto known = named_.find(name); known != named_.end()) {
      const std::string before = range_text(range_of(known->second.size));
      if (!range || range_text(*range) == before) return known->second.size;
      fail(ErrorCode::InvalidArgument, "'{}' is given as {} here and as {} for input '{}'; make them agree",
           name, range_text(*range), before, known->second.input);
    }
    // Some exporters' formulas are only labels, so a range that contradicts one wins.
    std::optional<Dim> size = from_formula(axis);
    if (range && (!size || range_text(range_of(*size)) != range_text(*range))) size = new_size(name, *range);
    if (size) named_[name] = {*size, axis.input->name};
    return size;
  }

  std::optional<SizeRange> given_range(const Axis& axis) const {
    const auto by_name = options_.dims.find(axis.declared.name);
    if (by_name == options_.dims.end()) return axis.given;
    if (axis.given && range_text(*axis.given) != range_text(by_name->second)) {
      fail(ErrorCode::InvalidArgument,
           "its shape gives '{}' as {}, but --dim gives it as {}; make them agree, or keep one of them",
           axis.declared.name, range_text(*axis.given), range_text(by_name->second));
    }
    return by_name->second;
  }

  // From --dim, or else from the axes of that name that have one, if they agree.
  std::optional<SizeRange> range_of_placeholder(const std::string& name) const {
    if (options_.dims.contains(name)) return options_.dims.at(name);
    std::optional<SizeRange> range;
    for (const Axis& axis : axes_) {
      if (axis.declared.name != name || !axis.given) continue;
      if (range && range_text(*range) != range_text(*axis.given)) return std::nullopt;
      range = axis.given;
    }
    return range;
  }

  bool is_known(const std::string& name) const {
    return named_.contains(name) || options_.dims.contains(name);
  }

  std::optional<Dim> from_formula(const Axis& axis) {
    if (!axis.formula) return std::nullopt;
    const std::vector<std::string> names = axis.formula->names();
    if (!std::ranges::all_of(names, [&](const std::string& name) { return is_known(name); }))
      return std::nullopt;
    return axis.formula->evaluate([&](const std::string& name) {
      if (!named_.contains(name)) named_[name] = {new_size(name, options_.dims.at(name)), axis.input->name};
      return named_[name].size;
    });
  }

  Dim new_size(std::string name, const SizeRange& range) {
    if (range.min == range.max) return range.min;
    const std::size_t number = varying_.size();
    const auto [step, same_as] =
        number < options_.assumptions.size() ? options_.assumptions[number] : Assumption{};
    if (same_as) return varying_.emplace_back(Dim(varying_.at(*same_as)));
    if (step > 1) name += fmt::format("/{}", step);
    const ir::Symbol steps{std::move(name), ceil_div(range.min, step), ceil_div(range.opt, step),
                           ceil_div(range.max, step)};
    return varying_.emplace_back(builder_.add_symbol(steps) * step + (range.min - steps.min * step));
  }

  void require_every_size() {
    std::vector<std::string> shape_flags = lack_shapes_, dim_flags;
    for (const Axis& axis : axes_) {
      if (axis.size) continue;
      add_once(shape_flags, shape_flag(*axis.input));
      if (axis.declared.name.empty() || is_placeholder(axis.declared.name)) {
        add_once(lack_shapes_, shape_flag(*axis.input));
        continue;
      }
      for (const std::string& name : names_behind(axis)) {
        const char* quote = name.find_first_of(" *()?;&|<>$") == std::string::npos ? "" : "'";
        if (!is_known(name)) add_once(dim_flags, fmt::format("--dim {0}{1}=MIN:OPT:MAX{0}", quote, name));
      }
    }
    if (shape_flags.empty()) return;
    if (!dim_flags.empty() && shape_flags.size() > lack_shapes_.size() + 2) {  // a decoder has dozens
      dim_flags.insert(dim_flags.end(), lack_shapes_.begin(), lack_shapes_.end());
      fail(ErrorCode::InvalidArgument,
           "the model leaves input sizes open; add {} with the least, usual and greatest size, or with one "
           "size",
           join(dim_flags, " "));
    }
    fail(ErrorCode::InvalidArgument,
         "the model leaves input sizes open; add {} with a number for each open size, or give a range of "
         "shapes as MIN:OPT:MAX{}",
         join(shape_flags, " "), lack_shapes_.empty() ? ". By name, that is " + join(dim_flags, " ") : "");
  }

  void require_symbols_given() const {
    const std::vector<ir::Symbol>& symbols = builder_.graph().symbols;
    for (int symbol = 0; symbol < symbols.size(); ++symbol) {
      if (std::ranges::any_of(axes_, [&](const Axis& axis) { return gives_symbol(*axis.size, symbol); }))
        continue;
      fail(ErrorCode::InvalidArgument,
           "the inputs' shapes cannot tell a run the size of '{}', which only formulas use; give it one "
           "size, or "
           "leave it out and give those inputs a range with --shape",
           symbols[symbol].name);
    }
  }

  ir::GraphBuilder& builder_;
  const ImportOptions& options_;
  std::vector<Axis> axes_;
  std::vector<std::string> lack_shapes_;  // flags for inputs that --dim cannot settle
  std::map<std::string, Settled> named_;
  Dims varying_;  // in the order of ImportOptions::assumptions
};

}  // namespace

std::map<std::string, Dims> settle_shapes(ir::GraphBuilder& builder, std::span<const ValueInfo* const> inputs,
                                          const std::map<std::string, ShapeRange>& ranges,
                                          const ImportOptions& options) {
  OpenSizes sizes(builder, options);
  std::map<std::string, Dims> shapes;
  for (const ValueInfo* input : inputs) {
    const auto given = ranges.find(input->name);
    with_context(place_of(*input), [&] {
      if (!shapes.try_emplace(input->name).second) invalid("the model lists it twice");
      sizes.add_input(*input, given == ranges.end() ? nullptr : &given->second);
    });
  }
  for (const Axis& axis : sizes.settle()) shapes[axis.input->name].push_back(*axis.size);
  return shapes;
}

}  // namespace tare::onnx
