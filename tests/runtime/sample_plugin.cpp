#include "runtime/sample_plugin.h"

#include <array>

#include "device/cuda/driver.h"

namespace tare::testing {
namespace {

using device::cuda::check;
using device::cuda::driver;

struct Code {
  Code() { ++live_plugin_states; }
  Code(const Code&) = delete;
  ~Code() {
    if (module != nullptr) driver().cuModuleUnload(module);
    --live_plugin_states;
  }

  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

TarePluginStatus create(const TarePluginNode* /*node*/, std::int32_t /*device*/, void** state) {
  const Bytes bytes = sample_image({.architecture = 80}).code.front().bytes;
  const std::string ptx(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  auto code = std::make_unique<Code>();
  check(driver().cuModuleLoadData(&code->module, ptx.c_str()), "load the plugin's code");
  check(driver().cuModuleGetFunction(&code->function, code->module, "add"), "find the plugin's kernel");
  *state = code.release();
  return nullptr;
}

TarePluginStatus enqueue(const TarePluginCall* call) {
  constexpr unsigned int kBlockThreads = 128;
  std::int64_t period = call->outputs[0]->shape[0] * call->outputs[0]->shape[1];
  auto count = static_cast<std::uint32_t>(period);
  void *sum = call->outputs[0]->data, *left = call->inputs[0]->data, *right = call->inputs[1]->data;
  std::array<void*, 5> arguments{&sum, &left, &right, &count, &period};
  const CUlaunchConfig config{.gridDimX = (count + kBlockThreads - 1) / kBlockThreads,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = kBlockThreads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .hStream = static_cast<CUstream>(call->stream)};
  check(driver().cuLaunchKernelEx(&config, static_cast<Code*>(call->state)->function, arguments.data(),
                                  nullptr),
        "launch the plugin's kernel");
  return nullptr;
}

std::unique_ptr<format::PluginTensorT> tensor(DataType type, std::vector<std::uint32_t> shape, int buffer) {
  auto record = std::make_unique<format::PluginTensorT>();
  record->type = static_cast<std::uint8_t>(type);
  record->shape = std::move(shape);
  record->buffer = buffer;
  return record;
}

}  // namespace

const TarePlugin kAddPlugin{.interface_version = TARE_PLUGIN_INTERFACE,
                            .domain = "test",
                            .name = "Add",
                            .version = 1,
                            .describe = [](TarePluginBuild*) { return "its engine is written by hand"; },
                            .enqueue = enqueue,
                            .create = create,
                            .destroy = [](void* state) { delete static_cast<Code*>(state); }};

format::Image sample_image_with_plugin(const SampleOptions& options) {
  format::Image image = sample_image(options);
  format::ProfileT& profile = *image.description.profiles[0];
  const format::StepT last = *profile.steps.back();
  const auto& arguments = last.work.AsLaunch()->arguments;
  const std::uint32_t y = arguments[0]->buffer, partial = arguments[1]->buffer, b = arguments[2]->buffer;
  const std::vector<std::uint32_t>& shape = profile.outputs[0]->shape;

  format::PluginCallT call;
  call.domain = "test";
  call.name = "Add";
  call.version = 1;
  for (const std::uint32_t input : {y, b}) call.inputs.push_back(tensor(DataType::Float32, shape, input));
  call.outputs.push_back(tensor(DataType::Float32, shape, partial));
  call.scratch = tensor(DataType::UInt8, {arguments[0]->value}, -1);  // a pointer's offset is 0
  format::StepT& step = *profile.steps.emplace_back(std::make_unique<format::StepT>());
  step.kernel = "plugin";
  step.nodes = {"custom"};
  step.work.Set(std::move(call));

  profile.steps.push_back(std::make_unique<format::StepT>(last));
  profile.steps.push_back(std::make_unique<format::StepT>(last));
  profile.steps.back()->work.AsLaunch()->arguments[1]->buffer = y;
  profile.buffers[partial]->last_step = profile.steps.size() - 1;
  return image;
}

SampleData sample_data_with_plugin(std::int64_t rows, int seed) {
  SampleData data(rows, seed);
  for (std::size_t i = 0; i < data.y.size(); ++i) data.y[i] = data.y[i] + data.b[i] + data.b[i] + data.b[i];
  return data;
}

}  // namespace tare::testing
