#include "tuner/tactics.h"

#include <algorithm>
#include <map>

namespace tare::tuner {

std::vector<std::function<Kernel()>> candidate_kernels(const ir::Graph& graph, const ir::Node& node,
                                                       const targets::cuda::TargetOptions& options) {
  std::vector<std::function<Kernel()>> candidates;
  for (const targets::cuda::Family& family : options.families) {
    const targets::cuda::Match match{family, options.workload(graph, node)};
    if (family.matches(match.workload) == 0) continue;
    for (const targets::cuda::Tactic& tactic : match.tactics())
      candidates.emplace_back([match, tactic] { return match.emit(tactic); });
    if (!family.is_specialist) break;
  }
  return candidates;
}

Tactics::Tactics(const ir::Graph& graph, const ir::Node& node, const targets::cuda::TargetOptions& options,
                 const ListCandidates& list)
    : makers_(list(graph, node, options)) {
  for (int backoff = 0; backoff <= targets::cuda::kMostBackoff; ++backoff) {
    try {
      usual_.push_back(add(options.match(graph, node).usual_kernel(backoff)));
    } catch (const Error&) {
      if (backoff == 0) throw;
    }
  }
  trusted_ = usual_.front();
  if (node.as<ir::Matmul>() == nullptr && node.as<ir::Conv>() == nullptr) return;
  try {
    trusted_ = add(last_match(options.families, options.workload(graph, node)).usual_kernel(0));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::LimitExceeded) throw;  // its small tiles need more blocks
  }
}

const Tactic* Tactics::add(Kernel kernel) {
  int namesakes = 0;
  for (const Tactic& known : known_) {
    if (known.kernel.tactic != kernel.tactic) continue;
    if (known.kernel.blocks == kernel.blocks && sources_of(known.kernel) == sources_of(kernel)) return &known;
    ++namesakes;
  }
  std::string name = namesakes == 0 ? kernel.tactic : fmt::format("{} #{}", kernel.tactic, namesakes + 1);
  return &known_.emplace_back(Tactic{std::move(name), std::move(kernel)});
}

// In order, so that a name does not depend on which were asked for.
const Tactic* Tactics::candidate(std::size_t rank) {
  while (candidates_.size() <= rank) {
    try {
      candidates_.push_back(add(makers_[candidates_.size()]()));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::LimitExceeded) throw;
      candidates_.push_back(nullptr);
    }
  }
  return candidates_[rank];
}

std::vector<const Tactic*> Tactics::shortlist() {
  constexpr std::size_t kLikeliest = 12, kSampled = 6, kLongestStride = 8;
  std::vector<const Tactic*> list;
  const auto take = [&](const Tactic* tactic) {
    if (tactic != nullptr && std::ranges::count(list, tactic) == 0) list.push_back(tactic);
  };
  std::ranges::for_each(usual_, take);
  const std::size_t likeliest = std::min(kLikeliest, makers_.size());
  for (std::size_t rank = 0; rank < likeliest; ++rank) take(candidate(rank));
  const std::size_t stride =
      std::clamp<std::size_t>((makers_.size() - likeliest) / kSampled, 1, kLongestStride);
  const std::size_t end = std::min(makers_.size(), likeliest + kSampled * stride);
  for (std::size_t rank = likeliest + stride - 1; rank < end; rank += stride) take(candidate(rank));
  return list;
}

const Tactic* Tactics::find(const std::string& name) {
  if (const auto known = std::ranges::find(known_, name, &Tactic::name); known != known_.end())
    return &*known;
  for (std::size_t rank = 0; rank < makers_.size(); ++rank) {
    if (const Tactic* tactic = candidate(rank); tactic != nullptr && tactic->name == name) return tactic;
  }
  return nullptr;
}

std::vector<std::string> sources_of(const Kernel& kernel) {
  std::vector<std::string> sources{kernel.source};
  for (const Kernel& earlier : kernel.earlier) sources.push_back(earlier.source);
  return sources;
}

std::uint64_t scratch_bytes(const Kernel& kernel) {
  std::map<int, std::uint64_t> sizes;
  std::uint64_t most = 0;
  const auto count = [&](const Kernel& launch) {
    std::uint64_t bytes = 0;
    for (const auto& argument : launch.arguments) {
      if (const auto& scratch = argument.scratch)
        bytes += sizes.try_emplace(scratch->number, scratch->bytes.highest()).first->second;
    }
    most = std::max(most, bytes);
  };
  std::ranges::for_each(kernel.earlier, count);
  count(kernel);
  return most;
}

}  // namespace tare::tuner
