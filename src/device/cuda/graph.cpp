#include "device/cuda/graph.h"

namespace tare::device::cuda {

Graph::Graph(const Gpu& gpu) : graph_(gpu), executable_(gpu) {
  check(driver().cuGraphCreate(graph_.out(), 0), "create a graph");
}

CUgraphNode Graph::append(const KernelCall& call) {
  CUgraphNode node = nullptr;
  const bool starts_early = last_ != nullptr && call.starts_early();
  const std::size_t dependencies = last_ != nullptr && !starts_early ? 1 : 0;
  check(driver().cuGraphAddKernelNode(&node, graph_.get(), dependencies > 0 ? &last_ : nullptr, dependencies,
                                      &call.parameters()),
        "add it to a graph");
  if (call.has_clusters()) {
    const CUlaunchAttribute cluster = call.cluster_attribute();
    check(driver().cuGraphKernelNodeSetAttribute(node, cluster.id, &cluster.value), "set its cluster size");
  }
  if (starts_early) {
    CUgraphEdgeData edge{};
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    check(driver().cuGraphAddDependencies_v2(graph_.get(), &last_, &node, &edge, 1), "order it in a graph");
  }
  return last_ = node;
}

void Graph::instantiate() {
  check(driver().cuGraphInstantiateWithFlags(executable_.out(), graph_.get(), 0), "instantiate a graph");
}

void Graph::update(CUgraphNode node, const KernelCall& call) {
  check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), node, &call.parameters()),
        "update its arguments");
}

void Graph::launch(CUstream stream) const {
  check(driver().cuGraphLaunch(executable_.get(), stream), "start a run");
}

}  // namespace tare::device::cuda
