// Maps and Reduces against the reference evaluation.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "cpu/harness.h"
#include "ir/core/indexing.h"

namespace tare::cpu_test {
namespace {

using enum DataType;
using ir::BodyBuilder;
using ir::Op;
using ir::Ref;
using ir::ValueId;

constexpr std::array kComputeTypes{Float32, Float64, Int64, UInt64, Bool};
constexpr std::array kStoredTypes{Float32, Float64, Float16, BFloat16, Int8,   UInt8, Int16,
                                  UInt16,  Int32,   UInt32,  Int64,    UInt64, Bool};
constexpr std::array kReductions{Op::ReduceSum, Op::ReduceProd, Op::ReduceMin, Op::ReduceMax};
constexpr double kInfinity = std::numeric_limits<double>::infinity(),
                 kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kUlp = 0x1p-23;
constexpr Tolerance kRounding{.relative = 1e-5, .absolute = 1e-5};

ValueId add_input(Model& model, DataType type, const std::vector<ir::Scalar>& elements) {
  return model.input({static_cast<std::int64_t>(elements.size())}, type, bytes_of(type, elements));
}

ValueId add_edge_cases(Model& model, DataType type) {
  std::vector<ir::Scalar> elements;
  if (is_float(type)) {
    for (const double size : {0.0, 1e-40, 6e-8, 0.3, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 255.9, 65520.0, 3e9,
                              0x1p63, 0x1p64, 3e38, kInfinity, kNaN}) {
      elements.insert(elements.end(), {{.real = size}, {.real = -size}});
    }
  } else {
    for (const std::int64_t size :
         std::initializer_list<std::int64_t>{0, 1, 2, 3, 7, 63, 64, 127, 300, 70000, INT64_MAX}) {
      elements.insert(elements.end(), {{.integer = size}, {.integer = ~size}});
    }
  }
  return add_input(model, type, elements);
}

bool is_defined(Op op, DataType type) {
  const bool is_bitwise = op == Op::Not || (op >= Op::And && op <= Op::ShiftRight);
  return is_float(type) ? !is_bitwise : !needs_float(op);
}

TEST(CpuMap, EveryOperationOnEveryPairOfEdgeCases) {
  for (const DataType type : kComputeTypes) {
    for (Op op = Op::Neg; op <= Op::Select; op = Op(static_cast<int>(op) + 1)) {
      if (!is_defined(op, type)) continue;
      SCOPED_TRACE(name_of(op));
      Model model;
      const ValueId x = add_edge_cases(model, type);
      const Dim count = model.graph[x].count();
      const ValueId flags = model.input({count, count}, Bool);
      model.expose(model.build.map(is_comparison(op) ? Bool : type, {count, count},
                                   [&](BodyBuilder& b, const Dims& at) {
                                     const Ref first = b.load_flat(x, at[0]), second = b.load_flat(x, at[1]);
                                     if (op == Op::Select) return b.select(b.load(flags, at), first, second);
                                     return arity(op) == 1 ? b.apply(op, second) : b.apply(op, first, second);
                                   }));
      const bool is_approximate = is_float(type) && ((op >= Op::Exp && op <= Op::Atanh) || op == Op::Pow);
      model.check(is_approximate ? Tolerance{type == Float32 ? 8 * kUlp : 1e-12, 0x1p-148} : Tolerance{});
    }
  }
}

TEST(CpuMap, MinAndMaxWithConstantsInEitherOrder) {
  Model model;
  const ValueId x = add_edge_cases(model, Float32);
  for (const Op first : {Op::Min, Op::Max}) {
    for (const Op second : {Op::Min, Op::Max}) {
      for (const double bound : {-kInfinity, -1.0, 2.0, kNaN}) {
        model.expose(model.build.map(Float32, model.build.shape(x), [&](BodyBuilder& b, const Dims& at) {
          const Ref inner = b.apply(first, b.load(x, at), b.number(Float32, 0.5));
          const Ref outer = b.apply(second, b.number(Float32, bound), inner);
          return bound == 2 ? b.apply(Op::Add, outer, inner) : outer;
        }));
      }
    }
  }
  model.check();
}

TEST(CpuMap, VectorFunctionsAreWithinAFewUlp) {
  struct Case {
    Op op;
    double largest, ulps;
  };
  // Far below zero a Gelu is so steep that the rounding of its argument shows; the next test covers that.
  for (const auto [op, largest, ulps] :
       {Case{Op::Exp, 110, 1.5}, Case{Op::Log, 3e38, 1.5}, Case{Op::Erf, 12, 2}, Case{Op::Tanh, 50, 2},
        Case{Op::Sigmoid, 110, 3}, Case{Op::Gelu, 2, 5}, Case{Op::GeluTanh, 2, 5}}) {
    SCOPED_TRACE(name_of(op));
    std::vector<ir::Scalar> elements;
    double size = largest;
    while (size > 1e-44) {
      elements.insert(elements.end(), {{.real = size}, {.real = -size}});
      size *= size > 0.01 && size < 200 ? 0.9997 : 0.98;
    }
    Model model;
    const ValueId x = add_input(model, Float32, elements);
    model.expose(model.build.map(Float32, model.build.shape(x), [&, op = op](BodyBuilder& b, const Dims& at) {
      return b.apply(op, b.load(x, at));
    }));
    model.check({.relative = ulps * kUlp, .absolute = 0x1p-148});
  }
}

TEST(CpuMap, GeluIsAccurateInItsTails) {
  Model model;
  const ValueId x = model.input({5000});
  for (const Op op : {Op::Gelu, Op::GeluTanh}) {
    model.expose(model.build.map(Float32, {5000}, [&](BodyBuilder& b, const Dims& at) {
      return b.apply(op, b.apply(Op::Mul, b.load(x, at), b.number(Float32, 12)));
    }));
  }
  model.check({.relative = 100 * kUlp, .absolute = 1e-14});
}

TEST(CpuMap, ConvertsBetweenAllStoredTypes) {
  for (const DataType from : kStoredTypes) {
    SCOPED_TRACE(name_of(from));
    Model model;
    const ValueId x = add_edge_cases(model, from);
    for (const DataType to : kStoredTypes) {
      const Dims shape = model.build.shape(x);
      model.expose(model.build.map(
          to, shape, [&](BodyBuilder& b, const Dims& at) { return b.convert(b.load(x, at), to); }));
      model.expose(model.build.map(compute_type(to), shape, [&](BodyBuilder& b, const Dims& at) {
        return b.narrow(b.convert(b.load(x, at), to), to);
      }));
    }
    model.check();
  }
}

TEST(CpuMap, TransposesInEveryOrderAndWidth) {
  for (const auto& [type, shape] :
       {std::pair{Float32, Dims{3, 67, 130}}, std::pair{UInt8, Dims{1100, 2, 17}},
        std::pair{Float16, Dims{5, 1, 2051}}, std::pair{Int64, Dims{19, 20, 21}}}) {
    Model model;
    const ValueId x = model.input(shape, type);
    std::vector order{0, 1, 2};
    do {
      model.expose(model.build.transpose(x, order));
    } while (std::ranges::next_permutation(order).found);
    model.check();
  }
}

TEST(CpuMap, GathersAtComputedIndicesWhichItClamps) {
  const Dims shape{37, 45};
  Model model;
  const ValueId table = model.input({13, 11}), indices = model.input(shape, Int32);
  // The index is the same everywhere, or changes by row, by column or both ways.
  for (int ways = 0; ways < 4; ++ways) {
    model.expose(model.build.map(Float32, shape, [&](BodyBuilder& b, const Dims& at) {
      const Dim row = b.as_index(b.load(indices, Dims{at[0] * (ways % 2), at[1] * (ways / 2)}), 13);
      return b.load(table, Dims{row, floor_mod(at[1] - 3, 11)});
    }));
  }
  model.check();
}

TEST(CpuMap, ConcatenatesPadsAndReversesAtSymbolicSizes) {
  Model model;
  const Dim n = model.build.add_symbol({"n", 1, 8, 70}), m = model.build.add_symbol({"m", 1, 16, 1500});
  const ValueId x = model.input({n, m}), y = model.input({n, 40});
  model.expose(model.build.map(Float32, {n, m + 40}, [&](BodyBuilder& b, const Dims& at) {
    const Ref left = b.load(x, Dims{at[0], floor_mod(at[1], m)}),
              right = b.load(y, Dims{at[0], max(at[1] - m, 0)});
    return b.select(b.index_less(at[1], m), left, right);
  }));
  model.expose(model.build.map(Float32, {2 * n + 3, m}, [&](BodyBuilder& b, const Dims& at) {
    return b.load(x, Dims{min(max(floor_div(at[0] - 1, 2), 0), n - 1), m - 1 - at[1]});
  }));
  model.expose(model.build.map(
      Int64, {n, m}, [&](BodyBuilder& b, const Dims& at) { return b.index(at[0] * at[1] * n + m); }));
  model.check({}, {{8, 16}, {1, 1}, {70, 1}, {1, 1500}, {33, 129}, {8, 16}});
}

TEST(CpuMap, DividesIndicesOfAnySizeAndSign) {
  Model model;
  for (const std::int64_t first : {-3000LL, -(1LL << 30) - 2000, (1LL << 30) - 5000, 1LL << 53}) {
    for (const std::int64_t divisor : {7LL, 1000LL, (1LL << 30) - 1, 1LL << 31}) {
      for (const bool is_remainder : {false, true}) {
        model.expose(model.build.map(Int64, {6000}, [&](BodyBuilder& b, const Dims& at) {
          return b.index(is_remainder ? floor_mod(at[0] + first, divisor)
                                      : floor_div(at[0] + first, divisor));
        }));
      }
    }
  }
  model.check();
}

// Such a change keeps the prepared loop, where it can.
TEST(CpuMap, FollowsOffsetsAndStridesThatChangeAlone) {
  Model model;
  const Dim start = model.build.add_symbol({"start", 0, 1, 50}),
            apart = model.build.add_symbol({"apart", 0, 1, 50});
  model.input({start, apart});
  const ValueId x = model.input({20000});
  for (const std::int64_t columns : {40, 5000}) {
    for (const bool is_by_row : {true, false}) {
      model.expose(model.build.map(Float32, {3, 2, columns}, [&](BodyBuilder& b, const Dims& at) {
        const Dim offset =
            is_by_row ? at[0] * 80 + at[1] * apart + at[2] : at[0] + at[2] * floor_div(apart, 20);
        return b.apply(Op::Add, b.load_flat(x, start + offset),
                       b.convert(b.index(at[0] * apart + at[1] + start), Float32));
      }));
    }
  }
  model.check({},
              {{1, 1}, {7, 1}, {7, 40}, {9, 40}, {9, 41}, {9, 0}, {0, 0}, {3, 25}, {3, 0}, {3, 40}, {3, 41}});
}

TEST(CpuMap, StoresSeveralResultsInDifferentLayouts) {
  const Dims axes{6, 50, 24};
  Model model;
  const ValueId x = model.input(axes), bias = model.constant({24});
  const ValueId plain = model.output(axes), turned = model.output(axes, Float16), rolled = model.output(axes);
  const ValueId filled = model.output(axes, Int8);
  model.node(ir::Map{}, axes, [&](BodyBuilder& b, const Dims& at) {
    const Ref sum = b.apply(Op::Add, b.load(x, at), b.load_flat(bias, at[2]));
    b.store(plain, ir::dense_offset(axes), sum);
    b.store(turned, at[2] * 300 + at[0] * 50 + at[1], sum);
    b.store(rolled, floor_mod(ir::dense_offset(axes) + 7, product(axes)), b.load_flat(bias, at[2]));
    b.store(filled, ir::dense_offset(axes), b.integer(-3));
  });
  model.check();
}

TEST(CpuMap, ShrinksItsTilesForManyLiveValues) {
  Model model;
  const ValueId x = model.input({3000}, Float64);
  model.expose(model.build.map(Float64, {3000}, [&](BodyBuilder& b, const Dims& at) {
    std::vector<Ref> terms(400);
    for (int i = 0; i < terms.size(); ++i)
      terms[i] = b.apply(Op::Mul, b.load(x, at), b.number(Float64, i + 2));
    return std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                           [&](Ref p, Ref q) { return b.apply(Op::Add, p, q); });
  }));
  model.check();
}

TEST(CpuReduce, EveryReductionOverEverySetOfAxes) {
  for (const DataType type : kComputeTypes) {
    for (const Dims& shape : {Dims{3, 5, 37}, Dims{40, 1, 2}}) {
      Model model;
      const ValueId x = model.input(shape, type);
      for (const std::vector<int>& axes : {std::vector{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}}) {
        for (const Op op : kReductions) model.expose(model.build.reduce_axes(op, type, x, axes));
      }
      model.check(kRounding);
    }
  }
}

TEST(CpuReduce, NaNWinsWhereverItLies) {
  constexpr int kSize = 53;
  std::vector<ir::Scalar> elements(kSize * kSize, {.real = 1});
  for (int i = 1; i < kSize; ++i) elements[i * kSize + i - 1].real = kNaN;
  Model model;
  const ValueId x = model.input({kSize, kSize}, Float32, bytes_of(Float32, elements));
  for (const Op op : kReductions) {
    for (const int axis : {0, 1}) model.expose(model.build.reduce_axes(op, Float32, x, {axis}));
  }
  model.check();
}

TEST(CpuReduce, ExtremesOfEveryPairOfEdgeCases) {
  Model model;
  const ValueId x = add_edge_cases(model, Float32);
  const Dim count = model.graph[x].count();
  for (const Op op : {Op::ReduceMin, Op::ReduceMax}) {
    for (const std::int64_t length : {40, 100}) {
      model.expose(
          model.build.reduce(op, Float32, {count, count}, {length}, [&](BodyBuilder& b, const Dims& at) {
            return b.select(b.index_less(at[2], 21), b.load_flat(x, at[0]), b.load_flat(x, at[1]));
          }));
    }
  }
  model.check();
}

TEST(CpuReduce, NormsOfChannelsLastGroups) {
  for (const auto& [groups, channels] : {std::pair{32, 1}, {32, 8}, {5, 3}, {3, 64}, {2, 70}, {350, 3}}) {
    SCOPED_TRACE(groups * channels);
    Model model;
    const Dim n = model.build.add_symbol({"n", 1, 2, 40}),
              pixels = model.build.add_symbol({"pixels", 1, 50, 300});
    const Dims shape{n, pixels, groups * channels};
    const ValueId x = model.input(shape), gain = model.input({groups * channels}), y = model.output(shape);
    const Dims axes{n, groups, pixels, channels};
    model.node(ir::Reduce{.kept = 2}, axes, [&, size = channels](BodyBuilder& b, const Dims& at) {
      const Dim channel = at[1] * size + at[3], offset = (at[0] * pixels + at[2]) * shape[2] + channel;
      const Ref element = b.load_flat(x, offset);
      const Ref lowered = b.apply(Op::Sub, element, b.apply(Op::ReduceMax, element));
      const Ref sum = b.apply(Op::ReduceSum, b.apply(Op::Exp, lowered));
      b.store(y, offset, b.apply(Op::Mul, b.apply(Op::Div, lowered, sum), b.load_flat(gain, channel)));
    });
    model.check({.relative = 1e-5}, {{2, 50}, {1, 1}, {1, 293}, {3, 31}, {groups < 32 ? 40 : 1, 33}});
  }
}

TEST(CpuReduce, LongSumsKeepTheirSmallTerms) {
  Model model;
  const ValueId x =
      model.input({1 << 17, 4}, Float32, bytes_of(Float32, std::vector<ir::Scalar>(1 << 19, {.real = 0.1})));
  model.expose(model.build.reduce_axes(Op::ReduceSum, Float32, x, {0}));
  model.expose(model.build.reduce_axes(Op::ReduceSum, Float32, x, {0, 1}));
  model.check({.relative = 8 * kUlp});
}

TEST(CpuReduce, ChainsOfReductionsWithRowAndElementStores) {
  for (const bool rows_are_contiguous : {true, false}) {
    Model model;
    const Dim n = model.build.add_symbol({"n", 1, 8, 1100}), m = model.build.add_symbol({"m", 1, 16, 5000});
    const ValueId x = model.input({n, m}), gain = model.input({m}), shift = model.input({n});
    const ValueId sums = model.output({n}), shifted = model.output({n, m}), softmax = model.output({n, m});
    const ValueId totals = model.output({n});
    model.node(ir::Reduce{.kept = 1}, {n, m}, [&](BodyBuilder& b, const Dims& at) {
      const Dim offset = rows_are_contiguous ? at[0] * m + at[1] : at[1] * n + at[0];
      const Ref element = b.apply(Op::Add, b.load_flat(x, offset), b.load_flat(shift, at[0]));
      const Ref power = b.apply(Op::Exp, b.apply(Op::Sub, element, b.apply(Op::ReduceMax, element)));
      const Ref sum = b.apply(Op::ReduceSum, power);
      b.store(shifted, offset, element);
      b.store(sums, at[0], sum);
      b.store(totals, at[0], b.apply(Op::ReduceSum, sum));
      b.store(softmax, offset, b.apply(Op::Mul, b.apply(Op::Div, power, sum), b.load_flat(gain, at[1])));
    });
    model.check({.relative = 1e-5},
                {{8, 16}, {1, 1}, {1, 300}, {1100, 1}, {1100, 3}, {41, 197}, {5, 3000}, {3, 5000}});
  }
}

TEST(CpuReduce, PoolsWithPaddingInBothLayouts) {
  for (const std::int64_t channels : {1, 3, 64, 1030}) {
    for (const bool channels_last : {true, false}) {
      const std::int64_t size = channels > 100 ? 5 : 23, pooled = (size + 1) / 2;
      const auto arrange = [&](const Dim& c, const Dim& h, const Dim& w) {
        return channels_last ? Dims{h, w, c} : Dims{c, h, w};
      };
      Model model;
      const ValueId x = model.input(arrange(channels, size, size));
      for (const Op op : {Op::ReduceMax, Op::ReduceSum}) {
        model.expose(model.build.reduce(
            op, Float32, arrange(channels, pooled, pooled), {3, 3}, [&](BodyBuilder& b, const Dims& at) {
              const Dim h = at[channels_last ? 0 : 1] * 2 + at[3] - 1,
                        w = at[channels_last ? 1 : 2] * 2 + at[4] - 1;
              const Ref inside = b.apply(Op::And, b.index_less(-1, min(h, w)), b.index_less(max(h, w), size));
              const Ref element =
                  b.load(x, arrange(at[channels_last ? 2 : 0], floor_mod(h, size), floor_mod(w, size)));
              return b.select(inside, element, b.constant(Float32, ir::identity_of(op, Float32)));
            }));
      }
      model.check(kRounding);
    }
  }
}

// Integers, so that the order of the additions cannot matter and every result is exact.
TEST(CpuReduce, RandomBodiesOverRandomShapes) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
    Dims axes;
    for (unsigned rank = random() % 5; axes.size() < rank;) {
      const std::int64_t extent = pick(std::array{1, 2, 3, 7, 16, 33, 130, 1025, 4100});
      if (product(axes).constant() * extent <= 60000) axes.push_back(extent);
    }
    const int kept = static_cast<int>(random() % (axes.size() + 1));
    const Dims row_axes(axes.begin(), axes.begin() + kept);
    Model model;
    const ValueId x = model.input({product(axes)}, Int32);
    const ValueId elements = model.output(axes, Int64), rows = model.output(row_axes, Int64);
    model.node(ir::Reduce{kept}, axes, [&](BodyBuilder& b, const Dims& at) {
      // Dense in some order of the axes, or only of some of them.
      const auto some_offset = [&](bool reaches_all) {
        std::vector<int> order(axes.size());
        std::iota(order.begin(), order.end(), 0);
        if (random() % 2 == 0) std::ranges::shuffle(order, random);
        Dim offset;
        for (const int axis : order) {
          if (!reaches_all && random() % 3 == 0) continue;
          offset = offset * axes[axis] + (random() % 5 == 0 ? floor_mod(at[axis] + 5, axes[axis]) : at[axis]);
        }
        return offset;
      };
      std::vector values{b.integer(3), b.index(some_offset(false))};
      for (int i = 0; i < 3; ++i) values.push_back(b.load_flat(x, some_offset(false)));
      for (int i = 0; i < 10; ++i) {
        const Ref a = random() % 2 == 0 ? values.back() : pick(values), other = pick(values);
        values.push_back(i % 4 == 1
                             ? b.apply(pick(kReductions), a)
                             : b.apply(pick(std::array{Op::Add, Op::Sub, Op::Mul, Op::Xor}), a, other));
      }
      const Ref total = b.apply(Op::ReduceSum, pick(values));
      b.store(rows, ir::dense_offset(row_axes), total);
      b.store(elements, some_offset(true), values.back());
    });
    model.check();
  }
}

}  // namespace
}  // namespace tare::cpu_test
