#include <algorithm>
#include <list>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "common/arguments.h"
#include "common/given_inputs.h"
#include "common/inputs.h"
#include "common/model.h"
#include "describe.h"
#include "tensor_io/elements.h"
#include "tensor_io/npy.h"

namespace tare::cli {
namespace {

struct OutputFile {
  OutputFile(std::size_t output, const std::string& path) : index(output), file(path) {}

  std::size_t index;
  AtomicFile file;
};

void require_every_input(const std::vector<Tensor>& inputs, const std::vector<TensorInfo>& wanted) {
  std::string missing;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!inputs[i].name.empty()) continue;
    missing += fmt::format("\n  --input '{}=FILE.npy'  ({})", wanted[i].name, type_and_shape(wanted[i]));
  }
  if (!missing.empty()) {
    fail(ErrorCode::InvalidArgument, "inputs are missing; add these, or use `tare bench` for random ones:{}",
         missing);
  }
}

std::list<OutputFile> open_outputs(const Options& options, const std::vector<TensorInfo>& outputs) {
  std::list<OutputFile> files;
  std::set<std::filesystem::path> paths;
  for (const std::string& argument : options.outputs) {
    const NamedFile named = parse_output(argument, outputs);
    check_spares_model(options, named.path);
    files.emplace_back(find_tensor(outputs, named.name, "output"), named.path);
    if (!paths.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(named.path))).second) {
      throw UsageError(fmt::format("two outputs go to {}; give each its own file", named.path));
    }
  }
  return files;
}

}  // namespace

void run_command(const Options& options, Console& console) {
  std::vector<Tensor> inputs = read_inputs(options, console);
  const Engine engine = open_model(options, inputs, console);
  inputs = match_inputs(std::move(inputs), inputs_and_states(engine.info()), console);
  require_every_input(inputs, engine.info().inputs);
  if (!is_onnx_path(options.model))
    with_shapes_of(inputs, pick_shapes(options, inputs_and_states(engine.info())));

  console.show_progress("running");
  Context context = engine.create_context_for(shapes_of(inputs));
  if (options.random_seed) context.set_seed(*options.random_seed);
  std::vector<Tensor> outputs = set_states_and_run(context, engine.info(), inputs);

  std::vector<TensorInfo> results = engine.info().outputs;
  const auto names_a_state = [&](const std::string& argument) {
    return std::ranges::any_of(engine.info().states, [&](const TensorInfo& state) {
      return argument.starts_with(state.name + "=");
    });
  };
  if (std::ranges::any_of(options.outputs, names_a_state)) {
    for (const TensorInfo& state : engine.info().states) {
      results.push_back(state);
      outputs.push_back(context.get_state(state.name));
    }
  }
  std::list<OutputFile> files = open_outputs(options, results);
  for (OutputFile& output : files) {
    Tensor& tensor = outputs[output.index];
    if (is_saved_as_float32(tensor.type)) {
      console.note(fmt::format("output '{}': saved as float32, since NumPy has no {}", tensor.name,
                               name_of(tensor.type)));
      tensor = convert(tensor, DataType::Float32);
    }
    write_npy(output.file, tensor);
  }
  // No file is replaced until all are written.
  for (OutputFile& output : files) output.file.commit();
  if (files.empty()) {
    for (const Tensor& output : outputs) console.print(describe(output));
  }
}

}  // namespace tare::cli
