"""Transformers written twice with the same weights: in onnxruntime's fused nodes, and in plain ones."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.models.cases import Array

LAYERS, HEADS, KEY_HEADS, DEPTH, LENGTH = 6, 12, 4, 64, 128
WIDTH = HEADS * DEPTH
Operand = str | Array | list[int] | float


class _Net:
    def __init__(self, is_fused: bool) -> None:
        self.is_fused, self.random = is_fused, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def weights(self, *shape: int) -> Array:
        return np.asarray(self.random.standard_normal(shape) / np.sqrt(shape[0]), np.float32)

    def name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def many(self, count: int, kind: str, *operands: Operand, **attributes: Any) -> list[str]:
        outputs = [f"{kind}{len(self.nodes)}_{number}" for number in range(count)]
        self.nodes.append(helper.make_node(kind, list(map(self.name, operands)), outputs, **attributes))
        return outputs

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.many(1, kind, *operands, **attributes)[0]

    def fused(self, kind: str, *operands: Operand, count: int = 1, **attributes: Any) -> list[str]:
        return self.many(count, kind, *operands, domain="com.microsoft", **attributes)

    def heads(self, x: str) -> str:
        return self.op("Transpose", self.op("Reshape", x, [0, 0, -1, DEPTH]), perm=[0, 2, 1, 3])

    def attend(self, q: str, k: str, v: str, bias: Operand) -> str:
        scores = self.op("Mul", self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2])), DEPTH**-0.5)
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, bias)), v)
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def finish(self, inputs: dict[str, Array], outputs: list[str]) -> onnx.ModelProto:
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ]
        self.nodes += [helper.make_node("Identity", [name], [f"y{k}"]) for k, name in enumerate(outputs)]
        results = [onnx.ValueInfoProto(name=f"y{k}") for k in range(len(outputs))]
        graph = helper.make_graph(self.nodes, "pair", declared, results, self.constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def encoder(is_fused: bool, batch: int) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """As BERT-base, with padding."""
    n = _Net(is_fused)
    inputs = {"x": n.weights(1, batch, LENGTH, WIDTH)[0], "mask": np.ones((batch, LENGTH), np.int32)}
    inputs["mask"][:, -9:] = 0

    def add_and_norm(x: str, product: str) -> str:
        bias, scale, shift = n.weights(WIDTH), 1 + n.weights(WIDTH), n.weights(WIDTH)
        if is_fused:
            return n.fused("SkipLayerNormalization", product, x, scale, shift, bias, epsilon=1e-5)[0]
        return n.op("LayerNormalization", n.op("Add", n.op("Add", product, bias), x), scale, shift)

    x, hidden = "x", n.op("Sub", 1.0, n.op("Cast", "mask", to=onnx.TensorProto.FLOAT))
    padding = n.op("Unsqueeze", n.op("Mul", hidden, -10000.0), [1, 2])
    for _ in range(LAYERS):
        weights, bias = n.weights(WIDTH, 3 * WIDTH), n.weights(3 * WIDTH)
        if is_fused:
            mixed = n.fused("Attention", x, weights, bias, "mask", num_heads=HEADS)[0]
        else:
            parts = zip(np.split(weights, 3, 1), np.split(bias, 3), strict=True)
            q, k, v = (n.heads(n.op("Add", n.op("MatMul", x, w), b)) for w, b in parts)
            mixed = n.attend(q, k, v, padding)
        x = add_and_norm(x, n.op("MatMul", mixed, n.weights(WIDTH, WIDTH)))
        wide, bias = n.op("MatMul", x, n.weights(WIDTH, 4 * WIDTH)), n.weights(4 * WIDTH)
        wide = n.fused("BiasGelu", wide, bias)[0] if is_fused else n.op("Gelu", n.op("Add", wide, bias))
        x = add_and_norm(x, n.op("MatMul", wide, n.weights(4 * WIDTH, WIDTH)))
    return n.finish(inputs, [x]), inputs


def decoder(
    is_fused: bool, batch: int, tokens: int = LENGTH, past: int = 0
) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """As Llama, with shared key heads and a cache."""
    n, total = _Net(is_fused), past + tokens
    inputs = {"x": n.weights(1, batch, tokens, WIDTH)[0], "lengths": np.full(batch, total - 1, np.int32)}
    angles = np.outer(np.arange(total), 1e4 ** -np.linspace(0, 1, DEPTH // 2)).astype(np.float32)
    cosines, sines = n.name(np.cos(angles)), n.name(np.sin(angles))
    causal = n.name(np.triu(np.full((tokens, total), -np.inf, np.float32), past + 1))

    def add_and_norm(x: str, change: str) -> tuple[str, str]:
        scale = 1 + n.weights(WIDTH)
        if is_fused:
            results = n.fused("SkipSimplifiedLayerNormalization", x, change, scale, count=4, epsilon=1e-5)
            n.nodes[-1].output[1:3] = ["", ""]
            return results[3], results[0]
        x = n.op("Add", x, change)
        root = n.op("Sqrt", n.op("Add", n.op("ReduceMean", n.op("Pow", x, 2.0), [-1]), 1e-5))
        return x, n.op("Mul", n.op("Div", x, root), scale)

    def rotate(x: str) -> str:
        low, high = n.many(2, "Split", x, axis=3, num_outputs=2)
        turned, own = n.op("Concat", n.op("Neg", high), low, axis=3), np.tile(angles[past:], 2)
        return n.op("Add", n.op("Mul", x, np.cos(own)), n.op("Mul", turned, np.sin(own)))

    def share(x: str) -> str:
        spread = n.op("Expand", n.op("Unsqueeze", x, [2]), [1, 1, HEADS // KEY_HEADS, 1, 1])
        return n.op("Reshape", spread, [batch, HEADS, total, DEPTH])

    x, change, caches = "x", "x", []
    for layer in range(LAYERS):
        held = [f"key{layer}", f"value{layer}"]
        inputs |= {name: n.weights(1, batch, KEY_HEADS, past, DEPTH)[0] for name in held}
        x, normal = add_and_norm(x, change)
        q, k, v = (n.op("MatMul", normal, n.weights(WIDTH, h * DEPTH)) for h in (HEADS, KEY_HEADS, KEY_HEADS))
        if is_fused:
            operands = [q, k, v, *held, "lengths", n.name(np.array(total, np.int32)), cosines, sines]
            sizes = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
            mixed, k, v = n.fused("GroupQueryAttention", *operands, count=3, do_rotary=1, **sizes)
        else:
            k = n.op("Concat", held[0], rotate(n.heads(k)), axis=2)
            v = n.op("Concat", held[1], n.heads(v), axis=2)
            mixed = n.attend(rotate(n.heads(q)), share(k), share(v), causal)
        caches += [k, v]
        x, normal = add_and_norm(x, n.op("MatMul", mixed, n.weights(WIDTH, WIDTH)))
        gate, wide = (n.op("MatMul", normal, n.weights(WIDTH, 2048)) for _ in range(2))
        wide = n.op("Mul", n.op("Mul", gate, n.op("Sigmoid", gate)), wide)
        change = n.op("MatMul", wide, n.weights(2048, WIDTH))
    return n.finish(inputs, [add_and_norm(x, change)[1], *caches]), inputs


def decoder_step(is_fused: bool, batch: int) -> tuple[onnx.ModelProto, dict[str, Array]]:
    return decoder(is_fused, batch, 1, 511)
