"""The floors of `tare bench --profile`."""

import json

import numpy as np
import onnx
import pytest

import small_models
from harness import FAKE_GPU, tare

# The driver's double has an H100's 132 multiprocessors at 1.98 GHz, and its memory.
CYCLES, BYTES = 132 * 1.98e9, 3.35232e12


def product(shape=None):
    net = small_models.Net()
    y = net.op("MatMul", net.op("Exp", "x"), net.normal(256, 256))
    return net.finish({"x": net.input(256, 256)}, {y: np.float32}, shape and {"x": shape})[0]


def profile(*arguments, **options):
    return json.loads(tare("bench", *arguments, "--profile", "--runs", 1, "--json", **options).stdout)


@pytest.mark.parametrize(
    ("flags", "flops_per_cycle"),
    [(["--precision", "fp16"], 4096), (["--tf32"], 2048), ([], 2048 / 3), (["--keep-fp32", "*"], 256)],
)
def test_floors_follow_the_kernels_arithmetic(tmp_path, flags, flops_per_cycle):
    onnx.save(product(), tmp_path / "m.onnx")
    tare("build", tmp_path / "m.onnx", "-o", tmp_path / "m.tare", "--target", "sm_90", *flags)
    exp, matmul = profile(tmp_path / "m.tare", env=FAKE_GPU)["steps"]
    assert matmul["arithmetic_floor_ms"] == pytest.approx(1000 * 2 * 256**3 / (CYCLES * flops_per_cycle))
    assert exp["arithmetic_floor_ms"] == pytest.approx(1000 * exp["flops"] / (CYCLES * 256))
    for step in (exp, matmul):
        assert step["bandwidth_floor_ms"] == pytest.approx(1000 * step["bytes"] / BYTES)

    text = tare("bench", tmp_path / "m.tare", "--profile", "--runs", 1, env=FAKE_GPU).stdout
    assert "16-bit 1071, TF32 535.3, FP32 66.91; TB/s: 3.352" in text
    columns = next(line for line in text.splitlines() if "MatMul" in line).split()
    assert columns[5:7] == [
        f"{1000 * matmul[f'{kind}_floor_ms']:.2f}" for kind in ("arithmetic", "bandwidth")
    ]


def test_there_are_none_at_other_shapes(tmp_path):
    onnx.save(product(["rows", 256]), tmp_path / "m.onnx")
    tare("build", tmp_path / "m.onnx", "-o", tmp_path / "m.tare", "--target", "sm_90", "--dim", "rows=1:8:64")
    report = profile(tmp_path / "m.tare", "--dim", "rows=9", env=FAKE_GPU)
    assert "peak_rates" not in report
    assert {step["bandwidth_floor_ms"] for step in report["steps"]} == {None}


def test_only_a_gpu_has_floors(target):
    engine = target.build(product())
    target.skip_unless_runnable()
    for step in profile(engine)["steps"]:
        floors = [step["arithmetic_floor_ms"], step["bandwidth_floor_ms"]]
        assert floors == [None, None] if target.name == "cpu" else min(floors) > 0
