#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "format/image.h"
#include "ir/core/graph.h"

namespace tare::targets {

struct ScratchNeed {
  std::uint64_t bytes = 0;
  std::string step;  // for people
};

// Throws Unsupported: a refit has not arrived at the program that the engine has.
[[noreturn]] void fail_as_other_program();

// Collects what a target writes into an engine image with one profile. A buffer is alive from the first to
// the last step for which it was asked, so ask again for every step that touches it. The graph must outlive
// this, and the writing of the image.
class ProgramWriter {
 public:
  // `overwrites` gives, for some values, an earlier one whose buffer they take over.
  explicit ProgramWriter(const ir::Graph& graph, std::map<ir::ValueId, ir::ValueId> overwrites = {});

  // The number of an expression over symbols.
  std::uint32_t expr(const Dim& dim);
  std::vector<std::uint32_t> exprs(std::span<const Dim> dims);

  // These return buffer numbers. A constant value is copied into the weights as it is.
  std::uint32_t buffer(ir::ValueId value);
  // Weights that `make` lays out. It is called again whenever the image is written, so that they are never
  // all in memory; it may refer to the graph. Equal contents share one buffer.
  std::uint32_t add_weights(std::string name, std::function<Bytes()> make);
  // As above, in a buffer of their own that ends in zeros, for a device that rearranges them when it loads.
  // Profiles share those that agree in contents and `arrangement`.
  std::uint32_t add_unshared_weights(std::string name, std::uint64_t bytes, std::function<Bytes()> make,
                                     std::string arrangement = {});
  // A stretch of a constant value, as a buffer of its own that adds no weights. `offset` is aligned.
  std::uint32_t add_weights_within(ir::ValueId value, std::uint64_t offset, std::uint64_t bytes);
  // Arena memory for the next step: a tensor that is no value of the graph, or the step's own working memory.
  std::uint32_t add_tensor(std::string name, const Dim& bytes);
  std::uint32_t add_scratch(std::string name, const Dim& bytes);
  // Keeps such a buffer alive for the next step too.
  void touch(std::uint32_t buffer);
  // For a next step that may run at once with the last: it takes no memory that was alive for that one.
  void keep_last_step_alive();
  // Where a failure of this check is recorded.
  std::uint32_t add_fault(const CheckSite& site);

  // Returns the kernel's number.
  std::uint32_t add_kernel(std::string entry, const Bytes& code, std::size_t ptx_bytes);

  // `kernel` names the template and tactic. A node may take several steps; the first gets its flops.
  void add_step(const ir::Node& node, std::string kernel, format::WorkUnion work);
  // For a kernel that computes several nodes.
  void add_step(std::span<const ir::Node> nodes, std::string kernel, format::WorkUnion work);
  // Of the step that was added last.
  void set_types(std::string types) { profile_.steps.back()->types = std::move(types); }
  // For the nodes of one kernel: no result takes the buffer of a value that an earlier one touches.
  void forbid_overwrites(std::span<const ir::Node> nodes);
  const std::map<ir::ValueId, ir::ValueId>& overwrites() const { return overwrites_; }
  // Writes the step of a node that is the same on every target, and returns whether it is one.
  bool add_control_step(const ir::Node& node);

  // For the target to fill in its name and architecture.
  format::EngineT& description() { return image_.description; }

  // Whether an earlier profile may already have chosen how the device arranges the weights.
  bool follows_a_profile = false;
  // A target keeps each step's scratch within this where it can. The builder checks.
  std::uint64_t scratch_limit = UINT64_MAX;
  // A GPU target takes a layer with more weights than this in parts, where it can.
  std::uint64_t part_bytes = UINT64_MAX;
  // For a refit: an earlier lowering's choices, which this one follows. It compiles nothing, and its image
  // has a piece of weights for every request, with the number of its buffer as its offset.
  const format::Choices* given = nullptr;
  // Whether weights of different names stay apart, as they must if a refit may change one of them.
  bool keeps_names_apart = false;
  format::Choices& choices() { return image_.choices.front(); }
  const ScratchNeed& most_scratch() const { return most_scratch_; }

  // The image, with the arena's buffers not yet placed.
  format::Image finish();

 private:
  std::uint32_t add_expr(format::ExprOp op, std::int64_t value, std::uint32_t left, std::uint32_t right);
  std::uint32_t atom_expr(const Atom& atom);
  std::uint32_t add_buffer(std::string name, format::Space space, std::uint64_t place, std::uint64_t bytes);
  format::SizeCheckT record_of(const ir::SizeCheck& check);
  void add_room_for_empty_tensors();
  void describe_tensors(const std::vector<ir::ValueId>& values, format::Space space);
  std::optional<std::uint32_t> find_weights(std::uint64_t hash, const Bytes& contents) const;
  std::uint32_t add_weights_as_given(std::string name, std::function<Bytes()> make);
  void note_whole_reads(std::span<const ir::Node> nodes);
  void describe_state(const ir::State& state);

  const ir::Graph& graph_;
  std::map<ir::ValueId, ir::ValueId> overwrites_;
  format::Image image_;
  format::ProfileT& profile_;
  std::map<std::tuple<format::ExprOp, std::int64_t, std::uint32_t, std::uint32_t>, std::uint32_t>
      known_exprs_;
  std::map<std::uint64_t, std::uint32_t> opaque_exprs_;  // by fingerprint
  std::map<ir::ValueId, std::uint32_t> value_buffers_;
  std::multimap<std::uint64_t, std::pair<std::function<Bytes()>, std::uint32_t>> weights_by_hash_;
  std::map<std::uint32_t, std::uint64_t> step_traffic_;  // bytes of the next step's buffers that are no value
  std::set<ir::ValueId> step_values_;
  std::vector<std::uint32_t> last_buffers_, kept_buffers_;  // alive for the last step; kept for the next
  std::set<std::uint32_t> step_symbols_;                    // the internal ones
  std::vector<std::size_t> open_repeats_;                   // their steps
  std::set<std::uint32_t> scratch_buffers_;
  ScratchNeed most_scratch_;
  const ir::Node* last_node_ = nullptr;
};

}  // namespace tare::targets
