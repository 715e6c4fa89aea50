"""Models that read only some tokens of their last layer."""

import numpy as np
import pytest

from operator_model import LAST, Model

WIDTH = 64


def encoder_layer(m, x):
    def add(op_type, *operands, **attributes):
        return m.add(op_type, *operands, keep=False, **attributes)

    def linear(rows):
        return add("Add", add("MatMul", rows, m.normal(WIDTH, WIDTH) / 8), m.normal(WIDTH))

    def heads(perm):
        return add("Transpose", add("Reshape", linear(x), [0, 0, 2, WIDTH // 2]), perm=perm)

    scores = add("Mul", add("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), np.float32(0.1))
    mixed = add("MatMul", add("Softmax", scores), heads([0, 2, 1, 3]))
    x = add("Add", x, linear(add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])))
    normal = add("LayerNormalization", x, m.normal(WIDTH))
    return add("Add", x, linear(add("Relu", linear(normal))))


PICKS = {
    "first": lambda m, x: m.add("Gather", x, 0, axis=1, keep=False),
    "last": lambda m, x: m.add("Slice", x, [-1], [LAST], [1], keep=False),
    "third": lambda m, x: m.add("Slice", x, [2], [LAST], [1], [3], keep=False),
}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("pick", PICKS)
def test_the_tokens_that_are_read_are_right(target, pick, is_dynamic, precision):
    m = Model()
    x = m.input(m.normal(3, 21, WIDTH), ["batch", "tokens", WIDTH] if is_dynamic else None)
    m.add("MatMul", PICKS[pick](m, encoder_layer(m, x)), m.normal(WIDTH, 10))
    runs, flags = [m.inputs], ["--precision", precision]
    if is_dynamic:
        runs += [{x: m.normal(1, 3, WIDTH)}, {x: m.normal(4, 70, WIDTH)}]
        flags += ["--dim=batch=1:3:4", "--dim=tokens=3:21:70"]
    engine = target.check_runs(m.proto(), runs, *flags, tolerance=1e-4 if precision == "fp32" else 1e-2)
    if target.name == "cuda" and pick != "third":
        # Of 63 rows, the last two layers and the head have 3. They may share kernels.
        last = engine["steps"][-2:]
        products = sum(node.startswith("MatMul") for step in last for node in step["nodes"])
        assert 1 < sum(step["flops"] for step in last) / (2 * 3 * WIDTH * WIDTH) < products
