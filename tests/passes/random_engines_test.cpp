// Random graphs as CPU engines. $TARE_SEEDS sets how many each test takes.
#include <cmath>
#include <cstdlib>

#include "builder/compile.h"
#include "check/simulate.h"
#include "ir/core/print.h"
#include "ir/eval/evaluate.h"
#include "support/random_graph.h"
#include "support/temporary_file.h"
#include "tare/runtime.h"
#include "targets/cpu/cpu_target.h"
#include "targets/cuda/cuda_target.h"

namespace tare::testing {
namespace {

using namespace ir;

unsigned count_seeds(unsigned usual) {
  const char* given = std::getenv("TARE_SEEDS");
  return given != nullptr ? std::stoul(given) : usual;
}

std::vector<Tensor> run(const Engine& engine, const Graph& graph, const Symbols& symbols,
                        std::vector<Bytes> inputs = {}) {
  if (inputs.empty()) inputs = random_inputs(graph, symbols);
  std::vector<TensorView> views;
  for (const ValueId id : graph.inputs) {
    Shape shape;
    for (const Dim& size : graph[id].shape) shape.push_back(size_at(size, symbols));
    views.push_back({graph[id].name, graph[id].type, shape, inputs[views.size()].data()});
  }
  return engine.create_context().run(views);
}

void expect_matches(const std::vector<Tensor>& outputs, const Graph& graph, const Symbols& symbols,
                    double tolerance) {
  const std::vector<Bytes> expected = evaluate(graph, random_inputs(graph, symbols), symbols);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(elements_match(outputs.at(i).data, expected[i], outputs[i].type, tolerance))
        << "output " << i;
  }
}

TEST(RandomEngines, AgreeOptimisedUnoptimisedAndReloaded) {
  for (unsigned seed = 2000; seed < 2000 + count_seeds(200); ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const std::vector<Symbols> sizes = add_random_graph(net, seed);
    for (const bool optimize : {false, true}) {
      SCOPED_TRACE(optimize ? "optimised" : "unoptimised");
      const auto bytes = format::serialize_engine(
          builder::compile(net.graph, *targets::cpu::make_target(), {.optimize = optimize}));
      const Engine engine = Engine::load(bytes, {.threads = 1});
      const Engine reloaded = Engine::load(TemporaryFile(bytes).path, {.threads = 1});
      for (const Symbols& symbols : sizes) {
        const std::vector<Tensor> outputs = run(engine, net.graph, symbols);
        expect_matches(outputs, net.graph, symbols, 1e-4);
        EXPECT_TRUE(
            std::ranges::equal(outputs, run(reloaded, net.graph, symbols), {}, &Tensor::data, &Tensor::data));
      }
    }
  }
}

// Fusion neither loses a check nor adds one. The other tests show that good indices raise no alarm.
TEST(RandomEngines, FailExactlyWhereTheReferenceDoes) {
  const auto fails = [](const std::function<void()>& work) {
    try {
      work();
      return false;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::InvalidArgument) << error.what();
      return true;
    }
  };
  unsigned failures = 0, successes = 0;
  for (unsigned seed = 5000; seed < 5000 + count_seeds(400); ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const Symbols symbols = add_random_graph(net, seed).back();
    Graph& graph = net.graph;
    const auto indices =
        std::ranges::find_if(graph.inputs, [&](ValueId id) { return graph[id].type == DataType::Int32; });
    if (indices == graph.inputs.end()) continue;
    std::vector<Bytes> inputs = random_inputs(graph, symbols);
    Bytes& spoilt = inputs[indices - graph.inputs.begin()];
    std::vector<std::byte> bytes(spoilt.span().begin(), spoilt.span().end());
    write_scalar(&bytes[seed % (bytes.size() / 4) * 4], DataType::Int32, {.integer = kBadIndex});
    spoilt = Bytes(std::move(bytes));

    const Engine engine = Engine::load(
        format::serialize_engine(builder::compile(graph, *targets::cpu::make_target())), {.threads = 1});
    passes::remove_dead_code(graph);
    const bool is_bad = fails([&] { evaluate(graph, inputs, symbols); });
    EXPECT_EQ(fails([&] { run(engine, graph, symbols, inputs); }), is_bad);
    ++(is_bad ? failures : successes);
  }
  EXPECT_GT(failures, count_seeds(400) / 10);
  EXPECT_GT(successes, 0);
}

bool is_finite(const Bytes& floats) {
  for (std::size_t at = 0; at < floats.size(); at += sizeof(float)) {
    if (!std::isfinite(read_scalar(floats.data() + at, DataType::Float32).real)) return false;
  }
  return true;
}

Graph finished_for_gpu(Graph graph, Precision precision) {
  const auto target = targets::cuda::make_target({.compiles = false});
  passes::run_pipeline(graph, builder::pipeline_for(*target, {.precision = precision}));
  return graph;
}

TEST(RandomEngines, HugeConstantsNeverOverflowFp16) {
  for (unsigned seed = 3000; seed < 3000 + count_seeds(300); ++seed) {
    Net net;
    const Symbols symbols = add_random_graph(net, seed).back();
    const Graph graph = finished_for_gpu(net.graph, Precision::Fp16);
    const std::vector<Bytes> outputs = evaluate(graph, random_inputs(graph, symbols), symbols);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(graph[graph.outputs[i]].type != DataType::Float32 || is_finite(outputs[i]))
          << "seed " << seed;
    }
  }
}

// The two add in different orders, so now and then a value rounds the other way. Most must not.
TEST(RandomEngines, TheSimulationOfAGpuEngineRoundsAsItsGraphSays) {
  unsigned rounded = 0, alike = 0;
  for (unsigned seed = 4000; seed < 4000 + count_seeds(150); ++seed) {
    SCOPED_TRACE(seed);
    Net net;
    const Symbols symbols = add_random_graph(net, seed).back();
    const Graph graph = finished_for_gpu(net.graph, Precision::Bf16);
    const auto image = builder::lower(checker::adapt_to_cpu(graph), *targets::cpu::make_target());
    const std::vector<Tensor> outputs =
        run(Engine::load(format::serialize_engine(image), {.threads = 1}), graph, symbols);
    expect_matches(outputs, graph, symbols, 5e-2);
    const auto is_like = [&](const Graph& other) -> bool {
      const Bytes expected = evaluate(other, random_inputs(other, symbols), symbols).front();
      return elements_match(outputs.front().data, expected, outputs.front().type, 1e-4);
    };
    if (is_like(net.graph)) continue;
    ++rounded;
    alike += is_like(graph) ? 1 : 0;
  }
  EXPECT_GT(rounded, count_seeds(150) / 2);
  EXPECT_GT(alike, rounded * 3 / 4);
}

}  // namespace
}  // namespace tare::testing
