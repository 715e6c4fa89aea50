"""Random stacks of layers that a GPU fuses. The usual batch is large, so that fusing pays; runs are small."""

import os

import numpy as np
import pytest

from harness import onnxruntime_outputs
from operator_model import Model
from quantized_models import quantize_by_onnxruntime

SEEDS = range(*map(int, os.environ.get("TARE_RANDOM_MODELS", "0:6").split(":")))


class Stack:
    """`seen` holds the tensors so far, each with its channels."""

    def __init__(self, seed, is_image):
        self.m, self.is_image = Model(), is_image
        self.m.random = np.random.default_rng(seed)
        self.pick = lambda *options: options[self.m.random.integers(len(options))]
        width = self.pick(16, 24, 32, 64) if is_image else self.pick(64, 96, 160, 192)
        shape = (2, width, self.pick(7, 8), self.pick(8, 15)) if is_image else (2, self.pick(1, 19), width)
        self.seen = [(self.m.input(self.m.normal(*shape), ["batch", *shape[1:]]), width)]

    def add(self, *arguments, **attributes):
        return self.m.add(*arguments, keep=False, **attributes)

    def product(self, x, depth):
        if not self.is_image:
            width = self.pick(depth, 160, 192, 50, 128)
            y = self.add("MatMul", x, self.m.normal(depth, width) / np.float32(depth**0.5))
            return self.pick(y, self.add("Add", y, self.m.normal(width))), width
        window = self.pick(1, 1, 1, 3)
        groups = self.pick(1, 1, depth, np.gcd(depth, 3), np.gcd(depth, 4)) if window > 1 else 1
        width = depth if groups > 1 else self.pick(depth, 18, 32, 36, 64, 96, 128)
        weights = self.m.normal(width, depth // groups, window, window)
        weights /= weights[0].size ** 0.5
        return self.add("Conv", x, weights, self.m.normal(width), pads=[window // 2] * 4, group=groups), width

    def norm(self, x, width):
        scale = 1 + self.m.normal(width) / 4
        if self.pick(True, False):
            return self.add("LayerNormalization", x, scale, *self.pick([], [self.m.normal(width)]))
        spread = self.add("ReduceMean", self.add("Pow", x, np.float32(2)), [-1])
        return self.add(
            "Mul", scale, self.add("Div", x, self.add("Sqrt", self.add("Add", spread, np.float32(1e-6))))
        )

    def grow(self):
        x, width = self.seen[-1]
        if not self.is_image and self.pick(True, False):
            self.seen.append((x := self.norm(x, width), width))
        y, width = self.product(x, width)
        if alike := [name for name, channels in self.seen if channels == width]:
            y = self.pick(y, self.add(self.pick("Add", "Add", "Mul"), y, self.pick(*alike)))
        y = self.pick(y, self.add("Relu", y), self.add("Tanh", y))
        self.seen.append((y, width))
        if self.pick(*[False] * 5, True):
            other, more = self.pick(*self.seen)
            self.seen.append((self.add("Concat", y, other, axis=1 if self.is_image else 2), width + more))

    def finish(self):
        for _ in range(self.pick(2, 3, 4, 6)):
            self.grow()
        for name in sorted({self.seen[-1][0], self.pick(self.seen[-1], *self.seen[1:])[0]}):
            self.m.add("Identity", name)
        model = self.m.proto()
        for output in model.graph.output:
            output.type.tensor_type.elem_type = 1
        return model


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["image", "tokens", "quantized image"])
def test_fused_layers_give_what_onnxruntime_gives(target, kind, seed):
    stack = Stack(seed, "image" in kind)
    model, inputs, tolerance = stack.finish(), stack.m.inputs, 5e-3
    if "quantized" in kind:
        exact = onnxruntime_outputs(model, inputs)
        model = quantize_by_onnxruntime(model, inputs, target.folder)
        rounded = onnxruntime_outputs(model, inputs)
        # A code near a tie may differ, but that is less than what quantising costs.
        tolerance = max(np.linalg.norm(rounded[k] - exact[k]) / np.linalg.norm(exact[k]) for k in exact)
    target.check_runs(model, [inputs], "--dim=batch=1:1000:1000", "--precision=fp16", tolerance=tolerance)


class BranchedStack(Stack):
    """Its images keep their size, but for a last pool."""

    def gate(self, x, width):
        mean = self.add("GlobalAveragePool", x)
        if self.pick(True, False, False):
            line = self.add(
                "Conv", self.add("Reshape", mean, [0, 1, width]), self.m.normal(1, 1, 5), pads=[2, 2]
            )
            return self.add("Reshape", line, [0, width, 1, 1])
        hidden = self.pick(4, 10, 24)
        squeezed = self.add(
            "Relu", self.add("Conv", mean, self.m.normal(hidden, width, 1, 1), self.m.normal(hidden))
        )
        return self.add("Conv", squeezed, self.m.normal(width, hidden, 1, 1) / np.float32(hidden))

    def grow(self):
        x, width = self.pick(self.seen[-1], self.pick(*self.seen))
        if self.pick(True, False):
            self.seen.append((x := self.add("Mul", x, self.add("Sigmoid", self.gate(x, width))), width))
        branches = [self.product(x, width) for _ in range(self.pick(1, 2, 3))]
        joined, total = branches[0]
        for y, more in branches[1:]:
            if more == total:
                joined = self.add("Add", joined, y)
            else:
                joined, total = self.add("Concat", joined, self.add("Relu", y), axis=1), total + more
        self.seen.append((joined, total))
        if self.pick(True, False):
            super().grow()

    def finish(self):
        for _ in range(self.pick(1, 2, 3)):
            self.grow()
        window, pad = self.pick((2, 0), (3, 1), (3, 0))
        shape = {
            "kernel_shape": [window] * 2,
            "pads": [pad] * 4,
            "strides": [2, 2],
            "ceil_mode": self.pick(0, 1),
        }
        y, _ = self.product(*self.seen[-1])
        self.m.add(self.pick("MaxPool", "AveragePool"), self.add("Relu", y), **shape)
        self.m.add("Identity", self.pick(*self.seen[1:])[0])
        return self.m.proto()


@pytest.mark.parametrize("seed", SEEDS)
def test_branches_gates_and_pools_give_what_onnxruntime_gives(target, seed):
    stack = BranchedStack(seed, True)
    batch, precision = stack.pick("2", "1:8:16", "1:100:100"), stack.pick("fp16", "fp16", "fp32")
    flags = [f"--dim=batch={batch}", f"--precision={precision}"]
    target.check_runs(
        stack.finish(), [stack.m.inputs], *flags, tolerance=5e-3 if precision == "fp16" else 1e-4
    )
