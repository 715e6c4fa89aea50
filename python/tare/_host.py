"""Makes NumPy arrays of whatever is in host memory, and gives them the form that an engine reads."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tare import _dlpack, _native
from tare._dtypes import BY_NAME, DType, holds_every, is_float
from tare._errors import InvalidArgumentError
from tare._info import Shape, TensorInfo

Array = NDArray[Any]

ALIGNMENT = 16  # of bound memory


class _Borrowed:
    """Shows NumPy a DLPack tensor. np.from_dlpack refuses bfloat16."""

    def __init__(self, tensor: _native.Borrowed, itemsize: int) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"=u{itemsize}",
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * itemsize for stride in tensor.strides),
            "data": (tensor.address, not tensor.is_writable),
        }


def as_array(value: Any, what: str) -> Array:
    """Shares the memory of an array or a tensor."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        raise InvalidArgumentError(f"{what} is a masked array; pass its filled()")
    if isinstance(value, np.ndarray | np.generic) or not hasattr(value, "__dlpack__"):
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"{what} is no array: {error}") from error
    if (gpu := _dlpack.gpu_of(value, what)) is not None:
        raise InvalidArgumentError(f"{what} is on GPU {gpu}, but must be in host memory here; copy it there")
    tensor, dtype = _dlpack.borrow(value, what)
    if tensor.nbytes == 0:  # its address may be null
        return np.empty(tensor.shape, dtype)
    return np.asarray(_Borrowed(tensor, dtype.itemsize)).view(dtype)


def address(array: Array) -> int:
    return array.ctypes.data


def is_bindable(array: Array) -> bool:
    return array.flags.c_contiguous and address(array) % ALIGNMENT == 0


def empty(shape: Shape, dtype: DType) -> Array:
    array = np.empty(shape, dtype)
    if is_bindable(array):
        return array
    spare = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, spare, -address(spare) % ALIGNMENT)


def as_input(value: Any, tensor: TensorInfo, role: str = "input") -> Array:
    """Dense, aligned and of the tensor's type. It is copied only if it must be, and loses nothing."""
    what = f"{role} '{tensor.name}'"
    array = as_array(value, what)
    if array.dtype != tensor.dtype:
        if _is_literal(value):
            array = _convert_literal(array, tensor.dtype, what)
        elif array.dtype.kind in "OSU":
            raise InvalidArgumentError(f"{what} holds no numbers; give an array of {tensor.dtype}")
        elif not holds_every(tensor.dtype, array.dtype):
            raise InvalidArgumentError(
                f"{what} has the type {array.dtype}, but the engine takes {tensor.dtype}, which cannot hold "
                f"all its values; convert it to {tensor.dtype}"
            )
    if array.dtype == tensor.dtype and is_bindable(array):
        return array
    if math.prod(array.shape) * tensor.dtype.itemsize > tensor.max_bytes:  # a broadcast view can be enormous
        raise InvalidArgumentError(
            f"{what} has the shape {list(array.shape)}, but the engine takes {list(tensor.range.max)} at most"
        )
    copy = empty(array.shape, tensor.dtype)
    copy[...] = array
    return copy


def _is_literal(value: Any) -> bool:
    """Python's own numbers have no type to keep."""
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return type(value) in (bool, int, float)


def _convert_literal(array: Array, dtype: DType, what: str) -> Array:
    """Floats round, as they do when they are typed. Integers stay exact."""
    if array.dtype.kind != "O":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if array.dtype.kind == "f" and is_float(dtype):
            fits = np.array_equal(np.isfinite(converted), np.isfinite(array))
        else:
            fits = converted.tolist() == array.tolist()  # Python compares exactly
        if fits:
            return converted
    raise InvalidArgumentError(f"{what} has a number that {dtype} cannot hold; give an array of {dtype}")


def from_bytes(results: list[tuple[str, list[int], Array]]) -> list[Array]:
    """For what the native half's run() returns."""
    return [
        data.view(BY_NAME[dtype]).reshape(shape) if data.size else np.empty(shape, BY_NAME[dtype])
        for dtype, shape, data in results
    ]
