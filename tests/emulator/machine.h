#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <unordered_map>

#include "emulator/ptx.h"

// The state of a running kernel. One cluster runs at a time, and each warp runs until it must wait, which is
// the order that a missing barrier likes least.
namespace emulator {

using Mask = std::uint32_t;  // of a warp's lanes
using Lanes = std::array<std::uint64_t, 32>;

struct Range {
  std::uint64_t start = 0, bytes = 0;

  bool holds(std::uint64_t address, std::size_t size) const {
    return address >= start && address - start + size <= bytes;
  }
};

struct Rendezvous {
  int arrived = 0;
  std::uint64_t round = 0;
  bool any = false, any_of_last_round = false;
};

struct MemoryBarrier {
  int arrivals = 0, missing = 0;
  std::int64_t missing_bytes = 0;
  bool parity = false;  // of the phase that is under way
};

struct Grid;

struct Block {
  int running_warps = 0;
  std::vector<std::byte> shared;
  std::array<Rendezvous, 16> barriers;
  std::map<std::uint32_t, MemoryBarrier> memory_barriers;
};

// A cp.async. Its target holds poison until its thread has waited for it.
struct Copy {
  std::byte* to = nullptr;
  std::array<std::byte, 16> data{};
  int bytes = 0, group = 0;
};

struct Thread {
  int next = 0;  // statement
  std::vector<int> callers;
  std::vector<std::byte> local;
  std::deque<Copy> copies;
  int copy_groups = 0;
  bool carry = false;
};

enum class Space { Any, Shared, Cluster };
enum class Access { Read, Write };

struct Warp {
  Grid* grid = nullptr;
  Block* block = nullptr;
  int number = 0;  // in its block
  std::vector<Lanes> registers;
  std::array<Thread, 32> threads;
  Mask running = 0, has_inputs = 0;
  bool has_arrived = false;
  std::uint64_t barrier_round = 0, cluster_round = 0;

  template <class T>
  T get(int reg, int lane) const {
    T value;
    std::memcpy(&value, &registers[reg][lane], sizeof value);
    return value;
  }
  template <class T>
  void set(int reg, int lane, T value) {
    if constexpr (std::is_same_v<T, float>) {
      registers[reg][lane] = std::bit_cast<std::uint32_t>(value);
    } else if constexpr (std::is_same_v<T, double>) {
      registers[reg][lane] = std::bit_cast<std::uint64_t>(value);
    } else {
      registers[reg][lane] = static_cast<std::uint64_t>(value);
    }
  }
  std::uint64_t address(const Operand& operand, int lane) const {
    return registers[operand.registers[0]][lane] + operand.offset;
  }
  // Throws unless the bytes exist, are aligned to their size, and may be touched yet.
  std::byte* memory(Space space, std::uint64_t address, std::size_t bytes, Access access, int lane);
};

// The bytes of global memory that kernels have read and written, as masks of 64.
struct Footprint {
  std::unordered_map<std::uint64_t, std::uint64_t> read, written;
};

struct Grid {
  const Module* module = nullptr;
  std::vector<std::byte> parameters;
  unsigned blocks = 0, threads = 0, shared_bytes = 0;
  bool starts_early = false, runs_backwards = false;
  std::function<Range(std::uint64_t address)> find_allocation;
  // The starts of the allocations that the kernel before this one wrote to, and that this one has.
  std::set<std::uint64_t> written_before, written;
  // Of the level that the kernel before this one was in, if any. A kernel leads a level by letting the next
  // start after its own wait, and follows in one by a fence in place of the wait.
  std::optional<Footprint> level;
  bool leads = false, follows = false;
  Footprint touched;

  std::vector<Block> cluster;
  Rendezvous cluster_barrier;
  std::deque<std::function<void()>> transfers;  // of the copy engine, done only when every warp waits
  Range last_read, last_written;

  // An address in the cluster's shared memory has 1 + its block's rank in the top byte.
  Block& owner(Block& own, std::uint32_t address) {
    return address >> 24 == 0 ? own : cluster.at((address >> 24) - 1);
  }
};

// Does a statement for some lanes. False if they must wait, and try again later.
using Action = std::function<bool(Warp&, Mask)>;

// Each gives null for a statement that is not of its family.
Action arithmetic_action(const Statement& statement);
Action conversion_action(const Statement& statement);
Action memory_action(const Statement& statement);
Action collective_action(const Statement& statement);
Action matrix_action(const Statement& statement);
Action copy_engine_action(const Statement& statement);

template <class Visit>
bool each_lane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
  return true;
}

template <class Visit>
Action for_each_lane(Visit visit) {
  return [visit](Warp& warp, Mask mask) { return each_lane(mask, [&](int lane) { visit(warp, lane); }); };
}

// For an instruction that the lanes of a warp do together.
template <class Visit>
Action for_whole_warp(Visit visit) {
  return [visit](Warp& warp, Mask mask) { return mask == warp.running && (visit(warp), true); };
}

// TF32 keeps 10 bits of the fraction. This rounds ties away from zero.
inline std::uint32_t round_to_tf32(std::uint32_t bits) {
  return (bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FFFE000U : (bits + 0x1000U) & ~0x1FFFU;
}

// Where a byte of a tile with rows of `width` bytes lies once it is swizzled.
inline std::uint32_t swizzled(std::uint32_t address, std::uint32_t width) {
  return width == 0 ? address : address ^ (address >> 7 & (width / 16 - 1)) << 4;
}

}  // namespace emulator
