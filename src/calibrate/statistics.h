#pragma once

#include "calibrate/batches.h"
#include "calibrate/histogram.h"
#include "tare/runtime.h"

namespace tare::calibrator {

// What the samples show of a model's tensors, by their names.
class Statistics {
 public:
  struct Entry {
    float peak = 0;  // the largest finite magnitude
    // For what may become 8-bit integers.
    std::optional<Histogram> histogram;
    bool is_unsigned = false;
  };

  // The graphs outlive it.
  Statistics(const std::vector<ir::Graph>& profiles, bool has_histograms, LoadOptions load)
      : profiles_(profiles), has_histograms_(has_histograms), load_(std::move(load)) {}

  void add(const Batch& batch);
  const std::map<std::string, Entry>& tensors() const { return tensors_; }

 private:
  // An engine whose outputs are peaks, and whole tensors where there is a histogram.
  struct Observer {
    Context context;
    std::vector<Entry*> peaks, wholes;
  };
  Observer make_observer(ir::Graph graph);

  const std::vector<ir::Graph>& profiles_;
  bool has_histograms_;
  LoadOptions load_;
  std::map<std::string, Entry> tensors_;
  std::map<std::size_t, Observer> observers_;  // by profile
};

}  // namespace tare::calibrator
