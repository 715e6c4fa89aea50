#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/record.h"
#include "tare/types.h"
#include "targets/cuda/jit/kernel_cache.h"

// What the tuner asks of its worker, and the answers. A request is a Request and then its details. A reply is
// a Status and then, if that is no failure, the answer.
namespace tare::tuner {

constexpr int kWorkerSocket = 3;  // the descriptor

enum class Request {
  Version,  // gives a string. It stays first, so that any two releases can tell that they differ
  Compile,  // a CompileJob gives a Cubin
  OpenGpu,  // gives GpuFacts
  Run,      // a Trial gives an Outcome
};

struct Status {
  int code = 0;  // an ErrorCode, or 0
  std::string message;
};
void fields(auto& record, Status& self) { record(self.code, self.message); }

struct CompileJob {
  std::string source;
  int architecture = 0;
  bool is_portable = false;
  int driver = 0;
};
void fields(auto& record, CompileJob& self) {
  record(self.source, self.architecture, self.is_portable, self.driver);
}

struct GpuFacts {
  std::string name;
  std::uint64_t free_bytes = 0, l2_bytes = 0;
};
void fields(auto& record, GpuFacts& self) { record(self.name, self.free_bytes, self.l2_bytes); }

// The worker makes up the contents of those that are read.
struct TrialTensor {
  DataType type{};
  std::uint64_t bytes = 0;
  bool is_read = false, is_result = false;

  bool operator==(const TrialTensor&) const = default;
};
void fields(auto& record, TrialTensor& self) { record(self.type, self.bytes, self.is_read, self.is_result); }

// One of Trial::tensors, or else an offset into the trial's own block.
struct Place {
  int tensor = -1;
  std::uint64_t offset = 0;
};
void fields(auto& record, Place& self) { record(self.tensor, self.offset); }

// The profiles of a trial's engine.
enum TrialProfile { kOnce, kEvictOnly, kEvictAndRepeat };

enum class Check { None, Remember, Compare };

// One kernel on one layer.
struct Trial {
  Bytes description, code;
  std::vector<std::int64_t> exprs;
  std::vector<Place> buffers;
  std::vector<TrialTensor> tensors;
  // The block starts with copies of the weights, end to end. Scratch memory follows.
  Bytes weights;
  std::uint64_t weight_copies = 1, block_bytes = 0;
  Check check = Check::None;
  double tolerance = 0;
  int repeats = 0;  // in kEvictAndRepeat. With none, a single run is timed, roughly
};
void fields(auto& record, Trial& self) {
  record(self.description, self.code, self.exprs, self.buffers, self.tensors, self.weights,
         self.weight_copies, self.block_bytes, self.check, self.tolerance, self.repeats);
}

struct Outcome {
  std::string mistake;  // empty if the results are right
  double microseconds = 0;
};
void fields(auto& record, Outcome& self) { record(self.mistake, self.microseconds); }

// Before and after each tensor, to show a stray write.
constexpr std::uint64_t kGuardBytes = 1024;

}  // namespace tare::tuner
