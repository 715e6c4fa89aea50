#include "tuner/cache_entries.h"

#include "tuner/cache_json.h"

namespace tare {

TimingCache::State::Entries TimingCache::State::entries() const {
  const std::scoped_lock lock(mutex_);
  return entries_;
}

std::optional<TimingCache::State::Entry> TimingCache::State::find(const std::string& layer) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(layer);
  return found != entries_.end() ? std::optional(found->second) : std::nullopt;
}

void TimingCache::State::record(const std::string& layer, const TunedLayer& tuned,
                                std::optional<std::string> replaces) {
  add({{layer, {tuned.tactic, tuner::to_json(tuned), std::move(replaces)}}});
}

bool TimingCache::State::add(const Entries& others) {
  const std::scoped_lock lock(mutex_);
  bool has_changed = false;
  for (const auto& [layer, entry] : others) {
    const auto [own, is_new] = entries_.try_emplace(layer, entry);
    const bool is_replaced = !is_new && entry.replaces == own->second.tactic;
    if (is_replaced) own->second = entry;
    has_changed = has_changed || is_new || is_replaced;
  }
  return has_changed;
}

}  // namespace tare
