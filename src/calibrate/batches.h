#pragma once

#include <deque>

#include "ir/core/graph.h"
#include "tare/calibrate.h"

namespace tare::calibrator {

// The inputs of one run, in the order and the types of its profile's graph.
struct Batch {
  std::string name;  // of its first sample
  std::size_t profile = 0;
  std::vector<Tensor> inputs;
};

// Checks samples, and cuts or joins them along their first axis into batches that the model takes. Its
// arguments outlive it.
class Batches {
 public:
  Batches(const std::vector<ir::Graph>& profiles, const SampleSource& source)
      : profiles_(profiles), source_(source) {}

  std::optional<Batch> next();
  std::int64_t examples() const { return examples_; }

 private:
  std::vector<Tensor> match(Sample sample) const;
  std::optional<std::size_t> profile_for(const std::vector<Tensor>& inputs) const;
  std::int64_t rows_for(const std::vector<Tensor>& inputs) const;
  void add(Sample sample);
  void cut(bool takes_the_rest);

  const std::vector<ir::Graph>& profiles_;
  const SampleSource& source_;
  bool has_ended_ = false;
  std::int64_t examples_ = 0;
  Sample waiting_;  // examples that do not fill a batch yet
  std::deque<Batch> ready_;
};

}  // namespace tare::calibrator
