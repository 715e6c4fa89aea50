#include "precision.h"

#include <algorithm>

#include "base/text.h"
#include "common/names.h"
#include "entries.h"

namespace tare::trtexec {
namespace {

Precision whole_precision(CommandLine& line, const ModelInfo& model, Console& console) {
  const bool is_typed = line.has("--stronglyTyped"), is_best = line.has("--best"),
             has_cache = line.has("--calib");
  const bool has_fp16 = line.has("--fp16") || is_best, has_bf16 = line.has("--bf16");
  const bool has_int8 = line.has("--int8") || (is_best && has_cache), has_fp8 = line.has("--fp8");
  const bool quantizes = (has_int8 || has_fp8) && !model.is_quantized && !is_typed;
  if (has_cache && !quantizes)
    console.log(LogLevel::Warning,
                "--calib makes no difference unless --int8, --fp8 or --best quantises a float model");
  if (quantizes && has_int8 && has_fp8)
    console.note("an engine has one 8-bit type, and this one has INT8; for FP8 give --fp8 alone");
  if (quantizes) return has_int8 ? Precision::Int8 : Precision::Fp8;
  if (is_typed && (has_fp16 || has_bf16 || ((has_int8 || has_fp8) && !model.is_quantized))) {
    console.log(LogLevel::Warning,
                "--stronglyTyped keeps the model's own types, so the flags for other types are left out");
    return Precision::Model;
  }
  if (!has_fp16 && !has_bf16) return Precision::Model;
  if (is_best && !model.is_quantized)
    console.note("--best means --fp16, since no --calib gives the ranges for INT8");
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
bool is_granted(const std::string& type, Precision precision, const ModelInfo& model) {
  if (type == "fp16") return precision == Precision::Fp16 || is_8_bit(precision);
  if (type == "bf16") return precision == Precision::Bf16;
  if (type == "fp8") return precision == Precision::Fp8 || model.is_quantized;
  return (type != "int8" && type != "uint8") || precision == Precision::Int8 || model.is_quantized;
}

// The type that the last entry to fit each node asks for, or "".
std::vector<std::string> read_types(CommandLine& line, std::string_view flag, const ModelInfo& model,
                                    Precision precision, Console& console) {
  const std::vector<std::string> nodes = cli::names_of(model.nodes);
  const bool is_preference = line.choice("--precisionConstraints", {"none", "prefer", "obey"}) == "prefer";
  std::vector<std::string> types(nodes.size());
  for (const Entry& entry : parse_entries(line.all({flag}))) {
    const std::string type = type_of(entry);
    if (!is_granted(type, precision, model)) {
      const std::string message = fmt::format(
          "'{}' cannot be {} in this engine; {}", entry.name, type,
          type.ends_with("16") ? fmt::format("give --{} alone, and keep the other layers in fp32", type)
                               : fmt::format("give --{} too", type == "fp8" ? type : "int8"));
      if (!is_preference) refuse(flag, "{}", message);
      console.log(LogLevel::Warning, fmt::format("{}: {}", flag, message));
    }
    const std::vector<std::size_t> matches = matches_of(entry, nodes);
    if (matches.empty()) {
      refuse(flag, "the model has no node named '{}'; {}", entry.name,
             nodes.empty() ? "it has none" : fmt::format("the nearest is '{}'", nearest(entry.name, nodes)));
    }
    for (const std::size_t node : matches) types[node] = type;
  }
  return types;
}

}  // namespace

std::set<std::string> read_precision(CommandLine& line, const ModelInfo& model, BuildOptions& options,
                                     Console& console) {
  options.precision = whole_precision(line, model, console);
  options.tf32 = !line.has("--noTF32");
  options.tolerate_gathers = true;
  const std::vector<ModelNode>& nodes = model.nodes;
  const std::vector<std::string> computes =
                                     read_types(line, "--layerPrecisions", model, options.precision, console),
                                 gives = read_types(line, "--layerOutputTypes", model, options.precision,
                                                    console);
  std::set<std::string> unquantized;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (computes[node] == "fp32" || gives[node] == "fp32") options.keep_fp32.push_back(nodes[node].name);
    if (computes[node] == "fp16") unquantized.insert(nodes[node].inputs.begin(), nodes[node].inputs.end());
    if (gives[node] == "fp16") unquantized.insert(nodes[node].outputs.begin(), nodes[node].outputs.end());
  }
  if (!options.keep_fp32.empty())
    console.note(fmt::format("Keeping {} of {} nodes in FP32", options.keep_fp32.size(), nodes.size()));
  return unquantized;
}

}  // namespace tare::trtexec
