"""The element types, as NumPy, ONNX and DLPack name them."""

from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6
_TYPES: list[tuple[Any, int, int]] = [
    (np.float32, 1, _FLOAT),
    (np.uint8, 2, _UINT),
    (np.int8, 3, _INT),
    (np.uint16, 4, _UINT),
    (np.int16, 5, _INT),
    (np.int32, 6, _INT),
    (np.int64, 7, _INT),
    (np.bool_, 9, _BOOL),
    (np.float16, 10, _FLOAT),
    (np.float64, 11, _FLOAT),
    (np.uint32, 12, _UINT),
    (np.uint64, 13, _UINT),
    (ml_dtypes.bfloat16, 16, _BFLOAT),
    # DLPack has a code for each of these.
    (ml_dtypes.float8_e4m3fn, 17, 10),
    (ml_dtypes.float8_e4m3fnuz, 18, 11),
    (ml_dtypes.float8_e5m2, 19, 12),
    (ml_dtypes.float8_e5m2fnuz, 20, 13),
    (ml_dtypes.float8_e8m0fnu, 24, 14),
]

# The floats that NumPy itself lacks.
ADDED_FLOATS: set[DType] = {
    np.dtype(kind) for kind, _, code in _TYPES if code not in (_INT, _UINT, _FLOAT, _BOOL)
}
NAMES: dict[DType, str] = {np.dtype(kind): np.dtype(kind).name for kind, _, _ in _TYPES}  # dtype.name is slow
BY_NAME: dict[str, DType] = {name: dtype for dtype, name in NAMES.items()}
ONNX_NUMBERS: dict[DType, int] = {np.dtype(kind): number for kind, number, _ in _TYPES}
# The code and the bits.
TO_DLPACK: dict[DType, tuple[int, int]] = {
    np.dtype(kind): (code, 8 * np.dtype(kind).itemsize) for kind, _, code in _TYPES
}
# By code, bits and lanes.
FROM_DLPACK: dict[tuple[int, int, int], DType] = {
    (*element, 1): dtype for dtype, element in TO_DLPACK.items()
}


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype in ADDED_FLOATS


def holds_every(wide: DType, narrow: DType) -> bool:
    """Whether each value of `narrow` is one of `wide`. NumPy's "safe" casts let int64 round to float64."""
    if narrow.kind in "iu" and is_float(wide):
        digits = ml_dtypes.finfo(wide).nmant + 1  # type: ignore[no-untyped-call]
        return bool(np.iinfo(narrow).max <= 2**digits)
    return (narrow.kind in "biu" or is_float(narrow)) and bool(np.can_cast(narrow, wide, "safe"))
