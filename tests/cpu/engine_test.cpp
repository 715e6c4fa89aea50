// Promises about whole CPU engines: sharing, repeatability and validation.
#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "builder/compile.h"
#include "cpu/harness.h"
#include "ir/core/quantization.h"
#include "ir/eval/evaluate.h"
#include "support/routine_cases.h"
#include "targets/cpu/cpu_target.h"

namespace {
std::atomic<std::size_t> bytes_from_new;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  bytes_from_new += bytes;
  void* const address = std::malloc(bytes);
  return address != nullptr ? address : throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* address) noexcept { std::free(address); }
[[gnu::noinline]] void operator delete(void* address, std::size_t /*bytes*/) noexcept { std::free(address); }

namespace tare::cpu_test {
namespace {

using format::CpuOp;

// Its steps are a copy, a convolution, a matmul, and loops.
void add_network(Model& model) {
  const ir::ValueId image = model.input({2, 8, 24, 24});
  const ir::ValueId features =
      model.conv(image, model.constant({32, 8, 3, 3}), {1, {1, 1}, {1, 1}, {1, 1}, {1, 1}});
  const ir::ValueId scores = model.build.matmul(features, model.constant({32, 50}));
  model.expose(model.build.softmax(scores, 3, 4));
}

bool same_bytes(const std::vector<Bytes>& a, const std::vector<Bytes>& b) {
  return std::ranges::equal(a, b, std::ranges::equal, &Bytes::span, &Bytes::span);
}

TEST(CpuEngine, ContextsOnManyThreadsGiveTheSameBits) {
  Model model;
  add_network(model);
  const Engine engine = model.load(2);
  Context first = engine.create_context();
  const std::vector<Bytes> wanted = model.run(first);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  while (threads.size() < 4) {
    threads.emplace_back([&] {
      Context context = engine.create_context();
      for (int run = 0; run < 3; ++run) EXPECT_TRUE(same_bytes(model.run(context), wanted));
    });
  }
}

TEST(CpuEngine, LoopsGiveTheSameBitsOnAnyNumberOfThreads) {
  Model model;
  const ir::ValueId x = model.input({7, 90, 110});
  for (const std::vector<int>& axes : {std::vector{0}, {1}, {2}, {0, 1}, {1, 2}, {0, 1, 2}}) {
    model.expose(model.build.reduce_axes(ir::Op::ReduceSum, DataType::Float32, x, axes));
  }
  Context one = model.load(1).create_context(), five = model.load(5).create_context();
  EXPECT_TRUE(same_bytes(model.run(one), model.run(five)));
}

// oneDNN lists each call's arguments on the heap, so this holds for loops alone.
TEST(CpuEngine, LoopsAllocateNothing) {
  Model model;
  model.expose(model.build.softmax(model.build.transpose(model.input({300, 200}), {1, 0}), 1, 2));
  const std::size_t before_load = bytes_from_new;
  Context context = model.load(2).create_context();
  std::vector<float> input(300 * 200), output(input.size());
  context.bind("in0", input.data(), input.size() * sizeof(float));
  context.bind("out0", output.data(), output.size() * sizeof(float));
  context.enqueue();  // the runtime resolves the bindings
  const std::size_t before_run = bytes_from_new;
  context.enqueue();
  EXPECT_EQ(bytes_from_new, before_run);
  EXPECT_GT(before_run, before_load);
  EXPECT_FLOAT_EQ(output.back(), 1.0F / 300);
}

TEST(CpuEngine, RoutinesAllocateNothing) {
  for (const testing::RoutineCase& test : testing::routine_cases()) {
    Model model;
    const auto input = [&](const Dims& shape, DataType type) { return model.input(shape, type); };
    for (const ir::ValueId result : test.write(model.build, input)) model.expose(result);
    Context context = model.load(3).create_context();
    std::vector<std::vector<std::byte>> memory;
    for (const auto* values : {&model.graph.inputs, &model.graph.outputs}) {
      for (const ir::ValueId id : *values) {
        const ir::Value& value = model.graph[id];
        Shape shape;
        for (const Dim& size : value.shape) shape.push_back(size.typical());
        if (values == &model.graph.inputs) context.set_shape(value.name, shape);
        memory.emplace_back(value.bytes().typical());
        context.bind(value.name, memory.back().data(), memory.back().size());
      }
    }
    context.enqueue();
    const std::size_t before_run = bytes_from_new;
    context.enqueue();
    EXPECT_EQ(bytes_from_new, before_run) << test.name;
  }
}

// The scratch is moved to the end of the arena, before a guard.
TEST(CpuEngine, ProductsKeepToTheirScratchOnAnyNumberOfThreads) {
  constexpr std::size_t kMarginBytes = 1 << 20;
  constexpr std::byte kMarginByte{0xA5};
  struct Case {
    Dims weights;
    ir::ConvGeometry geometry;
  };
  const Case plain{{32, 32, 3, 3}, {1, {1, 1}, {1, 1}, {1, 1}, {1, 1}}},
      strided{{64, 32, 1, 1}, {1, {2, 2}, {1, 1}, {0, 0}, {0, 0}}},
      grouped{{32, 4, 3, 3}, {8, {1, 1}, {1, 1}, {1, 1}, {1, 1}}};
  for (const Case& test : {plain, strided, grouped}) {
    Model model;
    model.expose(model.conv(model.input({2, 32, 20, 20}), model.constant(test.weights), test.geometry));
    Context usual = model.load(1).create_context();
    const Bytes wanted = model.run(usual).front();
    for (const bool has_scratch : {true, false}) {
      SCOPED_TRACE(shape_text(test.weights) + (has_scratch ? "" : " with no room at all"));
      format::Image image = model.lower();
      format::ProfileT& profile = *image.description.profiles.front();
      for (const auto& buffer : profile.buffers) {
        if (buffer->name != "scratch") continue;
        if (!has_scratch) buffer->bytes = 0;
        buffer->place = round_up(profile.arena_bytes, format::kBufferAlignment);
        profile.arena_bytes = buffer->place + buffer->bytes;
      }
      for (const int threads : {1, 40}) {
        const Engine engine = Engine::load(format::serialize_engine(image), {.threads = threads});
        const std::size_t stated = engine.info().memory.activations;
        const std::unique_ptr<std::byte, decltype(&std::free)> arena(
            static_cast<std::byte*>(
                std::aligned_alloc(kMemoryAlignment, round_up(stated, kMemoryAlignment) + kMarginBytes)),
            &std::free);
        std::fill_n(arena.get(), stated + kMarginBytes, kMarginByte);
        Context context = engine.create_context(DeviceMemory::borrow(arena.get(), stated));
        expect_close(model.graph[model.graph.outputs[0]], model.run(context).front(), wanted,
                     {.absolute = 1e-4});
        EXPECT_EQ(std::count(arena.get() + stated, arena.get() + stated + kMarginBytes, kMarginByte),
                  kMarginBytes);
      }
    }
  }
}

// So oneDNN must go on from its first choice of kernel.
TEST(CpuEngine, AnIntegerProductRunsWithNoRoomButForItsInput) {
  const Dims image{1, 144, 28, 28};
  Model model;
  const auto real = [&](ir::ValueId codes) {
    return model.build.map(
        DataType::Float32, model.build.shape(codes), [&](ir::BodyBuilder& body, const Dims& at) {
          const ir::Ref code = body.load(codes, at), scale = body.number(DataType::Float32, 0.5);
          return ir::dequantize(body, code, scale, body.number(DataType::Float32, 0));
        });
  };
  const ir::ValueId pixels = real(model.input(image, DataType::UInt8)),
                    weights = real(model.constant({32, 144, 1, 1}, DataType::Int8));
  model.build.output("y", model.build.conv(pixels, weights, {1, {1, 1}, {1, 1}, {0, 0}, {0, 0}}));
  format::Image lowered = builder::compile(model.graph, *targets::cpu::make_target(), {});
  int scratches = 0;
  for (const auto& buffer : lowered.description.profiles.front()->buffers) {
    if (buffer->name == "scratch")
      buffer->bytes = round_up(product(image).constant(), format::kBufferAlignment), ++scratches;
  }
  ASSERT_EQ(scratches, 1);
  Context context = Engine::load(format::serialize_engine(lowered), {.threads = 2}).create_context();
  expect_close(model.graph[model.graph.outputs[0]], model.run(context).front(),
               ir::evaluate(model.graph, model.inputs_at({}), {}).front(), {});
}

TEST(CpuEngine, TimesRunsAndSteps) {
  Model model;
  add_network(model);
  const Engine engine = model.load(1);
  EXPECT_EQ(engine.device_name(), "CPU, 1 thread");
  Context context = engine.create_context();
  const std::vector<Bytes> inputs = model.inputs_at({});
  context.run({{"", DataType::Float32, {2, 8, 24, 24}, inputs.front().data()}});
  const Timings timings = context.time(3, /*each_step=*/true);
  EXPECT_EQ(timings.runs_ms.size(), 3);
  EXPECT_EQ(timings.steps_ms.size(), engine.info().steps.size());
}

TEST(CpuEngine, MalformedStepsAreRefused) {
  using Loop = format::CpuLoopT;
  using Product = format::CpuProductT;
  const std::vector<std::pair<std::string, std::function<void(Loop&, Product&)>>> faults{
      {"is unknown", [](Loop& loop, Product&) { loop.code[0]->op = CpuOp{99}; }},
      {"no earlier value", [](Loop& loop, Product&) { loop.code[1]->operands = {1}; }},
      {"wrong operands", [](Loop& loop, Product&) { loop.code[1]->operands.clear(); }},
      {"wrong type", [](Loop& loop, Product&) { loop.code[0]->stored = 8; }},
      {"lacks its index", [](Loop& loop, Product&) { loop.code[0]->index.reset(); }},
      {"1 strides", [](Loop& loop, Product&) { loop.code[0]->index->strides.resize(1); }},
      {"no buffer 999", [](Loop& loop, Product&) { loop.code[0]->buffer = 999; }},
      {"read-only", [](Loop& loop, Product&) { loop.code[1]->buffer = loop.code[0]->buffer; }},
      {"keeps 9", [](Loop& loop, Product&) { loop.kept = 9; }},
      {"no expression 999", [](Loop& loop, Product&) { loop.axes[0] = 999; }},
      {"lacks an operand", [](Loop&, Product& product) { product.input.reset(); }},
      {"unknown kind", [](Loop&, Product& product) { product.geometry.Reset(); }},
      {"differ in length", [](Loop&, Product& product) { product.geometry.AsCpuConv()->pads.pop_back(); }},
      {"not constant", [](Loop&, Product& product) { product.weights->buffer = product.scratch; }}};
  Model model;
  add_network(model);
  for (const auto& [message, damage] : faults) {
    format::Image image = model.lower();
    const auto& steps = image.description.profiles.front()->steps;
    damage(*steps[0]->work.AsCpuWork()->task.AsCpuLoop(), *steps[1]->work.AsCpuWork()->task.AsCpuProduct());
    EXPECT_THAT([&] { format::serialize_engine(image); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(message)));
  }
}

}  // namespace
}  // namespace tare::cpu_test
