// The list of families, and the architecture table that they plan by.
#include <gmock/gmock.h>

#include "cuda/check.h"
#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"

namespace tare::testing {
namespace {

using namespace ir;
using targets::cuda::Workload;

// Takes two Maps of one shape, of which the second reads the first at its own position.
targets::cuda::Family pair_family() {
  const auto matches = [](const Workload& workload) {
    const auto nodes = workload.nodes;
    return nodes.size() > 1 && nodes[1].inputs() == nodes[0].outputs() && nodes[0].axes == nodes[1].axes ? 2
                                                                                                         : 0;
  };
  const auto emit = [](const Workload& workload, const targets::cuda::Tactic& tactic) {
    const Body &first = workload.nodes[0].body, &second = workload.nodes[1].body;
    const Dims at = axis_variables(workload.node().axes);
    BodyBuilder body(workload.graph);
    const Ref between = body.append_with_stores(first, at)[first.stores[0].value];
    body.append_with_stores(second, at, [&](const Instr& instr, Ref) {
      return instr.op == Op::Load ? std::optional(between) : std::nullopt;
    });
    const Node both{.primitive = Map{}, .axes = workload.node().axes, .body = body.finish()};
    targets::cuda::Kernel kernel =
        targets::cuda::map_family().emit({workload.graph, {&both, 1}, workload.gpu}, tactic);
    kernel.tactic = "pair";
    return kernel;
  };
  return {"pair", matches, targets::cuda::map_family().tactics, emit};
}

TEST_F(Kernels, AFamilyMayTakeAGroupOfNodes) {
  Net net;
  const ValueId x = net.input({3, 70});
  // With the copy into the output, these are five Maps.
  net.output(net.unary(Op::Sqrt, net.unary(Op::Abs, net.unary(Op::Neg, net.unary(Op::Exp, x)))));
  Check options{.kernel = "pair; pair; map vector=2; ", .optimize = false};
  options.families.insert(options.families.begin(), pair_family());
  check(net, options);
}

TEST(Families, EveryArchitectureHasATacticThatFits) {
  Net net(DataType::Float16);
  const ValueId x = net.input({8, 300, 256});
  net.output(net.layer_norm(net.attention(net.linear(x, 256), x, x, 2)));
  net.output(net.conv(net.input({4, 64, 30, 30}), 96, 3, 1, 1));
  for (const Architecture& gpu : architectures()) {
    const targets::cuda::TargetOptions options{.gpu = gpu};
    const Graph graph = optimized(net, options);
    for (const Node& node : graph.nodes) {
      const targets::cuda::Match match = options.match(graph, node);
      const targets::cuda::Kernel kernel = match.usual_kernel(0);
      EXPECT_LE(kernel.shared_bytes, gpu.block_shared_kib << 10) << gpu.number << " " << kernel.tactic;
      EXPECT_LE(kernel.cluster, gpu.cluster) << gpu.number << " " << kernel.tactic;
      if (node.views().empty()) continue;
      constexpr std::string_view kTiers[] = {"plain", "turing", "ampere", "hopper"};
      EXPECT_THAT(match.family.name,
                  ::testing::StartsWith(std::string(kTiers[static_cast<int>(gpu.tensor_cores)])))
          << gpu.number;
    }
  }
}

TEST(Families, ASmallerGpuIsFilledByLargerTiles) {
  Net net(DataType::Int32);
  net.output(net.linear(net.input({256, 64}), 256));
  const auto kernel_on = [&](int architecture) {
    const targets::cuda::TargetOptions options{.gpu = architecture_of(architecture)};
    const Graph graph = optimized(net, options);
    return options.match(graph, graph.nodes.back()).usual_kernel(0).tactic;
  };
  EXPECT_EQ(kernel_on(90), "plain_gemm 16x16");
  EXPECT_EQ(kernel_on(87), "plain_gemm 64x64");
}

}  // namespace
}  // namespace tare::testing
