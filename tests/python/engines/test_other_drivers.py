"""Drivers, GPUs and compilers other than the usual ones, on the driver's double."""

import os
import subprocess
from pathlib import Path

import onnx
import pytest

from harness import BUILD, FAKE_GPU, ROOT, tare
from package_models import model
from trtexec_harness import trtexec

LENET = ROOT / "examples/lenet/lenet.onnx"


def fake(**settings):
    return FAKE_GPU | {f"FAKE_CUDA_{name.upper()}": str(value) for name, value in settings.items()}


@pytest.mark.parametrize(
    ("result", "remedy"), [(802, "fabricmanager"), (805, "MPS"), (999, "nvidia-smi"), (3, "fork")]
)
def test_a_driver_that_fails_does_not_mean_the_cpu(tmp_path, result, remedy):
    assert remedy in tare("build", LENET, "-o", tmp_path / "a.tare", env=fake(init=result), status=1).stderr
    assert not (tmp_path / "a.tare").exists()
    assert remedy in trtexec(f"--onnx={LENET}", passes=False, env=fake(init=result))


def test_a_driver_that_cannot_be_loaded_does_not_either(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("cut short")
    broken = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "cannot be loaded" in tare("build", LENET, "-o", tmp_path / "a.tare", env=broken, status=1).stderr


def test_an_absent_device_does(tmp_path):
    assert "chose cpu" in tare("build", LENET, "-o", tmp_path / "a.tare", env=fake(init=100)).stderr


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    """Of a product that takes much shared memory where it can, and of LeNet."""
    folder = tmp_path_factory.mktemp("engines")
    product = model(
        "(float16[4096, 4096] a, float16[4096, 4096] b) => (float16[4096, 4096] y)", "y = MatMul(a, b)"
    )
    onnx.save(product, folder / "product.onnx")
    tare("build", folder / "product.onnx", "-o", folder / "product.tare", "--target=sm_80")
    for name in "sm_80", "sm_87", "sm_90", "portable":
        tare(
            "build",
            LENET,
            "-o",
            folder / f"{name}.tare",
            "--portable" if name == "portable" else f"--target={name}",
        )
    return folder


@pytest.mark.parametrize(
    ("engine", "gpu", "words"),
    [
        ("product", 86, "bytes of shared memory for a block, but GPU 0 is sm_86, which allows 101376"),
        ("sm_80", 87, "is sm_87"),
        ("portable", 87, "is sm_87"),
        ("sm_87", 89, "is sm_89"),
    ],
)
def test_the_wrong_gpu_is_named_with_the_flag(engines, engine, gpu, words):
    message = tare("bench", engines / f"{engine}.tare", env=fake(sm=gpu), status=1).stderr
    assert words in message and f"rebuild it with --target sm_{gpu}" in message


@pytest.mark.parametrize(
    ("engine", "gpu"), [("sm_80", 86), ("sm_87", 87), ("portable", 89), ("portable", 110)]
)
def test_the_right_gpu(engines, engine, gpu):
    tare("bench", engines / f"{engine}.tare", "--runs=1", env=fake(sm=gpu))


@pytest.mark.parametrize("gpu", [80, 90])
def test_a_driver_for_cuda_12_0_will_do(engines, gpu):
    old = fake(sm=gpu, version=12000) | {"LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda_12_0")}
    tare("bench", engines / f"sm_{gpu}.tare", "--runs=1", env=old)
    older = old | {"FAKE_CUDA_VERSION": "11080"}
    assert (
        "needs CUDA 12.0 (driver 525)"
        in tare("bench", engines / f"sm_{gpu}.tare", env=older, status=1).stderr
    )


@pytest.mark.parametrize(
    ("installed", "driver", "gpu", "target", "words"),
    [
        ([(13, 0), (12, 4)], 13000, 90, "auto", "stub 13.0"),
        ([(13, 0), (12, 9)], 12040, 90, "auto", "stub 12.9"),
        ([(13, 0)], 12040, 90, "auto", "cannot load what NVRTC 13.0 compiles; install NVRTC 12"),
        ([(13, 0)], 12040, 90, "sm_90", "install NVRTC 12"),
        ([(13, 0)], 12040, 80, "sm_90", "stub 13.0"),
        ([(12, 0)], 12040, 90, "auto", "sm_90 need NVRTC 12.1 or later"),
        ([(12, 0)], 12040, 80, "auto", "stub 12.0"),
    ],
)
def test_nvrtc_suits_the_driver_and_the_gpu(tmp_path, installed, driver, gpu, target, words):
    for major, minor in installed:
        source, library = Path(__file__).with_name("stub_nvrtc.c"), tmp_path / f"libnvrtc.so.{major}"
        subprocess.run(
            ["cc", "-shared", "-fPIC", f"-DMAJOR={major}", f"-DMINOR={minor}", source, "-o", library],
            check=True,
        )
    machine = fake(sm=gpu, version=driver) | {"TARE_NVRTC_DIR": str(tmp_path)}
    assert (
        words
        in tare("build", LENET, "-o", tmp_path / "a.tare", "--target", target, env=machine, status=1).stderr
    )
