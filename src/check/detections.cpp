#include "check/detections.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "check/difference.h"
#include "ir/core/regions.h"
#include "ir/routines/sort.h"
#include "ir/routines/suppress.h"

namespace tare::checker {
namespace {

using namespace ir;

// Pairing takes the square of the detections. Larger rows, such as masks, only follow their boxes.
constexpr std::int64_t kMostDetections = 4096, kLargestKey = 128;
// Two detections are one if no part differs by more than this share.
constexpr double kFarthest = 0.05;

bool chooses(const Node& node) {
  const auto any_chooses = [](const Graph& graph) { return std::ranges::any_of(graph.nodes, chooses); };
  if (const auto* loop = node.routine<Loop>()) return any_chooses(loop->body);
  if (const auto* branch = node.routine<Branch>())
    return any_chooses(branch->if_true) || any_chooses(branch->if_false);
  return node.routine<Suppress>() != nullptr || node.routine<Sort>() != nullptr;
}

// A tensor as (images, detections, the rest).
struct Rows {
  Rows(const Tensor& whole, int axis) : tensor(whole), count(whole.shape[axis]) {
    for (int other = 0; other < std::ssize(whole.shape); ++other) {
      if (other != axis) (other < axis ? images : width) *= whole.shape[other];
    }
  }

  std::span<const std::byte> row(std::int64_t number) const {
    const std::size_t bytes = width * size_of(tensor.type);
    return std::span(tensor.data).subspan(number * bytes, bytes);
  }

  const Tensor& tensor;
  std::int64_t count, images = 1, width = 1;
};

double distance(const Rows& a, std::int64_t in_a, const Rows& b, std::int64_t in_b) {
  const DataType type = a.tensor.type;
  const std::span<const std::byte> x = a.row(in_a), y = b.row(in_b);
  if (!is_float(type)) return std::ranges::equal(x, y) ? 0 : 1;
  double errors = 0, squares = 0;
  for (std::size_t at = 0; at < x.size(); at += size_of(type)) {
    const double got = read_scalar(&x[at], type).real, wanted = read_scalar(&y[at], type).real;
    errors += (got - wanted) * (got - wanted);
    squares += wanted * wanted;
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;

// Each expected detection takes the nearest that is left in its image.
Pairs pair_up(const std::vector<Rows>& actual, const std::vector<Rows>& expected) {
  const std::int64_t found = actual.front().count, wanted = expected.front().count;
  std::vector<bool> is_taken(found * expected.front().images);
  Pairs pairs;
  for (std::int64_t own = 0; own < wanted * expected.front().images; ++own) {
    std::pair<double, std::int64_t> best{kFarthest, -1};
    for (std::int64_t other = own / wanted * found; other < (own / wanted + 1) * found; ++other) {
      double farthest = is_taken[other] ? 1 : 0;
      for (std::size_t k = 0; k < actual.size() && farthest < best.first; ++k) {
        if (actual[k].width > kLargestKey) continue;
        const double part = distance(actual[k], other, expected[k], own);
        farthest = part <= farthest ? farthest : part;  // a NaN stays
      }
      if (farthest < best.first) best = {farthest, other};
    }
    if (best.second < 0) continue;
    is_taken[best.second] = true;
    pairs.emplace_back(best.second, own);
  }
  return pairs;
}

double paired_difference(const Rows& actual, const Rows& expected, const Pairs& pairs) {
  Tensor got{.type = actual.tensor.type}, wanted = got;
  for (const auto& [in_actual, in_expected] : pairs) {
    std::ranges::copy(actual.row(in_actual), std::back_inserter(got.data));
    std::ranges::copy(expected.row(in_expected), std::back_inserter(wanted.data));
  }
  return difference(got, wanted);
}

}  // namespace

std::vector<int> detection_axes(const Graph& graph) {
  std::vector<bool> is_chosen(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!chooses(node) && std::ranges::none_of(node.inputs(), [&](ValueId id) { return is_chosen[id]; }))
      continue;
    for (const ValueId result : node.outputs()) is_chosen[result] = true;
  }
  std::vector<int> axes;
  for (const ValueId output : graph.outputs) {
    const Dims& shape = graph[output].shape;
    const auto counted =
        std::ranges::find_if(shape, [&](const Dim& size) { return uses_internal_symbol(graph, size); });
    // A fixed number of them follows the batch, if there is one.
    const auto leads_with_it = [&](ValueId id) {
      return graph[id].shape.size() > 1 && graph[id].shape[0] == shape[0];
    };
    if (!is_chosen[output] || shape.empty())
      axes.push_back(-1);
    else if (counted != shape.end())
      axes.push_back(static_cast<int>(counted - shape.begin()));
    else
      axes.push_back(
          shape.size() > 1 && (shape[0] == 1 || std::ranges::any_of(graph.inputs, leads_with_it)) ? 1 : 0);
  }
  return axes;
}

std::vector<CheckReport::Output> compare_outputs(const std::vector<Tensor>& actual,
                                                 const std::vector<Tensor>& expected,
                                                 const std::vector<int>& axes) {
  std::vector<CheckReport::Output> outputs;
  outputs.reserve(actual.size());
  for (std::size_t k = 0; k < actual.size(); ++k)
    outputs.push_back({expected[k].name, difference(actual[k], expected[k])});
  std::map<std::array<std::int64_t, 3>, std::vector<std::size_t>> groups;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (axes[k] < 0) continue;
    const Rows got(actual[k], axes[k]), wanted(expected[k], axes[k]);
    if (got.images == wanted.images && got.width == wanted.width &&
        std::max(got.count, wanted.count) <= kMostDetections)
      groups[{wanted.images, wanted.count, got.count}].push_back(k);
  }
  for (const auto& [sizes, members] : groups) {
    std::vector<Rows> got, wanted;
    bool has_key = false;  // indices alone say nothing of how close their scores were
    for (const std::size_t k : members) {
      got.emplace_back(actual[k], axes[k]);
      wanted.emplace_back(expected[k], axes[k]);
      has_key =
          has_key || (got.back().width <= kLargestKey && (is_float(actual[k].type) || got.back().width > 1));
    }
    const std::int64_t total = sizes[0] * std::max(sizes[1], sizes[2]);
    if (!has_key || total == 0) continue;
    const Pairs pairs = pair_up(got, wanted);
    const CheckReport::Detections counts{static_cast<std::size_t>(total), total - pairs.size()};
    for (std::size_t place = 0; place < members.size(); ++place) {
      const double error = std::max(paired_difference(got[place], wanted[place], pairs),
                                    static_cast<double>(counts.unpaired) / static_cast<double>(total));
      if (CheckReport::Output& output = outputs[members[place]]; error < output.error)
        output = {output.name, error, counts};
    }
  }
  return outputs;
}

}  // namespace tare::checker
