#include "cuda_streams.h"

#include <cuda.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

namespace tare::python {
namespace {

void* find(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw Error(ErrorCode::OldDriver, std::string("the NVIDIA driver lacks ") + name + "; update it");
  return function;
}

// Each use looks its function up once. `name` is the exported one, with any version.
#define DRIVER(name)                                                            \
  ([] {                                                                         \
    static const auto found = reinterpret_cast<decltype(&::name)>(find(#name)); \
    return found;                                                               \
  }())

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char *cause = "an unknown failure", *name = "?";
  if (DRIVER(cuGetErrorString)(result, &cause) != CUDA_SUCCESS) cause = "an unknown failure";
  if (DRIVER(cuGetErrorName)(result, &name) != CUDA_SUCCESS) name = "?";
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::OutOfMemory : ErrorCode::DeviceFailure,
              std::string("cannot ") + action + ": " + cause + " (" + name + ")");
}

// Kept for the life of the process, as the runtime keeps it.
CUcontext primary_context(int device) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, CUcontext>;
  const std::lock_guard lock(mutex);
  if (!contexts.contains(device)) {
    CUdevice handle = 0;
    CUcontext context = nullptr;
    check(DRIVER(cuDeviceGet)(&handle, device), "find the GPU");
    check(DRIVER(cuDevicePrimaryCtxRetain)(&context, handle), "use the GPU's context");
    contexts[device] = context;
  }
  return contexts[device];
}

// Makes one driver call in the GPU's context, with the thread's capture mode relaxed.
template <class... Parameters, class... Arguments>
CUresult call_on(int device, CUresult (*function)(Parameters...), Arguments... arguments) {
  const auto exchange_mode = DRIVER(cuThreadExchangeStreamCaptureMode);
  const auto pop = DRIVER(cuCtxPopCurrent_v2);
  CUcontext context = primary_context(device);
  check(DRIVER(cuCtxPushCurrent_v2)(context), "use the GPU's context");
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool is_relaxed = exchange_mode(&mode) == CUDA_SUCCESS;
  const CUresult result = function(arguments...);
  if (is_relaxed) exchange_mode(&mode);
  pop(&context);
  return result;
}

void destroy(int device, CUevent event) noexcept try {
  call_on(device, DRIVER(cuEventDestroy_v2), event);
} catch (const std::exception&) {
  return;  // the driver has gone, and the event with it
}

}  // namespace

bool is_capturing(int device, Stream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(call_on(device, DRIVER(cuStreamIsCapturing), stream, &status), "use the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

StreamMark::StreamMark(int device, Stream stream) : device_(device) {
  check(call_on(device, DRIVER(cuEventCreate), &event_, CU_EVENT_DISABLE_TIMING), "create an event");
  try {
    check(call_on(device, DRIVER(cuEventRecord), event_, stream), "record an event");
  } catch (...) {
    destroy(device, event_);
    throw;
  }
}

StreamMark::~StreamMark() { destroy(device_, event_); }

bool StreamMark::is_reached() const {
  const CUresult result = call_on(device_, DRIVER(cuEventQuery), event_);
  if (result != CUDA_ERROR_NOT_READY) check(result, "finish an earlier run");
  return result == CUDA_SUCCESS;
}

void StreamMark::wait() const {
  check(call_on(device_, DRIVER(cuEventSynchronize), event_), "finish an earlier run");
}

void StreamMark::put_before(Stream stream) const {
  // A capture may not wait for work outside it.
  if (is_capturing(device_, stream)) return wait();
  check(call_on(device_, DRIVER(cuStreamWaitEvent), stream, event_, 0U), "order two streams");
}

}  // namespace tare::python
