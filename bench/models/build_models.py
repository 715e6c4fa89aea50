"""Generated models that are large in one way: in their weights, or in their number of nodes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.models.cases import Array


class Writer:
    """Writes model.onnx in `folder`. Weights go straight to external data, so their total may be any size."""

    def __init__(self, folder: Path, dtype: str = "float32") -> None:
        self.path, self.data = folder / "model.onnx", folder / "model.data"
        self.data.write_bytes(b"")
        self.dtype = np.dtype(dtype)
        self.type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.weight_bytes = 0

    def uniform(self, *shape: int, spread: float = 0.1, mean: float = 0.0) -> str:
        array = (self.random.random(shape, np.float32) - 0.5) * (2 * spread) + mean
        with self.data.open("ab") as file:
            length = file.write(array.astype(self.dtype, copy=False).data)
        tensor = TensorProto(
            name=f"w{len(self.weights)}", dims=shape, data_type=self.type, data_location=TensorProto.EXTERNAL
        )
        for key, value in {"location": self.data.name, "offset": self.weight_bytes, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        self.weight_bytes += length
        return tensor.name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def linear(self, x: str, width: int) -> str:
        product = self.op("MatMul", x, self.uniform(width, width, spread=width**-0.5))
        return self.op("Add", product, self.uniform(width))

    def finish(self, result: str, *input_shape: int) -> Array:
        """The input is "x" and the output "y". Returns a value for the input."""
        graph = helper.make_graph(
            [*self.nodes, helper.make_node("Identity", [result], ["y"])],
            "generated",
            [helper.make_tensor_value_info("x", self.type, input_shape)],
            [helper.make_tensor_value_info("y", self.type, None)],
            self.weights,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        self.path.write_bytes(model.SerializeToString())
        return self.random.standard_normal(input_shape).astype(self.dtype)


def qkv_mlp(net: Writer, weight_bytes: int) -> Array:
    x, width = "x", 2048
    while net.weight_bytes < weight_bytes:
        normal = net.op("LayerNormalization", x, net.uniform(width, mean=0.3))
        query, key, value = (net.linear(normal, width) for _ in range(3))
        scores = net.op("Softmax", net.op("MatMul", query, net.op("Transpose", key)))
        x = net.op("Add", x, net.op("Tanh", net.linear(net.op("MatMul", scores, value), width)))
    return net.finish(x, 8, width)


def batchnorm_cnn(net: Writer, weight_bytes: int) -> Array:
    x, channels = "x", 1024
    while net.weight_bytes < weight_bytes:
        x = net.op("Conv", x, net.uniform(channels, channels, 3, 3, spread=0.02), pads=[1] * 4)
        statistics = [net.uniform(channels, mean=mean) for mean in (1, 0, 0, 1)]
        x = net.op("Relu", net.op("BatchNormalization", x, *statistics))
    return net.finish(x, 1, channels, 8, 8)


def residual_chain(net: Writer, nodes: int) -> Array:
    x, width = "x", 32
    while len(net.nodes) < nodes:
        x = net.op("Add", x, net.op("Relu", net.linear(x, width)))
    return net.finish(x, 8, width)


def pointwise_chain(net: Writer, nodes: int) -> Array:
    x, width = "x", 32
    while len(net.nodes) < nodes:
        x = net.op("Tanh", net.op("Add", net.op("Mul", x, net.uniform(width, mean=1)), net.uniform(width)))
    return net.finish(x, 8, width)


def wide_graph(net: Writer, nodes: int) -> Array:
    """Every branch reads the input, and one Concat reads every branch."""
    branches, width = [], 32
    while len(net.nodes) < nodes:
        branches.append(net.op("Relu", net.linear("x", width)))
    return net.finish(net.op("Concat", *branches, axis=1), 8, width)


Generator = Callable[[Writer, int], Array]
BY_WEIGHT_BYTES: list[Generator] = [qkv_mlp, batchnorm_cnn]
BY_NODES: list[Generator] = [residual_chain, pointwise_chain, wide_graph]
