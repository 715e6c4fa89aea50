"""`tare build --memory-limit`."""

import json
import re

import numpy as np
import onnx
import pytest

from harness import assert_matches, onnxruntime_outputs, tare
from small_models import Net, perceptron


def wide_cnn():
    """Its activations are far larger than its weights, inputs and outputs."""
    net = Net()
    x = net.op("Relu", net.conv_norm("image", 3, 64, 3))
    x = net.op("Relu", net.conv_norm(x, 64, 64, 3))
    net.op("GlobalAveragePool", x, output="features")
    return net.finish({"image": net.input(8, 3, 32, 32)}, {"features": np.float32})


def total_of(engine):
    return json.loads(tare("inspect", engine, "--json").stdout)["memory"]["total"]


def refusal(target, model, limit, status=1):
    """The message of a build that must fail, and write nothing."""
    source, engine = target.folder / "refused.onnx", target.folder / "refused.tare"
    onnx.save(model, source)
    flags = ["--target", target.name if target.can_run else "sm_90", "--no-tf32", f"--memory-limit={limit}"]
    message = tare("build", source, "-o", engine, *flags, status=status).stderr
    assert not engine.exists()
    return message


def check_within(target, model, inputs, limit):
    engine = target.build(model, "--memory-limit", limit)
    assert total_of(engine) <= limit
    if target.can_run:
        expected = onnxruntime_outputs(model, inputs)
        for name, actual in target.run(engine, inputs, expected).items():
            assert_matches(actual, expected[name], 1e-4, name)


@pytest.mark.parametrize(
    ("size", "text"),
    [
        ("64M", "64.0 MiB"),
        ("64MiB", "64.0 MiB"),
        ("64 mb", "64.0 MiB"),
        ("67108864", "64.0 MiB"),
        ("1.5G", "1.5 GiB"),
    ],
)
def test_sizes_are_read_in_powers_of_1024(any_target, size, text):
    net = Net()
    net.op("Relu", "x", output="y")
    needs_2_gib, _ = net.finish({"x": net.input(1)}, {"y": np.float32}, {"x": [1 << 28]})
    assert f"limit of {text}" in refusal(any_target, needs_2_gib, size)


@pytest.mark.parametrize("size", ["lots", "M", "-1M", "64X", "1.5.2G", "nan", "inf", "99999999999T"])
def test_a_bad_size_is_wrong_usage(any_target, size):
    assert f"'{size}' is no size" in refusal(any_target, perceptron()[0], size, status=2)


def test_a_limit_that_is_already_met_changes_nothing(any_target):
    model, _ = wide_cnn()
    engine = any_target.build(model)
    usual = engine.read_bytes()
    assert any_target.build(model, "--memory-limit", total_of(engine)).read_bytes() == usual


def test_a_sliced_engine_fits_and_gives_the_same_answers(target):
    model, inputs = wide_cnn()
    check_within(target, model, inputs, total_of(target.build(model)) * 2 // 3)


@pytest.mark.parametrize("make_model", [wide_cnn, perceptron])
def test_the_least_that_the_error_gives_is_enough(target, make_model):
    model, inputs = make_model()
    message = refusal(target, model, 100)
    assert "The largest tensors are '" in message
    least = int(re.search(r"The least that would do is (\d+) bytes", message)[1])
    check_within(target, model, inputs, least)
    assert f"is {least} bytes" in refusal(target, model, least - 1)
