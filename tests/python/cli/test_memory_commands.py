"""soak, doctor, --lean and the model set, on the CPU and on the test double of the GPU driver."""

import json
import os
import subprocess

import pytest

from harness import BUILD, FAKE_GPU, ROOT, tare

LENET = ROOT / "examples/lenet/lenet.onnx"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    path = tmp_path_factory.mktemp("memory") / "lenet.tare"
    tare("build", LENET, "-o", path, "--target", "cpu")
    return path


def test_loading_and_building_in_a_loop_grows_nothing(engine):
    assert "No growth" in tare("soak", engine, "--threads", 1, "--cycles", 500, "--lean").stdout
    assert "build, load" in tare("soak", LENET, "--target", "cpu", "--threads", 1, "--cycles", 200).stdout


def test_soak_fails_on_a_leak(engine):
    leaky = {**os.environ, "LD_PRELOAD": str(BUILD / "tests/libleak_on_close.so")}
    done = tare("soak", engine, "--threads", 1, "--cycles", 100, status=1, env=leaky)
    assert "host memory and open files grew" in done.stderr


def test_doctor_loads_engines_together(engine):
    text = tare("doctor", engine, engine).stdout
    assert "builds and runs a small model" in text
    assert text.count("loads and runs on CPU") == 2
    assert "they fit" in text


def test_doctor_goes_on_after_an_engine_fails(engine, tmp_path):
    (tmp_path / "cut.tare").write_bytes(engine.read_bytes()[:5000])
    done = tare("doctor", tmp_path / "cut.tare", engine, status=1)
    assert "cut.tare: the engine file is truncated" in done.stdout
    assert "loads and runs" in done.stdout
    assert "1 of 2 engines" in done.stderr


def test_doctor_describes_the_gpu():
    text = tare("doctor", env=FAKE_GPU).stdout
    assert "supports CUDA 13.0" in text
    assert "Fake GPU, sm_90" in text
    assert "1.0 GiB of 1.0 GiB is free" in text


def test_bench_measures_the_host(engine):
    report = json.loads(tare("bench", engine, "--runs", 2, "--json").stdout)
    assert report["measured_memory"]["host_peak"] > report["memory"]["total"]


def test_six_models_are_served_in_the_room_of_three(engine):
    done = subprocess.run([BUILD / "examples/model_set", engine], capture_output=True, text=True, check=True)
    assert "3 models loaded now" in done.stdout
