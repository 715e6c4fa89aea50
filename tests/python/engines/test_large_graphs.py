"""What the builder does differently so that large models stay cheap to build."""

import numpy as np
from onnx import TensorProto

from harness import onnxruntime_outputs
from operator_model import LAST, Model
from small_models import Net


def test_a_concat_of_many_parts(target):
    net = Net()
    parts = [net.op("Mul", "xyz"[k % 3], net.constant(k + 1)) for k in range(129)]
    net.op("Concat", *parts, axis=1, output="joined")
    inputs = {"x": net.input(2, 1), "y": net.input(2, 0), "z": net.input(2, 3)}
    target.check(*net.finish(inputs, {"joined": np.float32}))


def test_half_weights_that_products_and_loops_share(target):
    def model(dtype):
        net = Net()

        def weights(*shape):
            return net.constant(net.input(*shape).astype(np.float16) / 8, dtype)

        table, filters = weights(24, 24), weights(24, 24, 3, 3)
        x = net.op("Add", net.op("MatMul", "x", table), table)
        x = net.op("MatMul", table, net.op("MatMul", x, weights(1, 24, 24, 24)))
        x = net.op("Conv", net.op("Conv", x, filters, strides=[2, 2]), filters)
        net.op("Cast", x, to=TensorProto.FLOAT, output="y")
        return net.finish({"x": net.input(1, 24, 24, 24).astype(np.float16).astype(dtype)}, {"y": np.float32})

    expected = onnxruntime_outputs(*model(np.float32))
    target.check(*model(np.float16), expected=expected, tolerance=1e-4 if target.name == "cpu" else 1e-2)


def test_long_chains_of_sizes(target):
    m = Model()
    x = y = m.input(m.normal(90), ["n"])
    for step in range(60):
        y = m.add("Slice", y, [step % 2], [-1 if step % 3 else LAST], keep=step == 59)
    m.add("Sum", *[x] * 600)
    m.add("Split", m.input(m.normal(1000)), num_outputs=1000, results=1000, keep=False)
    m.add("Concat", *m.nodes[-1].output[::-1], axis=0)
    runs = [m.inputs | {x: m.normal(n)} for n in (90, 71, 3)]
    target.check_runs(m.proto(), runs, "--dim=n=1:50:100")
