"""Drives the processes of `bench.peers`."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.harness import processes, report
from bench.models.cases import Array

MIB = 1 << 20


class PeerProcess:
    """It starts compiling at once, and prints a line when it is ready."""

    def __init__(self, module: str, arguments: list[str], log_file: Path, cleanup: ExitStack) -> None:
        self._log = log_file
        command = [sys.executable, "-m", f"bench.peers.{module}", *arguments]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={"TORCHINDUCTOR_COMPILE_THREADS": "3", **processes.environment(1)},
            )
        cleanup.callback(self._process.kill)

    def next_line(self) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        if not line:
            raise processes.failure("PyTorch", self._process.wait(), self._log.read_text(errors="replace"))
        return line

    def time(self) -> report.Row:
        """The peer's time is the lesser of eager and compiled."""
        print("go", file=self._process.stdin, flush=True)
        row: report.Row = json.loads(self.next_line())
        self._process.wait()
        return row | {"peer_ms": min(row["eager_ms"], row["compiled_ms"])}


class Peer(PeerProcess):
    """Without `batch`, the model is one of the whole models."""

    def __init__(
        self, model: str, batch: int | None, precision: str, runs: int, folder: Path, cleanup: ExitStack
    ) -> None:
        self._output = folder / f"{model}-{batch}.peer.npy"
        arguments = [model, str(self._output), f"--precision={precision}", f"--runs={runs}"]
        arguments += [f"--batch={batch}"] if batch else []
        super().__init__("torch_peer", arguments, self._output.with_suffix(".log"), cleanup)

    def measure(self, tare_ms: float) -> tuple[report.Row, Array]:
        """Also gives its first output."""
        row = self.time()
        row |= {"speedup": row["peer_ms"] / tare_ms, "peer_activations_mib": row.pop("activations") / MIB}
        return row, np.load(self._output)
