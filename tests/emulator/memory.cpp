// Loads, stores and cp.async, and the checks on every address.
#include <algorithm>

#include "emulator/machine.h"

namespace emulator {
namespace {

std::byte* within(std::vector<std::byte>& memory, std::uint64_t offset, std::size_t bytes, const char* name) {
  if (!Range{0, memory.size()}.holds(offset, bytes)) throw Fault(std::string("an access outside ") + name);
  return memory.data() + offset;
}

void note_in_level(Grid& grid, std::uint64_t address, std::size_t bytes, Access access) {
  const std::uint64_t mask = (bytes < 64 ? (1ULL << bytes) - 1 : ~0ULL) << address % 64;
  (access == Access::Read ? grid.touched.read : grid.touched.written)[address / 64] |= mask;
  if (!grid.follows) return;
  if (!grid.level) throw Fault("a kernel follows in a level that no kernel leads");
  if ((grid.level->written[address / 64] & mask) != 0 ||
      (access == Access::Write && (grid.level->read[address / 64] & mask) != 0))
    throw Fault("a race with an earlier kernel of the level");
}

std::byte* device_memory(Grid& grid, std::uint64_t address, std::size_t bytes, Access access, bool is_early) {
  Range& last = access == Access::Read ? grid.last_read : grid.last_written;
  if (!last.holds(address, bytes)) {
    last = grid.find_allocation(address);
    if (!last.holds(address, bytes)) throw Fault("an access outside every allocation");
    if (access == Access::Write) grid.written.insert(last.start);
  }
  if (grid.leads || grid.follows) note_in_level(grid, address, bytes, access);
  if (is_early && !grid.follows && (access == Access::Write || grid.written_before.contains(last.start)))
    throw Fault("an access to an activation before the wait for the kernel before this one");
  return reinterpret_cast<std::byte*>(address);
}

Action load_or_store(const Statement& s) {
  const bool is_load = s.name == "ld", is_signed = s.modifiers.back().starts_with('s');
  const Operand &data = s.operands[is_load ? 0 : 1], &place = s.operands[is_load ? 1 : 0];
  const std::size_t size = bytes_of(s.modifiers.back());
  const Space space = s.has("shared") || s.has("shared::cta") ? Space::Shared : Space::Any;
  return for_each_lane([=, &data, &place](Warp& w, int lane) {
    std::byte* memory = w.memory(space, w.address(place, lane), size * data.registers.size(),
                                 is_load ? Access::Read : Access::Write, lane);
    for (const int reg : data.registers) {
      std::uint64_t value = is_load ? 0 : w.registers[reg][lane];
      std::memcpy(is_load ? static_cast<void*>(&value) : memory,
                  is_load ? memory : static_cast<void*>(&value), size);
      const int unused = is_signed ? 64 - 8 * size : 0;
      if (is_load) w.set(reg, lane, static_cast<std::int64_t>(value << unused) >> unused);
      memory += size;
    }
  });
}

Action add_atomically(const Statement& s) {
  return for_each_lane([&s](Warp& w, int lane) {
    std::byte* memory = w.memory(Space::Shared, w.address(s.operands[1], lane), 4, Access::Write, lane);
    std::uint32_t earlier = 0;
    std::memcpy(&earlier, memory, 4);
    const std::uint32_t sum = earlier + w.get<std::uint32_t>(s.at(2), lane);
    std::memcpy(memory, &sum, 4);
    w.set(s.at(0), lane, earlier);
  });
}

Action raise_atomically(const Statement& s) {
  return for_each_lane([&s](Warp& w, int lane) {
    std::byte* memory = w.memory(Space::Any, w.address(s.operands[0], lane), 4, Access::Write, lane);
    std::uint32_t peak = 0;
    std::memcpy(&peak, memory, 4);
    peak = std::max(peak, w.get<std::uint32_t>(s.at(1), lane));
    std::memcpy(memory, &peak, 4);
  });
}

Action start_copy(const Statement& s) {
  return for_each_lane([&s](Warp& w, int lane) {
    const int bytes = w.get<int>(s.at(2), lane),
              given = s.operands.size() > 3 ? w.get<int>(s.at(3), lane) : bytes;
    if (given < 0 || given > bytes) throw Fault("a copy of more bytes than its target has");
    Thread& thread = w.threads[lane];
    Copy copy{w.memory(Space::Shared, w.address(s.operands[0], lane), bytes, Access::Write, lane),
              {},
              bytes,
              thread.copy_groups};
    const std::uint64_t from = w.address(s.operands[1], lane);
    if (from % bytes != 0) throw Fault("a misaligned access");
    if (given > 0) {
      w.memory(Space::Any, from + given - 1, 1, Access::Read, lane);
      std::memcpy(copy.data.data(), w.memory(Space::Any, from, 1, Access::Read, lane), given);
    }
    std::fill_n(copy.to, bytes, std::byte{0xFF});
    thread.copies.push_back(copy);
  });
}

Action wait_for_copies(const Statement& s) {
  return for_each_lane([&s](Warp& w, int lane) {
    Thread& thread = w.threads[lane];
    const int end = thread.copy_groups - (s.operands.empty() ? -1 : w.get<int>(s.at(0), lane));
    for (; !thread.copies.empty() && thread.copies.front().group < end; thread.copies.pop_front())
      std::memcpy(thread.copies.front().to, thread.copies.front().data.data(), thread.copies.front().bytes);
  });
}

}  // namespace

std::byte* Warp::memory(Space space, std::uint64_t address, std::size_t bytes, Access access, int lane) {
  if ((address & (bytes - 1)) != 0) throw Fault("a misaligned access");
  if (space != Space::Any || (address & kSharedTag) != 0) {
    const auto offset = static_cast<std::uint32_t>(address);
    if (offset < kSharedStart) throw Fault("an access outside shared memory");
    if (space != Space::Cluster) return within(block->shared, offset, bytes, "shared memory");
    return within(grid->owner(*block, offset).shared, offset & 0xFFFFFF, bytes, "shared memory");
  }
  if ((address & kLocalTag) != 0) return within(threads[lane].local, address ^ kLocalTag, bytes, "the stack");
  if ((address & kParameterTag) != 0)
    return within(grid->parameters, address ^ kParameterTag, bytes, "the parameters");
  if ((address & kModuleTag) != 0) {
    if (access == Access::Write) throw Fault("a write to a module's variable");
    return within(const_cast<Module*>(grid->module)->data, address ^ kModuleTag, bytes, "the module's data");
  }
  return device_memory(*grid, address, bytes, access, grid->starts_early && (has_inputs >> lane & 1) == 0);
}

Action memory_action(const Statement& s) {
  if ((s.name == "ld" || s.name == "st") && !s.has("async")) return load_or_store(s);
  if (s.name == "atom" && s.has("shared") && s.has("add") && s.has("u32")) return add_atomically(s);
  if (s.name == "red" && s.has("global") && s.has("max") && s.has("u32")) return raise_atomically(s);
  if (s.name == "griddepcontrol") {
    return [waits = s.has("wait")](Warp& warp, Mask mask) {
      warp.grid->leads |= !waits && (warp.has_inputs & mask) != 0;
      return warp.has_inputs |= waits ? mask : 0, true;
    };
  }
  if (s.name == "fence" && s.has("gpu"))
    return [](Warp& warp, Mask) { return warp.grid->follows = warp.grid->starts_early, true; };
  if (s.name == "fence" || s.name == "membar" || s.name == "prefetch" || s.name == "setmaxnreg" ||
      s.has("prefetch"))
    return [](Warp&, Mask) { return true; };
  if (s.name != "cp" || s.has("bulk")) return nullptr;
  if (s.has("commit_group")) return for_each_lane([](Warp& w, int lane) { ++w.threads[lane].copy_groups; });
  return s.has("wait_group") || s.has("wait_all") ? wait_for_copies(s) : start_copy(s);
}

}  // namespace emulator
