#include "common/given_inputs.h"

#include <algorithm>

#include "common/input_files.h"
#include "common/inputs.h"
#include "common/model.h"
#include "common/names.h"

namespace tare::cli {
namespace {

std::vector<ModelTensor> declared_inputs(const Options& options) {
  if (is_onnx_path(options.model) || !options.engine.empty())
    return inspect_model(options.model, plugins_of(options)).inputs;
  return as_model_tensors(inputs_and_states(inspect(options.model)));
}

// Leaves a name that matches none, for the builder to refuse.
template <class Range>
void respell(std::map<std::string, Range>& ranges, const std::vector<std::string>& names) {
  for (const auto& [name, range] : std::map(ranges)) {
    const auto index = look_up(names, name);
    if (!index || names[*index] == name) continue;
    if (!ranges.emplace(names[*index], range).second)
      throw UsageError("'" + name + "' is given twice; keep one");
    ranges.erase(name);
  }
}

void respell(ShapeProfile& profile, const std::vector<ModelTensor>& inputs) {
  std::vector<std::string> dim_names;
  for (const ModelTensor& input : inputs)
    dim_names.insert(dim_names.end(), input.dim_names.begin(), input.dim_names.end());
  respell(profile.shapes, names_of(inputs));
  respell(profile.dims, dim_names);
}

// Fills in each open size to which the profile gives one value.
void narrow(ModelTensor& input, const ShapeProfile& profile, bool is_only_input) {
  auto given = profile.shapes.find(input.name);
  if (given == profile.shapes.end() && is_only_input) given = profile.shapes.find("");
  const ShapeRange range = given != profile.shapes.end() ? given->second : ShapeRange{};
  if (!input.shape && given != profile.shapes.end()) input.shape.emplace(range.opt.size(), -1);
  for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    std::int64_t& size = (*input.shape)[axis];
    if (size != -1) continue;
    const auto dim =
        axis < input.dim_names.size() ? profile.dims.find(input.dim_names[axis]) : profile.dims.end();
    if (dim != profile.dims.end() && dim->second.min == dim->second.max) size = dim->second.min;
    if (axis < std::min(range.min.size(), range.max.size()) && range.min[axis] == range.max[axis])
      size = range.min[axis];
  }
}

std::vector<ModelTensor> sized_inputs(const Options& options) {
  std::vector<ModelTensor> inputs = declared_inputs(options);
  std::vector<ShapeProfile> profiles = parse_profiles(options);
  if (profiles.size() > 1) return inputs;
  respell(profiles.front(), inputs);
  for (ModelTensor& input : inputs) narrow(input, profiles.front(), inputs.size() == 1);
  return inputs;
}

std::vector<NamedFile> files_of(const std::vector<std::string>& arguments) {
  std::vector<NamedFile> files(arguments.size());
  std::ranges::transform(arguments, files.begin(), parse_input);
  return files;
}

}  // namespace

std::vector<Tensor> read_inputs(const Options& options, Console& console) {
  const auto list_inputs = [&] {
    std::vector<ModelTensor> inputs = sized_inputs(options);
    Console quiet(LogLevel::Error);  // the build reads them again, with their notes
    for (const Tensor& constant : read_constants(options, quiet))
      std::erase_if(inputs, [&](const ModelTensor& input) { return input.name == constant.name; });
    return inputs;
  };
  return read_input_files(files_of(options.inputs), list_inputs, console);
}

std::vector<Tensor> read_constants(const Options& options, Console& console) {
  return read_input_files(
      files_of(options.constants), [&] { return sized_inputs(options); }, console);
}

std::vector<ShapeProfile> profiles_for_model(const Options& options) {
  std::vector<ShapeProfile> profiles = parse_profiles(options);
  if (std::ranges::none_of(options.shapes, has_accents) && std::ranges::none_of(options.dims, has_accents))
    return profiles;
  const std::vector<ModelTensor> inputs = declared_inputs(options);
  for (ShapeProfile& profile : profiles) respell(profile, inputs);
  return profiles;
}

}  // namespace tare::cli
