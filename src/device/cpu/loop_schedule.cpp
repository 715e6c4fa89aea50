#include "device/cpu/loop_schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/checked.h"

namespace tare::device::cpu {
namespace {

// The actions for which `is_root` holds, and all that they depend on.
template <class IsRoot>
std::vector<bool> needed_by(const std::vector<Action>& actions, const IsRoot& is_root) {
  std::vector<bool> needed(actions.size());
  for (std::size_t i = actions.size(); i-- > 0;) {
    if (is_root(actions[i])) needed[i] = true;
    for (const int input : actions[i].inputs) {
      if (needed[i] && input != kNone) needed[input] = true;
    }
  }
  return needed;
}

Section make_section(const std::vector<Action>& actions, Stage stage, int pass) {
  const bool sweeps = stage == Stage::Sweep;
  const std::vector<bool> needed = needed_by(actions, [&](const Action& action) {
    return action.has_effect() && (!sweeps || (action.stage == stage && action.pass == pass));
  });
  Section section{.stage = stage};
  for (std::size_t i = 0; i < actions.size(); ++i) {
    const Action& action = actions[i];
    if (needed[i] && action.stage == stage && (sweeps || action.pass == pass) &&
        action.kind != Action::Kind::Memory) {
      section.calls.push_back({.action = &action});
    }
  }
  return section;
}

// Walks the calls backwards: a block is born at its last use, and dies where it is computed.
class Allocator {
 public:
  Allocator(const std::vector<Action>& actions, TileShape tile)
      : actions_(actions), tile_(tile), offsets_(actions.size(), kNone) {}

  std::int64_t allocate(std::vector<Section>& sections) && {
    for (std::size_t i = 1; i < sections.size(); ++i) hold_inputs(sections[i], Stage::Run);
    for (auto section = sections.rbegin(); section != sections.rend(); ++section) {
      if (section->stage == Stage::Sweep) hold_inputs(*section, Stage::Tile);
      for (auto call = section->calls.rbegin(); call != section->calls.rend(); ++call) place(*call);
    }
    return end_;
  }

 private:
  // What repeated calls read from an earlier stage must outlast them all.
  void hold_inputs(const Section& section, Stage stage) {
    for (const Call& call : section.calls) {
      for (const int input : call.action->inputs) {
        if (input != kNone && actions_[input].stage == stage) block_of(input);
      }
    }
  }

  void place(Call& call) {
    const Action& action = *call.action;
    const int own = static_cast<int>(call.action - actions_.data());
    if (action.kind != Action::Kind::Scatter)
      call.output = block_of(action.into != kNone ? action.into : own);
    for (std::size_t k = 0; k < action.inputs.size(); ++k) {
      if (action.inputs[k] != kNone) call.inputs[k] = block_of(action.inputs[k]);
    }
    if (!action.has_effect()) free_[bytes_of(action)].push_back(std::exchange(offsets_[own], kNone));
  }

  Block block_of(int value) {
    const Action& action = actions_[value];
    if (action.kind != Action::Kind::Memory && offsets_[value] == kNone) {
      std::vector<std::int64_t>& unused = free_[bytes_of(action)];
      if (unused.empty()) unused.push_back(std::exchange(end_, end_ + bytes_of(action)));
      offsets_[value] = unused.back();
      unused.pop_back();
    }
    return {&action, offsets_[value]};
  }

  std::int64_t bytes_of(const Action& action) const {
    constexpr std::int64_t kCacheLine = 64;
    const TileShape shape = action.variation.within(tile_);
    return round_up(shape.rows * shape.columns * static_cast<std::int64_t>(size_of(action.type)), kCacheLine);
  }

  const std::vector<Action>& actions_;
  const TileShape tile_;
  std::vector<std::int64_t> offsets_;
  std::map<std::int64_t, std::vector<std::int64_t>> free_;  // offsets, by size
  std::int64_t end_ = 0;
};

}  // namespace

Schedule schedule_actions(const std::vector<Action>& actions, TileShape tile) {
  Schedule schedule;
  schedule.sections.push_back(make_section(actions, Stage::Run, 0));
  int last_pass = 0;
  for (const Action& action : actions) last_pass = std::max(last_pass, action.pass);
  for (int pass = 0; pass <= last_pass; ++pass) {
    for (const Stage stage : {Stage::Tile, Stage::Sweep}) {
      Section section = make_section(actions, stage, pass);
      if (!section.calls.empty()) schedule.sections.push_back(std::move(section));
    }
  }
  schedule.working_bytes = Allocator(actions, tile).allocate(schedule.sections);
  return schedule;
}

}  // namespace tare::device::cpu
