"""Matches the arguments of a run to the engine's tensors, and gives the results the same form."""

import difflib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tare._dtypes import DType
from tare._errors import InvalidArgumentError
from tare._info import EngineInfo, TensorInfo


def is_by_name(arguments: tuple[Any, ...]) -> bool:
    return len(arguments) == 1 and isinstance(arguments[0], Mapping)


def match_inputs(info: EngineInfo, arguments: tuple[Any, ...]) -> list[Any]:
    """In the order of the engine's inputs."""
    if is_by_name(arguments):
        values = _in_order(arguments[0], info.inputs, "input")
    elif len(arguments) == len(info.inputs):
        values = list(arguments)
    else:
        raise InvalidArgumentError(
            f"the engine takes {_listed(info.inputs)}, but the run was given {len(arguments)}; give each "
            "input in that order, or one dict by name"
        )
    if missing := [tensor for tensor, value in zip(info.inputs, values, strict=True) if value is None]:
        raise InvalidArgumentError(f"missing input {_listed(missing)}; give every input of the engine")
    return values


def match_outputs(info: EngineInfo, out: Any) -> list[Any]:
    """In the order of the engine's outputs, with None for each that the run must allocate."""
    if out is None:
        return [None] * len(info.outputs)
    if isinstance(out, Mapping):
        return _in_order(out, info.outputs, "output")
    values = list(out) if isinstance(out, list | tuple) else [out]
    if len(values) != len(info.outputs):
        raise InvalidArgumentError(
            f"the engine gives {_listed(info.outputs)}, but `out` has {len(values)}; give each output in "
            "that order, or a dict by name"
        )
    return values


def find_state(info: EngineInfo, name: str) -> int:
    if not info.states:
        raise InvalidArgumentError(f"the engine has no state named {name!r}; build it with `states`")
    return _in_order({name: True}, info.states, "state").index(True)


def pack_results(info: EngineInfo, arguments: tuple[Any, ...], results: Sequence[Any]) -> Any:
    if is_by_name(arguments):
        return {output.name: result for output, result in zip(info.outputs, results, strict=True)}
    return results[0] if len(results) == 1 else tuple(results)


def room_for(output: TensorInfo, bound: Sequence[int]) -> tuple[int, ...]:
    """The shape of an array that holds any result. Sizes from data may not all reach their bounds at once."""
    most = output.max_bytes // output.dtype.itemsize
    return tuple(bound) if math.prod(bound) <= most else (most,)


def require_fit(output: TensorInfo, needed: Sequence[int], dtype: DType, shape: Sequence[int]) -> None:
    """Of a tensor that the caller gave for an output."""
    what = f"`out` for '{output.name}'"
    if dtype != output.dtype:
        raise InvalidArgumentError(f"{what} has the type {dtype}, but the engine gives {output.dtype}")
    if not output.depends_on_data and list(shape) != list(needed):
        raise InvalidArgumentError(f"{what} has the shape {list(shape)}, but the run gives {list(needed)}")
    needed = room_for(output, needed)
    if math.prod(shape) < math.prod(needed):
        raise InvalidArgumentError(
            f"{what} has {math.prod(shape)} elements, but the data may make the output as large as "
            f"{list(needed)}; give it that many"
        )


def leading(tensor: Any, shape: Sequence[int]) -> Any:
    """A view of the first elements of a dense tensor of NumPy's, PyTorch's or CuPy's."""
    return tensor.reshape(-1)[: math.prod(shape)].reshape(tuple(shape))


def _listed(tensors: Sequence[TensorInfo]) -> str:
    return ", ".join(f"'{each.name}' ({each.dtype} {list(each.shape)})" for each in tensors) or "nothing"


def _in_order(given: Mapping[Any, Any], tensors: tuple[TensorInfo, ...], kind: str) -> list[Any]:
    names = [tensor.name for tensor in tensors]
    if len(names) == len(given) == 1 and "" in given:
        return [given[""]]
    for name in given:
        if name not in names:
            near = difflib.get_close_matches(str(name), names, 1)
            advice = f"did you mean '{near[0]}'?" if near else f"it has {_listed(tensors)}"
            raise InvalidArgumentError(f"the engine has no {kind} named {name!r}; {advice}")
    return [given.get(name) for name in names]
