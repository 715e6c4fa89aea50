#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/options.h"
#include "tare/builder.h"
#include "tare/engine_info.h"

// The values of --shape, --dim, --input and --output. Each is [NAME=]VALUE, where a name may hold any
// character.
namespace tare::cli {

struct NamedFile {
  std::string name;  // empty if left out
  std::string path;
};

// 1x3x224, 1X3X224, 1,3,224, [1, 3, 224], (3,), scalar or the like.
std::optional<Shape> parse_shape(std::string_view text);

// At least one, from --shape and --dim. A value is one size or MIN:OPT:MAX, for every profile, or one such
// for each profile with '/' between. Throws UsageError.
std::vector<ShapeProfile> parse_profiles(const Options& options);

// The shapes that --shape and --dim pick for an engine's inputs, with -1 for each size that they leave open.
// An input of which they say nothing is left out.
InputShapes pick_shapes(const Options& options, const std::vector<TensorInfo>& inputs);

// Bytes, from "4096", "64M", "64MiB" or "1.5 GB". Units are powers of 1024, as in trtexec. Throws UsageError.
std::uint64_t parse_size(const std::string& text);

// From the values of --bound. Throws UsageError.
std::map<std::string, std::int64_t> parse_bounds(const std::vector<std::string>& arguments);

// From the values of --state. Throws UsageError.
std::map<std::string, std::string> parse_states(const std::vector<std::string>& arguments);

NamedFile parse_input(const std::string& argument);
NamedFile parse_output(const std::string& argument, const std::vector<TensorInfo>& outputs);

// The index of `name`, where "" stands for the only tensor. `role` is "input" or "output".
std::size_t find_tensor(const std::vector<TensorInfo>& tensors, const std::string& name,
                        std::string_view role);

}  // namespace tare::cli
