"""Runs the `tare` command, and compares its answers with onnxruntime's."""

import ctypes
import functools
import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TARE_BUILD_DIR", ROOT / "build")).resolve()
GPU_WRAPPER = shlex.split(os.environ.get("TARE_GPU_WRAPPER", ""))  # such as compute-sanitizer
os.environ.setdefault("TARE_KERNEL_CACHE", str(BUILD / "kernel-cache"))  # and not the user's home
FAKE_GPU = {**os.environ, "LD_LIBRARY_PATH": str(BUILD / "tests/fake_cuda")}


def emulated_gpu(architecture=90):
    """The environment in which `tare` finds the GPU of tests/emulator."""
    if not (BUILD / "tests/emulator/nvrtc").exists():
        pytest.skip("the emulator is not built")
    return {
        **os.environ,
        "LD_LIBRARY_PATH": str(BUILD / "tests/emulator"),
        "TARE_NVRTC_DIR": str(BUILD / "tests/emulator/nvrtc"),
        "TARE_EMULATED_SM": str(architecture),
    }


def tare(*arguments, status=0, wrapper=(), **options):
    """Runs the command and checks its exit status. `options` go to subprocess.run."""
    command = [*wrapper, str(BUILD / "bin/tare"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600, **options)
    assert done.returncode == status, f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
    return done


@functools.cache
def why_unavailable(target):
    """None if engines for "cpu" or "cuda" run on this machine."""
    try:
        library = ctypes.CDLL(str(BUILD / "lib/libtare_cpu.so") if target == "cpu" else "libcuda.so.1")
    except OSError as error:
        return str(error) if target == "cpu" else "there is no GPU driver"
    return "there is no GPU" if target == "cuda" and library.cuInit(0) != 0 else None


# For each 8-bit product, the places of its weights and of their zero point. Its input's is always the third.
WEIGHT_PLACES = {
    "ConvInteger": (1, 3),
    "MatMulInteger": (1, 3),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}


def with_unsigned_weights(model):
    """The same model. Without VNNI, onnxruntime's products of unsigned by signed codes saturate."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    signed = {name for name, tensor in constants.items() if tensor.data_type == onnx.TensorProto.INT8}
    for number, node in enumerate(copy.graph.node):
        places = WEIGHT_PLACES.get(node.op_type)
        if not places or len(node.input) <= places[1] or node.input[2] in {"", *signed}:
            continue
        for place in places if all(node.input[place] in signed for place in places) else []:
            codes = onnx.numpy_helper.to_array(constants[node.input[place]]).astype(np.int16) + 128
            node.input[place] = f"unsigned_{number}_{place}"
            copy.graph.initializer.append(
                onnx.numpy_helper.from_array(codes.astype(np.uint8), node.input[place])
            )
    return copy


def onnxruntime_outputs(model, inputs):
    """`model` is a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = with_unsigned_weights(model).SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_matches(actual, expected, tolerance, name="output"):
    """Floats agree within a relative L2 error; all else, NaN and infinity included, agrees exactly."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=name)
    exact = expected[finite].astype(np.float64)
    error, size = np.linalg.norm(actual[finite] - exact), np.linalg.norm(exact)
    assert error <= tolerance * size, f"{name}: error {error:.2e} against a norm of {size:.2e}"


class Target:
    """Builds and runs models for "cpu" or "cuda". Without a GPU, "cuda" builds for sm_90 and runs nothing."""

    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.tf32 = False  # FP32 is exact unless a test sets this
        self.can_run = why_unavailable(name) is None

    def build(self, model, *flags):
        """Returns the path of the engine. `model` is a ModelProto or a path."""
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, self.folder / "model.onnx")
            model = self.folder / "model.onnx"
        engine = self.folder / "model.tare"
        if self.tf32:
            flags = (*flags, "--tf32")
        tare("build", model, "-o", engine, "--target", self.name if self.can_run else "sm_90", *flags)
        return engine

    def skip_unless_runnable(self):
        if not self.can_run:
            pytest.skip(f"built for sm_90 but not run: {why_unavailable(self.name)}")

    def run(self, engine, inputs, output_names, *more_flags):
        """Returns the outputs by name."""
        self.skip_unless_runnable()
        flags = list(more_flags)
        for index, (name, array) in enumerate(inputs.items()):
            np.save(self.folder / f"in{index}.npy", array)
            flags += ["--input", f"{name}={self.folder}/in{index}.npy"]
        paths = {name: self.folder / f"out{index}.npy" for index, name in enumerate(output_names)}
        for name, path in paths.items():
            flags += ["--output", f"{name}={path}"]
        tare("run", engine, *flags, wrapper=GPU_WRAPPER if self.name == "cuda" else ())
        return {name: np.load(path) for name, path in paths.items()}

    def check_runs(self, model, runs, *flags, tolerance=1e-4):
        """Compares one engine with onnxruntime on each set of inputs, and returns its description."""
        engine = self.build(model, *flags)
        for inputs in runs if self.can_run else []:
            expected = onnxruntime_outputs(model, inputs)
            for name, actual in self.run(engine, inputs, expected).items():
                assert_matches(actual, expected[name], tolerance, name)
        return json.loads(tare("inspect", engine, "--json").stdout)

    def check(self, model, inputs, *, precision=None, expected=None, tolerance=None):
        """Builds for the inputs' shapes, and compares each output with `expected`, or else onnxruntime's.

        The tolerance is 1e-4, or 1e-2 for FP16.
        """
        if expected is None:
            expected = onnxruntime_outputs(model, inputs)
        assert expected, "there is nothing to compare"
        flags = ["--precision", precision] if precision else []
        for name, array in inputs.items():
            flags += ["--shape", f"{name}={list(np.shape(array))}"]
        engine = self.build(model, *flags)
        if not self.can_run:
            return
        for name, actual in self.run(engine, inputs, expected).items():
            default = 1e-2 if precision == "fp16" or actual.dtype == np.float16 else 1e-4
            assert_matches(actual, expected[name], default if tolerance is None else tolerance, name)
