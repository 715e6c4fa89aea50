#include "targets/cuda/rewrites/long_rows.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "targets/cuda/codegen/vector_code.h"
#include "targets/cuda/families/families.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

// The sum over a row of (term - centre)^2, where the centre is the same along the row. It is each chunk's own
// such sum about the chunk's mean, plus what the distance from that mean to the centre adds, so it need not
// wait for the centre.
struct Spread {
  Ref difference, term, centre;
};

// The reductions of a body, in as few passes over the row as they need.
struct Rounds {
  explicit Rounds(const Node& node) {
    const int kept = static_cast<int>(node.kept_axes().size());
    const std::vector<Instr>& code = node.body.code;
    in_row = varies_along(node.body, kept, static_cast<int>(node.axes.size()), kept);
    for (Ref ref = 0; ref < code.size(); ++ref) {
      int round = 0;
      for (const Ref used : code[ref].dependencies()) round = std::max(round, of[used]);
      if (const auto spread = as_spread(code, code[ref])) spreads.emplace(ref, *spread);
      of.push_back(round + (is_reduction(code[ref].op) && !spreads.contains(ref) ? 1 : 0));
    }
  }

  std::optional<Spread> as_spread(const std::vector<Instr>& code, const Instr& sum) const {
    if (sum.op != Op::ReduceSum || !is_float(sum.type)) return std::nullopt;
    const Instr& square = code[sum.args[0]];
    if (square.op != Op::Mul || square.args[0] != square.args[1]) return std::nullopt;
    const Instr& difference = code[square.args[0]];
    if (difference.op != Op::Sub) return std::nullopt;
    const Ref term = difference.args[0], centre = difference.args[1];
    if (in_row[centre] || of[centre] <= of[term]) return std::nullopt;
    return Spread{square.args[0], term, centre};
  }

  int count() const { return std::ranges::max(of); }

  std::vector<int> of;  // by instruction
  std::vector<bool> in_row;
  std::map<Ref, Spread> spreads;
};

std::int64_t largest_vector_size(const Dim& extent) {
  std::int64_t vector_size = 8;
  while (!exact_div(extent, vector_size)) vector_size /= 2;
  return vector_size;
}

// Whether its first axis is kept, and is the outermost in memory.
bool starts_with_samples(const Graph& graph, const Node& node) {
  const Dims strides = largest_input_strides(graph, node);
  return !node.kept_axes().empty() &&
         (node.axes[0] == 1 || std::ranges::max_element(strides, {}, &Dim::typical) == strides.begin());
}

class Splitter {
 public:
  Splitter(Graph& graph, const Node& node, const RowCut& cut)
      : graph_(graph),
        node_(node),
        code_(node.body.code),
        kept_(node.kept_axes().begin(), node.kept_axes().end()),
        cut_axes_(node.axes.begin() + kept_.size(), node.axes.end() - (cut.keeps_last_axis ? 1 : 0)),
        strands_(cut.keeps_last_axis ? node.axes.back() : 1),
        chunks_(cut.chunks),
        lanes_(cut.keeps_last_axis ? 1 : largest_vector_size(node.axes.back())),
        vectors_(floor_div(product(cut_axes_), lanes_)),
        length_(ceil_div(vectors_, chunks_)),
        chunk_axis_(starts_with_samples(graph, node) ? 1 : 0),
        rounds_(node),
        saved_(code_.size(), kNoValue) {
    add_values();
  }

  std::vector<Node> split() const {
    std::vector<Node> nodes;
    for (int round = 1; round <= rounds_.count(); ++round) {
      nodes.push_back(reduce_chunks(round));
      nodes.push_back(combine_chunks(round));
    }
    if (Node rest = store_along_rows(); !rest.body.stores.empty()) nodes.push_back(std::move(rest));
    return nodes;
  }

 private:
  // What follows from a reduction and is the same along the row is worked out once, and saved if a later node
  // needs it.
  void add_values() {
    const auto is_total = [&](Ref ref) {
      return rounds_.of[ref] > 0 && !rounds_.in_row[ref] && code_[ref].op != Op::AsIndex;
    };
    const auto save = [&](Ref ref) {
      if (is_total(ref) && saved_[ref] == kNoValue)
        saved_[ref] = graph_.add_value({"totals of rows", code_[ref].type, {product(kept_)}});
    };
    for (Ref ref = 0; ref < code_.size(); ++ref) {
      const Value parts{"parts of rows", code_[ref].type, {chunks_, product(kept_), strands_}};
      if (is_reduction(code_[ref].op)) partials_[ref] = graph_.add_value(parts);
      if (rounds_.spreads.contains(ref)) means_[ref] = graph_.add_value(parts);
      for (const Ref used : code_[ref].dependencies()) {
        if (!is_total(ref) || rounds_.of[used] != rounds_.of[ref]) save(used);
      }
    }
    for (const Store& store : node_.body.stores) {
      if (!node_.is_for_row(store)) save(store.value);
    }
  }

  // The body at a position, with the totals of the rounds before `round` loaded.
  std::vector<Ref> append(BodyBuilder& body, const Dims& position, int round,
                          const BodyBuilder::Rewrite& rewrite = {}) const {
    const Dim row = flatten(std::span(position).first(kept_.size()), kept_);
    return body.append(node_.body, position, [&](const Instr& instr, Ref ref) -> std::optional<Ref> {
      if (rounds_.of[ref] < round && saved_[ref] != kNoValue) return body.load_flat(saved_[ref], row);
      return rewrite ? rewrite(instr, ref) : std::nullopt;
    });
  }

  Dim terms_in(const Dim& chunk) const { return max(min(vectors_ - chunk * length_, length_), 0) * lanes_; }

  // Chunks are cut between vectors, so that their loads stay whole.
  Node reduce_chunks(int round) const {
    Dims axes = kept_;
    axes.insert(axes.begin() + chunk_axis_, chunks_);
    axes.push_back(strands_);
    const int kept = static_cast<int>(axes.size());
    const Dim part = dense_offset(axes);
    axes.insert(axes.end(), {length_, lanes_});
    const Dims at = axis_variables(axes);
    const Dim vector = at[chunk_axis_] * length_ + at[kept];
    Dims position(at.begin(), at.begin() + kept - 1);
    position.erase(position.begin() + chunk_axis_);
    std::ranges::copy(unflatten(min(vector, vectors_ - 1) * lanes_ + at.back(), cut_axes_),
                      std::back_inserter(position));
    position.resize(node_.axes.size(), at[kept - 1]);

    BodyBuilder body(graph_);
    const std::vector<Ref> places = append(body, position, round);
    for (const auto& [ref, partial] : partials_) {
      if (rounds_.of[ref] != round) continue;
      const Instr& instr = code_[ref];
      const auto reduce = [&](Ref term) {
        const Ref nothing = body.constant(instr.type, identity_of(instr.op, instr.type));
        return body.apply(instr.op, body.select(body.index_less(vector, vectors_), term, nothing));
      };
      Ref term = places[instr.args[0]];
      if (rounds_.spreads.contains(ref)) {
        term = places[rounds_.spreads.at(ref).term];
        const Ref count = body.convert(body.index(max(terms_in(at[chunk_axis_]), 1)), instr.type);
        const Ref mean = body.apply(Op::Div, reduce(term), count), distance = body.apply(Op::Sub, term, mean);
        body.store(means_.at(ref), part, mean);
        term = body.apply(Op::Mul, distance, distance);
      }
      body.store(partial, part, reduce(term));
    }
    return {Reduce{kept}, axes, body.finish(), node_.origins};
  }

  Node combine_chunks(int round) const {
    Dims axes = kept_, position = axis_variables(kept_);
    axes.insert(axes.end(), {chunks_, strands_});
    position.resize(node_.axes.size());
    const Dims at = axis_variables(axes);
    const Dim row = dense_offset(kept_), &chunk = at[kept_.size()];
    const auto in_order_of_parts = [&](Dims dims) {
      std::rotate(dims.begin() + chunk_axis_, dims.end() - 2, dims.end() - 1);
      return dims;
    };
    const Dim part = flatten(in_order_of_parts(at), in_order_of_parts(axes));
    BodyBuilder body(graph_);
    std::map<Ref, Ref> second_operands;
    const auto over_parts = [&](const Instr& instr, Ref ref) -> std::optional<Ref> {
      second_operands[ref] = instr.args[1];
      if (rounds_.of[ref] != round || !is_reduction(instr.op)) return std::nullopt;
      Ref term = body.load_flat(partials_.at(ref), part);
      if (rounds_.spreads.contains(ref)) {
        const Ref centre = second_operands.at(rounds_.spreads.at(ref).difference);
        const Ref distance = body.apply(Op::Sub, body.load_flat(means_.at(ref), part), centre);
        const Ref count = body.convert(body.index(terms_in(chunk)), instr.type);
        // In this order, an empty chunk adds 0 however far away the centre is.
        term = body.apply(Op::Add, term, body.apply(Op::Mul, body.apply(Op::Mul, count, distance), distance));
      }
      return body.apply(instr.op, term);
    };
    const std::vector<Ref> places = append(body, position, round, over_parts);
    for (Ref ref = 0; ref < code_.size(); ++ref) {
      if (rounds_.of[ref] == round && saved_[ref] != kNoValue) body.store(saved_[ref], row, places[ref]);
    }
    for (const Store& store : node_.body.stores) {
      if (node_.is_for_row(store) && std::max(rounds_.of[store.value], 1) == round)
        body.store(store.target, at_position(store.offset, position), places[store.value]);
    }
    return {Reduce{static_cast<int>(kept_.size())}, axes, body.finish(), node_.origins};
  }

  // Its axes follow the first store through memory.
  Node store_along_rows() const {
    std::vector<Store> stores = node_.body.stores;
    std::erase_if(stores, [&](const Store& store) { return node_.is_for_row(store); });
    std::vector<std::size_t> order(node_.axes.size());
    std::iota(order.begin(), order.end(), 0);
    if (const auto affine = stores.empty() ? std::nullopt : as_affine(stores[0].offset, order.size()))
      std::ranges::stable_sort(order, {}, [&](std::size_t axis) { return -affine->strides[axis].typical(); });
    Dims axes, position(order.size());
    for (const std::size_t axis : order) {
      position[axis] = Dim::variable(static_cast<int>(axes.size()), node_.axes[axis]);
      axes.push_back(node_.axes[axis]);
    }
    BodyBuilder body(graph_);
    const std::vector<Ref> places = append(body, position, rounds_.count() + 1);
    for (const Store& store : stores)
      body.store(store.target, at_position(store.offset, position), places[store.value]);
    return {Map{}, axes, body.finish(), node_.origins};
  }

  Graph& graph_;
  const Node& node_;
  const std::vector<Instr>& code_;
  const Dims kept_, cut_axes_;
  const Dim strands_;  // the last axis, if it is kept
  const std::int64_t chunks_, lanes_;
  const Dim vectors_, length_;  // of a strand, and of a chunk
  const int chunk_axis_;        // after the samples, so that one cluster can take each
  const Rounds rounds_;
  std::vector<ValueId> saved_;  // by instruction
  std::map<Ref, ValueId> partials_, means_;
};

}  // namespace

std::optional<RowCut> choose_cut(const Workload& workload) {
  const Graph& graph = workload.graph;
  const Node& node = workload.node();
  constexpr std::int64_t kShortestChunk = 256, kMostChunks = 256, kEnoughChunks = 4096, kLongRun = 128;
  // Bytes in a microsecond: what one block reads, and for each component if its rows are interleaved; what
  // the whole GPU does. Then a launch.
  constexpr double kBlockRate = 70e3, kComponentRate = 4.4e3, kGpuRate = 3e6, kLaunch = 2,
                   kSectorElements = 16;
  const std::size_t kept = node.kept_axes().size();
  const std::int64_t rows = product(node.kept_axes()).typical(), elements = product(node.axes).typical();
  if (uses_internal_symbol(graph, product(node.axes)) || may_be_empty(node.axes) || elements == 0 ||
      elements < 8 * kShortestChunk * rows) {
    return std::nullopt;
  }
  const Dims strides = largest_input_strides(graph, node);
  const Dim& last = node.axes.back();
  const bool are_interleaved = kept > 0 && node.axes.size() > kept + 1 && strides.back() == 1 &&
                               strides[kept - 1] == last && last.highest() < kLongRun;
  const bool stores_along_rows =
      !std::ranges::all_of(node.body.stores, [&](const Store& store) { return node.is_for_row(store); });
  const auto bytes = [&](int rounds) { return 2.0 * elements * (rounds + (stores_along_rows ? 2 : 0)); };
  const int rounds = Rounds(node).count();
  const bool runs_across = are_interleaved || (kept > 0 && strides[kept - 1] == 1);
  // A softmax down the columns of a matrix waits for its loads as interleaved rows do.
  const bool is_slow = are_interleaved || (runs_across && rounds > 1);
  const double block_rate =
      is_slow ? kComponentRate * largest_vector_size(are_interleaved ? last : node.axes[kept - 1])
              : kBlockRate;
  // Each block takes only its own short runs from the sectors that it moves.
  const double waste =
      are_interleaved ? std::max(1.5, kSectorElements / static_cast<double>(last.typical())) : 0;
  const double blocks = first_match(all_families(), workload).usual_kernel(0).blocks.typical();
  const double whole = bytes(std::ranges::max(rounds_of(node.body))) *
                       std::max(1 / block_rate / blocks, waste / kGpuRate),
               split = bytes(rounds) / kGpuRate + kLaunch * (2 * rounds - (stores_along_rows ? 0 : 1));
  if (rounds == 0 || (!is_slow && elements < 16 * kShortestChunk * rows) || whole < 1.3 * split)
    return std::nullopt;

  // Across rows, a chunk of twice the shortest still stays in its threads' registers.
  const std::int64_t strands = rows * (are_interleaved ? last.typical() : 1), length = elements / strands;
  const auto wanted =
      std::max<std::int64_t>({kEnoughChunks / strands, 16, runs_across ? length / (2 * kShortestChunk) : 0});
  return RowCut{std::clamp<std::int64_t>(length / kShortestChunk, 1, std::min(wanted, kMostChunks)),
                are_interleaved};
}

std::vector<Node> split_rows(Graph& graph, const Node& node, const RowCut& cut) {
  return Splitter(graph, node, cut).split();
}

}  // namespace tare::targets::cuda
