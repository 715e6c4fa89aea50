import json
import os
import subprocess

import numpy as np
import onnx
import pytest

import small_models
from harness import BUILD, ROOT, assert_matches, onnxruntime_outputs, tare

LENET = ROOT / "examples/lenet"
MODELS = [small_models.residual_cnn, small_models.transformer_layer]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("make", MODELS)
def test_matches_onnxruntime(target, make, precision):
    target.check(*make(), precision=precision)


@pytest.mark.parametrize("make", MODELS)
def test_every_input_matters_to_the_test_models(make):
    model, inputs = make()
    outputs = onnxruntime_outputs(model, inputs)
    for name, array in inputs.items():
        for output, changed in onnxruntime_outputs(model, inputs | {name: array[::-1].copy()}).items():
            with pytest.raises(AssertionError):
                assert_matches(changed, outputs[output], 0.03)


@pytest.mark.parametrize("make", MODELS)
def test_building_twice_gives_the_same_bytes(target, make, tmp_path):
    first = target.build(make()[0], "--precision", "fp16")
    architecture = json.loads(tare("inspect", first, "--json").stdout)["target"]
    # Neither the model's path nor the number of cores may show in the engine.
    (tmp_path / "elsewhere").mkdir()
    onnx.save(make()[0], tmp_path / "elsewhere/other.onnx")
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    flags = ["-o", "second.tare", "--target", architecture, "--precision", "fp16"]
    compiling_anew = {**os.environ, "TARE_KERNEL_CACHE": "off"}
    tare("build", "other.onnx", *flags, cwd=tmp_path / "elsewhere", wrapper=one_core, env=compiling_anew)
    assert first.read_bytes() == (tmp_path / "elsewhere/second.tare").read_bytes()


def test_external_data(target, tmp_path):
    model, inputs = small_models.perceptron()
    path = tmp_path / "external.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert (tmp_path / "weights.bin").stat().st_size > path.stat().st_size
    target.check(path, inputs)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_lenet_reads_the_demo_digits(target, precision):
    inputs = {"image": np.load(LENET / "digits.npy")}
    target.check(LENET / "lenet.onnx", inputs, precision=precision)
    target.skip_unless_runnable()
    summary = tare("run", target.folder / "model.tare", "--input", LENET / "digits.npy").stdout
    assert summary.split("argmax")[1].split() == (LENET / "labels.txt").read_text().split()


@pytest.mark.parametrize("example", ["load_run_release", "device_buffers"])
def test_example(target, example):
    program = BUILD / "examples" / example
    if example == "device_buffers" and (target.name == "cpu" or not program.exists()):
        pytest.skip("needs a GPU and the CUDA toolkit")
    target.skip_unless_runnable()
    model = LENET / "lenet.onnx"
    printed = subprocess.check_output([program, target.build(model)], text=True)
    expected = onnxruntime_outputs(model, {"image": np.ones((10, 1, 28, 28), np.float32)})["logits"]
    assert float(printed.removeprefix("logits[0] = ")) == pytest.approx(expected[0, 0], rel=1e-4)
