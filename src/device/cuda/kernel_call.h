#pragma once

#include <vector>

#include "device/cuda/gpu.h"
#include "device/device.h"

namespace tare::device::cuda {

// Whether a launch's grid is not empty.
bool has_work(const format::Step& step, std::span<const std::int64_t> exprs);

// A launch record with its sizes and addresses filled in. The driver copies the arguments, so one of these
// serves every step in turn. A context must be current.
class KernelCall {
 public:
  // Sizes it for every step of `profile`, so that set() allocates nothing.
  KernelCall(const Gpu& gpu, const format::Profile& profile);

  void set(CUfunction function, const format::Launch& launch, const Frame& frame);

  const CUDA_KERNEL_NODE_PARAMS& parameters() const { return parameters_; }
  bool starts_early() const { return starts_early_; }
  bool has_clusters() const { return cluster_ > 1; }
  CUlaunchAttribute cluster_attribute() const;

  // `follows_step` says that the work before it in the stream is a kernel of the same run.
  void launch(CUstream stream, bool follows_step) const;

 private:
  union alignas(128) Value {
    CUtensorMap map;
    void* pointer;
    std::int64_t int64;
    std::int32_t int32;
  };

  std::vector<Value> values_;
  std::vector<void*> addresses_;
  CUDA_KERNEL_NODE_PARAMS parameters_{};
  unsigned int multiprocessors_, cluster_ = 1;
  bool can_start_early_, starts_early_ = false;
};

}  // namespace tare::device::cuda
