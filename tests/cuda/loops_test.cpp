// The Map and Reduce templates, and every scalar operation.
#include "builder/compile.h"
#include "cuda/check.h"
#include "ir/eval/evaluate.h"
#include "passes/passes.h"
#include "support/random_graph.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

// Each operation is one row of a single output, so that they share a kernel.
void add_operations(Net& net, const std::vector<Op>& operations) {
  const ValueId a = net.input({203}), b = net.input({203});
  const auto rows = static_cast<std::int64_t>(operations.size());
  net.output(net.build.map(net.type, {rows, 203}, [&](BodyBuilder& body, const Dims& at) {
    const Ref x = body.load_flat(a, at[1]), y = body.load_flat(b, at[1]);
    Ref chosen = x;
    for (std::int64_t row = rows - 1; row >= 0; --row) {
      const Ref result =
          body.convert(body.apply(operations[row], x, arity(operations[row]) == 2 ? y : -1), net.type);
      chosen = body.select(body.index_less(at[0], row + 1), result, chosen);
    }
    return chosen;
  }));
}

TEST_F(Kernels, FloatOperations) {
  using enum Op;
  for (const DataType type : {Float32, Float64, Float16, BFloat16}) {
    Net net(type), periodic(type);
    add_operations(net, {Neg, Abs, Floor, Ceil, Round, Add, Sub, Mul, Min, Max, Equal, Less, LessEqual});
    add_operations(net, {Sqrt, Exp, Log, Erf, Tanh, Sigmoid, Gelu, GeluTanh, Asin, Acos, Atan, Sinh, Cosh,
                         Asinh, Acosh, Atanh});
    add_operations(net, {Div, Rem});
    add_operations(net, {Pow});
    check(net, {.kernel = "map"});
    add_operations(periodic, {Sin, Cos, Tan});
    check(periodic, {.kernel = "map", .may_use_stack = true});  // to reduce huge angles exactly
  }
}

TEST_F(Kernels, QuickFormsOverAWideRange) {
  for (const Op op : {Op::Gelu, Op::GeluTanh, Op::Sigmoid}) {
    Net net(Float16);
    net.output(net.unary(op, net.binary(Op::Mul, net.input({4096}), net.scalar(16))));
    check(net, {.kernel = "map", .tolerance = 1e-3});
  }
}

TEST_F(Kernels, IntegerOperations) {
  using enum Op;
  for (const DataType type : {Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64}) {
    Net net(type);
    add_operations(net, {Neg, Abs, Not, Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, ShiftLeft,
                         ShiftRight, Equal, Less, LessEqual});
    net.output(net.binary(Mul, net.input({64}), net.input({64})));
    check(net, {.kernel = "map"});
  }
  Net flags(Bool);
  add_operations(flags, {Not, And, Or, Xor, Equal, Min, Max});
  check(flags, {.kernel = "map"});
}

TEST_F(Kernels, Conversions) {
  Net net;
  const ValueId x = net.unary(Op::Log, net.input({96}));  // half are NaN
  for (const DataType type : {Int8, UInt16, Int64, UInt64, Bool, Float16, BFloat16, Float64}) {
    net.output(net.build.map(type, {96}, [&](BodyBuilder& body, const Dims& at) {
      return body.narrow(body.convert(body.apply(Op::Floor, body.load(x, at)), type), type);
    }));
  }
  check(net, {.kernel = "map"});
}

TEST_F(Kernels, TransposesTakeShortRuns) {
  for (const DataType type : {Float16, Float32}) {
    Net to_pixels(type), to_planes(type);
    const Dim height = to_pixels.build.add_symbol({"height", 1, 9, 20});
    to_pixels.output(to_pixels.build.transpose(to_pixels.input({2, 80, height, 13}), {0, 2, 3, 1}));
    check(to_pixels, {.kernel = "transposed", .sizes = {{1}, {9}, {20}}});
    to_planes.output(to_planes.build.transpose(to_planes.input({3, 12, 8, 19}), {0, 3, 1, 2}));
    check(to_planes, {.kernel = "transposed"});
  }
}

TEST_F(Kernels, MapsBroadcastTransposeAndRepeat) {
  Net small(Float16), large(Float16);
  const ValueId transposed = small.build.transpose(small.input({5, 24, 7}), {2, 0, 1});
  small.output(small.binary(Op::Add, small.binary(Op::Mul, transposed, small.input({7, 1, 24})),
                            small.weights({5, 1})));
  check(small, {.kernel = "map vector=8"});
  check(large.output(large.relu(large.input({4400008}))), {.kernel = "map vector=8"});
}

TEST_F(Kernels, ConcatsOfSeveralInputs) {
  for (const std::int64_t width : {16, 12}) {
    Net net(Float16);
    const auto joined = [&](int axis) {
      const ValueId a = net.input({width, width}), ab = net.concat(a, net.input({width, width}), axis);
      return net.concat(net.concat(ab, net.weights({width, width}), axis), net.relu(a), axis);
    };
    net.output(joined(0))
        .output(joined(1))
        .output(net.build.softmax(joined(1), 1, 2))
        .output(net.build.softmax(joined(0), 0, 1));
    check(net, {.kernel = "map"});
  }
}

TEST_F(Kernels, SoftmaxOnShortAndLongRows) {
  for (const DataType type : {Float32, Float16}) {
    for (const std::int64_t length : {2, 7, 40, 197, 1000, 4104, 70001}) {
      Net net(type);
      check(net.output(net.build.softmax(net.input({5, length}), 1, 2)), {.kernel = "reduce along"});
    }
  }
}

TEST_F(Kernels, ResidualAndLayerNormAreOneKernel) {
  for (const auto& shape : {Dims{3, 768}, Dims{1100, 768}, Dims{67, 50}, Dims{2, 20000}}) {
    Net net;
    const ValueId a = net.input(shape), sum = net.binary(Op::Add, a, net.input(shape));
    net.output(net.layer_norm(sum)).output(sum);
    check(net, {.kernel = "reduce along"});
  }
}

TEST_F(Kernels, NormsWhoseSquaresPassFp16) {
  Net net;
  const auto large = [&] {
    return net.binary(Op::Mul, net.linear(net.input({9, 64}), 256), net.scalar(1000));
  };
  net.output(net.linear(net.layer_norm(large()), 32));
  const ValueId x = large();
  const ValueId squares = net.build.reduce_axes(Op::ReduceSum, Float32, net.binary(Op::Mul, x, x), {1});
  net.output(net.linear(net.binary(Op::Div, x, net.unary(Op::Sqrt, squares)), 32));
  check(net, {.kernel = "reduce along", .tolerance = 3e-3, .precision = Precision::Fp16});
}

TEST_F(Kernels, ReductionsAcrossRows) {
  for (const auto& shape : {Dims{2, 49, 72}, Dims{3, 1000, 33}, Dims{70, 5, 64}}) {
    Net net(Float16);
    check(net.output(net.build.softmax(net.input(shape), 1, 2)), {.kernel = "reduce across"});
  }
  Net mean(Float16);
  mean.output(mean.build.reduce_axes(Op::ReduceSum, Float16, mean.input({3, 1100, 24}), {1}));
  check(mean, {.kernel = "reduce across vector=8 parts=128"});
}

TEST_F(Kernels, MaxPoolsOfHalvesAndBytes) {
  for (const DataType type : {Float16, BFloat16, Int8, UInt8}) {
    Net net(type);
    net.output(net.max_pool(net.build.transpose(net.input({2, 13, 10, 24}), {0, 3, 1, 2})));
    for (const int tier : {90, 75}) check(net, {.kernel = "reduce across vector=8", .tier = tier});
  }
}

TEST_F(Kernels, AMapShortensItsVectorsToStoreThemWhole) {
  for (const auto& [first, kernel] : {std::pair(12, "vector=4"), {26, "vector=2"}, {27, "vector=1"}}) {
    Net net(Float16);
    const ValueId start = net.relu(net.input({4000, first}));
    check(net.output(net.concat(start, net.linear(net.input({4000, 16}), 40), 1)), {.kernel = kernel});
  }
}

TEST_F(Kernels, EveryReductionAndType) {
  for (const DataType type : {Float64, Int32, UInt64, Bool}) {
    Net net(type);
    for (const Op op : {Op::ReduceSum, Op::ReduceProd, Op::ReduceMin, Op::ReduceMax}) {
      net.output(net.build.reduce_axes(op, type, net.input({40, op == Op::ReduceProd ? 5 : 130}),
                                       {op == Op::ReduceMin ? 0 : 1}));
    }
    check(net, {.kernel = "reduce"});
  }
}

TEST_F(Kernels, LoopsOverSymbolicSizes) {
  Net net;
  const Dim rows = net.build.add_symbol({"rows", 1, 4, 9}),
            length = net.build.add_symbol({"length", 1, 64, 300});
  const ValueId x = net.input({rows, length, 8});
  net.output(net.build.softmax(x, 1, 2)).output(net.layer_norm(x)).output(net.build.transpose(x, {1, 2, 0}));
  check(net, {.kernel = "reduce", .sizes = {{1, 1}, {9, 300}, {3, 65}}});
}

TEST_F(Kernels, RandomGraphsInFp32) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const std::vector<Symbols> sizes = add_random_graph(net, seed);
    check(net, {.tolerance = 1e-4, .sizes = sizes});
    // Its many kernels are slow to compile, to no end if they cannot run.
    if (has_gpu() || seed < 3) check(net, {.tolerance = 1e-4, .optimize = false, .sizes = sizes});
  }
}

bool agree(const Graph& graph, const Graph& rounded, const Symbols& symbols, double tolerance) {
  const std::vector<Bytes> inputs = random_inputs(graph, symbols), exact = evaluate(graph, inputs, symbols),
                           rough = evaluate(rounded, inputs, symbols);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (!elements_match(rough[i].span(), exact[i], graph[graph.outputs[i]].type, tolerance)) return false;
  }
  return true;
}

TEST_F(Kernels, RandomGraphsIn16Bits) {
  for (unsigned seed = 100, checked = 0; checked < 40; ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const std::vector<Symbols> sizes = add_random_graph(net, seed);
    const bool is_bf16 = seed % 4 == 0;
    const double tolerance = is_bf16 ? 8e-2 : 1e-2;  // BF16 has three bits fewer
    const Precision precision = is_bf16 ? Precision::Bf16 : Precision::Fp16;
    const auto target = targets::cuda::make_target({});
    const passes::PipelineOptions pipeline = builder::pipeline_for(*target, {.precision = precision});
    const auto survives = [&](const Graph& rounded, double share) {
      return std::ranges::all_of(
          sizes, [&](const Symbols& at) { return agree(net.graph, rounded, at, share * tolerance); });
    };
    // Some random graphs cancel nearly equal values, so that no 16-bit engine could match the FP32 reference.
    Graph unfused = net.graph, fused = net.graph;
    passes::assign_types(unfused, pipeline.storage);
    if (!survives(unfused, 0.5)) continue;
    ++checked;
    passes::run_pipeline(fused, pipeline);
    EXPECT_TRUE(survives(fused, 0.7)) << "rounding leaves the kernels too little of the tolerance";
    check(net, {.tolerance = tolerance, .precision = precision, .sizes = sizes});
  }
}

}  // namespace
}  // namespace tare::testing
