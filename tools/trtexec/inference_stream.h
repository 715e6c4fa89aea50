#pragma once

#include <chrono>
#include <deque>
#include <string>
#include <vector>

#include "tare/queue.h"
#include "tare/runtime.h"

namespace tare::trtexec {

// In milliseconds since the Origin.
struct Span {
  double start = 0, end = 0;

  double ms() const { return end - start; }
};

// One inference. `enqueue` is on the host's clock, and the rest on the device's.
struct Query {
  Span enqueue, h2d, compute, d2h;

  double latency_ms() const { return h2d.ms() + compute.ms() + d2h.ms(); }
};

// One moment on both clocks.
struct Origin {
  explicit Origin(int device);
  double host_ms() const;

  Event event;
  std::chrono::steady_clock::time_point time;
};

enum class Transfers {
  Overlapped,  // with the run before and the run after
  Serial,
  None,
};

// One stream of inferences: a context, its buffers, and a queue each for copying in, running and copying out.
// One thread at a time.
class InferenceStream {
 public:
  // `inputs` are in the engine's order. It runs once, untimed.
  InferenceStream(const Engine& engine, Context context, const std::vector<Tensor>& inputs, int device,
                  Transfers transfers);

  // Starts a query, after waiting for an earlier one if as many are under way as may be.
  void submit(const Origin& origin);
  // Waits for all queries, and returns those since the last call.
  std::vector<Query> finish(const Origin& origin);
  // Of the last query.
  std::vector<Tensor> outputs();
  Context& context() { return context_; }

 private:
  struct Buffer {
    TensorInfo info;
    DeviceMemory host, device;
  };

  struct Slot {
    explicit Slot(int device);

    Event h2d_start, h2d_end, compute_start, compute_end, d2h_start, d2h_end;
    Span enqueue;
    bool is_busy = false;
  };

  void copy_inputs();
  void copy_outputs();
  void collect(Slot& slot, const Origin& origin);

  Transfers transfers_;
  std::vector<Buffer> inputs_, outputs_;
  std::deque<Slot> slots_;
  std::size_t submitted_ = 0;
  std::vector<Query> queries_;
  // Last, so that they wait for their work before any memory is released.
  Context context_;
  Queue in_, compute_, out_;
};

}  // namespace tare::trtexec
