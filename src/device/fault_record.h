#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/fault.h"
#include "format/engine_generated.h"
#include "tare/runtime.h"

namespace tare::device {

// Where the steps of one context leave the checks that failed: a Fault for each check of each profile, in
// host memory. So the host sees a failure without a copy or a wait, even one in a graph that the application
// launched. One thread at a time, though steps may write to it meanwhile.
class FaultRecord {
 public:
  static std::size_t bytes_for(const format::Engine& engine);

  FaultRecord() = default;
  // `memory` has bytes_for(engine). The engine outlives this.
  FaultRecord(const format::Engine& engine, std::shared_ptr<void> memory);

  // The first Fault of a profile.
  std::byte* start_of(std::size_t profile) const;

  // As Context::tolerate().
  void tolerate(Tolerated faults, Logger logger);

  // Logs new faults that are tolerated, and returns whether there are others.
  bool has_failed();
  // Throws InvalidArgument for the first of those, and clears them all. No step should be running.
  void raise(std::string_view remedy = "check the inputs");

 private:
  struct Entry {
    const format::CheckRecord* check;
    bool is_logged = false;
  };

  bool is_set(std::size_t number) const;
  bool is_tolerated(std::size_t number) const;
  std::string text_of(std::size_t number) const;

  std::shared_ptr<void> memory_;
  std::span<Fault> faults_;
  std::vector<Entry> entries_;       // one for each Fault
  std::vector<std::size_t> starts_;  // by profile
  Tolerated tolerated_ = Tolerated::None;
  Logger logger_;
};

}  // namespace tare::device
