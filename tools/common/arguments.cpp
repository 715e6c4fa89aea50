#include "common/arguments.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "common/names.h"

namespace tare::cli {
namespace {

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

bool skip_one_of(std::string_view& text, std::initializer_list<std::string_view> tokens) {
  skip_spaces(text);
  for (const std::string_view token : tokens) {
    if (!text.starts_with(token)) continue;
    text.remove_prefix(token.size());
    skip_spaces(text);
    return true;
  }
  return false;
}

// Takes 1x3x224, 1X3X224, 1,3,224, [1, 3, 224], (3,) or the like off the front of `text`.
std::optional<Shape> take_shape(std::string_view& text) {
  if (skip_one_of(text, {"scalar", "[]", "()"})) return Shape{};
  const bool is_bracketed = skip_one_of(text, {"[", "("});
  Shape shape;
  do {
    if (is_bracketed && !shape.empty() && skip_one_of(text, {"]", ")"})) return shape;
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc() || size < 0) return std::nullopt;
    text.remove_prefix(end - text.data());
    shape.push_back(size);
  } while (skip_one_of(text, {"x", "X", ",", "×"}));
  if (is_bracketed && !skip_one_of(text, {"]", ")"})) return std::nullopt;
  return shape;
}

std::optional<ShapeRange> parse_range(std::string_view text) {
  std::vector<Shape> shapes;
  do {
    std::optional<Shape> shape = take_shape(text);
    if (!shape) return std::nullopt;
    shapes.push_back(std::move(*shape));
  } while (skip_one_of(text, {":"}));
  if (text.empty() && shapes.size() == 1) return ShapeRange::fixed(shapes[0]);
  if (text.empty() && shapes.size() == 3) return ShapeRange{shapes[0], shapes[1], shapes[2]};
  return std::nullopt;
}

std::optional<SizeRange> parse_size_range(std::string_view text) {
  const std::optional<ShapeRange> range = parse_range(text);
  if (!range || range->min.size() != 1 || range->opt.size() != 1 || range->max.size() != 1)
    return std::nullopt;
  return SizeRange{range->min[0], range->opt[0], range->max[0]};
}

NamedFile split_at(const std::string& argument, std::size_t equals_sign) {
  if (equals_sign == std::string::npos) return {"", argument};
  return {argument.substr(0, equals_sign), argument.substr(equals_sign + 1)};
}

NamedFile split_file_at(const std::string& argument, std::size_t equals_sign) {
  NamedFile file = split_at(argument, equals_sign);
  if (file.path.empty()) throw UsageError(fmt::format("'{}' names no file; write NAME=FILE.npy", argument));
  return file;
}

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

struct RangeFlag {
  std::string_view name, forms, repeated;
};

// Adds one argument's ranges to `list` of each profile. A first argument with several makes the profiles.
template <class Range>
void add_ranges(std::vector<ShapeProfile>& profiles, std::map<std::string, Range> ShapeProfile::*list,
                const RangeFlag& flag, const std::string& argument,
                std::optional<Range> (*parse)(std::string_view)) {
  const auto [name, text] = split_at(argument, argument.rfind('='));
  std::vector<Range> ranges;
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = text.find('/', start);
    const std::optional<Range> range = parse(std::string_view(text).substr(start, end - start));
    if (!range || (name.empty() && std::is_same_v<Range, SizeRange>))
      throw UsageError(fmt::format("{}: cannot read '{}'; write {}", flag.name, argument, flag.forms));
    ranges.push_back(*range);
  }
  if (profiles.size() == 1) profiles.resize(ranges.size(), ShapeProfile(profiles.front()));
  if (ranges.size() != 1 && ranges.size() != profiles.size()) {
    throw UsageError(
        fmt::format("{}: '{}' has {} profiles, but another flag has {}; give each flag one "
                    "range, or one for every profile",
                    flag.name, argument, ranges.size(), profiles.size()));
  }
  for (std::size_t number = 0; number < profiles.size(); ++number) {
    if ((profiles[number].*list).emplace(name, ranges[number % ranges.size()]).second) continue;
    throw UsageError(fmt::format("{}: '{}' is for {}; for several profiles, put '/' between their ranges",
                                 flag.name, argument, flag.repeated));
  }
}

template <class Range>
auto only_size(const Range& range, std::size_t profiles) {
  if (profiles > 1 || range.min != range.max || range.opt != range.max)
    throw UsageError("for an engine, --shape gives one shape and --dim one size; ranges are for building");
  return range.opt;
}

void pick_dim(InputShapes& shapes, const std::vector<TensorInfo>& inputs, const std::string& name,
              std::int64_t size) {
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) {
    for (std::size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      const std::string& own = input.dim_names[axis];
      if (!own.empty() && std::ranges::count(names, own) == 0) names.push_back(own);
      if (composed(own) != composed(name)) continue;
      Shape& shape = shapes.try_emplace(input.name, input.shape.size(), -1).first->second;
      if (axis >= shape.size()) continue;  // the engine names a wrong rank
      if (shape[axis] != -1 && shape[axis] != size) {
        throw UsageError(
            fmt::format("--shape gives '{}' of input '{}' as {}, but --dim gives it as {}; keep one", name,
                        input.name, shape[axis], size));
      }
      shape[axis] = size;
    }
  }
  if (look_up(names, name)) return;
  fail(ErrorCode::InvalidArgument, "the engine's inputs have no dimension '{}'; {}", name,
       names.empty() ? "they name none, so use --shape" : suggest(name, names));
}

}  // namespace

std::optional<Shape> parse_shape(std::string_view text) {
  std::optional<Shape> shape = take_shape(text);
  skip_spaces(text);
  return text.empty() ? shape : std::nullopt;
}

std::vector<ShapeProfile> parse_profiles(const Options& options) {
  constexpr RangeFlag kShape{"--shape", "NAME=1x3x224x224, or three shapes as NAME=MIN:OPT:MAX",
                             "an input that already has a shape"};
  constexpr RangeFlag kDim{"--dim", "NAME=8, or three sizes as NAME=MIN:OPT:MAX",
                           "a dimension that already has a size"};
  std::vector<ShapeProfile> profiles(1);
  for (const std::string& argument : options.shapes)
    add_ranges(profiles, &ShapeProfile::shapes, kShape, argument, parse_range);
  for (const std::string& argument : options.dims)
    add_ranges(profiles, &ShapeProfile::dims, kDim, argument, parse_size_range);
  return profiles;
}

InputShapes pick_shapes(const Options& options, const std::vector<TensorInfo>& inputs) {
  const std::vector<ShapeProfile> profiles = parse_profiles(options);
  InputShapes shapes;
  for (const auto& [name, range] : profiles.front().shapes)
    shapes[inputs[find_tensor(inputs, name, "input")].name] = only_size(range, profiles.size());
  for (const auto& [name, range] : profiles.front().dims)
    pick_dim(shapes, inputs, name, only_size(range, profiles.size()));
  return shapes;
}

std::uint64_t parse_size(const std::string& text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  std::string unit;
  for (const unsigned char letter : std::string_view(end)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  const std::string prefixes[] = {"", "k", "m", "g", "t"};
  for (const std::string& prefix : prefixes) {
    const bool matches = unit == prefix || unit == prefix + "b" || (!prefix.empty() && unit == prefix + "ib");
    if (matches && error == std::errc() && number >= 0 && number < 0x1p63)
      return static_cast<std::uint64_t>(number);
    number *= 1024;
  }
  throw UsageError(fmt::format("'{}' is no size; write it as 64MiB, 1.5G or a number of bytes", text));
}

std::map<std::string, std::int64_t> parse_bounds(const std::vector<std::string>& arguments) {
  std::map<std::string, std::int64_t> bounds;
  for (const std::string& argument : arguments) {
    const auto [pattern, text] = split_at(argument, argument.rfind('='));
    const std::optional<Shape> number = parse_shape(text);
    if (pattern.empty() || !number || number->size() != 1)
      throw UsageError(fmt::format(
          "--bound: cannot read '{}'; write PATTERN=N with a number, as '/Range=2000'", argument));
    if (!bounds.emplace(pattern, number->front()).second)
      throw UsageError(fmt::format("--bound: '{}' is given twice; keep one", pattern));
  }
  return bounds;
}

std::map<std::string, std::string> parse_states(const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> states;
  for (const std::string& argument : arguments) {
    const auto [input, output] = split_at(argument, argument.find('='));
    if (input.empty() || output.empty() || std::ranges::count(argument, '=') != 1)
      throw UsageError(
          fmt::format("--state: cannot read '{}'; write IN=OUT, as 'past_key_values.*=present.*'", argument));
    if (!states.emplace(input, output).second)
      throw UsageError(fmt::format("--state: '{}' is given twice; keep one", input));
  }
  return states;
}

NamedFile parse_input(const std::string& argument) {
  // Both names and paths may hold '=', so the file that exists decides.
  if (exists(argument)) return {"", argument};
  for (auto at = argument.find('='); at != std::string::npos; at = argument.find('=', at + 1)) {
    if (exists(argument.substr(at + 1))) return split_at(argument, at);
  }
  return split_file_at(argument, argument.find('='));
}

NamedFile parse_output(const std::string& argument, const std::vector<TensorInfo>& outputs) {
  std::size_t equals_sign = argument.find('=');
  for (auto at = equals_sign; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (look_up(names_of(outputs), argument.substr(0, at))) equals_sign = at;
  }
  return split_file_at(argument, equals_sign);
}

std::size_t find_tensor(const std::vector<TensorInfo>& tensors, const std::string& name,
                        std::string_view role) {
  return find_name(names_of(tensors), name, role);
}

}  // namespace tare::cli
