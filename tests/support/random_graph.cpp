#include "support/random_graph.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace tare::testing {
namespace {

using namespace ir;

class Generator {
 public:
  Generator(Net& net, unsigned seed) : net_(net), build_(net.build), random_(seed) {}

  std::vector<Symbols> run(bool is_dynamic) {
    Dims shape(2 + below(3));
    for (Dim& size : shape) size = pick<std::int64_t>({1, 2, 3, 4, 4, 5, 6, 7, 8, 8});
    std::vector<Symbols> sizes(is_dynamic ? 3 : 1);
    for (int count = is_dynamic ? 1 + below(2) : 0; count > 0; --count) {
      Dim& size = shape[below(shape.size())];
      if (!size.is_constant()) continue;
      const std::int64_t most = 3 + below(7);
      size = build_.add_symbol({fmt::format("size{}", count), 1, 1 + below(most), most});
      sizes[0].push_back(1);
      sizes[1].push_back(most);
      sizes[2].push_back(1 + below(most));
    }
    values_.push_back(net_.input(shape));
    for (int count = 4 + below(14); count > 0; --count) values_.push_back(next(recent()));
    net_.output(values_.back());
    for (int extra = below(3); extra > 0; --extra) net_.output(pick(values_));
    if (below(8) == 0) net_.output(pick(graph().inputs));
    return sizes;
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  ValueId recent() { return below(4) == 0 ? pick(values_) : values_.back(); }

  ValueId next(ValueId a) {
    const Dims shape = build_.shape(a);
    const int rank = static_cast<int>(shape.size()), axis = below(rank);
    switch (below(product(shape).highest() > 2000 ? 11 : 18)) {
      case 0: return net_.unary(pick<Op>({Op::Tanh, Op::Neg, Op::Sigmoid, Op::Gelu}), a);
      case 1:
      case 2: return combine(a);
      case 3: return transposed(a);
      case 4: return reshaped(a);
      case 5: return sliced(a, axis);
      case 6: return build_.softmax(a, axis, axis + 1 + below(rank - axis));
      case 7: {
        const ValueId peak = build_.reduce_axes(Op::ReduceMax, net_.type, a, {axis, below(rank)});
        return below(2) == 0 ? peak : net_.binary(Op::Mul, a, peak);
      }
      case 8:
        return shape.back().is_constant() && shape.back().constant() >= 6
                   ? net_.layer_norm(net_.binary(Op::Add, a, net_.weights({shape.back()}, 4)))
                   : net_.relu(a);
      case 9: return linear(a, pick<std::int64_t>({3, 8, 8}));
      case 10: return with_huge_constant(a, axis);
      case 11: return gram(a);
      case 12: return rank == 4 ? net_.max_pool(a) : gathered(a, axis);
      case 13:
        return rank == 3 && shape[2].is_constant()
                   ? net_.attention(a, net_.linear(a, shape[2].constant()), net_.linear(a, 8), 1)
                   : gathered(a, axis);
      case 14: return net_.concat(a, linear(a, 8), rank - 1);
      case 15: return net_.concat(a, build_.softmax(a, 0, 1), axis);
      default:
        return rank >= 3 && shape[1].is_constant() ? convolved(a) : net_.binary(Op::Mul, a, net_.scalar(0.5));
    }
  }

  // Weights need a fixed size.
  ValueId linear(ValueId a, std::int64_t columns) {
    return build_.shape(a).back().is_constant() ? net_.linear(a, columns) : net_.relu(a);
  }

  ValueId with_huge_constant(ValueId a, int axis) {
    const double huge = 1e9 + 4096 * below(1000);
    switch (below(4)) {
      case 0:
        return build_.softmax(net_.binary(Op::Add, a, net_.mask(build_.shape(a), -huge)), axis, axis + 1);
      case 1: return net_.binary(Op::Max, net_.binary(Op::Min, a, net_.scalar(huge)), net_.scalar(-huge));
      case 2: {
        // The sum rounds every digit away, unless a pass regroups it.
        const ValueId sum = net_.binary(Op::Add, linear(net_.unary(Op::Tanh, a), 8), net_.scalar(huge));
        const ValueId nothing = net_.binary(Op::Sub, sum, net_.scalar(huge));
        return net_.binary(Op::Add, nothing, linear(a, 8));
      }
      default: {
        const ValueId large = net_.binary(Op::Mul, a, net_.scalar(huge));
        if (below(4) == 0) net_.output(large);
        const ValueId moved = below(2) == 0 ? transposed(large) : linear(large, 8);
        return below(2) == 0 ? net_.binary(Op::Div, moved, net_.scalar(huge))
                             : net_.binary(Op::Mul, moved, net_.scalar(1 / huge));
      }
    }
  }

  ValueId combine(ValueId a) {
    const Dims shape = build_.shape(a);
    std::vector<ValueId> partners;
    for (const ValueId other : values_) {
      if (graph()[other].count() == product(shape)) partners.push_back(other);
    }
    Dims narrow = shape;
    for (Dim& size : narrow) size = below(2) == 0 ? size : 1;
    const int kind = below(4);
    for (Dim& size : narrow) size = kind == 1 && !size.is_constant() ? 1 : size;
    const ValueId b = kind == 0   ? net_.input(narrow)
                      : kind == 1 ? net_.weights(narrow)
                                  : build_.reshape(pick(partners), shape);
    const Op op = pick<Op>({Op::Add, Op::Mul, Op::Max});
    return below(2) == 0 ? net_.binary(op, a, b) : net_.binary(op, b, a);
  }

  ValueId transposed(ValueId a) {
    std::vector<int> order(build_.shape(a).size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[below(i + 1)]);
    return build_.transpose(a, order);
  }

  ValueId reshaped(ValueId a) {
    Dims sizes(2 + below(3), 1);
    for (const Dim& size : build_.shape(a)) {
      if (!size.is_constant()) sizes[below(sizes.size())] *= size;
      for (std::int64_t rest = size.is_constant() ? size.constant() : 1, factor = 2; rest > 1; ++factor) {
        for (; rest % factor == 0; rest /= factor) sizes[below(sizes.size())] *= factor;
      }
    }
    return build_.reshape(a, sizes);
  }

  ValueId sliced(ValueId a, int axis) {
    const Dim size = build_.shape(a)[axis];
    const auto step = pick<std::int64_t>({1, 2, -1});
    const Dim first = step < 0 ? size - 1 : below((size.lowest() + 1) / 2);
    const Dim most = step < 0 ? size : ceil_div(size - first, Dim(step));
    return net_.slice(a, axis, first, below(3) == 0 ? Dim(1) : most, step);
  }

  ValueId gathered(ValueId a, int axis) {
    const Dims shape = build_.shape(a);
    const ValueId indices = net_.input({shape[axis]}, DataType::Int32);
    return build_.map(net_.type, shape, [&](BodyBuilder& body, Dims at) {
      const Ref given = body.load_flat(indices, at[axis]), size = body.index(shape[axis]);
      const Ref wrapped = body.apply(Op::Rem, body.apply(Op::Abs, given), size);
      const Ref index = body.select(body.apply(Op::Equal, given, body.integer(kBadIndex)), size, wrapped);
      const Ref first = body.integer(0), last = body.index(shape[axis] - 1);
      const Ref is_inside = body.check(
          index, first, last, std::make_shared<CheckSite>(CheckKind::Gather, "a gather", "the index"));
      at[axis] = body.as_index(index, shape[axis]);
      const Ref element = body.load(a, at);
      return body.select(is_inside, element, body.number(net_.type, 0));
    });
  }

  ValueId gram(ValueId a) {
    std::vector<int> order(build_.shape(a).size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    if (build_.shape(a)[order.size() - 2].highest() > 16) return net_.relu(a);
    const ValueId bounded = net_.unary(Op::Tanh, a);
    return net_.binary(Op::Mul, build_.matmul(bounded, build_.transpose(bounded, order)), net_.scalar(0.25));
  }

  ValueId convolved(ValueId a) {
    const std::int64_t channels = build_.shape(a)[1].constant(), window = pick<std::int64_t>({1, 3}),
                       stride = 1 + below(2);
    const bool is_depthwise = below(3) == 0;
    const ValueId sums = net_.conv(a, is_depthwise ? channels : pick<std::int64_t>({4, 8}), window, stride,
                                   window / 2, is_depthwise ? channels : 1);
    return build_.shape(a).size() == 4 && below(2) == 0 ? net_.batch_norm(sums) : sums;
  }

  const Graph& graph() const { return net_.graph; }

  Net& net_;
  GraphBuilder& build_;
  std::mt19937 random_;
  std::vector<ValueId> values_;
};

}  // namespace

std::vector<Symbols> add_random_graph(Net& net, unsigned seed) {
  return Generator(net, seed).run(seed % 3 == 2);
}

}  // namespace tare::testing
