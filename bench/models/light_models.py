"""The architectures in the onnx package's `light` folder. As shipped, all of a layer's weights are one
number, so every class scores the same whatever the input. These have seeded weights, scaled layer by layer.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from bench.models.cases import Array
from bench.models.whole_cases import MODELS

FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
SAMPLES = 3


class Calibration:
    """Runs a graph node by node on a few images, and chooses each weight when it is first read."""

    def __init__(self, model: onnx.ModelProto, images: list[Array]) -> None:
        self.model, self.random = model, np.random.default_rng(0)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        for node in model.graph.node:
            if node.op_type == "ConstantOfShape":
                self.constants[node.output[0]] = np.zeros(self.constants[node.input[0]], np.float32)
        self.nodes = [node for node in model.graph.node if node.op_type != "ConstantOfShape"]
        self.input = next(entry for entry in model.graph.input if entry.name not in self.constants)
        self.values = {self.input.name: images}
        self.sources: dict[str, str] = {}  # of constants that are only reshaped

    def _run(self, node: onnx.NodeProto) -> list[Array]:
        feeds = [
            {
                name: self.values[name][k] if name in self.values else self._constant(name)
                for name in node.input
            }
            for k in range(SAMPLES)
        ]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds[0].items()
        ]
        graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=node.output[0])])
        alone = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(alone.SerializeToString(), options)
        return [session.run(None, feed)[0] for feed in feeds]

    def _constant(self, name: str) -> Array:
        return self._storage(name).reshape(self.constants[name].shape)

    def _storage(self, name: str) -> Array:
        return self.constants[self.sources.get(name, name)]

    def _set(self, name: str, values: Array) -> None:
        self.constants[self.sources.get(name, name)] = values.astype(np.float32).reshape(
            self._storage(name).shape
        )

    def _around(self, name: str, mean: Array | float, spread: float) -> None:
        self._set(name, mean + spread * self.random.standard_normal(self._storage(name).size, np.float32))

    def _choose_weights(self, node: onnx.NodeProto) -> None:
        x, *weights = node.input
        if node.op_type in ("Conv", "Gemm"):
            self._around(weights[0], 0.0, 1.0)
            for bias in weights[1:]:
                self._around(bias, 0.0, 0.0)
            mean, deviation = _statistics(self._run(node))
            scale = 1 / np.sqrt(np.mean(deviation**2))
            self._set(weights[0], self._storage(weights[0]) * scale)
            for bias in weights[1:]:
                # Off centre, so that rectifiers amplify rounding errors less.
                self._around(bias, 1.0 - mean * scale, 0.2)
        elif node.op_type == "BatchNormalization":
            mean, deviation = _statistics(self.values[x])
            self._around(weights[0], 1.0, 0.1)
            self._around(weights[1], 1.0, 0.2)
            self._set(weights[2], mean)
            self._set(weights[3], deviation**2 + np.mean(deviation**2))
        elif node.op_type in ("Mul", "Add") and weights[0] in self.constants:
            self._around(weights[0], float(node.op_type == "Mul"), 0.1)

    def finish(self) -> onnx.ModelProto:
        reads = {name: place for place, node in enumerate(self.nodes) for name in node.input}
        for place, node in enumerate(self.nodes):
            if node.input[0] in self.constants:  # a Reshape or an Unsqueeze
                self.constants[node.output[0]] = self._run(node)[0]
                self.sources[node.output[0]] = node.input[0]
                continue
            self._choose_weights(node)
            self.values[node.output[0]] = self._run(node)
            self.values = {name: value for name, value in self.values.items() if reads.get(name, 0) > place}
        stored = [name for name in self.constants if name in reads and name not in self.sources]
        tensors = [numpy_helper.from_array(self.constants[name], name) for name in stored]
        for node in self.nodes:
            node.input[:] = ["image" if name == self.input.name else name for name in node.input]
        self.input.name = "image"
        graph = helper.make_graph(self.nodes, "light", [self.input], self.model.graph.output, tensors)
        return helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=4)


def _statistics(samples: list[Array]) -> tuple[Array, Array]:
    """The mean and deviation of each channel."""
    by_channel = np.concatenate(samples).swapaxes(0, 1).reshape(samples[0].shape[1], -1)
    return by_channel.mean(1), by_channel.std(1)


def create(name: str) -> onnx.ModelProto:
    images = [MODELS[name].draw({}, seed)["image"] for seed in range(2, 2 + SAMPLES)]
    return Calibration(onnx.load(FOLDER / f"{name}.onnx"), images).finish()
