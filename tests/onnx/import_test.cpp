#include "ir/core/verify.h"
#include "onnx/protos.h"

namespace tare::onnx::protos {
namespace {

using testing::ElementsAre;

std::string output_shape(const ir::Graph& graph) { return shape_text(graph[graph.outputs.at(0)].shape); }

std::string sum_of_two() {
  return model(input("ids", {"batch", "length"}) + input("mask", {"batch", "length"}) +
               node("Add", {"ids", "mask"}, "y") + output("y"));
}

ImportOptions shaped(const std::string& name, const Shape& shape) {
  return {{{name, ShapeRange::fixed(shape)}}};
}

TEST(Inputs, OneShapeSettlesAnother) {
  EXPECT_EQ(output_shape(import(sum_of_two(), shaped("mask", {2, 8}))), "2x8");
}

TEST(Inputs, ARangeMakesOneSharedSymbol) {
  const ir::Graph graph = import(sum_of_two(), {{{"ids", {{1, 8}, {2, 8}, {4, 8}}}}});
  ASSERT_EQ(graph.symbols.size(), 1);
  EXPECT_EQ(graph.symbols[0].name, "batch");
  EXPECT_EQ(graph[graph.inputs[0]].shape, graph[graph.inputs[1]].shape);
}

TEST(Inputs, WrongShapesShowTheRemedy) {
  const auto code = ErrorCode::InvalidArgument;
  expect_refusal(sum_of_two(), code,
                 {"--shape ids=<batch>x<length> --shape mask=<batch>x<length>",
                  "--dim batch=MIN:OPT:MAX --dim length=MIN:OPT:MAX"});
  expect_refusal(sum_of_two(), code, {"did you mean 'mask'"}, shaped("masks", {2, 8}));
  expect_refusal(sum_of_two(), code, {"2 inputs"}, shaped("", {2, 8}));
  expect_refusal(sum_of_two(), code, {"input 'ids'", "rank 1"}, shaped("ids", {8}));
  expect_refusal(sum_of_two(), code, {"min <= opt"}, {{{"ids", {{4, 8}, {2, 8}, {4, 8}}}}});
  expect_refusal(sum_of_two(), code, {"'length'", "agree"},
                 {{{"ids", ShapeRange::fixed({2, 8})}, {"mask", ShapeRange::fixed({2, 9})}}});
  expect_refusal(model(input("x", {"n", 3}) + output("x")), code, {"fixes it at 3"}, shaped("", {2, 4}));
}

TEST(Inputs, AnInitializerIsNoInput) {
  EXPECT_THAT(import(model(input("w", {1}, kInt64) + integers("w", {4}) + output("w"))).inputs,
              testing::IsEmpty());
}

TEST(Inputs, AnInputThatGivesAShapeCanBeFixed) {
  const std::string file = model(input("x", {6}) + input("to", {2}, kInt64) + node("Abs", {"to"}, "sizes") +
                                 node("Reshape", {"x", "sizes"}, "y") + output("y"));
  const auto as_bytes = [](const std::string& text) { return elements<std::byte>(bytes_of(text)); };
  std::vector<Tensor> constants{{"to", DataType::Int32, {2}, as_bytes(raw<std::int32_t>({-3, 2}))}};
  const ImportOptions options{.constants = constants};
  EXPECT_EQ(output_shape(import(file, options)), "3x2");
  constants[0].type = DataType::Float32;
  expect_refusal(file, ErrorCode::InvalidArgument, {"input 'to'", "takes int64"}, options);
  constants[0].type = DataType::UInt64;
  expect_refusal(file, ErrorCode::InvalidArgument, {"8 bytes"}, options);
  constants[0].data = as_bytes(raw<std::uint64_t>({3, UINT64_MAX}));
  expect_refusal(file, ErrorCode::InvalidArgument, {"element 1", "does not fit"}, options);
}

TEST(Operators, UnsupportedOnesAreListedTogether) {
  expect_refusal(
      model(input("x", {"open"}) + node("Frobnicate", {"x"}, "a", field(3, "first")) +
                node("Frobnicate", {"a"}, "b") + node("Relu", {"b"}, "c", field(7, "acme")) +
                node("Gelu", {"c"}, "y") + output("y"),
            13),
      ErrorCode::Unsupported,
      {"3 unsupported", "Frobnicate: nodes 'first', 'b'", "acme.Relu: node 'c'", "Gelu at opset 13"});
  expect_refusal(model(input("x", {1}) + node("Relu", {"x"}, "y") + output("y"), 99), ErrorCode::Unsupported,
                 {"opset 99"});
}

TEST(Operators, NothingIsIgnored) {
  const auto gelu = [](const std::string& more) {
    return model(input("x", {2}) + node("Gelu", {"x"}, "y", more) + output("y"));
  };
  expect_refusal(gelu(attribute("approximate", field(4, "fast"))), ErrorCode::Unsupported,
                 {"Gelu node 'y'", "approximate='fast'"});
  expect_refusal(gelu(attribute("approximate", integer(3, 1))), ErrorCode::InvalidModel, {"wrong type"});
  expect_refusal(gelu(attribute("slope", integer(3, 1))), ErrorCode::Unsupported, {"attribute 'slope'"});
  expect_refusal(gelu(field(1, "x")), ErrorCode::Unsupported, {"input 1"});
  expect_refusal(gelu(field(2, "z")), ErrorCode::Unsupported, {"output 1"});
}

TEST(Operators, BrokenGraphsAreNamed) {
  expect_refusal(model(node("Relu", {"x"}, "y") + output("y")), ErrorCode::InvalidModel,
                 {"'x' is not an input"});
  expect_refusal(model(input("x", {1}) + node("Relu", {"x"}, "x") + output("x")), ErrorCode::InvalidModel,
                 {"twice"});
  expect_refusal(
      model(input("a", {2}) + input("b", {2}, kInt64) + node("Add", {"a", "b"}, "y") + output("y")),
      ErrorCode::InvalidModel, {"input 1 ('b') is int64, but must be float32"});
}

TEST(Operators, BadValuesAreNamed) {
  const auto with = [](const std::string& nodes) {
    return model(input("x", {1, 1, 2, 2}) + input("s", {}) + nodes + output("y"), 23);
  };
  expect_refusal(with(node("ReduceSum", {"x"}, "y", attribute("keepdims", integer(3, 2)))),
                 ErrorCode::InvalidModel, {"must be 0 or 1"});
  expect_refusal(with(node("Attention", {"x", "x", "x", "", "s", "x"}, "y")), ErrorCode::InvalidModel,
                 {"rank must be exactly 4"});
}

TEST(Functions, RecursionIsRefused) {
  const std::string call = node("Again", {"x"}, "y", field(7, "local"));
  const std::string function = field(1, "Again") + field(10, "local") + field(7, call.substr(2));
  expect_refusal(model(input("x", {1}) + call + output("y")) + field(25, function), ErrorCode::LimitExceeded,
                 {"nest"});
}

// x.reshape(-1, x.shape[1] * 2).expand(...), as PyTorch's older exporter writes it.
TEST(ShapeArithmetic, FollowsSymbols) {
  const std::string axis_zero = attribute("axis", integer(3, 0));
  const std::string file =
      model(input("x", {"batch", "length", 4}) + integers("one", {1}) + integers("two", {2}) +
            integers("open", {-1}) + node("Shape", {"x"}, "shape") +
            node("Gather", {"shape", "one"}, "length") + node("Mul", {"length", "two"}, "twice") +
            node("Concat", {"open", "twice"}, "to", axis_zero) + node("Reshape", {"x", "to"}, "rows") +
            node("Equal", {"to", "open"}, "is_open") + node("Where", {"is_open", "one", "to"}, "sizes") +
            node("Expand", {"rows", "sizes"}, "y") + output("y") + output("sizes"));
  const ir::Graph graph = import(file, {{{"x", {{1, 1, 4}, {2, 8, 4}, {4, 16, 4}}}}});
  ir::verify(graph);
  const Dims& from = graph[graph.inputs[0]].shape;
  EXPECT_THAT(graph[graph.outputs[0]].shape, ElementsAre(from[0] * 2, from[1] * 2));
  const std::vector inputs{bytes_of(raw(std::vector<float>(3 * 5 * 4)))};
  EXPECT_THAT(elements<std::int64_t>(ir::evaluate(graph, inputs, Shape{3, 5}).at(1)), ElementsAre(1, 10));
}

TEST(ShapeArithmetic, PassesThroughFloats) {
  const auto cast = [](const char* from, const char* to, int type) {
    return node("Cast", {from}, to, attribute("to", integer(3, type)));
  };
  const std::string file =
      model(input("x", {"n"}) + initializer("scale", kFloat, {}, field(9, raw<float>({1.5F}))) +
            node("Shape", {"x"}, "shape") + cast("shape", "real", kFloat) +
            node("Mul", {"real", "scale"}, "scaled") + node("Floor", {"scaled"}, "whole") +
            cast("whole", "size", kInt64) + node("ConstantOfShape", {"size"}, "y") + output("y"));
  const ir::Graph graph = import(file, {{{"x", {{1}, {8}, {99}}}}});
  EXPECT_THAT(graph[graph.outputs[0]].shape, ElementsAre(floor_div(graph[graph.inputs[0]].shape[0] * 3, 2)));
}

TEST(ShapeArithmetic, RefusesEndlessWork) {
  expect_refusal(model(integers("huge", {1 << 30}) + node("ConstantOfShape", {"huge"}, "zeros") +
                       node("ReduceSum", {"zeros"}, "sum") +
                       node("Cast", {"sum"}, "size", attribute("to", integer(3, kInt64))) +
                       node("ConstantOfShape", {"size"}, "y") + output("y")),
                 ErrorCode::LimitExceeded, {"steps to compute"});
}

}  // namespace
}  // namespace tare::onnx::protos
