#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/core/graph.h"

namespace tare::targets::cuda {

// As format::TensorMap.
struct TensorMap {
  Dims extents, strides;
  std::vector<std::uint32_t> box, element_strides;
  std::uint32_t swizzle_bytes = 0;
  std::vector<std::int32_t> lower_corner, upper_corner;
  bool rounds_to_tf32 = false;
};

// Arena memory that the launches of one node share. The first to name a number gives its size.
struct Scratch {
  int number = 0;
  Dim bytes;
};

// A pointer or tensor map, if it has a value or is scratch; otherwise an integer.
struct Argument {
  ir::ValueId value = ir::kNoValue;
  Dim number;  // the integer, or a byte offset
  std::optional<TensorMap> map;
  // Lays the constant out for the kernel. It refers to the graph.
  std::function<Bytes()> pack;
  std::optional<Scratch> scratch;
  // The integer is 1 if the launch is to run backwards. Lowering decides.
  bool is_direction = false;
  std::shared_ptr<const CheckSite> fault;  // set for a pointer to where that check's failure is recorded
};

// One launch, before compiling. Launches with equal sources share their code.
struct Kernel {
  std::string tactic;  // for people
  std::string entry, source;
  Dim blocks = 1;
  int threads = 0, cluster = 1, shared_bytes = 0;
  int persistent_occupancy = 0;  // as in format::Launch
  std::vector<Argument> arguments;
  // The node's launches before this one, if it takes several.
  std::vector<Kernel> earlier;
};

}  // namespace tare::targets::cuda
