"""What the tests of quantisation share."""

import json

import ml_dtypes
import numpy as np
import onnx
from onnxruntime import quantization

from harness import tare

E4M3, INT4, UINT4 = ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.uint4


def describe(engine):
    return json.loads(tare("inspect", engine, "--json").stdout)


def products(info):
    """The types of each step that multiplies."""
    return [step["types"] for step in info["steps"] if " x " in step["types"]]


def error_of(actual, expected):
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected.astype(np.float64))


def assert_within_a_step(actual, expected, share=0.02):
    """Codes differ by at most one, and only the few that were near a tie do."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 20, "the test's scale hides its results"
    steps = np.abs(actual.astype(int) - expected)
    assert steps.max() <= 1
    assert steps.mean() <= share


def random_codes(random, dtype, *shape):
    if dtype == E4M3:
        return (random.standard_normal(shape) * 60).clip(-448, 448).astype(E4M3)
    limits = ml_dtypes.iinfo(dtype)
    return random.integers(limits.min, limits.max + 1, shape).astype(dtype)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = iter([inputs])

    def get_next(self):
        return next(self.left, None)


def quantize_by_onnxruntime(model, inputs, folder, **options):
    """Static quantisation, or dynamic if there are no inputs."""
    onnx.save(model, folder / "float.onnx")
    if inputs is None:
        quantization.quantize_dynamic(folder / "float.onnx", folder / "quantized.onnx", **options)
    else:
        quantization.quantize_static(
            folder / "float.onnx", folder / "quantized.onnx", _Reader(inputs), **options
        )
    return onnx.load(folder / "quantized.onnx")
