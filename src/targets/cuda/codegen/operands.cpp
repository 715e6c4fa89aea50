#include "targets/cuda/codegen/operands.h"

#include <algorithm>
#include <cstring>

#include "ir/eval/repack.h"

namespace tare::targets::cuda {
namespace {

// As the GPU does it: ties go away from zero.
void round_to_tf32(std::span<std::byte> floats) {
  for (std::size_t offset = 0; offset < floats.size(); offset += 4) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &floats[offset], 4);
    bits = (bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC00000U : (bits + 0x1000U) & ~0x1FFFU;
    std::memcpy(&floats[offset], &bits, 4);
  }
}

}  // namespace

std::int64_t place_of_column(std::int64_t column, int vector_size) {
  const int run = std::max(vector_size, 2);
  const std::int64_t within = column % kColumnGroup, turn = within / run % 4;
  const std::int64_t quarter = run == 4 ? turn % 2 * 2 + turn / 2 : turn,
                     slot = within / run / 4 * run + within % run;
  return column - within + slot / 2 * 8 + quarter * 2 + slot % 2;
}

bool has_aligned_rows(const ir::Graph& graph, const ir::View& view) {
  const std::int64_t vector = vector_elements(graph[view.value].type);
  for (std::size_t axis = 0; axis + 1 < view.shape.size(); ++axis) {
    if (view.shape[axis] != 1 && !exact_div(view.strides[axis], vector)) return false;
  }
  return (view.shape.back() == 1 || view.strides.back() == 1) && exact_div(view.offset, vector);
}

Bytes pack_weights(const ir::Graph& graph, const ir::View& weights, std::int64_t groups,
                   std::int64_t padded_depth, int vector_size, OperandForm form) {
  const DataType type = graph[weights.value].type;
  const Bytes dense = repack(graph, weights, type);
  const std::int64_t columns = weights.shape[0].constant() / groups, padded = round_up(columns, kColumnGroup);
  const std::int64_t taps = product(std::span(weights.shape).subspan(1, weights.shape.size() - 2)).constant();
  const std::int64_t run = weights.shape.back().constant() * size_of(type),
                     padded_run = padded_depth * size_of(type);
  std::vector<std::byte> packed(groups * padded * taps * padded_run);
  const std::byte* from = dense.data();
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t place = group * padded + place_of_column(column, vector_size);
      for (std::int64_t tap = 0; tap < taps; ++tap, from += run)
        std::memcpy(&packed[(place * taps + tap) * padded_run], from, run);
    }
  }
  dense.release_pages();
  if (form == OperandForm::Rounded) round_to_tf32(packed);
  return Bytes(std::move(packed));
}

std::string template_text(std::string_view name, OperandForm form) {
  return std::string(name) + (form == OperandForm::Rounded ? " tf32"
                              : form == OperandForm::Split ? " 3xtf32"
                                                           : "");
}

}  // namespace tare::targets::cuda
