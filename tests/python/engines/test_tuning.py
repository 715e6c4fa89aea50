"""--tune and --timing-cache. On the driver's double, a kernel's time depends on its launch."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from harness import FAKE_GPU, ROOT, assert_matches, emulated_gpu, onnxruntime_outputs, tare
from small_models import perceptron, residual_cnn, transformer_layer

UNEVEN_GPU = {**FAKE_GPU, "FAKE_CUDA_UNEVEN": "1"}
NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def build(tmp_path):
    """Builds a perceptron in `tmp_path`, and returns the engine's bytes and the log."""
    onnx.save(perceptron("batch")[0], tmp_path / "model.onnx")

    def run(*flags, env=NO_GPU, status=0, engine="model.tare", target="sm_90", batch="1:200:512"):
        flags = ["--target", target, "--precision", "fp16", "--dim", f"batch={batch}", *flags]
        log = tare("build", "model.onnx", "-o", engine, *flags, cwd=tmp_path, env=env, status=status).stderr
        return (tmp_path / engine).read_bytes() if status == 0 else None, log

    return run


def layers_of(cache):
    return json.loads(cache.read_text())["layers"]


def kernels_of(engine):
    return [step["kernel"] for step in json.loads(tare("inspect", engine, "--json").stdout)["steps"]]


def test_the_cache_gives_the_tuned_bytes_with_no_gpu(build, tmp_path):
    tuned, log = build("--tune", "--timing-cache", "cache.json", "--verbose", env=UNEVEN_GPU)
    assert "warning" not in log
    layers = layers_of(tmp_path / "cache.json").values()
    assert len(re.findall(r"the candidate '.*' takes", log)) >= 2 * len(layers)
    assert {layer["tactic"].split(" #")[0] for layer in layers} <= set(kernels_of(tmp_path / "model.tare"))
    assert tuned != build()[0]

    text = (tmp_path / "cache.json").read_bytes()
    assert b"MatMul_0" not in text
    assert build("--timing-cache", "cache.json", env={**NO_GPU, "TARE_KERNEL_CACHE": "off"})[0] == tuned
    assert build("--tune", "--timing-cache", "cache.json")[0] == tuned
    assert (tmp_path / "cache.json").read_bytes() == text


def test_concurrent_builds_can_each_be_repeated_from_the_cache(build):
    # The two GPUs disagree about which kernel is quickest.
    def tune(env, engine):
        return build("--tune", "--timing-cache", "cache.json", env=env, engine=engine)[0]

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(tune, [UNEVEN_GPU, FAKE_GPU], ["first.tare", "second.tare"])
    assert first == second == build("--timing-cache", "cache.json")[0]


@pytest.mark.parametrize("flags", [[], ["--portable"]])
def test_real_candidates_pass_their_check_on_the_emulator(build, flags):
    log = build("--tune", "--verbose", *flags, env=emulated_gpu(), batch="4")[1]
    assert "warning" not in log
    assert re.search(r"the candidate '(hopper|ampere)_gemm .*' takes", log)


@pytest.mark.parametrize("version", [1, 2])
def test_a_cache_of_each_version_still_applies(build, tmp_path, version):
    tactic = "hopper_gemm 256x32 stages=1 occupancy=1 cooperative"
    cache = shutil.copy(ROOT / f"tests/fixtures/timing-cache{version}.json", tmp_path)
    assert "does not exist" not in build("--timing-cache", cache)[1]
    assert tactic in kernels_of(tmp_path / "model.tare")
    build()
    assert tactic not in kernels_of(tmp_path / "model.tare")


def test_refusals_name_their_cause_and_spare_the_files(build, tmp_path):
    assert re.search("cannot tune .*(driver|GPU)", build("--tune", status=1)[1])
    assert "but GPU 0 (Fake GPU) is sm_90" in build("--tune", target="sm_80", env=FAKE_GPU, status=1)[1]
    assert "no such timing cache" in build("--timing-cache", "absent.json", status=1)[1]
    assert "folder does not exist" in build("--tune", "--timing-cache", "no/cache.json", status=1)[1]
    assert "overwrite the timing cache" in build("--tune", "--timing-cache", "./model.tare", status=2)[1]
    assert "whole number" in build("--tune", env={**NO_GPU, "TARE_TUNE_TIMEOUT": "soon"}, status=1)[1]
    (tmp_path / "trt.cache").write_bytes(b"\1\0\0\0" * 16)
    assert "TensorRT" in build("--tune", "--timing-cache", "trt.cache", env=FAKE_GPU, status=1)[1]
    assert (tmp_path / "trt.cache").read_bytes() == b"\1\0\0\0" * 16
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "trt.cache"]


def test_the_cpu_has_nothing_to_tune(build):
    engine, log = build("--tune", target="cpu")
    assert "nothing to tune" in log
    assert engine == build(target="cpu")[0]


def test_kernels_are_cached_in_the_users_cache_folder(build, tmp_path):
    env = {**NO_GPU, "TARE_KERNEL_CACHE": "", "XDG_CACHE_HOME": str(tmp_path / "xdg")}
    first = build(env=env)[0]
    entries = {path: path.stat().st_ino for path in (tmp_path / "xdg/tare/kernels").iterdir()}
    assert entries
    assert build(env=env)[0] == first
    assert {path: path.stat().st_ino for path in (tmp_path / "xdg/tare/kernels").iterdir()} == entries


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("make", [residual_cnn, transformer_layer])
@pytest.mark.parametrize("target", ["cuda"], indirect=True)
def test_every_candidate_passes_and_the_tuned_engine_is_right(target, make, precision, tmp_path):
    if not target.can_run:
        pytest.skip("there is no GPU to tune on")
    model, inputs = make()
    onnx.save(model, tmp_path / "model.onnx")
    flags = ["build", "model.onnx", "--precision", precision, "--tf32", "--timing-cache", "cache.json"]
    log = tare(*flags, "--tune", "--target", "cuda", "-o", "tuned.tare", cwd=tmp_path).stderr
    assert "is skipped" not in log and "is not tuned" not in log
    layers = layers_of(tmp_path / "cache.json")
    assert len(layers) >= 5

    expected = onnxruntime_outputs(model, inputs)
    for name, actual in target.run(tmp_path / "tuned.tare", inputs, expected).items():
        assert_matches(actual, expected[name], 1e-2 if precision == "fp16" else 2e-3, name)
    architecture = next(iter(layers)).split()[0]
    tare(*flags, "--target", architecture, "-o", "again.tare", cwd=tmp_path, env=NO_GPU)
    assert (tmp_path / "again.tare").read_bytes() == (tmp_path / "tuned.tare").read_bytes()
