#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "ir/core/graph.h"
#include "targets/program_writer.h"

namespace tare::targets {

using Progress = std::function<void(std::string_view stage, std::size_t done, std::size_t total)>;

// What the builder asks of a kind of device, in the order of these calls.
class Target {
 public:
  virtual ~Target() = default;

  // Whether 16-bit floats are worth storing. If not, all but the inputs and outputs become FP32.
  virtual bool stores_half() const = 0;
  // Whether it has a kernel for this Attention on operands of `type`. If not, the parts stay separate nodes.
  virtual bool runs_attention(const ir::Node& node, DataType type) const = 0;
  // Every target multiplies UInt8 by Int8. These say whether it also takes Int8 by Int8, and E4M3 by E4M3.
  virtual bool multiplies(DataType codes) const = 0;

  // Whether it takes this product of floats with narrow weights as it is. If not, they are expanded first.
  virtual bool unpacks_weights(const ir::Graph& graph, const ir::Node& node) const = 0;

  // Whether the node is a product whose FP32 operands it rounds.
  virtual bool rounds_to_tf32(const ir::Graph& /*graph*/, const ir::Node& /*node*/) const { return false; }

  // Rewrites Matmul, Conv and Attention operands into forms that the kernels take, by adding Maps. The graph
  // is fused and has its final types. Fusion runs once more afterwards.
  virtual void legalize(ir::Graph& graph) const = 0;

  // Whether its kernels take a Store that has a peak.
  virtual bool gathers_peaks() const { return false; }
  // Whether neighbouring threads must store neighbouring elements to be quick.
  virtual bool coalesces_stores() const { return false; }

  // Whether the node's result may share memory with an input that it reads only at the offset that it stores
  // to.
  virtual bool can_work_in_place(const ir::Node& node) const = 0;

  // Writes the steps for every node, in order.
  virtual void lower(const ir::Graph& graph, ProgramWriter& program, const Progress& progress) const = 0;

  // Is shown the graphs that the engine is about to be made of, which a memory limit may have sliced. Returns
  // whether they should be lowered again, as after tuning.
  virtual bool reconsider(std::span<const ir::Graph> /*graphs*/, const Progress& /*progress*/) const {
    return false;
  }
};

}  // namespace tare::targets
