#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "tare/timing_cache.h"

namespace tare {

// What the tuner found for one layer. Only `tactic` bears on an engine.
struct TunedLayer {
  std::string tactic;
  double microseconds = 0;
  std::string untuned_tactic;
  std::optional<double> untuned_microseconds;  // absent if that tactic failed
  std::string gpu;
};

// Thread-safe.
struct TimingCache::State {
  struct Entry {
    std::string tactic;
    std::string json;  // all its fields, so that those of a later release survive
    // The tactic that no longer exists, and for which the layer was tuned again.
    std::optional<std::string> replaces;
    // The tactic is one of those for the portable architecture's multiprocessors and shared memory.
    bool is_for_any_card = false;
  };
  using Entries = std::map<std::string, Entry>;  // by layer

  Entries entries() const;
  std::optional<Entry> find(const std::string& layer) const;
  void record(const std::string& layer, const TunedLayer& tuned, std::optional<std::string> replaces);
  // The first entry for a layer stays, since an engine may have been built from it, unless the other
  // replaces it. Returns whether anything changed.
  bool add(const Entries& others);

 private:
  mutable std::mutex mutex_;
  Entries entries_;
};

}  // namespace tare
