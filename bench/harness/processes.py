"""Child processes and threads, bounded by the number of cores."""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))
SLOTS = threading.BoundedSemaphore(CORES)  # held during any heavy work

Item = TypeVar("Item")
Result = TypeVar("Result")


def environment(threads: int) -> dict[str, str]:
    """For a child that imports this package and must keep to `threads`."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    return {**os.environ, **limits, "PYTHONPATH": path}


def failure(program: str, status: int | None, log: str) -> RuntimeError:
    return RuntimeError(f"{program} exited with {status}: " + "\n".join(log.strip().splitlines()[-12:]))


def run(command: Sequence[object], timeout: float, env: dict[str, str] | None = None) -> str:
    """Returns the standard output, or raises with the end of the standard error."""
    words = [str(word) for word in command]
    with SLOTS:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=timeout, env=env
        )
    if done.returncode != 0:
        raise failure(Path(words[0]).name, done.returncode, done.stderr)
    return done.stdout


def attempt(work: Callable[[Item], Result], item: Item) -> Result | Exception:
    """One failing case must not stop the others."""
    try:
        return work(item)
    except Exception as error:
        return error


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result | Exception]]:
    """Yields each item with its outcome as soon as that is known."""
    with ThreadPoolExecutor(max(len(items), 1)) as pool:
        futures = {pool.submit(attempt, work, item): item for item in items}
        for future in as_completed(futures):
            yield futures[future], future.result()
