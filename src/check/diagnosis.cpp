#include "check/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace tare::checker {
namespace {

using namespace ir;

bool is_beyond(double peak, DataType type) { return is_half(type) && std::isinf(narrow({peak}, type).real); }

}  // namespace

Diagnosis::Diagnosis(const Trial& trial, double tolerance)
    : trial_(trial), graph_(trial.fused()), readings_(trial.observe()) {
  find_parting(tolerance);
}

void Diagnosis::find_parting(double tolerance) {
  for (int place = 0; place < graph_.nodes.size(); ++place) {
    for (const ValueId value : graph_.nodes[place].outputs()) {
      if (readings_[value].error <= tolerance) continue;
      step_ = place;
      return describe(graph_.nodes[place], value);
    }
  }
}

void Diagnosis::describe(const Node& step, ValueId value) {
  const Reading& reading = readings_[value];
  node_ = trial_.author_of(value);
  if (node_.empty() && !step.origins.empty()) node_ = step.origins.back();
  if (const double peak = overflowing_operand(step); peak > 0 && !products_in(step).empty()) {
    node_ = products_in(step).front();
    cause_ = fmt::format("an operand reaches {:.3g}, which {} cannot hold", peak,
                         name_of(trial_.operand_type(step)));
  } else if (overflows(value)) {
    cause_ = fmt::format("its result reaches {:.3g}, which {} cannot hold", reading.peak,
                         name_of(trial_.stored_type(value)));
  } else if (std::isinf(reading.error)) {
    cause_ = "its result differs in a NaN, an infinity or its size";
  } else {
    cause_ = fmt::format("its result has an error of {:.1e}", reading.error);
    if (reading.peak > 0) cause_ += fmt::format(", and reaches {:.3g}", reading.peak);
  }
  constexpr std::size_t kMostListed = 6;
  std::vector<std::string> others = step.origins;
  std::erase(others, node_);
  if (others.empty()) return;
  const std::size_t listed = std::min(others.size(), kMostListed);
  cause_ +=
      fmt::format(". It is computed in one step with '{}'", join(std::span(others).last(listed), "', '"));
  if (listed < others.size()) cause_ += fmt::format(" and {} more", others.size() - listed);
}

std::vector<std::string> Diagnosis::products_in(const Node& step) const {
  std::vector<std::string> products = step.origins;
  std::erase_if(products, [&](const std::string& origin) { return !trial_.multiplies(origin); });
  return products;
}

double Diagnosis::overflowing_operand(const Node& step) const {
  double peak = 0;
  for (const View* view : step.views()) peak = std::max(peak, readings_[view->value].peak);
  return peak > 0 && is_beyond(peak, trial_.operand_type(step)) ? peak : 0;
}

bool Diagnosis::overflows(ValueId value) const {
  return is_beyond(readings_[value].peak, trial_.stored_type(value));
}

std::vector<std::string> Diagnosis::all_that_overflow() const {
  std::vector<std::string> nodes;
  for (const Node& step : graph_.nodes) {
    if (overflowing_operand(step) > 0) std::ranges::copy(products_in(step), std::back_inserter(nodes));
    for (const ValueId value : step.outputs()) {
      if (overflows(value)) nodes.push_back(trial_.author_of(value));
    }
  }
  return nodes;
}

// The ONNX nodes of the step that parts, and of those that lie so many steps before it.
std::vector<std::string> Diagnosis::all_within(int steps) const {
  std::vector<int> distances(graph_.values.size(), steps + 1);
  std::vector<std::string> nodes;
  for (int place = step_; place >= 0; --place) {
    const Node& step = graph_.nodes[place];
    int distance = place == step_ ? 0 : steps + 1;
    for (const ValueId value : step.outputs()) distance = std::min(distance, distances[value]);
    if (distance > steps) continue;
    nodes.insert(nodes.end(), step.origins.rbegin(), step.origins.rend());
    for (const ValueId value : step.inputs()) distances[value] = std::min(distances[value], distance + 1);
  }
  return nodes;
}

std::vector<std::string> Diagnosis::suspects(const std::vector<std::string>& pinned) const {
  std::set<std::string> seen(pinned.begin(), pinned.end());
  std::vector<std::string> fresh;
  const auto offer = [&](const std::vector<std::string>& nodes) {
    for (const std::string& name : nodes) {
      if (!name.empty() && seen.insert(name).second) fresh.push_back(name);
    }
    return !fresh.empty();
  };
  if (offer(all_that_overflow()) || step_ < 0 || offer({node_}) || offer(products_in(graph_.nodes[step_])))
    return fresh;
  for (int steps = 0; steps <= 2 * step_; steps = std::max(1, 2 * steps)) {
    if (offer(all_within(steps))) break;
  }
  return fresh;
}

std::vector<CheckReport::Layer> rank_steps(const Trial& trial) {
  const std::vector<Reading> readings = trial.observe();
  const auto largest = [&](const std::vector<ir::ValueId>& values) {
    double error = 0;
    for (const ir::ValueId id : values) error = std::max(error, readings[id].error);
    return error;
  };
  std::vector<CheckReport::Layer> layers;
  for (const ir::Node& step : trial.fused().nodes) {
    std::vector<std::string> names;
    std::ranges::copy_if(step.origins, std::back_inserter(names),
                         [&](const std::string& name) { return trial.multiplies(name); });
    if (!step.views().empty())
      layers.push_back({join(names, ", "), std::max(largest(step.outputs()) - largest(step.inputs()), 0.0)});
  }
  std::ranges::stable_sort(layers, std::greater(), &CheckReport::Layer::error);
  return layers;
}

}  // namespace tare::checker
