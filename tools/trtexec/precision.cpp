#include "precision.h"

#include <algorithm>

#include "base/text.h"
#include "common/names.h"
#include "entries.h"

namespace tare::trtexec {
namespace {

Precision whole_precision(CommandLine& line, Console& console) {
  const bool is_typed = line.has("--stronglyTyped"), is_best = line.has("--best");
  const bool has_fp16 = line.has("--fp16") || is_best, has_bf16 = line.has("--bf16");
  if (!has_fp16 && !has_bf16) return Precision::Model;
  if (is_typed) {
    console.log(LogLevel::Warning,
                "--stronglyTyped keeps the model's own types, so --fp16, --bf16 and --best are left out");
    return Precision::Model;
  }
  if (is_best) console.note("--best means --fp16, since Tare has no 8-bit kernels");
  if (has_fp16 && has_bf16)
    console.note("an engine has one 16-bit type, and this one has FP16; for BF16 give --bf16 alone");
  return has_fp16 ? Precision::Fp16 : Precision::Bf16;
}

// Of a list such as fp32+fp16, for a node's outputs, FP32 wins: a node is pinned as a whole.
std::string type_of(const Entry& entry) {
  std::vector<std::string> types = split(entry.value, '+');
  for (std::string& type : types)
    type = parse_choice(entry.flag, type,
                        {"fp32", "fp16", "bf16", "int32", "int64", "int8", "uint8", "fp8", "bool"});
  return std::ranges::count(types, "fp32") > 0 ? "fp32" : types.front();
}

// Indices and masks always keep their types.
bool is_granted(const std::string& type, Precision precision) {
  if (type == "fp16" || type == "bf16")
    return precision == (type == "fp16" ? Precision::Fp16 : Precision::Bf16);
  return type != "int8" && type != "uint8" && type != "fp8";
}

// Whether the last entry that fits each node asks for FP32.
std::vector<bool> read_pins(CommandLine& line, std::string_view flag, const std::vector<std::string>& nodes,
                            Precision precision, Console& console) {
  const bool is_preference = line.choice("--precisionConstraints", {"none", "prefer", "obey"}) == "prefer";
  std::vector<bool> pins(nodes.size());
  for (const Entry& entry : parse_entries(line.all({flag}))) {
    const std::string type = type_of(entry);
    if (!is_granted(type, precision)) {
      const std::string message = fmt::format(
          "'{}' cannot be {} in this engine; {}", entry.name, type,
          type.ends_with("16") ? fmt::format("give --{} alone, and keep the other layers in fp32", type)
                               : "use fp16");
      if (!is_preference) refuse(flag, "{}", message);
      console.log(LogLevel::Warning, fmt::format("{}: {}", flag, message));
    }
    const std::vector<std::size_t> matches = matches_of(entry, nodes);
    if (matches.empty()) {
      refuse(flag, "the model has no node named '{}'; {}", entry.name,
             nodes.empty() ? "it has none" : fmt::format("the nearest is '{}'", nearest(entry.name, nodes)));
    }
    for (const std::size_t node : matches) pins[node] = type == "fp32";
  }
  return pins;
}

}  // namespace

void read_precision(CommandLine& line, const ModelInfo& model, BuildOptions& options, Console& console) {
  options.precision = whole_precision(line, console);
  options.tf32 = !line.has("--noTF32");
  options.tolerate_gathers = true;
  const std::vector<std::string> nodes = cli::names_of(model.nodes);
  const std::vector<bool> computes = read_pins(line, "--layerPrecisions", nodes, options.precision, console),
                          gives = read_pins(line, "--layerOutputTypes", nodes, options.precision, console);
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (computes[node] || gives[node]) options.keep_fp32.push_back(nodes[node]);
  }
  if (!options.keep_fp32.empty())
    console.note(fmt::format("Keeping {} of {} nodes in FP32", options.keep_fp32.size(), nodes.size()));
}

}  // namespace tare::trtexec
