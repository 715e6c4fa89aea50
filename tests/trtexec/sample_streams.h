#pragma once

#include "runtime/sample_engine.h"
#include "trtexec/timing.h"

namespace tare::testing {

inline trtexec::InferenceStream sample_stream(const Engine& engine, const SampleData& data,
                                              trtexec::Transfers transfers) {
  const auto tensor = [&](const char* name, const std::vector<float>& values) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    return Tensor{name, DataType::Float32, {data.rows, 4}, {bytes.begin(), bytes.end()}};
  };
  return {engine, engine.create_context(), {tensor("x", data.x), tensor("bias", data.b)}, 0, transfers};
}

inline trtexec::TimingOptions exactly(int iterations, bool has_threads = false) {
  return {
      .iterations = iterations, .warm_up_ms = 0, .duration_ms = 0, .has_thread_for_each_stream = has_threads};
}

}  // namespace tare::testing
