#include "builder/memory_limit.h"

#include <algorithm>
#include <map>

#include "base/checked.h"
#include "base/log.h"
#include "base/text.h"
#include "builder/merge_profiles.h"

namespace tare::builder {
namespace {

using format::Space;

// Each try compiles the model again.
constexpr int kMostTries = 4;

const format::ProfileT& with_largest_arena(const format::Image& image) {
  return **std::ranges::max_element(image.description.profiles, {},
                                    [](const auto& profile) { return profile->arena_bytes; });
}

std::uint64_t arena_of(const format::Image& image) { return with_largest_arena(image).arena_bytes; }

// Each input and output counts at its largest in any profile.
std::uint64_t io_of(const format::Image& image) {
  std::map<std::pair<Space, std::uint64_t>, std::uint64_t> largest;
  for (const auto& profile : image.description.profiles) {
    for (const auto& buffer : profile->buffers) {
      if (buffer->space != Space::Input && buffer->space != Space::Output) continue;
      std::uint64_t& bytes = largest[{buffer->space, buffer->place}];
      bytes = std::max(bytes, buffer->bytes);
    }
  }
  std::uint64_t total = 0;
  for (const auto& [tensor, bytes] : largest) total += bytes;
  return total;
}

std::uint64_t state_of(const format::Image& image) {
  std::uint64_t total = 0;
  for (const auto& buffer : image.description.profiles.front()->buffers) {
    if (buffer->space == Space::State) total += round_up(buffer->bytes, format::kBufferAlignment);
  }
  return total;
}

std::uint64_t total_of(const format::Image& image) {
  return image.description.weights_bytes + arena_of(image) + state_of(image) + io_of(image) +
         image.description.code_bytes;
}

[[noreturn]] void fail_to_fit(std::uint64_t limit, const format::Image& leanest) {
  std::vector<const format::BufferT*> buffers;
  for (const auto& buffer : with_largest_arena(leanest).buffers) buffers.push_back(buffer.get());
  std::stable_sort(buffers.begin(), buffers.end(), [](auto* a, auto* b) { return a->bytes > b->bytes; });
  buffers.resize(std::min<std::size_t>(buffers.size(), 5));
  std::vector<std::string> largest;
  largest.reserve(buffers.size());
  for (const format::BufferT* buffer : buffers) {
    constexpr const char* kRoles[] = {"weights",   "activations",    "an input",
                                      "an output", "a fault record", "state"};
    largest.push_back(fmt::format("'{}' ({} of {})", buffer->name, size_text(buffer->bytes),
                                  kRoles[static_cast<int>(buffer->space)]));
  }
  fail(ErrorCode::LimitExceeded,
       "the engine does not fit the memory limit of {}. The least that would do is {} bytes ({}): weights "
       "{}, activations {}{}, inputs and outputs {}, code {}. The largest tensors are {}. Raise the limit, "
       "or use a smaller shape, bound or precision",
       size_text(limit), total_of(leanest), size_text(total_of(leanest)),
       size_text(leanest.description.weights_bytes), size_text(arena_of(leanest)),
       state_of(leanest) > 0 ? ", state " + size_text(state_of(leanest)) : "", size_text(io_of(leanest)),
       size_text(leanest.description.code_bytes), join(largest, ", "));
}

std::uint64_t overhead_of(const format::Image& image) { return total_of(image) - arena_of(image); }

// One profile as it now stands.
struct Lowered {
  format::Image image;
  std::optional<passes::Slicing> slicing;
};

// A lowering of the graph that is within `limit`, or else the leanest, which may be `known`.
Lowered slice_to_fit(std::uint64_t limit, const ir::Graph& graph, std::size_t profile, Lowered known,
                     const passes::CanWorkInPlace& in_place, const Lower& lower) {
  std::vector<passes::Slicing> slicings = passes::find_slicings(graph, in_place);
  if (slicings.empty()) return known;
  // Fewest added launches first.
  std::ranges::stable_sort(slicings, {},
                           [](const passes::Slicing& slicing) { return (slicing.slices - 1) * slicing.end; });
  const auto leanest = std::ranges::min_element(slicings, {}, &passes::Slicing::peak);

  std::uint64_t overhead = overhead_of(known.image);
  auto next = slicings.begin();
  for (int tries = 1;; ++tries, ++next) {
    next = std::find_if(next, leanest,
                        [&](const passes::Slicing& slicing) { return slicing.peak + overhead <= limit; });
    if (tries == kMostTries) next = leanest;
    Lowered sliced{lower(passes::slice_batch(graph, *next), profile), *next};
    const std::uint64_t total = total_of(sliced.image);
    if (total <= limit || (next == leanest && total < total_of(known.image))) return sliced;
    if (next == leanest) return known;
    overhead = std::max<std::int64_t>(0, static_cast<std::int64_t>(total) - next->peak);
  }
}

format::Image merge(const std::vector<Lowered>& profiles) {
  std::vector<format::Image> images;
  images.reserve(profiles.size());
  for (const Lowered& profile : profiles) images.push_back(profile.image);
  return merge_profiles(images);
}

void warn_of_unshared_weights(const std::vector<Lowered>& profiles, const format::Image& merged,
                              const Logger& logger) {
  std::uint64_t most = 0;
  for (const Lowered& profile : profiles) most = std::max(most, profile.image.description.weights_bytes);
  if (merged.description.weights_bytes <= most + std::max<std::uint64_t>(most / 20, 1 << 20)) return;
  log(logger, LogLevel::Warning,
      "the profiles have {} of weights, where one alone has {}, since their constants depend on the shapes",
      size_text(merged.description.weights_bytes), size_text(most));
}

std::pair<std::vector<Lowered>, format::Image> fit(std::uint64_t limit, std::span<const ir::Graph> graphs,
                                                   const passes::CanWorkInPlace& in_place,
                                                   const Lower& lower) {
  std::vector<Lowered> profiles;
  for (const ir::Graph& graph : graphs) profiles.push_back({lower(graph, profiles.size())});
  format::Image merged = merge(profiles);
  // Slices add code, which leaves the other profiles less room.
  for (std::size_t round = 0; total_of(merged) > limit; ++round) {
    if (round == graphs.size()) fail_to_fit(limit, merged);
    for (std::size_t number = 0; number < graphs.size(); ++number) {
      Lowered& profile = profiles[number];
      if (overhead_of(merged) + arena_of(profile.image) <= limit) continue;
      const std::uint64_t others =
          overhead_of(merged) - std::min(overhead_of(merged), overhead_of(profile.image));
      profile =
          slice_to_fit(limit - std::min(limit, others), graphs[number], number, profile, in_place, lower);
      merged = merge(profiles);
    }
  }
  return {std::move(profiles), std::move(merged)};
}

std::vector<ir::Graph> as_lowered(std::span<const ir::Graph> graphs, const std::vector<Lowered>& profiles) {
  std::vector<ir::Graph> lowered;
  for (const ir::Graph& graph : graphs) {
    const std::optional<passes::Slicing>& slicing = profiles[lowered.size()].slicing;
    lowered.push_back(slicing ? passes::slice_batch(graph, *slicing) : graph);
  }
  return lowered;
}

}  // namespace

format::Image lower_within(std::uint64_t limit, std::span<const ir::Graph> graphs,
                           const passes::CanWorkInPlace& in_place, const Lower& lower,
                           const Reconsider& reconsider, const Logger& logger) {
  std::vector<Lowered> profiles;
  format::Image merged;
  do {
    std::tie(profiles, merged) = fit(limit, graphs, in_place, lower);
  } while (reconsider(as_lowered(graphs, profiles)));
  warn_of_unshared_weights(profiles, merged, logger);
  for (std::size_t number = 0; number < graphs.size(); ++number) {
    const std::optional<passes::Slicing>& slicing = profiles[number].slicing;
    if (!slicing) continue;
    log(logger, LogLevel::Info, "to fit {}, the first {} of {} layers run in {} slices of the batch{}",
        size_text(limit), slicing->end, graphs[number].nodes.size(), slicing->slices,
        graphs.size() > 1 ? fmt::format(" in profile {}", number) : "");
  }
  return merged;
}

}  // namespace tare::builder
