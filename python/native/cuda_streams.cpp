#include "cuda_streams.h"

#include <map>
#include <mutex>

namespace tare::python {
namespace {

using device::cuda::check, device::cuda::driver, device::cuda::Gpu, device::cuda::UsingGpu;

// Kept for the life of the process, as the runtime keeps its context.
const Gpu& gpu_of(int number) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu>;
  const std::lock_guard lock(mutex);
  return gpus.try_emplace(number, number).first->second;
}

}  // namespace

bool is_capturing(int device, Stream stream) {
  const UsingGpu scope(gpu_of(device));
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), "use the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

StreamMark::StreamMark(int device, Stream stream) : event_(gpu_of(device)), gpu_(gpu_of(device)) {
  const UsingGpu scope(gpu_);
  check(driver().cuEventCreate(event_.out(), CU_EVENT_DISABLE_TIMING), "create an event");
  check(driver().cuEventRecord(event_.get(), stream), "record an event");
}

bool StreamMark::is_reached() const {
  const UsingGpu scope(gpu_);
  const CUresult result = driver().cuEventQuery(event_.get());
  if (result != CUDA_ERROR_NOT_READY) check(result, "finish an earlier run");
  return result == CUDA_SUCCESS;
}

void StreamMark::wait() const {
  const UsingGpu scope(gpu_);
  check(driver().cuEventSynchronize(event_.get()), "finish an earlier run");
}

void StreamMark::put_before(Stream stream) const {
  // A capture may not wait for work outside it.
  if (is_capturing(gpu_.number(), stream)) return wait();
  const UsingGpu scope(gpu_);
  check(driver().cuStreamWaitEvent(stream, event_.get(), 0), "order two streams");
}

}  // namespace tare::python
