#include "support/routine_cases.h"

#include <cmath>

#include "ir/routines/scan.h"
#include "ir/routines/scatter.h"
#include "ir/routines/sort.h"
#include "ir/routines/suppress.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;
using AddInput = RoutineCase::AddInput;
using Values = std::vector<ValueId>;

// Whole numbers in [-steps, steps], so that targets agree on them exactly. `steps` is a power of two.
Ref stepped(BodyBuilder& body, ValueId source, const Dims& at, double steps) {
  const Ref element = body.load(source, at);
  return body.apply(Op::Round, body.apply(Op::Mul, element, body.number(body.type_of(element), steps)));
}

// With many ties, both zeros, both infinities, and NaN.
ValueId odd_keys(GraphBuilder& build, ValueId source) {
  const DataType type = build.type(source);
  return build.map(type, build.shape(source), [&](BodyBuilder& body, const Dims& at) {
    const Ref key = stepped(body, source, at, 16);
    Ref odd = key;
    for (const auto& [from, to] :
         {std::pair<double, double>{3, NAN}, {4, -NAN}, {5, INFINITY}, {6, -INFINITY}}) {
      const Ref matches = body.apply(Op::Equal, key, body.number(type, from));
      odd = body.select(matches, body.number(type, to), odd);
    }
    return odd;
  });
}

Values scans(GraphBuilder& build, const AddInput& input) {
  return {scan(build, Op::Add, input({1001, 3}, Float32)), scan(build, Op::Mul, input({9, 33}, Float64)),
          scan(build, Op::Mul, input({70, 9}, Int64)), scan(build, Op::Add, input({2, 3, 512}, UInt64))};
}

Values long_scans(GraphBuilder& build, const AddInput& input) {
  const Dim length = build.add_symbol({"length", 1, 600, 300000});
  return {scan(build, Op::Add, input({2, length}, Int64))};
}

Values sorts(GraphBuilder& build, const AddInput& input) {
  return {sort(build, odd_keys(build, input({301, 5}, Float32)), 2, true),
          sort(build, odd_keys(build, input({3, 300}, Float64)), 300),
          sort(build, input({2, 2048}, Int64), 2048, true), sort(build, input({2049}, UInt64), 2049)};
}

Values long_sorts(GraphBuilder& build, const AddInput& input) {
  const Dim length = build.add_symbol({"length", 1, 8400, 40000});
  const ValueId keys = input({1, length}, Float32);
  return {sort(build, keys, min(length, 10), true),
          sort(build, odd_keys(build, keys), min(length, 5000), true),
          sort(build, odd_keys(build, input({2, length}, Float32)), length)};
}

// Targets repeat, and some are beyond each end.
Values scatters(GraphBuilder& build, const AddInput& input) {
  const ValueId targets = input({50}, Int64);
  Values results;
  for (const auto& [combiner, type] : {std::pair<std::optional<Op>, DataType>{std::nullopt, Float64},
                                       {Op::Add, Float32},
                                       {Op::Mul, Int64},
                                       {Op::Min, UInt64},
                                       {Op::Max, Float32}}) {
    const ValueId data = input({17, 1001}, type), updates = input({50, 1001}, type);
    results.push_back(
        scatter(build, combiner, data, 1, targets, combiner == Op::Max ? odd_keys(build, updates) : updates));
  }
  return results;
}

Values long_scatters(GraphBuilder& build, const AddInput& input) {
  const Dim count = build.add_symbol({"count", 1, 3000, 9000});
  const ValueId source = input({count}, Float32), data = input({3001}, Float32),
                updates = input({count}, Float32);
  const ValueId targets = build.map(Int64, {count}, [&](BodyBuilder& body, const Dims& at) {
    return body.convert(stepped(body, source, at, 4096), Int64);
  });
  return {scatter(build, std::nullopt, data, 1, targets, updates),
          scatter(build, Op::Add, data, 1, targets, updates)};
}

// Boxes on a grid, some of them empty or inside out, with three labels. Each list passes over some.
Values suppressions(GraphBuilder& build, const AddInput& input) {
  const Dim count = build.add_symbol({"boxes", 1, 300, 3000});
  const ValueId source = input({2, count, 5}, Float32), scores = input({2, 2, count}, Float32);
  const ValueId boxes = build.map(Float32, {2, count, 5}, [&](BodyBuilder& body, const Dims& at) {
    const Ref corner = stepped(body, source, {at[0], at[1], floor_mod(at[2], 2)}, 16);
    const Ref size = body.apply(Op::Add, stepped(body, source, at, 8), body.number(Float32, 7));
    const Ref far_corner = body.apply(Op::Add, corner, size), label = stepped(body, source, at, 1);
    const Ref later = body.select(body.index_less(at[2], 4), far_corner, label);
    return body.select(body.index_less(at[2], 2), corner, later);
  });
  const ValueId sorted = sort(build, scores, count, true);
  const ValueId order = build.map(Int64, {2, 2, count}, [&](BodyBuilder& body, const Dims& at) {
    const Ref number = body.load(sorted, at);
    return body.apply(Op::Add, number, body.index((at[0] - at[1]) * floor_div(count, 3)));
  });
  const auto scalar = [&](DataType type, double value) {
    return build.map(type, {}, [&](BodyBuilder& body, const Dims&) { return body.number(type, value); });
  };
  Values results;
  for (const auto& [threshold, limit] : {std::pair{0.25, 1e18}, {0.5, 270.0}, {0.0, -1.0}}) {
    const auto [kept, counts] =
        suppress(build, {boxes, order, scalar(Float32, threshold), scalar(Int64, limit)}, min(count, 700));
    results.insert(results.end(), {kept, counts});
  }
  return results;
}

}  // namespace

std::vector<RoutineCase> routine_cases() {
  return {{"scans", "scan", scans},
          {"long scans", "scan", long_scans, {{1}, {512}, {513}, {270001}}},
          {"sorts", "sort", sorts},
          {"long sorts", "sort", long_sorts, {{1}, {2048}, {8193}, {33000}}},
          {"scatters", "scatter", scatters},
          {"long scatters", "scatter", long_scatters, {{1}, {2049}, {9000}}},
          {"suppressions", "suppress", suppressions, {{1}, {256}, {257}, {3000}}}};
}

}  // namespace tare::testing
