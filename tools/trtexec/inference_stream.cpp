#include "inference_stream.h"

#include <algorithm>
#include <utility>

#include "tensor_io/elements.h"

namespace tare::trtexec {

Origin::Origin(int device) : event(device) {
  Queue(device).record(event);  // the queue waits as it goes
  time = std::chrono::steady_clock::now();
}

double Origin::host_ms() const {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - time).count();
}

InferenceStream::Slot::Slot(int device)
    : h2d_start(device),
      h2d_end(device),
      compute_start(device),
      compute_end(device),
      d2h_start(device),
      d2h_end(device) {}

InferenceStream::InferenceStream(const Engine& engine, Context context, const std::vector<Tensor>& inputs,
                                 int device, Transfers transfers)
    : transfers_(transfers), context_(std::move(context)), in_(device), compute_(device), out_(device) {
  for (const Tensor& input : inputs) context_.set_shape(input.name, input.shape);
  const auto make_buffer = [&](const TensorInfo& info) {
    const std::size_t bytes = cli::bytes_of(info.type, context_.shape(info.name));
    // An input that is also an output has one binding.
    const auto twin =
        std::ranges::find(inputs_, info.name, [](const Buffer& input) { return input.info.name; });
    Buffer buffer{info, allocate_pinned(bytes, device),
                  twin != inputs_.end() ? twin->device : engine.allocate(bytes)};
    context_.bind(info.name, buffer.device.data(), bytes);
    return buffer;
  };
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs_.push_back(make_buffer(engine.info().inputs[index]));
    std::ranges::copy(inputs[index].data, static_cast<std::byte*>(inputs_.back().host.data()));
  }
  for (const TensorInfo& output : engine.info().outputs) outputs_.push_back(make_buffer(output));
  // With a second query queued, the device never waits for the host.
  slots_.emplace_back(device);
  if (transfers != Transfers::Serial) slots_.emplace_back(device);

  copy_inputs();
  in_.synchronize();
  context_.enqueue(compute_.stream());
  context_.synchronize();
}

void InferenceStream::copy_inputs() {
  for (const Buffer& input : inputs_)
    in_.copy_to_device(input.device.data(), input.host.data(), input.host.size());
}

void InferenceStream::copy_outputs() {
  for (const auto& [info, host, device] : outputs_) {
    out_.copy_to_host(
        host.data(), device.data(),
        info.depends_on_data ? cli::bytes_of(info.type, context_.result_shape(info.name)) : host.size());
  }
}

// Overlapping queries share their buffers. That is safe because each copies in the same bytes, and only the
// outputs of the last are read.
void InferenceStream::submit(const Origin& origin) {
  Slot& slot = slots_[submitted_++ % slots_.size()];
  collect(slot, origin);
  if (transfers_ != Transfers::None) {
    in_.record(slot.h2d_start);
    copy_inputs();
    in_.record(slot.h2d_end);
    compute_.wait_for(slot.h2d_end);
  }
  compute_.record(slot.compute_start);
  slot.enqueue.start = origin.host_ms();
  context_.enqueue(compute_.stream());
  slot.enqueue.end = origin.host_ms();
  compute_.record(slot.compute_end);
  if (transfers_ != Transfers::None) {
    out_.wait_for(slot.compute_end);
    out_.record(slot.d2h_start);
    copy_outputs();
    out_.record(slot.d2h_end);
  }
  slot.is_busy = true;
}

void InferenceStream::collect(Slot& slot, const Origin& origin) {
  if (!std::exchange(slot.is_busy, false)) return;
  // The GPU's times are floats, so a long one would round a short span.
  const double base = slot.compute_start.ms_since(origin.event);
  const auto after = [&](const Event& event) { return base + event.ms_since(slot.compute_start); };
  const auto before = [&](const Event& event) { return base - slot.compute_start.ms_since(event); };
  Query query{.enqueue = slot.enqueue, .compute = {base, after(slot.compute_end)}};
  if (transfers_ == Transfers::None) {
    query.h2d = {base, base};
    query.d2h = {query.compute.end, query.compute.end};
  } else {
    query.h2d = {before(slot.h2d_start), before(slot.h2d_end)};
    query.d2h = {after(slot.d2h_start), after(slot.d2h_end)};
  }
  queries_.push_back(query);
}

std::vector<Query> InferenceStream::finish(const Origin& origin) {
  for (std::size_t age = 0; age < slots_.size(); ++age)
    collect(slots_[(submitted_ + age) % slots_.size()], origin);
  context_.synchronize();
  return std::exchange(queries_, {});
}

std::vector<Tensor> InferenceStream::outputs() {
  context_.synchronize();
  copy_outputs();
  out_.synchronize();
  std::vector<Tensor> tensors;
  for (const auto& [info, host, device] : outputs_) {
    const Shape shape = context_.result_shape(info.name);
    const auto* values = static_cast<const std::byte*>(host.data());
    tensors.push_back({info.name, info.type, shape, {values, values + cli::bytes_of(info.type, shape)}});
  }
  return tensors;
}

}  // namespace tare::trtexec
