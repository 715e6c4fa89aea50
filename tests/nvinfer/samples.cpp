#include "samples.h"

#include "onnx/protos.h"
#include "runtime/sample_engine.h"

namespace samples {

using namespace tare::onnx::protos;

namespace {

std::string typed_output(const std::string& name, int type) {
  return field(12, field(1, name) + field(2, field(1, integer(1, type))));
}

}  // namespace

std::string quadruple(int rows) {
  const std::vector<float> twice{2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2};
  return model((rows > 0 ? input("x", {rows, 4}) : input("x", {"rows", 4})) +
               initializer("w", kFloat, {4, 4}, field(9, raw(twice))) + node("MatMul", {"x", "w"}, "first") +
               node("Relu", {"first"}, "positive") + node("MatMul", {"positive", "w"}, "y") +
               typed_output("y", kFloat));
}

std::string wide_relu() {
  std::vector<float> identity(64 * 64);
  for (std::size_t i = 0; i < identity.size(); i += 65) identity[i] = 1;
  return model(input("x", {"rows", 64}) + initializer("w", kFloat, {64, 64}, field(9, raw(identity))) +
               node("Relu", {"x"}, "positive") + node("MatMul", {"positive", "w"}, "y") +
               typed_output("y", kFloat));
}

std::string tokens() {
  return model(input("ids", {4}, kInt64) +
               initializer("table", kFloat, {3}, field(9, raw(std::vector<float>{10, 20, 30}))) +
               integers("one", {1}) + integers("large", {std::int64_t{1} << 31}) +
               node("Gather", {"table", "ids"}, "values") + node("Sub", {"ids", "one"}, "less") +
               node("Mul", {"less", "large"}, "scaled") + output("values") + output("scaled"));
}

std::string non_zero() { return model(input("x", {6}) + node("NonZero", {"x"}, "y") + output("y")); }

std::string tile() {
  return model(input("x", {4}) + input("repeats", {1}, kInt64) + node("Tile", {"x", "repeats"}, "y") +
               output("y"));
}

std::string scatter() {
  return model(input("cache", {1, 4, 2}) + input("rows", {1, 1, 2}) +
                   node("TensorScatter", {"cache", "rows"}, "y") + output("y"),
               24);
}

std::string one_node(const std::string& op_type, int type, bool is_fixed) {
  return model((is_fixed ? input("x", {4}, type) : input("x", {"length"}, type)) + node(op_type, {"x"}, "y") +
               output("y"));
}

std::string gpu_engine(int architecture) {
  const auto number = static_cast<std::uint32_t>(architecture);
  const std::vector<std::byte> bytes =
      tare::testing::sample_with_profiles({{number, 1, 4, 8}, {number, 9, 16, 64}});
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace samples
