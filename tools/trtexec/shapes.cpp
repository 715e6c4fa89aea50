#include "shapes.h"

#include <algorithm>

#include "base/text.h"
#include "common/arguments.h"
#include "common/names.h"
#include "entries.h"

namespace tare::trtexec {
namespace {

InputShapes shapes_from(std::span<const Argument> arguments, const std::vector<ModelTensor>& inputs) {
  const std::vector<Entry> entries = parse_entries(arguments);
  const std::vector<const Entry*> chosen = entry_for_each(entries, cli::names_of(inputs));
  InputShapes shapes;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Entry* entry = chosen[index];
    if (entry == nullptr) continue;
    const std::optional<Shape> shape = entry->value.empty() ? Shape{} : cli::parse_shape(entry->value);
    if (!shape)
      refuse(entry->flag, "'{}' is no shape; write NAME:1x3x224x224, with a number for each size",
             entry->value);
    shapes[inputs[index].name] = *shape;
  }
  return shapes;
}

// The flags that follow one --profile, by name.
using ProfileFlags = std::map<std::string_view, std::vector<Argument>>;

Ranges ranges_from(ProfileFlags flags, const std::vector<ModelTensor>& inputs) {
  const InputShapes min = shapes_from(flags["--minShapes"], inputs),
                    opt = shapes_from(flags["--optShapes"], inputs),
                    max = shapes_from(flags["--maxShapes"], inputs);
  Ranges ranges;
  for (const ModelTensor& input : inputs) {
    const auto first_of = [&](std::initializer_list<const InputShapes*> sources) -> std::optional<Shape> {
      for (const InputShapes* source : sources) {
        if (source->contains(input.name)) return source->at(input.name);
      }
      return std::nullopt;
    };
    if (const auto usual = first_of({&opt, &max, &min}))
      ranges[input.name] = {first_of({&min}).value_or(*usual), *usual, first_of({&max}).value_or(*usual)};
  }
  return ranges;
}

std::string dim_name(const ModelTensor& input, std::size_t axis) {
  return axis < input.dim_names.size() ? input.dim_names[axis] : "";
}

std::map<std::string, SizeRange> named_sizes(const Ranges& ranges, const std::vector<ModelTensor>& inputs) {
  std::map<std::string, SizeRange> sizes;
  for (const ModelTensor& input : inputs) {
    if (!ranges.contains(input.name)) continue;
    const auto& [min, opt, max] = ranges.at(input.name);
    for (std::size_t axis = 0; axis < std::min({min.size(), opt.size(), max.size()}); ++axis)
      sizes[dim_name(input, axis)] = {min[axis], opt[axis], max[axis]};
  }
  sizes.erase("");
  return sizes;
}

}  // namespace

InputShapes read_run_shapes(CommandLine& line, const std::vector<ModelTensor>& inputs) {
  return shapes_from(line.all({"--shapes"}), inputs);
}

std::vector<Ranges> read_profiles(CommandLine& line, const std::vector<ModelTensor>& inputs) {
  constexpr int kLastProfile = 255;
  std::map<int, ProfileFlags> numbered;
  std::optional<int> current;
  if (!line.has("--profile")) numbered[*(current = 0)];
  for (const Argument& argument : line.all({"--profile", "--minShapes", "--optShapes", "--maxShapes"})) {
    if (argument.flag == "--profile") {
      current = parse_integer(argument.flag, argument.value, 0, kLastProfile);
      if (!numbered.try_emplace(*current).second)
        refuse(argument.flag, "{} is given twice; number them from 0", *current);
    } else {
      if (!current) refuse(argument.flag, "put it after the --profile that it is for");
      numbered[*current][argument.flag].push_back(argument);
    }
  }
  std::vector<Ranges> profiles;
  for (const auto& [number, flags] : numbered) {
    if (number != profiles.size() || (flags.empty() && line.has("--profile")))
      refuse("--profile", "profile {} has no shapes; number them from 0, and put each one's shapes after it",
             profiles.size());
    profiles.push_back(ranges_from(flags, inputs));
  }
  return profiles;
}

std::set<std::string> find_shape_tensors(std::vector<ModelTensor>& inputs,
                                         const std::vector<Ranges>& profiles, const InputShapes& run) {
  std::set<std::string> names;
  for (ModelTensor& input : inputs) {
    const bool is_list = input.shape && input.shape->size() <= 1 &&
                         (input.type == DataType::Int64 || input.type == DataType::Int32);
    const std::int64_t length = !is_list ? -1 : input.shape->empty() ? 1 : input.shape->front();
    const auto gives_values = [&](const Shape& given) {
      return std::ssize(given) == length && given != *input.shape;
    };
    const auto has_values = [&](const Ranges& ranges) {
      return ranges.contains(input.name) &&
             (gives_values(ranges.at(input.name).min) || gives_values(ranges.at(input.name).max));
    };
    if (!std::ranges::any_of(profiles, has_values) &&
        !(run.contains(input.name) && gives_values(run.at(input.name))))
      continue;
    names.insert(input.name);
    input.shape = Shape(length, -1);
    input.dim_names.clear();
  }
  return names;
}

Ranges completed(Ranges ranges, const std::vector<ModelTensor>& inputs, const InputShapes& run,
                 Console& console) {
  const std::map<std::string, SizeRange> ranged = named_sizes(ranges, inputs);
  for (const ModelTensor& input : inputs) {
    if (ranges.contains(input.name) || !run.contains(input.name)) continue;
    ShapeRange& range = ranges[input.name] = ShapeRange::fixed(run.at(input.name));
    // A dimension that another input has a range for must have the same one.
    for (std::size_t axis = 0; axis < range.opt.size(); ++axis) {
      const auto shared = ranged.find(dim_name(input, axis));
      if (shared == ranged.end()) continue;
      range.min[axis] = shared->second.min;
      range.opt[axis] = shared->second.opt;
      range.max[axis] = shared->second.max;
    }
  }
  const std::map<std::string, SizeRange> named = named_sizes(ranges, inputs);
  for (const ModelTensor& input : inputs) {
    if (ranges.contains(input.name)) continue;
    if (!input.shape)
      refuse("--shapes", "the model does not say the rank of input '{0}'; add --shapes='{0}':SHAPE",
             input.name);
    if (std::ranges::count(*input.shape, -1) == 0) continue;
    ShapeRange& range = ranges[input.name];
    bool is_guessed = false;
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      SizeRange size = SizeRange::fixed((*input.shape)[axis]);
      if (size.opt == -1) {
        const auto shared = named.find(dim_name(input, axis));
        is_guessed |= shared == named.end();
        size = shared == named.end() ? SizeRange::fixed(1) : shared->second;
      }
      range.min.push_back(size.min);
      range.opt.push_back(size.opt);
      range.max.push_back(size.max);
    }
    if (is_guessed) {
      console.log(LogLevel::Warning,
                  fmt::format("input '{}' has open sizes and no --shapes, so it is built as {}", input.name,
                              shape_text(range.opt)));
    }
  }
  return ranges;
}

}  // namespace tare::trtexec
