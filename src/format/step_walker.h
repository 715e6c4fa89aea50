#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "format/engine_generated.h"

namespace tare::format {

// Whether the step is one that StepWalker does by itself.
bool is_control_step(const Step& step);
// Without any, each step runs once, in order.
bool has_control_steps(const Profile& profile);

// The step after this one and, for a Repeat, after those that it repeats.
std::uint32_t step_after(const Profile& profile, std::uint32_t step);

// Follows a validated profile's control steps through one run, on any device.
class StepWalker {
 public:
  struct Actions {
    // Does a step's work, under exprs().
    std::function<void(std::uint32_t step)> run;
    // Waits for the work so far, and gives the Int64 at the start of a buffer.
    std::function<std::int64_t(std::uint32_t buffer)> read;
  };

  explicit StepWalker(const Profile& profile);

  // Starts a run, with the exprs that the input shapes give.
  void start(std::span<const std::int64_t> exprs);
  // Steps [first, end), which split no Repeat. An error names its step.
  void walk(std::uint32_t first, std::uint32_t end, const Actions& actions);

  std::span<const std::int64_t> exprs() const { return exprs_; }
  std::int64_t symbol(std::uint32_t number) const { return symbols_[number]; }

 private:
  void read_size(const Step& step, const Actions& actions);
  void repeat(std::uint32_t step, const Actions& actions);
  void set_symbol(std::uint32_t number, std::int64_t value);

  const Profile& profile_;
  std::vector<std::int64_t> symbols_, exprs_;
};

}  // namespace tare::format
