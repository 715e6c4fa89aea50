#include "layers.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "common/json_string.h"
#include "log.h"

namespace tare::trtexec {
namespace {

using cli::json_string;

// All differ, since scripts join the layers and their times by name.
std::vector<std::string> layer_names(const ProfileInfo& profile) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const StepInfo& step : profile.steps) {
    const std::string name = step.nodes.empty() ? step.kernel : join(step.nodes, " + ");
    const int use = ++uses[name];
    names.push_back(use == 1 ? name : fmt::format("{} (kernel {})", name, use));
  }
  return names;
}

std::string type_of(const StepInfo& step) { return step.kernel.substr(0, step.kernel.find(' ')); }

std::string details_json(const std::string& name, const StepInfo& step) {
  std::vector<std::string> nodes;
  nodes.reserve(step.nodes.size());
  for (const std::string& node : step.nodes) nodes.push_back(fmt::format("[ONNX Layer: {}]", node));
  return fmt::format(R"({{"Name": {}, "LayerType": {}, "TacticName": {}, "Types": {}, "Metadata": {}}})",
                     json_string(name), json_string(type_of(step)), json_string(step.kernel),
                     json_string(step.types), json_string(join(nodes, "\x1f")));
}

std::size_t count_of(std::span<const Sample> times) { return times.empty() ? 0 : times.front().count(); }

double total_of(std::span<const Sample> times, double (Sample::*measure)() const) {
  double total = 0;
  for (const Sample& sample : times) total += (sample.*measure)();
  return total;
}

double percentage(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

}  // namespace

std::string layer_info_text(const ProfileInfo& profile, bool is_detailed) {
  const std::vector<std::string> names = layer_names(profile);
  std::string text = "Layer Information:\nLayers:";
  for (std::size_t index = 0; index < names.size(); ++index) {
    const StepInfo& step = profile.steps[index];
    text += is_detailed ? fmt::format("\nName: {}, LayerType: {}, TacticName: {}, Types: {}", names[index],
                                      type_of(step), step.kernel, step.types)
                        : "\n" + names[index];
  }
  text += "\n\nBindings:";
  for (const auto* tensors : {&profile.inputs, &profile.outputs}) {
    for (const TensorInfo& tensor : *tensors) text += "\n" + tensor.name;
  }
  return text;
}

// TensorRT 11 has "I/O Tensors" where the others have "Bindings".
std::string layer_info_json(const ProfileInfo& profile, bool is_detailed) {
  std::vector<std::string> layers = layer_names(profile), bindings, io;
  for (std::size_t index = 0; index < layers.size(); ++index)
    layers[index] =
        is_detailed ? details_json(layers[index], profile.steps[index]) : json_string(layers[index]);
  for (const auto* tensors : {&profile.inputs, &profile.outputs}) {
    for (const TensorInfo& tensor : *tensors) {
      bindings.push_back(json_string(tensor.name));
      io.push_back(fmt::format(R"({{"Name": {}, "IOMode": "{}"}})", bindings.back(),
                               tensors == &profile.inputs ? "Input" : "Output"));
    }
  }
  return fmt::format(
      "{{\n  \"Layers\": [\n    {}\n  ],\n  \"Bindings\": [{}],\n  \"I/O Tensors\": [{}]\n}}\n",
      join(layers, ",\n    "), join(bindings, ", "), join(io, ", "));
}

std::string layer_times_text(const ProfileInfo& profile, std::span<const Sample> times) {
  const std::vector<std::string> names = layer_names(profile);
  const double total = total_of(times, &Sample::sum);
  std::string text = fmt::format(
      "\n=== Profile ({} iterations ) ===\n   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer",
      count_of(times));
  const auto add_row = [&](double sum, double mean, double median, std::string_view name) {
    text += fmt::format("\n{:11.2f} {:12.4f} {:12.4f} {:9.1f}   {}", sum, mean, median,
                        percentage(sum, total), name);
  };
  for (std::size_t index = 0; index < times.size(); ++index)
    add_row(times[index].sum(), times[index].mean(), times[index].median(), names.at(index));
  add_row(total, total_of(times, &Sample::mean), total_of(times, &Sample::median), "Total");
  return text;
}

std::string layer_times_json(const ProfileInfo& profile, std::span<const Sample> times) {
  const std::vector<std::string> names = layer_names(profile);
  const double total = total_of(times, &Sample::sum);
  std::string text = fmt::format("[\n  {{\"count\": {}}}", count_of(times));
  for (std::size_t index = 0; index < times.size(); ++index) {
    const Sample& sample = times[index];
    text += ",\n  " +
            fmt::format(R"({{"name": {}, "timeMs": {}, "averageMs": {}, "medianMs": {}, "percentage": {}}})",
                        json_string(names.at(index)), figure(sample.sum()), figure(sample.mean()),
                        figure(sample.median()), figure(percentage(sample.sum(), total)));
  }
  return text + "\n]\n";
}

}  // namespace tare::trtexec
