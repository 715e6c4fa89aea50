"""The example plugin, against the same computation in plain ONNX."""

import numpy as np
import onnx
import pytest

from harness import BUILD, assert_matches, onnxruntime_outputs, tare
from operator_model import Model

PLUGIN = BUILD / "examples/libdeformable_attention.so"
LEVELS = np.array([[13, 9], [6, 5], [1, 3]])
STARTS = np.array([0, 117, 147])
KEYS, HEADS, CHANNELS, POINTS = 150, 3, 20, 4


def attend_with_plugin(m, values, locations, weights):
    operands = values, LEVELS.astype(np.int32), STARTS, locations, weights
    return m.add(
        "MMCVMultiScaleDeformableAttention", *operands, domain="mmdeploy", im2col_step=64, keep=False
    )


def attend_plainly(m, values, locations, weights):
    def op(*arguments, **attributes):
        return m.add(*arguments, keep=False, **attributes)

    def by_head(x, order, shape):
        return op("Reshape", op("Transpose", x, perm=order), shape)

    terms = []
    for level, ((height, width), start) in enumerate(zip(LEVELS, STARTS, strict=True)):
        pixels = op("Slice", values, [start], [start + height * width], [1])
        image = by_head(pixels, [0, 2, 3, 1], [-1, CHANNELS, height, width])
        grid = op("Sub", op("Mul", op("Gather", locations, level, axis=3), np.float32(2)), np.float32(1))
        grid = op("Transpose", grid, perm=[0, 2, 1, 3, 4])
        grid = op("Reshape", grid, op("Concat", [-1], op("Shape", grid, start=2), axis=0))
        shape = op("Concat", [-1, HEADS, CHANNELS], op("Shape", grid, start=1, end=3), axis=0)
        samples = op("Reshape", op("GridSample", image, grid), shape)
        terms.append(op("Einsum", samples, op("Gather", weights, level, axis=3), equation="bhcqp,bqhp->bqhc"))
    return op("Reshape", op("Sum", *terms), [0, 0, -1])


def two_layers(attend, batch, queries):
    """Tare's own kernels come before, between and after the two."""
    m = Model()
    mixer = m.normal(HEADS * CHANNELS, HEADS * len(LEVELS) * POINTS) / 8
    sampled = [HEADS, len(LEVELS), POINTS]
    values = m.input(m.normal(batch, KEYS, HEADS, CHANNELS), ["batch", KEYS, HEADS, CHANNELS])
    # Many lie outside the image.
    locations = m.input(m.normal(batch, queries, *sampled, 2) / 2 + 0.5, ["batch", "queries", *sampled, 2])
    x = m.input(m.normal(batch, queries, HEADS * CHANNELS), ["batch", "queries", HEADS * CHANNELS])
    values = m.add("Tanh", values, keep=False)
    for _ in range(2):
        weights = m.add("Softmax", m.add("MatMul", x, mixer, keep=False), keep=False)
        weights = m.add("Reshape", weights, [0, 0, *sampled], keep=False)
        x = attend(m, values, locations, weights)
    m.add("Mul", x, np.float32(3))
    m.nodes[-1].output[0] = m.outputs[0].name = "y"
    proto = m.proto()
    proto.opset_import.append(onnx.helper.make_opsetid("mmdeploy", 1))
    return proto, m.inputs


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_matches_plain_onnx(target, precision):
    if target.name == "cuda" and b"cudaFuncGetAttributes" not in PLUGIN.read_bytes():
        pytest.skip("the example was built without the CUDA toolkit")
    model, _ = two_layers(attend_with_plugin, 1, 1)
    shapes = ["--shape=x2=1x1x60:2x50x60:3x300x60"]
    engine = target.build(model, "--plugin", PLUGIN, "--precision", precision, *shapes)
    for batch, queries in [(1, 1), (3, 77)]:
        plain, inputs = two_layers(attend_plainly, batch, queries)
        actual = target.run(engine, inputs, ["y"], "--plugin", PLUGIN)["y"]
        assert_matches(actual, onnxruntime_outputs(plain, inputs)["y"], 1e-2 if precision == "fp16" else 1e-4)


def test_the_plugin_takes_the_place_of_the_operator(tmp_path):
    onnx.save(two_layers(attend_with_plugin, 1, 1)[0], tmp_path / "model.onnx")
    build = [
        "build",
        tmp_path / "model.onnx",
        "-o",
        tmp_path / "model.tare",
        "--target=cpu",
        "--shape=x2=2x9x60",
    ]
    bench = ["bench", tmp_path / "model.tare", "--runs=1"]
    tare(*build)
    tare(*bench)
    tare(*build, "--plugin", PLUGIN)
    assert "--plugin" in tare(*bench, status=1).stderr
