"""A child that is forked after its parent has run an engine."""

import os
import subprocess
import sys
import textwrap

import pytest

from harness import BUILD, FAKE_GPU, ROOT, why_unavailable

PARENT = f"""
import os, signal, sys
import numpy as np
import tare

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        work()
        sys.exit(0)  # with every destructor
    assert os.waitpid(child, 0)[1] == 0

digits = np.load("{ROOT}/examples/lenet/digits.npy")
built = tare.build("{ROOT}/examples/lenet/lenet.onnx", target=sys.argv[1])
engine = tare.load(built, threads=2)
expected = engine.run(digits)
"""


def run_parent(target, then, environment=os.environ):
    path = os.pathsep.join([str(BUILD / "python"), *sys.path])
    environment = {**environment, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PARENT + textwrap.dedent(then), target]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_a_cpu_engine_runs_on_in_both():
    if why_unavailable("cpu"):
        pytest.skip(why_unavailable("cpu"))
    run_parent(
        "cpu",
        """
        def run_both():
            for each in engine, tare.load(built, threads=2):
                assert (each.run(digits) == expected).all()
            assert len(os.listdir("/proc/self/task")) > 1

        for _ in range(3):
            in_child(lambda: (run_both(), in_child(run_both)))
            run_both()
        """,
    )


@pytest.mark.parametrize("is_real", [False, True])
def test_a_child_is_told_why_it_has_no_gpu(is_real):
    if is_real and why_unavailable("cuda"):
        pytest.skip(why_unavailable("cuda"))
    run_parent(
        "cuda",
        """
        def try_each():
            for use in lambda: engine.run(digits), lambda: tare.load(built), tare.gpu_status:
                try:
                    use()
                    sys.exit("the GPU was used")
                except tare.DeviceError as error:
                    assert "forked from one that had already started CUDA" in str(error), error

        in_child(try_each)
        engine.run(digits)
        """,
        os.environ if is_real else FAKE_GPU,
    )
