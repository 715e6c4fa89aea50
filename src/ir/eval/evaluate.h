#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/core/graph.h"

// The reference evaluation: what each primitive means. It serves constant folding and tests. A check that
// fails throws InvalidArgument.
namespace tare::ir {

// One result for each of Node::outputs(). `contents` gives each input's bytes, and `symbols` each symbol's
// value.
std::vector<Bytes> evaluate(const Graph& graph, const Node& node,
                            const std::function<Bytes(ValueId)>& contents,
                            std::span<const std::int64_t> symbols = {});

// The graph's outputs, from its inputs.
std::vector<Bytes> evaluate(const Graph& graph, std::span<const Bytes> inputs,
                            std::span<const std::int64_t> symbols = {});

// As that, and leaves the internal symbols' values in `symbols`, which need not have room for them.
std::vector<Bytes> evaluate_setting_symbols(const Graph& graph, std::span<const Bytes> inputs,
                                            std::vector<std::int64_t>& symbols);

std::int64_t evaluate_size(const Dim& size, std::span<const std::int64_t> symbols);

// The node's extents, strides and load indices.
Dims dims_in(const Node& node);
// Whether the node's extents and indices are free of symbols.
bool is_static(const Node& node);

bool reads_only_constants(const Graph& graph, const Node& node);
// The results of such a node, whose sizes must be fixed.
std::vector<Bytes> evaluate_constants(const Graph& graph, const Node& node);

}  // namespace tare::ir
