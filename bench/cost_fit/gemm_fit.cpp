// Fits a cost model to the output of tare-gemm-sweep, read from standard input, and prints the values of
// GemmCosts or AmpereCosts.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <iostream>
#include <map>
#include <random>
#include <sstream>

#include "gemm_tiers.h"

namespace {

using namespace tare::targets::cuda;

template <class Tier>
using Figures = std::array<double, sizeof(typename Tier::Costs) / sizeof(double)>;

template <class Tier>
struct Layer {
  typename Tier::Problem problem;
  std::vector<std::pair<typename Tier::Tactic, double>> times;
  std::string model;
  int count = 1;  // in that model
  double best = INFINITY, weight = 1;
};

template <class Tier>
std::vector<Layer<Tier>> read_layers() {
  std::map<std::pair<int, typename Tier::Problem>, Layer<Tier>> by_problem;
  int sweep = 0;  // times from different sweeps are never compared
  for (std::string line; std::getline(std::cin, line);) {
    if (line.starts_with("model,")) ++sweep;
    std::replace(line.begin(), line.end(), ',', ' ');
    std::istringstream fields(line);
    std::string model, unused;
    int count = 0;
    typename Tier::Problem p;
    typename Tier::Tactic t;
    bool is_strained = false;
    double time = 0;
    fields >> model >> count;
    std::apply([&](auto&... each) { (fields >> ... >> each); }, Tier::columns(p, t));
    fields >> is_strained >> unused >> time;
    if (!fields || is_strained) continue;
    Layer<Tier>& layer = by_problem.try_emplace({sweep, p}, Layer<Tier>{p, {}, model, count}).first->second;
    layer.times.emplace_back(t, time);
    layer.best = std::min(layer.best, time);
  }
  std::vector<Layer<Tier>> layers;
  layers.reserve(by_problem.size());
  std::map<std::string, double> totals;
  for (const auto& [problem, layer] : by_problem) totals[layer.model] += layer.count * layer.best;
  // Each model counts the same, and each layer as its share of the model's time.
  for (auto& [problem, layer] : by_problem) {
    layer.weight = layer.count * layer.best / totals[layer.model];
    layers.push_back(std::move(layer));
  }
  return layers;
}

struct Score {
  double loss = 0;
  double regret = 0;  // the mean log of the chosen tactic's time over the best's
};

// What matters is the choice, so near-favourites count most; the error in the times only keeps the figures
// sane.
template <class Tier>
Score score(const std::vector<Layer<Tier>>& layers, const Figures<Tier>& figures) {
  Score total;
  double all_weights = 0;
  for (const Layer<Tier>& layer : layers) all_weights += layer.weight;
  for (const Layer<Tier>& layer : layers) {
    double weights = 0, soft_regret = 0, squares = 0, least = INFINITY, chosen = 0;
    for (const auto& [tactic, time] : layer.times) {
      const double estimate =
          Tier::estimate(layer.problem, tactic, std::bit_cast<typename Tier::Costs>(figures));
      const double weight = std::pow(layer.best / estimate, 40);
      weights += weight;
      soft_regret += weight * std::log(time / layer.best);
      squares += std::pow(std::log(estimate / time), 2);
      if (estimate < least) least = estimate, chosen = time;
    }
    total.loss += (soft_regret / weights + 0.5 * squares / layer.times.size()) * layer.weight / all_weights;
    total.regret += std::log(chosen / layer.best) * layer.weight / all_weights;
  }
  return total;
}

template <class Tier>
Figures<Tier> fit(const std::vector<Layer<Tier>>& layers) {
  constexpr int kTrials = 10000;
  const auto start = std::bit_cast<Figures<Tier>>(typename Tier::Costs());
  Figures<Tier> best = start;
  double least = score(layers, best).loss;
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  for (int trial = 0; trial < kTrials; ++trial) {
    Figures<Tier> figures = best;
    for (int i = 0; i <= trial % 3; ++i) {
      const std::size_t which = random() % figures.size();
      const double moved = figures[which] * std::exp(normal(random) * (trial % 2 == 0 ? 0.4 : 0.08));
      figures[which] = std::clamp(moved, start[which] / Tier::kLeeway, start[which] * Tier::kLeeway);
    }
    if (const double loss = score(layers, figures).loss; loss < least) least = loss, best = figures;
  }
  return best;
}

template <class Tier>
void fit_and_report() {
  const std::vector<Layer<Tier>> layers = read_layers<Tier>();
  std::vector<Layer<Tier>> halves[2];
  for (std::size_t i = 0; i < layers.size(); ++i) halves[i % 2].push_back(layers[i]);
  if (halves[1].empty()) throw std::runtime_error("the input has too few layers");
  const auto report = [](std::string_view what, double regret) {
    fmt::print("{}: the chosen tactics take {:.3f} times as long as the best\n", what, std::exp(regret));
  };
  report("today's figures", score(layers, std::bit_cast<Figures<Tier>>(typename Tier::Costs())).regret);
  report("fitted on half the layers, judged on the others", score(halves[1], fit(halves[0])).regret);
  const Figures<Tier> figures = fit(layers);
  report(fmt::format("fitted on all {}", layers.size()), score(layers, figures).regret);
  for (const double figure : figures) fmt::print("{:.3g} ", figure);
  fmt::print("\n");
}

}  // namespace

int main() try {
  std::string header;
  std::getline(std::cin, header);
  if (header.find(HopperTier::kColumns) != std::string::npos)
    fit_and_report<HopperTier>();
  else if (header.find(AmpereTier::kColumns) != std::string::npos)
    fit_and_report<AmpereTier>();
  else
    throw std::runtime_error("usage: tare-gemm-fit < sweep.csv");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
