#include "device/cpu/loop_task.h"

#include <omp.h>

#include <algorithm>

#include "base/checked.h"
#include "device/cpu/loop_schedule.h"
#include "format/fields.h"
#include "format/validate_cpu.h"

namespace tare::device::cpu {
namespace {

using Kind = Action::Kind;

// Each thread's blocks are on its stack.
constexpr std::int64_t kWorkingBytes = 128 << 10;
constexpr std::int64_t kLargestTile = 4096;
// Larger tiles make fewer calls, but their blocks must stay in the first-level cache.
constexpr std::int64_t kCachedBytes = 20 << 10;
// Elements times instructions. Less work than this is over before other threads could start on it.
constexpr double kLeastParallelWork = 1 << 16;

using Position = std::array<std::int64_t, format::kMaxCpuAxes + 1>;

// One thread's part of one run.
class TileRunner {
 public:
  TileRunner(const LoopNest& nest, TileShape largest, std::span<std::byte* const> buffers)
      : nest_(nest), largest_(largest), tile_(largest), buffers_(buffers) {}

  // Takes share number `part` of `parts` of the tiles.
  void run(const Schedule& schedule, std::int64_t part, std::int64_t parts) {
    const std::int64_t rows = nest_.rows(), down = nest_.reduces_rows ? 1 : largest_.rows;
    const std::int64_t across = nest_.reduces_columns ? 1 : ceil_div(nest_.columns(), largest_.columns);
    const std::int64_t tiles = ceil_div(rows, down) * across;
    const std::int64_t first = tiles * part / parts, end = tiles * (part + 1) / parts;
    if (first == end) return;
    run_calls(schedule.sections.front());
    std::int64_t row = first / across * down, column = first % across * largest_.columns;
    advance(position_, 0, nest_.row_axes, row);
    for (std::int64_t number = first; number < end; ++number) {
      if (!nest_.reduces_rows) tile_.rows = std::min(down, rows - row);
      move_to_column(column);
      for (std::size_t i = 1; i < schedule.sections.size(); ++i) {
        const Section& section = schedule.sections[i];
        section.stage == Stage::Sweep ? sweep(section) : run_calls(section);
      }
      column += largest_.columns;
      if (nest_.reduces_columns || column >= nest_.columns()) {
        column = 0;
        row += down;
        advance(position_, 0, nest_.row_axes, down);
      }
    }
  }

 private:
  // Counts on by `steps` over a run of axes, and wraps at its end.
  void advance(Position& position, std::size_t first_axis, std::size_t end_axis, std::int64_t steps) const {
    for (std::size_t axis = end_axis; axis-- > first_axis;) {
      position[axis] += steps;
      if (position[axis] < nest_.extents[axis]) return;
      steps = position[axis] / nest_.extents[axis];
      position[axis] %= nest_.extents[axis];
    }
  }

  void move_to_column(std::int64_t column) {
    position_[nest_.column_axis()] = column;
    tile_.columns = std::min(largest_.columns, nest_.columns() - column);
  }

  void sweep_rows(const Section& section) {
    for (std::int64_t left = nest_.sweeps(); left > 0; left -= largest_.rows) {
      tile_.rows = std::min(largest_.rows, left);
      run_calls(section);
      advance(position_, nest_.row_axes, nest_.column_axis(), tile_.rows);
    }
    tile_.rows = largest_.rows;
  }

  void sweep(const Section& section) {
    if (nest_.reduces_rows) return sweep_rows(section);
    for (std::int64_t left = nest_.sweeps(); left > 0; --left) {
      if (nest_.reduces_columns) {
        for (std::int64_t column = 0; column < nest_.columns(); column += largest_.columns) {
          move_to_column(column);
          run_calls(section);
        }
        move_to_column(0);
      } else {
        run_calls(section);
      }
      advance(position_, nest_.row_axes, nest_.column_axis(), 1);
    }
  }

  static std::int64_t offset_at(const Affine& index, const Position& position, std::size_t axes) {
    std::int64_t offset = index.offset;
    for (std::size_t axis = 0; axis < axes; ++axis) offset += position[axis] * index.strides[axis];
    return offset;
  }

  void* address(const Block& block) {
    const Action* action = block.action;
    if (action == nullptr) return nullptr;
    if (action->kind != Kind::Memory) return working_ + block.offset;
    if (action->index == nullptr) return buffers_[action->buffer];
    return buffers_[action->buffer] + offset_at(*action->index, position_, nest_.extents.size()) *
                                          static_cast<std::int64_t>(size_of(action->type));
  }

  void write_row_index(std::int64_t* out, const Affine& index, std::int64_t rows) const {
    if (rows == 1) {
      *out = offset_at(index, position_, nest_.column_axis());
      return;
    }
    Position position;
    std::copy_n(position_.begin(), nest_.column_axis(), position.begin());
    const std::size_t last = nest_.end_tile_axis() - 1;
    const std::int64_t stride = index.strides[last];
    while (rows > 0) {
      const std::int64_t start = offset_at(index, position, nest_.column_axis());
      const std::int64_t run = std::min(rows, nest_.extents[last] - position[last]);
      for (std::int64_t i = 0; i < run; ++i) *out++ = start + i * stride;
      rows -= run;
      advance(position, nest_.first_tile_axis(), nest_.end_tile_axis(), run);
    }
  }

  void move_block(const Call& call, void* block, TileShape shape) {
    const Action& action = *call.action;
    Placement placement{.memory = buffers_[action.buffer],
                        .row_offsets = static_cast<std::int64_t*>(address(call.inputs[0])),
                        .rows = shape.rows,
                        .columns = shape.columns};
    if (action.kind == Kind::Accumulate)
      placement.taken_rows = static_cast<std::uint8_t*>(address(call.inputs[1]));
    if (const Action* columns = call.inputs[1].action;
        columns != nullptr && action.kind != Kind::Accumulate) {
      placement.column_offsets = static_cast<std::int64_t*>(address(call.inputs[1]));
      placement.column_pitch = columns->variation.by_row ? shape.columns : 0;
    } else {
      placement.stride = action.index->strides.back();
      placement.start = position_[nest_.column_axis()] * placement.stride;
    }
    action.move_kernel(block, placement);
  }

  void run_calls(const Section& section) {
    for (const Call& call : section.calls) {
      const Action& action = *call.action;
      const TileShape shape = action.variation.within(tile_);
      const std::int64_t count = shape.rows * shape.columns;
      void* const out = address(call.output);
      switch (action.kind) {
        case Kind::Apply:
          action.kernel(out, address(call.inputs[0]), address(call.inputs[1]), address(call.inputs[2]),
                        count);
          break;
        case Kind::Clamp: action.kernel(out, address(call.inputs[0]), &action.bounds, nullptr, count); break;
        case Kind::Constant: action.row_kernel(out, &action.bits, 1, count); break;
        case Kind::RowIndex:
          write_row_index(static_cast<std::int64_t*>(out), *action.index, shape.rows);
          break;
        case Kind::ColumnIndex:
          for (std::int64_t i = 0; i < count; ++i) {
            static_cast<std::int64_t*>(out)[i] =
                (position_[nest_.column_axis()] + i) * action.index->strides.back();
          }
          break;
        case Kind::Spread: {
          const TileShape runs =
              call.inputs[0].action->variation == Variation{} ? TileShape{1, count} : shape;
          action.row_kernel(out, address(call.inputs[0]), runs.rows, runs.columns);
          break;
        }
        case Kind::Fold: action.row_kernel(out, address(call.inputs[0]), tile_.rows, tile_.columns); break;
        case Kind::Groups:
          action.row_kernel(out, address(call.inputs[0]), count / nest_.group, nest_.group);
          break;
        case Kind::Accumulate:
        case Kind::Gather: move_block(call, out, shape); break;
        case Kind::Scatter: move_block(call, address(call.inputs[2]), shape); break;
        case Kind::Memory: break;
      }
    }
  }

  alignas(64) std::byte working_[kWorkingBytes];
  const LoopNest& nest_;
  const TileShape largest_;
  TileShape tile_;
  std::span<std::byte* const> buffers_;
  Position position_{};  // of the tile's first element
};

class LoopTask final : public Task {
 public:
  LoopTask(const format::CpuLoop& loop, std::span<const std::int64_t> exprs, int threads)
      : loop_(loop), nest_(arrange_axes(loop, exprs)) {
    for (const std::uint32_t extent : format::items(loop.axes())) sizes_.push_back(exprs[extent]);
    for (const format::CpuInstr* instr : format::items(loop.code())) {
      if (!has_index(*instr)) continue;
      for (const std::uint32_t stride : format::items(instr->index()->strides()))
        sizes_.push_back(exprs[stride]);
    }
    double work = format::items(loop.code()).size();
    for (const std::int64_t extent : nest_.extents) work *= static_cast<double>(extent);
    // The tile's size orders a reduction's additions, so it is fitted without regard to the threads.
    TileSize size{kLargestTile, kLargestTile};
    std::int64_t bytes = plan(loop, size, 1);
    while (size.usual > kTileElements && bytes > kCachedBytes) {
      size.usual /= 2;
      bytes = plan(loop, size, 1);
    }
    while (bytes > kWorkingBytes) {
      if (size.longest_row == 1) {
        fail(ErrorCode::LimitExceeded, "a fused expression keeps more values alive than fit {} bytes",
             kWorkingBytes);
      }
      size.longest_row /= 2;
      size.usual = std::min(size.usual, size.longest_row);
      bytes = plan(loop, size, 1);
    }
    if (threads > 1 && work >= kLeastParallelWork) {
      is_parallel_ = true;
      if (plan(loop, size, threads) > kWorkingBytes) plan(loop, size, 1);
    }
  }

  void run(std::span<std::byte* const> buffers) override {
    if (!is_parallel_) return TileRunner(nest_, tile_, buffers).run(schedule_, 0, 1);
      // Always the whole team: OpenMP ends the threads that a smaller one leaves out.
#pragma omp parallel
    TileRunner(nest_, tile_, buffers).run(schedule_, omp_get_thread_num(), omp_get_num_threads());
  }

  // From one round or token to the next, most loops change only in their offsets. A layer that runs both ways
  // also changes the distance between its rows.
  bool adapt(std::span<const std::int64_t> exprs) override {
    auto known = sizes_.begin();
    for (const std::uint32_t extent : format::items(loop_.axes())) {
      if (*known++ != exprs[extent]) return false;
    }
    const auto& code = format::items(loop_.code());
    for (std::uint32_t i = 0; i < code.size(); ++i) {
      if (!has_index(*code[i])) continue;
      Affine& index = nest_.indices[i];
      index.offset = exprs[code[i]->index()->offset()];
      const auto& strides = format::items(code[i]->index()->strides());
      for (std::uint32_t k = 0; k < strides.size(); ++k) {
        const std::int64_t stride = exprs[strides[k]];
        if (std::exchange(*known++, stride) == stride || sizes_[k] == 1) continue;
        // A reduction's order of additions must not depend on the sizes of earlier runs.
        const int axis = loop_.kept() == strides.size() ? nest_.row_axis_of[k] : -1;
        if (axis < 0 || index.strides[axis] == 0 || relies_on_strides(index)) return false;
        index.strides[axis] = stride;
      }
    }
    return true;
  }

 private:
  bool relies_on_strides(const Affine& index) const {
    return std::ranges::any_of(actions_, [&](const Action& action) {
      return action.kind == Kind::Memory && action.index == &index && action.variation.by_row;
    });
  }

  // Returns the bytes that the blocks take.
  std::int64_t plan(const format::CpuLoop& loop, TileSize size, int threads) {
    tile_ = choose_tile(nest_, size, threads);
    actions_ = expand_code(loop, nest_, tile_);
    schedule_ = schedule_actions(actions_, tile_);
    return schedule_.working_bytes;
  }

  const format::CpuLoop& loop_;
  std::vector<std::int64_t> sizes_;  // the loop's extents, and then each index's strides
  LoopNest nest_;
  TileShape tile_;
  std::vector<Action> actions_;
  Schedule schedule_;
  bool is_parallel_ = false;
};

}  // namespace

std::unique_ptr<Task> make_loop_task(const format::CpuLoop& loop, std::span<const std::int64_t> exprs,
                                     int threads) {
  return std::make_unique<LoopTask>(loop, exprs, threads);
}

}  // namespace tare::device::cpu
