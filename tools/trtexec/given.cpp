#include "given.h"

#include <algorithm>

#include "base/error.h"
#include "common/input_files.h"
#include "common/inputs.h"
#include "common/model.h"
#include "common/names.h"
#include "entries.h"

namespace tare::trtexec {
namespace {

std::vector<cli::NamedFile> files_of(CommandLine& line, const std::vector<std::string>& inputs) {
  std::vector<cli::NamedFile> files;
  std::vector<Entry> entries = parse_entries(line.all({"--loadInputs"}));
  for (const Entry& entry : entries) {
    if (entry.value.empty()) refuse(entry.flag, "'{}' has no file; write NAME:FILE", entry.name);
    // The file may know its inputs' names.
    if (entry.name.empty()) files.push_back({"", entry.value});
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.name.empty(); });
  const std::vector<const Entry*> chosen = entry_for_each(entries, inputs);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (chosen[index] != nullptr) files.push_back({inputs[index], chosen[index]->value});
  }
  return files;
}

}  // namespace

Given read_given(CommandLine& line, const std::vector<ModelTensor>& inputs, const Ranges& usual,
                 Console& console) {
  const InputShapes asked = read_run_shapes(line, inputs);
  const std::vector<std::string> names = cli::names_of(inputs);
  const auto list_inputs = [&] {
    std::vector<ModelTensor> sized = inputs;
    for (ModelTensor& input : sized) {
      if (asked.contains(input.name))
        input.shape = asked.at(input.name);
      else if (usual.contains(input.name) && (!input.shape || std::ranges::count(*input.shape, -1) > 1))
        input.shape = usual.at(input.name).opt;
    }
    return sized;
  };
  Given given{cli::read_input_files(files_of(line, names), list_inputs, console)};
  for (Tensor& tensor : given.tensors) {
    if (tensor.name.empty() && names.size() != 1)
      refuse("--loadInputs", "the model has {} inputs, so write NAME:FILE", names.size());
    tensor.name = names[cli::find_name(names, tensor.name, "input")];
  }
  given.shapes = cli::with_shapes_of(given.tensors, asked);
  return given;
}

std::vector<Tensor> all_inputs(Given given, const Engine& engine, Console& console) {
  if (!engine.info().states.empty())
    fail(ErrorCode::Unsupported,
         "the engine has states, which trtexec does not know; time it with `tare bench`");
  const std::vector<TensorInfo>& wanted = engine.info().inputs;
  std::vector<Tensor> inputs = cli::match_inputs(std::move(given.tensors), wanted, console);
  for (std::size_t index = 0; index < wanted.size(); ++index)
    console.note(fmt::format("Using {} values for input {}",
                             inputs[index].name.empty() ? "random" : "the file's", wanted[index].name));
  cli::add_random_inputs(inputs, engine, given.shapes);
  return inputs;
}

}  // namespace tare::trtexec
