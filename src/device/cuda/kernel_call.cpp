#include "device/cuda/kernel_call.h"

#include <algorithm>
#include <array>

#include "device/cuda/tensor_map.h"
#include "format/exprs.h"
#include "format/fields.h"

namespace tare::device::cuda {

using format::ArgumentKind;
using format::items;

bool has_work(const format::Step& step, std::span<const std::int64_t> exprs) {
  const auto& grid = *step.work_as_Launch()->grid();
  return !format::is_left_out(step, exprs) &&
         std::all_of(grid.begin(), grid.end(), [&](auto size) { return exprs[size] > 0; });
}

KernelCall::KernelCall(const Gpu& gpu, const format::Profile& profile)
    : multiprocessors_(gpu.architecture().multiprocessors),
      can_start_early_(gpu.architecture().has_dependent_launch() &&
                       driver().cuGraphAddDependencies_v2 != nullptr) {
  std::size_t most = 0;
  for (const format::Step* step : items(profile.steps())) {
    if (const format::Launch* launch = step->work_as_Launch())
      most = std::max<std::size_t>(most, items(launch->arguments()).size());
  }
  values_.resize(most);
  for (Value& value : values_) addresses_.push_back(&value);
}

void KernelCall::set(CUfunction function, const format::Launch& launch, const Frame& frame) {
  Value* value = values_.data();
  for (const format::Argument* argument : items(launch.arguments())) {
    const std::int64_t number = frame.exprs[argument->value()];
    switch (argument->kind()) {
      case ArgumentKind::Int32: value->int32 = static_cast<std::int32_t>(number); break;
      case ArgumentKind::Int64: value->int64 = number; break;
      case ArgumentKind::Pointer: value->pointer = frame.buffers[argument->buffer()] + number; break;
      case ArgumentKind::TensorMap:
        encode_tensor_map(value->map, *argument->map(), frame.buffers[argument->buffer()] + number,
                          frame.exprs);
        break;
    }
    ++value;
  }
  parameters_.func = function;
  parameters_.gridDimX = frame.exprs[launch.grid()->Get(0)];
  parameters_.gridDimY = frame.exprs[launch.grid()->Get(1)];
  parameters_.gridDimZ = frame.exprs[launch.grid()->Get(2)];
  parameters_.blockDimX = launch.threads();
  parameters_.blockDimY = parameters_.blockDimZ = 1;
  parameters_.sharedMemBytes = launch.shared_bytes();
  parameters_.kernelParams = addresses_.data();
  cluster_ = launch.cluster();
  if (const unsigned int wave = multiprocessors_ * launch.persistent_occupancy(); wave > 0)
    parameters_.gridDimX = std::min(parameters_.gridDimX, std::max(wave / cluster_, 1U) * cluster_);
  starts_early_ = can_start_early_ && launch.starts_early();
}

CUlaunchAttribute KernelCall::cluster_attribute() const {
  CUlaunchAttribute attribute{};
  attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attribute.value.clusterDim = {cluster_, 1, 1};
  return attribute;
}

void KernelCall::launch(CUstream stream, bool follows_step) const {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned int count = 0;
  if (has_clusters()) attributes[count++] = cluster_attribute();
  if (starts_early_ && follows_step) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{.gridDimX = parameters_.gridDimX,
                              .gridDimY = parameters_.gridDimY,
                              .gridDimZ = parameters_.gridDimZ,
                              .blockDimX = parameters_.blockDimX,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = parameters_.sharedMemBytes,
                              .hStream = stream,
                              .attrs = attributes.data(),
                              .numAttrs = count};
  check(driver().cuLaunchKernelEx(&config, parameters_.func, parameters_.kernelParams, nullptr), "launch it");
}

}  // namespace tare::device::cuda
