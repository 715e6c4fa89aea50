"""Joins requests along their first axis, runs them together, and parts the results. It needs no Ray."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from tare import _call, _host_run
from tare._engine import Engine
from tare._errors import DeviceError, Error, InvalidArgumentError
from tare._host import Array
from tare._info import EngineInfo, ProfileInfo, Shape

RowShapes = tuple[Shape, ...]  # of each input, without the first axis


def largest_batch(info: EngineInfo) -> int:
    """1 unless the first size of every input and output is chosen at run time, by the inputs' shapes."""
    tensors = info.inputs + info.outputs
    if not info.inputs or any(tensor.shape[:1] != (-1,) or tensor.depends_on_data for tensor in tensors):
        return 1
    return max(1, min(tensor.range.max[0] for tensor in info.inputs))


@dataclass(frozen=True)
class Request:
    inputs: list[Array]

    @property
    def rows(self) -> int:
        return len(self.inputs[0])

    @property
    def row_shapes(self) -> RowShapes:
        return tuple(array.shape[1:] for array in self.inputs)


class Batcher:
    """With a `max_batch` of 1, or rows that may affect each other, each request runs as it is."""

    def __init__(self, engine: Engine, max_batch: int) -> None:
        self._engine, self._info, self._max_batch = engine, engine.info, max_batch
        if not self._info.has_independent_rows:
            self._max_batch = 1
        self._padded = functools.lru_cache(1024)(self._find_padded)
        self._describe = functools.lru_cache(1024)(self._find_output_shapes)

    def check(self, arguments: tuple[Any, ...]) -> Request:
        """Raises for a request that would fail its batch."""
        request = Request(_host_run.as_inputs(self._info, _call.match_inputs(self._info, arguments)))
        shapes = tuple(array.shape for array in request.inputs)
        if self._max_batch > 1 and all(shapes):
            if len({shape[0] for shape in shapes}) > 1:
                raise InvalidArgumentError(
                    f"the inputs' first sizes are {[shape[0] for shape in shapes]}; give each the same batch"
                )
            if self._padded(request.rows, request.row_shapes) is not None:
                return request
        self._describe(shapes)  # the engine says why not
        return request

    def run(self, requests: list[Request]) -> list[list[Array] | Error]:
        """The outputs of each request, or its own failure."""
        results: dict[int, list[Array] | Error] = {}
        for batch in self._group(requests):
            results.update(zip(batch, self._run_or_part([requests[place] for place in batch]), strict=True))
        return [results[place] for place in range(len(requests))]

    def _group(self, requests: list[Request]) -> list[list[int]]:
        if self._max_batch == 1:
            return [[place] for place in range(len(requests))]
        batches: dict[RowShapes, list[list[int]]] = defaultdict(list)
        for place, request in enumerate(requests):
            for batch in batches[request.row_shapes]:
                rows = request.rows + sum(requests[member].rows for member in batch)
                if rows <= self._max_batch and self._padded(rows, request.row_shapes) is not None:
                    batch.append(place)
                    break
            else:
                batches[request.row_shapes].append([place])
        return [batch for alike in batches.values() for batch in alike]

    def _run_or_part(self, batch: list[Request]) -> list[list[Array] | Error]:
        try:
            return list(self._run_together(batch))
        except Error as error:
            if len(batch) == 1 or isinstance(error, DeviceError):
                return [error] * len(batch)
        # One request's values may be at fault, as with an index that is out of range.
        return [self._run_or_part([request])[0] for request in batch]

    def _run_together(self, batch: list[Request]) -> list[list[Array]]:
        if self._max_batch == 1:
            return [self._run(batch[0].inputs)]
        ends = np.cumsum([request.rows for request in batch]).tolist()
        padding = (self._padded(ends[-1], batch[0].row_shapes) or ends[-1]) - ends[-1]
        inputs = []
        for parts in zip(*(request.inputs for request in batch), strict=True):
            joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
            # Real rows make safe padding, whatever the model takes for granted.
            inputs.append(
                np.resize(joined, (len(joined) + padding, *joined.shape[1:])) if padding else joined
            )
        outputs = self._run(inputs)
        return [
            [output[end - request.rows : end] for output in outputs]
            for request, end in zip(batch, ends, strict=True)
        ]

    def _run(self, inputs: list[Array]) -> list[Array]:
        outputs = self._engine.run(*inputs)
        return list(outputs) if isinstance(outputs, tuple) else [outputs]

    def _find_output_shapes(self, shapes: tuple[Shape, ...]) -> list[Shape]:
        named = {tensor.name: shape for tensor, shape in zip(self._info.inputs, shapes, strict=True)}
        return [output.shape for output in self._engine.info_for(named).outputs]

    def _find_padded(self, rows: int, row_shapes: RowShapes) -> int | None:
        """The least batch of at least `rows` that the engine takes."""
        ranges = [profile.inputs[0].range for profile in self._info.profiles if _holds(profile, row_shapes)]
        for size in sorted({n for each in ranges for n in range(max(rows, each.min[0]), each.max[0] + 1)}):
            try:
                self._describe(tuple((size, *shape) for shape in row_shapes))
            except InvalidArgumentError:
                continue
            return size
        return None


def _holds(profile: ProfileInfo, row_shapes: RowShapes) -> bool:
    return all(
        len(shape) + 1 == len(tensor.shape)
        and all(
            tensor.range.min[axis] <= size <= tensor.range.max[axis] for axis, size in enumerate(shape, 1)
        )
        for tensor, shape in zip(profile.inputs, row_shapes, strict=True)
    )
