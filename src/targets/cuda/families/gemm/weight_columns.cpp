#include "targets/cuda/families/gemm/weight_columns.h"

#include "targets/cuda/codegen/tile_body.h"

namespace tare::targets::cuda {

WeightColumns::WeightColumns(KernelWriter& writer, const ir::Node& node, const ir::View& weights,
                             const Architecture& gpu)
    : argument{.value = weights.value} {
  const ir::Graph& graph = writer.graph();
  const bool is_tied = graph[weights.value].is_tied;
  const std::int64_t columns = weights.shape[0].constant(),
                     pitch = round_up(weights.shape[1].constant(),
                                      is_tied || gpu.tensor_cores != TensorCores::Hopper ? 8 : 64);
  const int vector_size = epilogue_vector_size(graph, node, columns);
  writer.note_size(round_up(columns, kColumnGroup) * pitch);
  offset_of_column = fmt::format(
      "{} * {}", is_tied ? "column" : fmt::format("Index(place_of_column<{}>(column))", vector_size), pitch);
  if (is_tied) return;
  argument.pack = [=, &graph] {
    return pack_weights(graph, weights, 1, pitch, vector_size, OperandForm::AsStored);
  };
}

}  // namespace tare::targets::cuda
