#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "format/image.h"
#include "ir/core/body_builder.h"
#include "ir/core/graph_builder.h"
#include "tare/runtime.h"

namespace tare::cpu_test {

using Symbols = std::vector<std::int64_t>;

// |got - wanted| may be at most absolute + relative * |wanted|. Integers must be equal.
struct Tolerance {
  double relative = 0, absolute = 0;
};

void expect_close(const ir::Value& value, const Bytes& got, const Bytes& wanted, Tolerance tolerance);

Bytes bytes_of(DataType type, const std::vector<ir::Scalar>& elements);
// Floats in [-1, 1] or small integers, the same on every run.
Bytes random_bytes(DataType type, std::int64_t count, unsigned seed);

// A graph that reaches the CPU target as it is written, without the optimising passes.
class Model {
 public:
  using Writer = std::function<void(ir::BodyBuilder& body, const Dims& position)>;

  ir::Graph graph;
  ir::GraphBuilder build{graph};

  // Random unless `contents` is given.
  ir::ValueId input(const Dims& shape, DataType type = DataType::Float32, std::optional<Bytes> contents = {});
  ir::ValueId constant(const Dims& shape, DataType type = DataType::Float32);
  // For a node added with node() to write.
  ir::ValueId output(const Dims& shape, DataType type = DataType::Float32);
  // Makes the result of a node an output.
  void expose(ir::ValueId value);
  void node(ir::Primitive primitive, const Dims& axes, const Writer& write);
  // As the passes leave one: it reads operands in ONNX's layout through views, and writes channels-last.
  ir::ValueId conv(ir::ValueId input, ir::ValueId weights, const ir::ConvGeometry& geometry);

  format::Image lower() const;
  Engine load(int threads) const;
  std::vector<std::string> kernels() const;

  std::vector<Bytes> inputs_at(const Symbols& symbols) const;
  // Outputs start as poison, between guard bytes that must stay as they are.
  std::vector<Bytes> run(Context& context, const Symbols& symbols = {}) const;
  // Compares with ir::evaluate, on one thread and on three, with one context going through all the sizes.
  void check(Tolerance tolerance = {}, const std::vector<Symbols>& sizes = {{}}) const;

 private:
  std::vector<std::optional<Bytes>> contents_;
};

}  // namespace tare::cpu_test
