"""A process for each case, of which one at a time can have the GPU to itself."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any

from bench.harness.processes import CORES, Item, Result

_shared: dict[str, Any] = {}  # in a worker: the lock, and the process of each case that is under way


def _start(lock: object, processes: object) -> None:
    _shared.update(lock=lock, processes=processes)


def _work(work: Callable[[Item], Result], item: Item, place: int) -> Result:
    _shared["processes"][place] = os.getpid()
    try:
        return work(item)
    finally:
        _shared["processes"][place] = 0


def _signal_others(number: signal.Signals) -> None:
    for process in set(_shared["processes"]) - {0, os.getpid()}:
        with suppress(ProcessLookupError):
            os.kill(process, number)


@contextmanager
def alone() -> Iterator[None]:
    """Stops the other workers meanwhile."""
    with _shared["lock"]:
        _signal_others(signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_others(signal.SIGCONT)


def each(
    work: Callable[[Item], Result], items: Sequence[Item], modules: list[str]
) -> Iterator[tuple[Item, Result | Exception]]:
    """Yields each item with its outcome as soon as that is known. `modules` are imported once, for all."""
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="1")
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # a process that has opened CUDA cannot fork
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(modules)
    shared = (context.Lock(), context.RawArray("i", len(items)))
    with ProcessPoolExecutor(CORES, context, _start, shared, max_tasks_per_child=1) as pool:
        futures = {pool.submit(_work, work, item, place): item for place, item in enumerate(items)}
        for future in as_completed(futures):
            error = future.exception()
            yield futures[future], error if isinstance(error, Exception) else future.result()
