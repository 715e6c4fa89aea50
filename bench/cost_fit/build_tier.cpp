// Builds an FP16 engine for this machine's GPU from the kernels of an older architecture, so that they can be
// timed.
#include <cstdio>

#include "base/file.h"
#include "builder/compile.h"
#include "device/cuda/gpu_query.h"
#include "onnx/import/import.h"
#include "targets/cuda/cuda_target.h"

int main(int count, char** words) try {
  using namespace tare;
  if (count != 4) {
    std::fputs(
        "usage: tare-build-tier ARCHITECTURE MODEL.onnx ENGINE, as: tare-build-tier 75 m.onnx m.tare\n",
        stderr);
    return 2;
  }
  const Architecture own = architecture_of(device::cuda::describe_gpu(0).architecture);
  const auto target =
      targets::cuda::make_target({.gpu = own.limited_to(architecture_of(std::stoi(words[1])))});
  const ir::Graph graph = onnx::import_model(snapshot_file(words[2]),
                                             {.external = std::make_shared<onnx::ExternalData>(words[2])});
  format::write_engine(builder::compile(graph, *target, {.precision = Precision::Fp16}), words[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tare-build-tier: %s\n", error.what());
  return 1;
}
