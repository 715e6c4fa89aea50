"""TF32, portable engines, and each architecture's kernels, on a real GPU or on the emulated one."""

import json

import numpy as np
import onnx
import pytest

import small_models
from harness import assert_matches, emulated_gpu, onnxruntime_outputs, tare

MODELS = [small_models.residual_cnn, small_models.transformer_layer]


def kernels_of(engine):
    return [step["kernel"] for step in json.loads(tare("inspect", engine, "--json").stdout)["steps"]]


def save(model, inputs, folder):
    """Returns the model's path, and the flags that give it its inputs."""
    onnx.save(model, folder / "model.onnx")
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    return folder / "model.onnx", [f"--input={name}={folder}/{name}.npy" for name in inputs]


def assert_runs_right(model, inputs, tolerance, folder, *arguments, **options):
    expected = onnxruntime_outputs(model, inputs)
    tare("run", *arguments, *(f"--output={name}={folder}/out-{name}.npy" for name in expected), **options)
    for name, array in expected.items():
        assert_matches(np.load(folder / f"out-{name}.npy"), array, tolerance, name)


@pytest.mark.parametrize("make", MODELS)
def test_fp32_uses_tf32_only_when_asked(target, make):
    target.tf32 = True
    target.check(*make(), tolerance=2e-3)
    assert any(" tf32" in kernel for kernel in kernels_of(target.folder / "model.tare")) == (
        target.name == "cuda"
    )
    target.tf32 = False
    for flags in ([], ["--no-tf32"], ["--tf32", "--keep-fp32", "*"]):
        assert not any(" tf32" in kernel for kernel in kernels_of(target.build(make()[0], *flags)))


@pytest.mark.parametrize(
    ("architecture", "precision", "template"),
    [
        (75, "fp16", "turing"),
        (75, "fp32", "plain"),
        (86, "fp32", "ampere"),
        (90, "fp16", "hopper"),
        (90, "fp32", "hopper"),
    ],
)
@pytest.mark.parametrize("make", MODELS)
def test_each_architecture_gets_its_tier_and_the_right_answer(
    make, architecture, precision, template, tmp_path
):
    model, inputs = make()
    path, flags = save(model, inputs, tmp_path)
    engine, env = tmp_path / "model.tare", emulated_gpu(architecture)
    tare("build", path, "-o", engine, "--precision", precision, "--tf32", env=env)
    assert any(kernel.startswith(template) for kernel in kernels_of(engine))
    assert_runs_right(model, inputs, 1e-2 if precision == "fp16" else 2e-3, tmp_path, engine, *flags, env=env)


@pytest.mark.parametrize("make", MODELS)
def test_one_portable_engine_runs_on_sm_80_and_every_later_gpu(make, tmp_path):
    model, inputs = make()
    path, flags = save(model, inputs, tmp_path)
    engine = tmp_path / "model.tare"
    tare("build", path, "-o", engine, "--portable", "--precision", "fp16", env=emulated_gpu(75))
    assert {kernel.split("_")[0] for kernel in kernels_of(engine)} & {"ampere", "hopper"} == {"ampere"}
    for architecture in (80, 89, 90, 120):
        assert_runs_right(model, inputs, 1e-2, tmp_path, engine, *flags, env=emulated_gpu(architecture))
    refusal = tare("run", engine, *flags, env=emulated_gpu(75), status=1).stderr
    assert "built for sm_80" in refusal and "--target sm_75" in refusal


@pytest.mark.parametrize("name", ["cpu", "sm_75"])
def test_a_portable_engine_is_not_for_older_targets(name, tmp_path):
    path, _ = save(*small_models.perceptron(), tmp_path)
    done = tare("build", path, "-o", tmp_path / "model.tare", "--portable", "--target", name, status=1)
    assert f"for sm_80 and later GPUs, and not for {name}" in done.stderr


def test_check_shows_what_tf32_rounds_away(tmp_path):
    """The two columns differ only in digits that TF32 lacks."""
    net = small_models.Net()
    weights = np.stack([np.ones(64), np.full(64, 1 + 2**-13)], axis=1)
    sums = net.op("MatMul", "x", net.constant(weights))
    difference = net.op("Sub", sums, net.op("ReduceMean", sums, net.constant([1], np.int64)))
    inputs = {"x": np.ones((4, 64), np.float32)}
    path, flags = save(*net.finish(inputs, {difference: np.float32}), tmp_path)
    assert "--keep-fp32" in tare("check", path, "--target", "cpu", "--tf32", *flags, status=1).stdout
    tare("check", path, "--target", "cpu", *flags)
