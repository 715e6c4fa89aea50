"""A run on tensors in host memory. It is over when the call returns."""

from typing import Any

import numpy as np

from tare import _call, _host, _native
from tare._errors import InvalidArgumentError
from tare._host import Array
from tare._info import EngineInfo, TensorInfo
from tare._libraries import Torch, library_of


def as_inputs(info: EngineInfo, values: list[Any]) -> list[Array]:
    return [_host.as_input(value, tensor) for value, tensor in zip(values, info.inputs, strict=True)]


def views(arrays: list[Array]) -> list[tuple[int, tuple[int, ...]]]:
    return [(_host.address(array), array.shape) for array in arrays]


def like_inputs(values: list[Any], results: list[Array]) -> list[Any]:
    library = library_of(values)
    return list(map(library.from_numpy, results)) if isinstance(library, Torch) else results


def can_run_in_place(info: EngineInfo) -> bool:
    """Tensors of one name share one binding, so the caller's input would be written, or be the result."""
    names = [tensor.name for tensor in info.inputs + info.outputs]
    return info.target == "cpu" and len(set(names)) == len(names)


def run(
    context: _native.Context, info: EngineInfo, values: list[Any], outs: list[Any], in_place: bool
) -> list[Any]:
    inputs = as_inputs(info, values)
    bounds = context.set_shapes([array.shape for array in inputs])
    targets = [
        None if out is None else _as_target(out, output, bound)
        for out, output, bound in zip(outs, info.outputs, bounds, strict=True)
    ]
    if in_place:
        arrays = _run_in_place(context, info, inputs, bounds, targets)
    else:
        arrays = _host.from_bytes(context.run(views(inputs)))

    results = like_inputs(values, arrays)
    for place, (out, target, array) in enumerate(zip(outs, targets, arrays, strict=True)):
        if target is None:
            continue
        filled = _call.leading(target, array.shape) if info.outputs[place].depends_on_data else target
        if _host.address(filled) != _host.address(array):
            filled[...] = array
        results[place] = out if filled is target else like_inputs([out], [filled])[0]
    return results


def _as_target(out: Any, output: TensorInfo, bound: list[int]) -> Array:
    what = f"`out` for '{output.name}'"
    if not hasattr(out, "__dlpack__") or isinstance(out, np.generic):
        raise InvalidArgumentError(f"{what} is of the type {type(out).__name__}; give an array")
    array = _host.as_array(out, what)
    _call.require_fit(output, bound, array.dtype, array.shape)
    if not array.flags.writeable:
        raise InvalidArgumentError(f"{what} is read-only; give an array that can be written")
    if array.size and any(
        step == 0 and size > 1 for step, size in zip(array.strides, array.shape, strict=True)
    ):
        raise InvalidArgumentError(f"{what} is a broadcast view; give each element memory of its own")
    if output.depends_on_data and not array.flags.c_contiguous:
        raise InvalidArgumentError(f"{what} has gaps, but the data decides its shape; give a dense array")
    return array


def _run_in_place(
    context: _native.Context,
    info: EngineInfo,
    inputs: list[Array],
    bounds: list[list[int]],
    targets: list[Array | None],
) -> list[Array]:
    buffers = [
        target
        if target is not None and _host.is_bindable(target)
        else _host.empty(_call.room_for(output, bound), output.dtype)
        for target, output, bound in zip(targets, info.outputs, bounds, strict=True)
    ]
    shapes = context.enqueue([(_host.address(array), array.nbytes) for array in inputs + buffers], 0)
    for place, (buffer, shape) in enumerate(zip(buffers, shapes, strict=True)):
        if buffer.shape != tuple(shape):
            result = _call.leading(buffer, shape)
            # A view would keep all the memory for the bound.
            buffers[place] = result if buffer is targets[place] else result.copy()
    return buffers
