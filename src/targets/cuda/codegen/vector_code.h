#pragma once

#include <string>
#include <vector>

#include "targets/cuda/codegen/kernel_writer.h"

namespace tare::targets::cuda {

// How a kernel's threads name their place. Variable k is called names[k], and one of them counts the
// components of a thread's vector.
struct Coordinates {
  std::vector<std::string> names;
  int component = 0, vector_size = 1;
  int first_reduced = ir::kFirstComputed;  // see ir::varies_along()
  Dims position;                           // of the node, over these variables
  int sums_per_element = 1;                // see ir::Matmul
};

// The most components, up to `most`, that divide `extent` and keep the body's vectors a sensible size.
int choose_vector_size(const ir::Graph& graph, const ir::Body& body, const Dim& extent, int most = 8);

// Halves `vector_size` until the stores that run along the node's last axis are whole vectors. Otherwise each
// element of a warp's store would reach memory in a sector of its own.
int fit_to_stores(const ir::Node& node, int vector_size);

// The load that reads most, or null. A kernel's threads follow it through memory.
const ir::Instr* largest_load(const ir::Graph& graph, const ir::Body& body);
// Its stride along each axis. All are 0 if it has no plain ones.
Dims largest_input_strides(const ir::Graph& graph, const ir::Node& node);

// Whether the components of `offset` are adjacent elements that start at a multiple of their number.
bool is_aligned_vector(const Dim& offset, const Coordinates& coordinates);

// Turns a body's instructions into statements on vectors. A value that is the same in every component is a
// scalar.
class VectorCode {
 public:
  VectorCode(KernelWriter& writer, const ir::Body& body, Coordinates coordinates,
             bool has_tf32_result = false);

  // The body, over the coordinates.
  const ir::Body& body() const { return body_; }
  bool is_vector(ir::Ref ref) const { return is_vector_[ref]; }
  // Whether it is a load of one whole vector, which is kept as it was stored.
  bool is_packed(ir::Ref ref) const;
  int registers_of(ir::Ref ref) const;

  // Where the value is kept; "t7" at first.
  void keep_at(ir::Ref ref, std::string place) { places_[ref] = std::move(place); }
  const std::string& place(ir::Ref ref) const { return places_[ref]; }
  // The value in the current component.
  std::string element(ir::Ref ref) const;

  // `name` may end in array bounds.
  std::string declare(ir::Ref ref, std::string_view name) const;
  std::string expression(const ir::Instr& instr);
  std::string assign(ir::Ref ref);
  // For a load. Empty unless it is of one whole vector.
  std::string prefetch(ir::Ref ref);
  // Declares the value under its first name, and assigns it.
  std::string define(ir::Ref ref);
  // A store without a target goes to `result`: where an element has several sums, to the one at its offset.
  std::string store(const ir::Store& store);

  std::string literal(DataType type, ir::Scalar value) const;

 private:
  void find_guards();
  std::string index(const Dim& dim);
  std::string_view form_of(const ir::Instr& instr) const;  // the prefix of its function in scalar_ops.cuh

  KernelWriter& writer_;
  Coordinates coordinates_;
  ir::Body body_;
  std::vector<bool> is_vector_;
  std::vector<std::string> places_;
  std::vector<Dims> guards_;  // an instruction matters only where each of these is negative
  bool is_rounded_;           // every result has only three digits, so quicker functions serve
  bool has_tf32_result_;
};

}  // namespace tare::targets::cuda
