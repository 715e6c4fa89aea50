#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/core/graph.h"
#include "targets/program_writer.h"

namespace tare::targets::cpu {

// The type in which oneDNN takes an operand.
inline DataType library_type(DataType stored) { return is_float(stored) ? DataType::Float32 : stored; }

struct PackedWeights {
  std::uint32_t buffer = 0;
  Dims first_axes;  // of the first product to read them
};

// Writes CPU steps. It adds temporaries to the graph's values, so that the extra loops which a product needs
// are ordinary nodes. The writer must outlive it.
class Lowering {
 public:
  Lowering(const ir::Graph& graph, ProgramWriter& program);

  // The values and temporaries, without nodes.
  const ir::Graph& graph() const { return graph_; }
  ProgramWriter& program() { return program_; }

  // A value in the arena. Invalidates references to values.
  ir::ValueId add_temporary(std::string name, const Dims& shape, DataType type = DataType::Float32);
  // As ProgramWriter::buffer(), for temporaries too.
  std::uint32_t buffer(ir::ValueId value);

  // A buffer of `bytes` that starts with a constant's view, made dense, for the device to rearrange. Products
  // with the same view and groups share it.
  const PackedWeights& packed_weights(const ir::View& view, std::int64_t groups, std::int64_t bytes,
                                      const ir::Node& reader);

  // Adds a step that runs the Map or Reduce `loop`, as all or part of `owner`.
  void add_loop(const ir::Node& owner, std::string kernel, const ir::Node& loop);

  template <class Task>
  void add_step(const ir::Node& owner, std::string kernel, Task task, std::string types) {
    format::CpuWorkT cpu;
    cpu.task.Set(std::move(task));
    format::WorkUnion work;
    work.Set(std::move(cpu));
    program_.add_step(owner, std::move(kernel), std::move(work));
    program_.set_types(std::move(types));
  }

 private:
  ir::Graph graph_;
  ProgramWriter& program_;
  ir::ValueId first_temporary_;
  std::map<ir::ValueId, std::uint32_t> temporary_buffers_;
  std::map<std::vector<std::int64_t>, PackedWeights> packed_buffers_;
};

}  // namespace tare::targets::cpu
