// The product templates on 8-bit operands, and on floats with narrow weights.
#include "cuda/check.h"
#include "ir/core/quantization.h"

namespace tare::testing {
namespace {

using namespace ir;
using enum DataType;

// Its inputs are codes and its outputs floats, so that no rounding to a code can differ by a step.
struct NarrowNet : Net {
  explicit NarrowNet(DataType input_codes) : Net(Float16), codes(input_codes) {}

  // `scales` is a scalar, or has one for each `block` positions along some axes.
  ValueId real(ValueId source, ValueId scales, double zero = 0, std::int64_t block = 1) {
    return build.map(type, build.shape(source), [&](BodyBuilder& body, const Dims& at) {
      Dims of_scale = at;
      of_scale[0] = floor_div(at[0], block);
      const Ref code = body.load(source, at),
                scale = body.convert(body.load_broadcast(scales, of_scale), Float32);
      return dequantize(body, code, scale, body.number(Float32, zero));
    });
  }

  ValueId coded_input(const Dims& shape) {
    return real(input(shape, codes), scalar(codes == Float8E4M3FN ? 1 : 1.0 / 64), codes == UInt8 ? 100 : 0);
  }

  ValueId coded_weights(DataType stored, const Dims& shape, const Dims& scales, std::int64_t block = 1) {
    Bytes elements = random_elements(stored, product(shape).constant(), graph.values.size());
    const ValueId source = build.constant("w", stored, shape, std::move(elements));
    return real(source, weights(scales, stored == Float8E4M3FN ? 0.25 : 0.02), 0, block);
  }

  DataType weight_codes() const { return codes == UInt8 ? Int8 : codes; }

  Net& residual_layer(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
    const ValueId sums =
        build.matmul(coded_input({rows, depth}), coded_weights(weight_codes(), {depth, columns}, {columns}));
    return output(
        relu(binary(Op::Add, binary(Op::Add, sums, weights({columns})), coded_input({rows, columns}))));
  }

  Net& convolution(const Dims& image, std::int64_t outputs, std::int64_t window, std::int64_t stride,
                   std::int64_t groups = 1) {
    const ValueId filters = coded_weights(
        weight_codes(), {outputs, floor_div(image[1], groups), window, window}, {outputs, 1, 1, 1});
    const Dims pads(2, window / 2);
    return output(
        relu(build.conv(coded_input(image), filters, {groups, {stride, stride}, {1, 1}, pads, pads})));
  }

  DataType codes;
};

// The types differ in few lines of a template, so each takes a share of the tactics.
std::vector<targets::cuda::Tactic> share_of(const std::vector<targets::cuda::Tactic>& tactics,
                                            DataType type) {
  std::vector<targets::cuda::Tactic> share;
  for (std::size_t i = type == Int8 ? 0 : type == UInt8 || type == Int4 ? 1 : 2; i < tactics.size(); i += 3)
    share.push_back(tactics[i]);
  return share;
}

class Narrow : public Kernels, public ::testing::WithParamInterface<DataType> {
 protected:
  // The oldest tier that multiplies this type, and the newest before Hopper.
  static std::vector<int> mma_tiers() {
    return GetParam() == Float8E4M3FN ? std::vector{89} : std::vector{75, 86};
  }
};
INSTANTIATE_TEST_SUITE_P(Kernels, Narrow, ::testing::Values(Int8, UInt8, Float8E4M3FN),
                         [](const auto& codes) { return std::string(name_of(codes.param)); });

TEST_P(Narrow, HopperGemmWithVariedTactics) {
  for (const auto& [rows, depth, columns] :
       {std::array{70, 2320, 144}, {9001, 208, 272}, {2500, 1040, 272}}) {
    NarrowNet net(GetParam());
    net.residual_layer(rows, depth, columns);
    check(net, {.kernel = "hopper_gemm",
                .tactics = GetParam() == Float8E4M3FN ? varied_tactics(net)
                                                      : share_of(varied_tactics(net), GetParam())});
  }
}

TEST_P(Narrow, MmaGemmWithVariedTactics) {
  for (const int tier : mma_tiers()) {
    NarrowNet net(GetParam());
    net.residual_layer(300, 560, 208);
    check(net, {.kernel = "_gemm", .tier = tier, .tactics = share_of(tactics_of(net, tier), GetParam())});
  }
}

TEST_P(Narrow, ConvOnAwkwardShapes) {
  const std::tuple<std::string, Dims, int, int, int, int> layers[] = {
      {"hopper_conv", {2, 144, 9, 7}, 136, 3, 2, 1},
      {"hopper_direct_conv", {2, 48, 23, 22}, 40, 3, 1, 1},
      {"hopper_direct_conv", {2, 3, 45, 48}, 64, 7, 2, 1},
      {"depthwise", {2, 24, 9, 11}, 24, 3, 1, 24}};
  for (const auto& [kernel, image, outputs, window, stride, groups] : layers) {
    NarrowNet net(GetParam());
    check(net.convolution(image, outputs, window, stride, groups), {.kernel = kernel, .multiprocessors = 2});
    check(net, {.tier = mma_tiers().front()});
  }
}

TEST_F(Kernels, UnpackingGemmWithVariedTactics) {
  for (const int tier : {75, 90}) {
    for (const auto& [stored, rows] : {std::pair{Int4, 1}, {UInt4, 21}, {Int8, 100}}) {
      NarrowNet net(stored);
      net.output(
          net.build.matmul(net.input({rows, 1152}), net.coded_weights(stored, {1152, 200}, {18, 200}, 64)));
      check(net,
            {.kernel = "unpacking_gemm", .tier = tier, .tactics = share_of(tactics_of(net, tier), stored)});
    }
  }
}

}  // namespace
}  // namespace tare::testing
