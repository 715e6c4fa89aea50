"""A run on tensors in GPU memory. The call only starts it."""

import math
from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tare import _call, _dlpack, _native
from tare._array import GpuArray
from tare._errors import InvalidArgumentError
from tare._host import ALIGNMENT
from tare._info import EngineInfo, Shape, TensorInfo
from tare._libraries import Library, library_of, stream_handle

# Each holds its tensors, so a host that ran ahead without limit would fill the GPU.
MOST_UNFINISHED_RUNS = 4


class _Bound(NamedTuple):
    tensor: Any
    address: int
    nbytes: int
    shape: Shape


@dataclass
class _Run:
    stream: int
    held: list[object] = field(default_factory=list)  # the caller's memory that the GPU may be using
    end: _native.StreamMark | None = None


class GpuRuns:
    """One context's. The context's lock guards it."""

    def __init__(self, context: _native.Context, info: EngineInfo, gpu: int) -> None:
        self._context, self._info, self._gpu = context, info, gpu
        self._unfinished: deque[_Run] = deque()
        self._captured: list[_Run] = []  # the caller's graphs may repeat these at any time

    def start(self, values: list[Any], outs: list[Any], chosen_stream: Any) -> list[Any]:
        library = library_of(values + outs)
        with library.using_gpu(self._gpu) if library else nullcontext():
            if chosen_stream is not None:
                run = _Run(stream_handle(chosen_stream))
            else:
                run = _Run(library.current_stream(self._gpu) if library else 0)
            if is_captured := _native.is_capturing(self._gpu, run.stream):
                self._captured.append(run)
            else:
                self._make_room()
                self._unfinished.append(run)
            inputs = [self._input(run, *pair) for pair in zip(values, self._info.inputs, strict=True)]
            outputs = self._outputs(run, inputs, outs, library)
            memory = [(bound.address, bound.nbytes) for bound in inputs + outputs]
            shapes = self._context.enqueue(memory, run.stream)
            if is_captured:
                run.held += outputs
            else:
                run.end = _native.mark_stream(self._gpu, run.stream)
            return [
                self._result(run, *parts) for parts in zip(outputs, shapes, self._info.outputs, strict=True)
            ]

    def finish(self) -> None:
        self._context.synchronize()
        self._unfinished.clear()

    def _make_room(self) -> None:
        while self._unfinished:
            end = self._unfinished[0].end
            if end is None:  # it failed, perhaps after it had started
                self._context.synchronize()
            elif not end.is_reached():
                if len(self._unfinished) < MOST_UNFINISHED_RUNS:
                    return
                end.wait()
            self._unfinished.popleft()

    def _input(self, run: _Run, value: Any, tensor: TensorInfo) -> _Bound:
        what = f"input '{tensor.name}'"
        borrowed, dtype = _dlpack.borrow(value, what, run.stream)
        run.held.append(borrowed)
        if dtype != tensor.dtype:
            raise InvalidArgumentError(
                f"{what} has the type {dtype}, but the engine takes {tensor.dtype}; convert it"
            )
        shape = tuple(borrowed.shape)
        if _is_bindable(borrowed) or borrowed.nbytes > tensor.max_bytes:  # set_shapes() refuses the latter
            return _Bound(value, borrowed.address, borrowed.nbytes, shape)
        if (library := library_of([value])) is None:
            raise InvalidArgumentError(f"{what} is not dense and aligned to {ALIGNMENT} bytes; pass a copy")
        with library.working_on(self._gpu, run.stream):
            copy = library.dense_copy(value)
        run.held.append(copy)
        return _Bound(copy, library.address(copy), borrowed.nbytes, shape)

    def _outputs(
        self, run: _Run, inputs: list[_Bound], outs: list[Any], library: Library | None
    ) -> list[_Bound]:
        shapes = self._context.set_shapes([bound.shape for bound in inputs])
        # Tensors of one name share one binding.
        by_name = {tensor.name: bound for tensor, bound in zip(self._info.inputs, inputs, strict=True)}
        for out, output, shape in zip(outs, self._info.outputs, shapes, strict=True):
            if output.name not in by_name:
                by_name[output.name] = (
                    self._allocate(run, output, _call.room_for(output, shape), library)
                    if out is None
                    else self._target(run, out, output, shape)
                )
            elif out is not None and out is not by_name[output.name].tensor:
                raise InvalidArgumentError(
                    f"output '{output.name}' is also an input or an earlier output; leave it out of `out`"
                )
        return [by_name[output.name] for output in self._info.outputs]

    def _target(self, run: _Run, out: Any, output: TensorInfo, shape: list[int]) -> _Bound:
        what = f"`out` for '{output.name}'"
        borrowed, dtype = _dlpack.borrow(out, what, run.stream)
        run.held.append(borrowed)
        _call.require_fit(output, shape, dtype, borrowed.shape)
        if not borrowed.is_writable:
            raise InvalidArgumentError(f"{what} is read-only; give a tensor that can be written")
        if not _is_bindable(borrowed):
            raise InvalidArgumentError(
                f"{what} is not dense and aligned to {ALIGNMENT} bytes; give one that is"
            )
        if output.depends_on_data and library_of([out]) is None:  # only an array of ours can take a new shape
            out = GpuArray(borrowed, borrowed.address, tuple(borrowed.shape), dtype, self._gpu)
        return _Bound(out, borrowed.address, borrowed.nbytes, tuple(borrowed.shape))

    def _allocate(self, run: _Run, output: TensorInfo, shape: Shape, library: Library | None) -> _Bound:
        nbytes = math.prod(shape) * output.dtype.itemsize
        if library is None:
            block = self._context.allocate(nbytes)
            return _Bound(
                GpuArray(block, block.address, shape, output.dtype, self._gpu), block.address, nbytes, shape
            )
        # The library reuses this memory only in the order of the run's stream, so the run need not hold it.
        with library.working_on(self._gpu, run.stream):
            tensor = library.empty(shape, output.dtype, self._gpu)
        return _Bound(tensor, library.address(tensor), nbytes, shape)

    def _result(self, run: _Run, bound: _Bound, shape: list[int], output: TensorInfo) -> Any:
        if isinstance(bound.tensor, GpuArray):
            bound.tensor._shape, bound.tensor._written = tuple(shape), run.end
            return bound.tensor
        return _call.leading(bound.tensor, shape) if output.depends_on_data else bound.tensor


def _is_bindable(tensor: _native.Borrowed) -> bool:
    return tensor.nbytes == 0 or (tensor.is_dense and tensor.address % ALIGNMENT == 0)
