#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/core/graph.h"

namespace tare::ir {

// Two open sizes, either of which may be 1, broadcast to `either`. If a later node needs that to equal one of
// the two, only the other can be stretched, and a graph that is built again with this knowledge is simpler.
struct OpenBroadcast {
  Dim first, second, either;
  std::optional<Dim> result;
};

// What is known of sizes at the end of a graph that is being built: what earlier checks make sure of, and the
// conditions of the branches around it.
class SizeFacts {
 public:
  explicit SizeFacts(const Graph& graph) : graph_(graph) {}

  // The nodes that are added during its life may run any number of times, or only where `condition` is 1.
  class Region {
   public:
    Region(SizeFacts& facts, Dim condition, std::optional<Dim> round = std::nullopt);
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region() { facts_.regions_.pop_back(); }

   private:
    SizeFacts& facts_;
  };

  bool is_in_region() const { return !regions_.empty(); }
  // The counters of the loops around, the outermost first.
  Dims rounds() const;

  // Unset where that changes from run to run.
  std::optional<bool> holds(SizeRule rule, const Dim& size, const Dim& limit) const;
  // The same for a condition, which is 0 or 1.
  std::optional<bool> holds(const Dim& condition) const;
  // A check of the whole graph, or else that of the node at this place.
  void add(const SizeCheck& check, std::optional<std::size_t> place);

  std::vector<OpenBroadcast> broadcasts;

 private:
  struct Fact {
    SizeRule rule{};
    Dim size;
    std::optional<std::size_t> place;
  };
  struct Enclosing {
    Dim condition;
    std::optional<Dim> round;
  };

  bool is_checked(SizeRule rule, const Dim& size, const Dim& limit) const;

  const Graph& graph_;
  std::multimap<Dim, Fact, DimOrder> facts_;  // by size - limit
  std::vector<Enclosing> regions_;
};

}  // namespace tare::ir
