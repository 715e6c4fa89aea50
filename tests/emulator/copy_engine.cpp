// Hopper's barriers in shared memory, and the copies that report to them.
#include <algorithm>

#include "emulator/machine.h"
#include "emulator/tensor_map.h"

namespace emulator {
namespace {

using Coordinates = std::array<std::int64_t, 5>;

MemoryBarrier& barrier_at(Warp& w, std::uint32_t address) {
  auto& barriers = w.grid->owner(*w.block, address).memory_barriers;
  const auto found = barriers.find(address & 0xFFFFFF);
  if (found == barriers.end()) throw Fault("a use of a barrier before it is initialised");
  return found->second;
}

void count(MemoryBarrier& barrier, int arrivals, std::int64_t bytes) {
  barrier.missing -= arrivals, barrier.missing_bytes -= bytes;
  if (barrier.missing < 0) throw Fault("too many arrivals at a barrier");
  if (barrier.missing == 0 && barrier.missing_bytes == 0)
    barrier.missing = barrier.arrivals, barrier.parity = !barrier.parity;
}

std::uint32_t in_block(std::uint32_t address, int rank) { return (address & 0xFFFFFF) | (rank + 1) << 24; }

Action barrier_action(const Statement& s) {
  if (s.has("init")) {
    return for_each_lane([&s](Warp& w, int lane) {
      const std::uint32_t address = w.address(s.operands[0], lane);
      w.memory(Space::Shared, address, 8, Access::Write, lane);
      w.block->memory_barriers[address] = {w.get<int>(s.at(1), lane), w.get<int>(s.at(1), lane)};
    });
  }
  if (s.has("arrive")) {
    return for_each_lane([&s, expects = s.has("expect_tx")](Warp& w, int lane) {
      count(barrier_at(w, w.address(s.operands[1], lane)), 1, expects ? -w.get<int>(s.at(2), lane) : 0);
    });
  }
  if (!s.has("try_wait") || !s.has("parity")) return nullptr;
  return [&s](Warp& w, Mask mask) {
    bool is_over = true;
    each_lane(mask, [&](int lane) {
      if (barrier_at(w, w.address(s.operands[1], lane)).parity == w.get<bool>(s.at(2), lane)) is_over = false;
      w.set(s.at(0), lane, true);
    });
    return is_over;
  };
}

// The target holds poison until the bytes arrive.
void deliver(Warp& w, std::uint32_t to, std::uint32_t barrier, std::vector<std::byte> bytes,
             int swizzle_bytes) {
  std::vector<std::byte*> pieces;
  const std::size_t size = std::min<std::size_t>(bytes.size(), 16);
  for (std::uint32_t offset = 0; offset < bytes.size(); offset += size) {
    pieces.push_back(w.memory(Space::Cluster, swizzled(to + offset, swizzle_bytes), size, Access::Write, 0));
    std::fill_n(pieces.back(), size, std::byte{0xFF});
  }
  w.grid->transfers.emplace_back([pieces, size, bytes = std::move(bytes), &counter = barrier_at(w, barrier)] {
    for (std::size_t i = 0; i < pieces.size(); ++i) std::memcpy(pieces[i], &bytes[size * i], size);
    count(counter, 0, bytes.size());
  });
}

void append_row(Warp& w, int lane, const TensorMap& map, const Coordinates& at,
                std::vector<std::byte>& tile) {
  const std::size_t size = map.strides[0], end = tile.size();
  tile.resize(end + map.box[0] * size);
  std::uint64_t row = map.address;
  for (int axis = 1; axis < map.rank; ++axis) {
    if (at[axis] < 0 || at[axis] >= map.extents[axis]) return;
    row += at[axis] * map.strides[axis];
  }
  const std::int64_t first = std::max<std::int64_t>(at[0], 0),
                     last = std::min<std::int64_t>(at[0] + map.box[0], map.extents[0]) - 1;
  if (last < first) return;
  w.memory(Space::Any, row + last * size, size, Access::Read, lane);
  std::memcpy(&tile[end + (first - at[0]) * size],
              w.memory(Space::Any, row + first * size, size, Access::Read, lane), (last + 1 - first) * size);
}

std::vector<std::byte> gather(Warp& w, int lane, const Statement& s, const TensorMap& map) {
  if (s.operands[1].registers.size() != 1U + map.rank || s.has("im2col") != map.is_im2col)
    throw Fault("a copy does not fit its tensor map");
  Coordinates at{};
  for (int axis = 0; axis < map.rank; ++axis) at[axis] = w.get<int>(s.at(1, 1 + axis), lane);
  if (at[0] * map.strides[0] % 16 != 0) throw Fault("a tile starts at a misaligned element");
  std::vector<std::byte> tile;
  const Coordinates first = at;
  const int planes = map.is_im2col || map.rank < 3 ? 1 : map.box[2];
  for (int row = 0; row < map.box[1] * planes; ++row) {
    if (row > 0 && row % map.box[1] == 0) at[1] = first[1], ++at[2];
    Coordinates tap = at;
    for (int axis = 1; map.is_im2col && axis + 1 < map.rank; ++axis)
      tap[axis] += w.get<std::uint16_t>(s.at(3, axis - 1), lane);
    append_row(w, lane, map, tap, tile);
    int axis = 1;
    for (; map.is_im2col && axis + 1 < map.rank; ++axis) {
      at[axis] += map.steps[axis];
      if (at[axis] < std::int64_t{map.extents[axis]} + map.upper_corner[axis - 1]) break;
      at[axis] = map.lower_corner[axis - 1];
    }
    if (!map.is_im2col || axis + 1 == map.rank) ++at[axis];
  }
  for (std::size_t offset = 0; map.rounds_to_tf32 && offset < tile.size(); offset += 4) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &tile[offset], 4);
    bits = round_to_tf32(bits);
    std::memcpy(&tile[offset], &bits, 4);
  }
  return tile;
}

Action load_tile(const Statement& s) {
  return for_each_lane([&s, multicasts = s.has("multicast::cluster")](Warp& w, int lane) {
    TensorMap map;
    std::memcpy(&map, w.memory(Space::Any, w.address(s.operands[1], lane), 64, Access::Read, lane),
                sizeof map);
    const std::uint32_t to = w.address(s.operands[0], lane), barrier = w.address(s.operands[2], lane);
    if (to % 128 != 0) throw Fault("a misaligned tile");
    const std::vector<std::byte> tile = gather(w, lane, s, map);
    if (!multicasts) return deliver(w, to, barrier, tile, map.swizzle_bytes);
    each_lane(w.get<std::uint16_t>(s.at(s.operands.size() - 1), lane), [&](int rank) {
      deliver(w, in_block(to, rank), in_block(barrier, rank), tile, map.swizzle_bytes);
    });
  });
}

}  // namespace

Action copy_engine_action(const Statement& s) {
  if (s.name == "mbarrier") return barrier_action(s);
  if (s.name == "cp" && s.has("tensor")) return load_tile(s);
  if (s.name == "mapa") {
    return for_each_lane([&s](Warp& w, int lane) {
      w.set(s.at(0), lane, in_block(w.get<std::uint32_t>(s.at(1), lane), w.get<int>(s.at(2), lane)));
    });
  }
  if (s.name != "st") return nullptr;
  return for_each_lane([&s](Warp& w, int lane) {
    std::vector<std::byte> bytes(s.has("v4") ? 16 : 4);
    for (int i = 0; i < bytes.size() / 4; ++i) std::memcpy(&bytes[4 * i], &w.registers[s.at(1, i)][lane], 4);
    deliver(w, w.address(s.operands[0], lane), w.address(s.operands[2], lane), std::move(bytes), 0);
  });
}

}  // namespace emulator
