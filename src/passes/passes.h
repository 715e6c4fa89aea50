#pragma once

#include <functional>

#include "ir/core/graph.h"
#include "tare/logger.h"

// Each pass keeps the graph's meaning and leaves it valid. pipeline.cpp gives their order.
namespace tare::passes {

// Removes nodes and stores that no output needs, and frees unused constants.
void remove_dead_code(ir::Graph& graph);

// What becomes of a model with a check that is seen to fail. Nothing is refused in a loop or a branch, which
// may never run.
enum class Foresight { RefuseAll, RefuseAllButGathers, RefuseNone };

// Drops the checks that can be proved, and moves each other one into a Check node. No other pass may come
// before it, but for remove_dead_code().
void isolate_checks(ir::Graph& graph, Foresight foresight, const Logger& logger = {});

// Makes one node of Checks of the same size.
void merge_checks(ir::Graph& graph);

// What a target multiplies without widening it. All take UInt8 by Int8.
struct NarrowProducts {
  bool has_signed_input = true;  // Int8 by Int8
  bool has_float8 = false;       // E4M3 by E4M3
};
// Stores the codes of quantised tensors in place of their floats, and has products multiply those codes. It
// takes the graph as it was imported.
void keep_codes_narrow(ir::Graph& graph, const NarrowProducts& target);
// Gathers the factors and shifts between a narrow product and the quantisation of its result.
void fold_scales(ir::Graph& graph);
// The same for an Attention's score, which is made of several nodes.
void fold_score_scales(ir::Graph& graph);

// Parts a narrow product whose runs of columns are quantised in different ways, and fuses each with its own.
void split_products(ir::Graph& graph);

// Where a node finds_only_peaks(), has the tensor's writer find them on its way, and those that need a scale
// compute it. The steps must be in their final order.
void gather_peaks(ir::Graph& graph);
// Where a product has narrow weights beside a float operand, and the target cannot unpack them as it
// multiplies, has a Map expand them just before.
void expand_weights(ir::Graph& graph,
                    const std::function<bool(const ir::Graph&, const ir::Node&)>& unpacks_weights);
// Stores the 4-bit constants that bodies load two to a byte.
void pack_4_bit_constants(ir::Graph& graph);

// Where a softmax of 16-bit products weighs values that were widened from 16 bits, does that in 16 bits, as a
// fused attention does. So does a projection of the result whose weights lose nothing by it. It takes the
// graph as it was imported.
void narrow_widened_operands(ir::Graph& graph);

// Computes equal nodes, and equal stores of one node, once.
void merge_common_subexpressions(ir::Graph& graph);

// Evaluates nodes whose inputs are all constants, and turns loads of uniform constants into scalars.
void fold_constants(ir::Graph& graph);

// Replaces reads of a Map that only moves data by reads of its source.
void inline_views(ir::Graph& graph);

// As inline_views(), and also stores each result in the order in which its main input lies in memory,
// without the axes along which it does not change. So channels-last spreads out from the convolutions.
void choose_layouts(ir::Graph& graph);

// Has a product read an operand that is repeated along a batch axis where it lies, by splitting that axis.
void split_shared_heads(ir::Graph& graph);
// The same where each sample repeats the operand, and where an Attention's samples and heads are one axis.
void split_shared_samples(ir::Graph& graph);

// Makes a Map of a Matmul of many rows by a few weights, such as one that mixes attention heads. A tile would
// be nearly empty, and a Map needs no transposed copies.
void unroll_tiny_products(ir::Graph& graph);

// Makes a Map of a large Reduce that adds a few terms, such as the branches of split attention.
void unroll_tiny_sums(ir::Graph& graph);

// Moves a scalar factor from a Matmul's operand to its result.
void hoist_scales(ir::Graph& graph);

// Appends a Map to the Matmul, Conv, Attention or Reduce that feeds it, and joins Reduces over the same rows.
void fuse_into_producers(ir::Graph& graph);

// Evaluates a Map inside the nodes that read it.
void fuse_into_consumers(ir::Graph& graph);

// Folds per-channel scales and shifts, such as BatchNorm's, into constant weights and one bias.
void fold_affine(ir::Graph& graph);

// Joins Matmul, softmax, Matmul into an Attention, where `accepts` agrees.
void form_attention(ir::Graph& graph, const std::function<bool(const ir::Node&)>& accepts);

// Has a node compute only the rows that are read, where those are evenly spaced and at most half.
void skip_unread_rows(ir::Graph& graph);

// Makes one product of two whose results are added, as those of a residual block and its shortcut are.
void join_sums(ir::Graph& graph);

// Makes one Conv of two that read the same input, and whose results are added.
void join_parallel_convs(ir::Graph& graph);

// Where several products read one matrix, gives each a dense result, which Maps copy to where it was stored.
// They can then be merged alike in every profile, which therefore share their weights.
void peel_projections(ir::Graph& graph);

// Joins products of one matrix with several constants, such as an attention layer's Q, K and V.
void merge_matmuls(ir::Graph& graph);

// Where a product would store its elements one by one, reorders its columns, or else has a Map move them.
void coalesce_stores(ir::Graph& graph);

// Has the producers of a Concat's parts write straight into its result. That value then has several writers,
// which among the passes above only remove_dead_code() and fuse_into_producers() allow.
void write_into_slices(ir::Graph& graph);

// Fp32ButWeights leaves a product's constant 16-bit weights for the target to widen as it lays them out, so
// that the builder never holds them all at twice their size.
enum class Storage { AsModelled, Fp32, Fp32ButWeights, Fp16, Bf16 };

// Chooses the stored type of all but the inputs and outputs.
void assign_types(ir::Graph& graph, Storage storage);
// Gives the type that assign_types() would give to a product's operands, or null if they would stay wider
// than others do. The graph must outlive the function.
std::function<std::optional<DataType>(const ir::Node&)> foresee_operand_types(const ir::Graph& graph,
                                                                              Storage storage);

}  // namespace tare::passes
