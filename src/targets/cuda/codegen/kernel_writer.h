#pragma once

#include <map>
#include <string_view>

#include "base/text.h"
#include "targets/cuda/codegen/kernel.h"

namespace tare::targets::cuda {

// The device's name for a stored type, and for a compute type.
std::string_view stored_name(DataType type);
std::string_view compute_name(DataType type);

// Writes a kernel's source: its Config struct, its bodies, and the call of its template. Nothing in it comes
// from a name in the model.
class KernelWriter {
 public:
  using VariableNamer = std::function<std::string(int id)>;

  KernelWriter(const ir::Graph& graph, std::span<const ir::Node> nodes);
  KernelWriter(const ir::Graph& graph, const ir::Node& node) : KernelWriter(graph, {&node, 1}) {}

  const ir::Graph& graph() const { return graph_; }

  // Expressions that the Config and the bodies may use.
  std::string pointer(ir::ValueId value);
  std::string packed_pointer(Argument weights);
  std::string fault(const std::shared_ptr<const CheckSite>& site);
  std::string index(const Dim& dim, const VariableNamer& name_variable = {});
  // In a quantised model these are arguments, since layers that differ only in their scales should share
  // code.
  std::string number(float value);
  std::string integer(std::int64_t value);
  // The thread's own part of a store's peak. It reaches memory when the body is destroyed.
  std::string peak(const ir::Store& store);
  // Where a value lies in the block's dynamic shared memory. The strings are expressions.
  struct SharedPlace {
    std::string offset;       // in bytes
    std::string first = "0";  // the element that lies there
    // If set, the value is held as floats, and is stored by a call that starts so and takes the address and
    // them.
    std::string send;
  };
  // The value is then no argument.
  void keep_in_shared_memory(ir::ValueId value, SharedPlace place) {
    shared_places_[value] = std::move(place);
  }
  std::string send_of(ir::ValueId value) const {
    return shared_places_.contains(value) ? shared_places_.at(value).send : "";
  }
  DataType type_of(ir::ValueId value) const {
    return send_of(value).empty() ? graph_[value].type : DataType::Float32;
  }
  // The body that stores the value leaves it in its sums: as floats, or as the words that would be stored, in
  // the first of them. It is no argument unless it is also stored.
  enum class Kept { No, AsFloats, AsWords, AsWordsAndStored };
  void keep_in_registers(ir::ValueId value, Kept how) { kept_[value] = how; }
  Kept kept(ir::ValueId value) const { return kept_.contains(value) ? kept_.at(value) : Kept::No; }
  // The template holds this value's element for the row at hand, and puts it in the epilogue's given[place].
  void give_to_epilogue(ir::ValueId value, int place) { given_[value] = place; }
  std::optional<int> given_place(ir::ValueId value) const {
    return given_.contains(value) ? std::optional(given_.at(value)) : std::nullopt;
  }
  // The kernel gets this value's address so many elements further on.
  void advance_pointer(ir::ValueId value, std::int64_t elements) { advances_[value] = elements; }
  // Widens the Index type if it must hold this.
  void note_size(const Dim& dim);

  // Members of the Config.
  void constant(std::string_view name, std::int64_t value);
  void flag(std::string_view name, bool value);
  void size(std::string_view name, const Dim& value);
  // A size that the template only divides by: a number if it is fixed, and else a Divisor.
  void divisor(std::string_view name, const Dim& value);
  void member(std::string_view text);
  // For a template that calls in_order().
  void add_direction() { has_direction_ = true; }

  // A member of the next body.
  void body_member(std::string_view text) { body_members_ += fmt::format("  {}\n", text); }

  // The template's arguments after the Config, in order.
  void add_body(std::string_view name, std::string_view members);
  void add_argument(std::string_view type, Argument argument);

  // Calls the function that kernels/`path`.cuh is named for. `kernel` comes with its tactic and launch shape.
  Kernel finish(std::string_view path, Kernel kernel, int occupancy = 1);

 private:
  std::string atom_text(const Atom& atom, const VariableNamer& name_variable);
  std::string divisor_text(const Dim& value);

  const ir::Graph& graph_;
  std::vector<ir::ValueId> written_, pointers_;
  std::vector<std::shared_ptr<const CheckSite>> faults_;
  std::map<int, Dim> symbols_;
  std::map<ir::ValueId, std::int64_t> advances_;
  std::map<ir::ValueId, SharedPlace> shared_places_;
  std::map<ir::ValueId, int> given_;
  std::vector<Argument> packed_;
  std::map<ir::ValueId, Kept> kept_;
  Dims divisors_;
  std::vector<std::int64_t> numbers_;
  std::string body_members_;
  bool is_quantized_ = false;
  bool is_wide_ = false, has_direction_ = false;
  std::string config_, bodies_, call_;
  std::vector<std::string> parameters_;
  std::vector<Argument> arguments_;
};

}  // namespace tare::targets::cuda
