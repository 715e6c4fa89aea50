"""Writes a float model in one of the forms in which quantised files are shipped."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from bench.models.cases import Array

PRODUCTS = ["Conv", "MatMul", "Gemm"]
# As Model Optimizer and PyTorch write them: symmetric pairs on the operands of products, and float weights.
_AROUND_PRODUCTS: dict[str, Any] = {
    "per_channel": True,
    "op_types_to_quantize": PRODUCTS,
    "extra_options": {
        "ActivationSymmetric": True,
        "AddQDQPairToWeight": True,
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantization": PRODUCTS,
    },
}
STATIC_FORMS: dict[str, dict[str, Any]] = {
    "qdq-ort": {},  # onnxruntime's defaults, which quantise nearly every tensor
    "qdq-ort-channels": {"per_channel": True, "activation_type": quantization.QuantType.QUInt8},
    "qdq-products": _AROUND_PRODUCTS,
    "qdq-fp8": _AROUND_PRODUCTS,
    "qoperator": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": quantization.QuantType.QUInt8,
    },
}
FORMS = [*STATIC_FORMS, "dynamic"]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: list[dict[str, Array]]) -> None:
        self._left: Iterator[dict[str, Array]] = iter(samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._left, None)


def _as_fp8(model: onnx.ModelProto) -> None:
    """Turns symmetric INT8 pairs on float weights into E4M3 ones of the same range."""
    pairs = [node for node in model.graph.node if node.op_type.endswith("uantizeLinear")]
    scales, zeros = ({node.input[k] for node in pairs} for k in (1, 2))
    for tensor in model.graph.initializer:
        if tensor.name in scales | zeros:
            array = numpy_helper.to_array(tensor)
            array = (
                array * np.float32(127 / 448)
                if tensor.name in scales
                else array.astype(ml_dtypes.float8_e4m3fn)
            )
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(array), tensor.name))
    del model.graph.value_info[:]


def _soften_masks(model: onnx.ModelProto) -> None:
    """No range that holds the lowest float has steps fine enough for scores, so a small mask is used."""
    constants = [
        attribute.t for node in model.graph.node for attribute in node.attribute if attribute.name == "value"
    ]
    for tensor in [*model.graph.initializer, *constants]:
        if (
            tensor.data_type == onnx.TensorProto.FLOAT
            and np.prod(tensor.dims) == 1
            and numpy_helper.to_array(tensor).item() < -1e4
        ):
            tensor.CopyFrom(numpy_helper.from_array(np.full(tensor.dims, -30, np.float32), tensor.name))


def quantize(source: Path, target: Path, form: str, samples: list[dict[str, Array]]) -> None:
    model = onnx.load(source)
    del model.graph.value_info[:]  # the quantiser would leave some of it out of date
    if form != "dynamic":
        _soften_masks(model)
    onnx.save(model, target)
    if form == "dynamic":
        quantization.quantize_dynamic(
            target, target, weight_type=quantization.QuantType.QInt8, per_channel=True
        )
    else:
        quantization.quantize_static(target, target, Samples(samples), **STATIC_FORMS[form])
    if form == "qdq-fp8":
        model = onnx.load(target)
        _as_fp8(model)
        onnx.save(model, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("form", choices=FORMS)
    parser.add_argument("sample", type=Path, help="an .npz file of the model's inputs")
    args = parser.parse_args()
    quantize(args.source, args.target, args.form, [dict(np.load(args.sample))])


if __name__ == "__main__":
    main()
