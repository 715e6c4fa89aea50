"""The onnx package's operator cases: each passes at its own tolerance, or is refused by name."""

import collections
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from harness import BUILD, onnxruntime_outputs

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").glob("test_*"))
LEAST_PASSED = 1589
RTOL, ATOL, BFLOAT16_RTOL = 1e-3, 1e-7, 2**-6  # those of onnx's own runner
LEAST_BOUND = 16
COMPILE_EVERY = 40  # without a GPU, so that the test stays short
# Their files hold 1.9e-7 where the answer is 0, which is beyond ATOL. So they are compared with the exact
# result, at the same tolerance, and are not counted as passed.
INEXACT = {"test_dft_inverse", "test_dft_inverse_opset19"}
# These align the corners of a fractional size, where PyTorch and onnxruntime align those of the output. They
# are compared with onnxruntime, and are not counted as passed.
FRACTIONAL = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ["linear", "cubic"]}
# Their files hold one draw of another generator. test_rarer_operators.py tests the distribution.
RANDOM = "test_bernoulli"
NARROW = re.compile(r"float8|int4|e4m3|e5m2", re.IGNORECASE)  # none of these may be refused
REFUSAL = re.compile(r"unsupported operator|not supported|is ambiguous")


def load_tensors(case, kind, values):
    folder = case / "test_data_set_0"
    return {
        value.name: numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{index}.pb"))
        for index, value in enumerate(values)
        if value.type.HasField("tensor_type")
    }


def savable(array):
    """In the type that the command reads and writes."""
    name = array.dtype.name
    if name == "bfloat16" or name.startswith("float8"):
        return array.astype(np.float32)
    return array.astype(name.replace("4", "8")) if name in ("int4", "uint4") else array


def compare(actual, expected):
    rtol = BFLOAT16_RTOL if expected.dtype.name == "bfloat16" else RTOL
    expected = savable(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=ATOL)
    else:
        np.testing.assert_array_equal(actual, expected)


def exact_inverse_dft(x):
    y = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=1)
    return np.stack([y.real, y.imag], -1).astype(x.dtype)


def run_case(target, case):
    """Returns the kind of outcome."""
    folder = target.folder / case.name
    folder.mkdir()
    graph = onnx.load(case / "model.onnx").graph
    inputs, expected = load_tensors(case, "input", graph.input), load_tensors(case, "output", graph.output)
    if case.name in INEXACT:
        expected["y"] = exact_inverse_dft(inputs["x"])
    if case.name in FRACTIONAL:
        expected = onnxruntime_outputs(case / "model.onnx", inputs)
    paths = {name: folder / f"{index}.npy" for index, name in enumerate([*inputs, *expected])}
    # The builder names a type that .npy files lack.
    given = [
        name
        for name, array in inputs.items()
        if savable(array).dtype.isbuiltin == 1 and array.dtype != object
    ]
    for name in given:
        np.save(paths[name], savable(inputs[name]))

    constants, bounds = set(), []
    while True:
        if target.can_run:
            command = ["run", "--target", target.name, "--threads", "1", "--no-tf32"]
            command += [f"--input={name}={paths[name]}" for name in given if name not in constants]
            command += [f"--output={name}={paths[name]}" for name in expected]
        else:
            command = ["build", "--target", "sm_90", "-o", folder / "model.tare"]
            command += [f"--shape={name}={list(inputs[name].shape)}" for name in given]
        command += [f"--constant={name}={paths[name]}" for name in constants]
        done = subprocess.run(
            [BUILD / "bin/tare", *command, *bounds, case / "model.onnx"],
            capture_output=True,
            text=True,
            timeout=300,
        )
        asked = set(re.findall(r"--constant (\S+)=FILE", done.stderr)) - constants
        if "add --bound" in done.stderr and not bounds:
            sizes = [size for array in [*inputs.values(), *expected.values()] for size in array.shape]
            bounds = [f"--bound=*={max([LEAST_BOUND, *sizes])}"]
        elif not asked:
            break
        constants |= asked

    if done.returncode == 1 and REFUSAL.search(done.stderr) and not NARROW.search(case.name):
        return "refused"
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
    if case.name.startswith(RANDOM):
        return "random"
    if target.can_run:
        for name, array in expected.items():
            compare(np.load(paths[name]), array)
    if case.name in INEXACT | FRACTIONAL:
        return "other reference"
    return "passed with constants" if constants else "passed with a bound" if bounds else "passed"


def test_node_cases(target):
    assert CASES, (
        "this onnx package has no operator cases; install the version in scripts/requirements/test.txt"
    )

    def outcome(case):
        try:
            return run_case(target, case)
        except AssertionError as error:
            return f"FAILED {case.name}: {' '.join(str(error).split())[:400]}"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        counts = collections.Counter(pool.map(outcome, CASES if target.can_run else CASES[::COMPILE_EVERY]))
    print(dict(counts))
    failures = [text for text in counts if text.startswith("FAILED")]
    assert not failures, "\n".join(failures)
    if target.can_run:
        assert sum(count for kind, count in counts.items() if kind.startswith("passed")) >= LEAST_PASSED
