#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "device/cpu/kernels.h"
#include "device/cpu/loop_nest.h"

namespace tare::device::cpu {

// Which way a value changes within a tile. It has one element along a way in which it does not.
struct Variation {
  bool by_row = false, by_column = false;

  Variation operator|(Variation other) const {
    return {by_row || other.by_row, by_column || other.by_column};
  }
  bool operator==(const Variation&) const = default;
  TileShape within(TileShape tile) const { return {by_row ? tile.rows : 1, by_column ? tile.columns : 1}; }
};

// How often a value changes, and so how often it is computed.
enum class Stage : std::uint8_t { Run, Tile, Sweep };

// In place of the number of an action, or of an offset.
constexpr int kNone = -1;

// Computes one dense block for the current tile.
struct Action {
  enum class Kind : std::uint8_t {
    Constant,     // `bits`, spread by `row_kernel`
    RowIndex,     // `index` at each row, without its column term
    ColumnIndex,  // the column term of `index`
    Memory,       // does nothing: the block already lies in `buffer`, at `index`
    Apply,        // `kernel`
    Clamp,        // `kernel`, with `bounds`
    Spread,       // `row_kernel`, from an input that varies less
    Fold,         // `row_kernel`, from an input that fills the tile
    Groups,       // `row_kernel`, with each of the nest's groups of columns as a row
    Accumulate,   // `move_kernel`; the inputs are the row offsets, any flags of the rows to take, and the
                  // total
    Gather,       // `move_kernel`; the inputs are the row offsets and any column offsets
    Scatter,      // the same, with the block as the third input. It has no result.
  };

  Kind kind{};
  DataType type{};
  Variation variation;
  Stage stage = Stage::Run;
  int pass = 0;                                    // the sweeps that must be over before it
  std::array<int, 3> inputs{kNone, kNone, kNone};  // earlier actions
  int into = kNone;                                // an action whose block it overwrites, having none itself

  Kernel kernel = nullptr;
  RowKernel row_kernel = nullptr;
  MoveKernel move_kernel = nullptr;
  std::uint64_t bits = 0;
  Bounds bounds{};
  std::uint32_t buffer = 0;
  const Affine* index = nullptr;  // one of the nest's. Memory without one is the start of its buffer

  bool has_effect() const { return into != kNone || kind == Kind::Scatter; }
};

// Translates a loop's code into actions on tiles of one shape. They point into `nest`.
std::vector<Action> expand_code(const format::CpuLoop& loop, const LoopNest& nest, TileShape tile);

}  // namespace tare::device::cpu
