"""Gives onnxruntime TF32's error: the operands of a model's products are rounded before it sees them."""

from pathlib import Path

import onnx
import onnxruntime
from onnx import helper

_PRODUCTS = {"Conv": 2, "ConvTranspose": 2, "MatMul": 2, "Gemm": 2, "Einsum": 2, "Attention": 3}
_PRODUCTS |= {"LSTM": 3, "GRU": 3, "RNN": 3}  # how many of the first inputs are operands
_SPLITTER = "tf32/splitter"


def _round_operands(graph: onnx.GraphProto) -> None:
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _round_operands(attribute.g)
        for number, operand in enumerate(node.input[: _PRODUCTS.get(node.op_type, 0)]):
            # Veltkamp's split keeps the upper 11 bits.
            scaled, rest, rounded = (f"tf32/{node.output[0]}/{number}/{part}" for part in "abc")
            nodes.append(helper.make_node("Mul", [operand, _SPLITTER], [scaled]))
            nodes.append(helper.make_node("Sub", [scaled, operand], [rest]))
            nodes.append(helper.make_node("Sub", [scaled, rest], [rounded]))
            node.input[number] = rounded
        nodes.append(node)
    graph.CopyFrom(_with_nodes(graph, nodes))


def _with_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> onnx.GraphProto:
    return helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)


def write_rounded(source: Path, target: Path) -> None:
    """For a model whose products are all FP32."""
    # As on a GPU, onnxruntime first folds constants, and each batch norm into its weights.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    whole = onnx.load(source).SerializeToString()  # or the target would name the source's external data
    onnxruntime.InferenceSession(whole, options, providers=["CPUExecutionProvider"])
    model = onnx.load(target)
    _round_operands(model.graph)
    model.graph.initializer.append(helper.make_tensor(_SPLITTER, onnx.TensorProto.FLOAT, [], [2**13 + 1]))
    onnx.save(model, target)
