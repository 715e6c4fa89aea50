#include "cpu/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "builder/compile.h"
#include "ir/core/indexing.h"
#include "ir/eval/evaluate.h"
#include "targets/cpu/cpu_target.h"

namespace tare::cpu_test {
namespace {

constexpr std::size_t kGuardBytes = 256;
constexpr std::byte kPoison{0xFB};

std::int64_t value_at(const Dim& dim, const Symbols& symbols) {
  return dim.evaluate([&](const Atom& symbol) { return symbols.at(symbol.id); });
}

std::vector<std::byte> guarded(std::size_t bytes) { return std::vector(bytes + 2 * kGuardBytes, kPoison); }

bool is_close(ir::Scalar got, ir::Scalar wanted, Tolerance tolerance) {
  if (std::isnan(wanted.real)) return std::isnan(got.real);
  if (std::isinf(wanted.real)) return got.real == wanted.real;
  return got.integer == wanted.integer &&
         std::abs(got.real - wanted.real) <= tolerance.absolute + tolerance.relative * std::abs(wanted.real);
}

}  // namespace

void expect_close(const ir::Value& value, const Bytes& got, const Bytes& wanted, Tolerance tolerance) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t at = 0; at < got.size(); at += size_of(value.type)) {
    const ir::Scalar a = ir::read_scalar(got.data() + at, value.type);
    const ir::Scalar b = ir::read_scalar(wanted.data() + at, value.type);
    ASSERT_TRUE(is_close(a, b, tolerance))
        << fmt::format("element {} of {} ({}) is {} / {}, not {} / {}", at / size_of(value.type), value.name,
                       name_of(value.type), a.real, a.integer, b.real, b.integer);
  }
}

Bytes bytes_of(DataType type, const std::vector<ir::Scalar>& elements) {
  std::vector<std::byte> bytes(elements.size() * size_of(type));
  for (std::size_t i = 0; i < elements.size(); ++i)
    ir::write_scalar(&bytes[i * size_of(type)], type, elements[i]);
  return Bytes(std::move(bytes));
}

Bytes random_bytes(DataType type, std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<ir::Scalar> elements(count);
  for (ir::Scalar& element : elements) {
    element.real = static_cast<double>(random()) * 0x1p-31 - 1;
    element.integer = type == DataType::Bool ? element.real > 0 : std::lround(element.real * 20);
  }
  return bytes_of(type, elements);
}

ir::ValueId Model::input(const Dims& shape, DataType type, std::optional<Bytes> contents) {
  contents_.push_back(std::move(contents));
  return build.input("in" + std::to_string(graph.inputs.size()), type, shape);
}

ir::ValueId Model::constant(const Dims& shape, DataType type) {
  return build.constant("constant", type, shape,
                        random_bytes(type, product(shape).constant(), graph.values.size()));
}

ir::ValueId Model::output(const Dims& shape, DataType type) {
  expose(graph.add_value({.type = type, .shape = shape}));
  return graph.outputs.back();
}

void Model::expose(ir::ValueId value) {
  graph.values.at(value).name = "out" + std::to_string(graph.outputs.size());
  graph.outputs.push_back(value);
}

void Model::node(ir::Primitive primitive, const Dims& axes, const Writer& write) {
  ir::BodyBuilder body(graph);
  write(body, ir::axis_variables(axes));
  graph.nodes.push_back({.primitive = std::move(primitive), .axes = axes, .body = body.finish()});
}

ir::ValueId Model::conv(ir::ValueId input, ir::ValueId weights, const ir::ConvGeometry& geometry) {
  const std::size_t first = graph.nodes.size();
  build.conv(input, weights, geometry);
  ir::Node node = graph.nodes.end()[-2];  // the others are transposes
  graph.nodes.resize(first);
  for (const auto& [view, value] : {std::pair{node.views()[0], input}, std::pair{node.views()[1], weights}}) {
    *view = graph.view_of(value);
    for (Dims* dims : {&view->shape, &view->strides})
      std::rotate(dims->begin() + 1, dims->begin() + 2, dims->end());
  }
  graph.nodes.push_back(node);
  return node.outputs().front();
}

format::Image Model::lower() const {
  return builder::compile(graph, *targets::cpu::make_target(), {.optimize = false});
}

Engine Model::load(int threads) const {
  return Engine::load(format::serialize_engine(lower()), {.threads = threads});
}

std::vector<std::string> Model::kernels() const {
  const format::Image image = lower();
  std::vector<std::string> names;
  for (const auto& step : image.description.profiles.front()->steps) names.push_back(step->kernel);
  return names;
}

std::vector<Bytes> Model::inputs_at(const Symbols& symbols) const {
  std::vector<Bytes> inputs;
  for (std::size_t i = 0; i < contents_.size(); ++i) {
    const ir::Value& value = graph[graph.inputs[i]];
    inputs.push_back(contents_[i] ? *contents_[i]
                                  : random_bytes(value.type, value_at(value.count(), symbols), 1000 + i));
  }
  return inputs;
}

std::vector<Bytes> Model::run(Context& context, const Symbols& symbols) const {
  for (const ir::ValueId id : graph.inputs) {
    Shape shape;
    for (const Dim& dim : graph[id].shape) shape.push_back(value_at(dim, symbols));
    context.set_shape(graph[id].name, shape);
  }
  const auto bind = [&](ir::ValueId id) {
    const std::size_t bytes = value_at(graph[id].bytes(), symbols);
    std::vector<std::byte> memory = guarded(bytes);
    context.bind(graph[id].name, memory.data() + kGuardBytes, bytes);
    return memory;
  };
  std::vector<std::vector<std::byte>> inputs, outputs;
  for (const Bytes& contents : inputs_at(symbols)) {
    inputs.push_back(bind(graph.inputs[inputs.size()]));
    std::ranges::copy(contents.span(), inputs.back().begin() + kGuardBytes);
  }
  for (const ir::ValueId id : graph.outputs) outputs.push_back(bind(id));
  context.enqueue();

  std::vector<Bytes> results;
  for (const std::span<const std::byte> memory : outputs) {
    EXPECT_EQ(std::ranges::count(memory.first(kGuardBytes), kPoison), kGuardBytes);
    EXPECT_EQ(std::ranges::count(memory.last(kGuardBytes), kPoison), kGuardBytes);
    results.push_back(Bytes::copy_of(memory.subspan(kGuardBytes, memory.size() - 2 * kGuardBytes)));
  }
  return results;
}

void Model::check(Tolerance tolerance, const std::vector<Symbols>& sizes) const {
  std::array contexts{load(1).create_context(), load(3).create_context()};
  for (const Symbols& symbols : sizes) {
    SCOPED_TRACE("symbols " + testing::PrintToString(symbols));
    const std::vector<Bytes> wanted = ir::evaluate(graph, inputs_at(symbols), symbols);
    for (Context& context : contexts) {
      const std::vector<Bytes> got = run(context, symbols);
      for (std::size_t i = 0; i < got.size(); ++i)
        expect_close(graph[graph.outputs[i]], got[i], wanted[i], tolerance);
    }
  }
}

}  // namespace tare::cpu_test
