"""Drives a process of `bench.peers.torch_peer`."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.harness import processes, report
from bench.models.cases import Array

MIB = 1 << 20


class Peer:
    """It starts compiling at once. Without `batch`, the model is one of the whole models."""

    def __init__(
        self, model: str, batch: int | None, precision: str, runs: int, folder: Path, cleanup: ExitStack
    ) -> None:
        self._output, self._log = folder / f"{model}-{batch}.peer.npy", folder / f"{model}-{batch}.peer.log"
        command = [sys.executable, "-m", "bench.peers.torch_peer", model, str(self._output)]
        command += [f"--precision={precision}", f"--runs={runs}", *([f"--batch={batch}"] if batch else [])]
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

    def measure(self, tare_ms: float) -> tuple[report.Row, Array]:
        """The peer's time is the lesser of eager and compiled. Also gives its first output."""
        print("go", file=self._process.stdin, flush=True)
        row = json.loads(self.next_line())
        self._process.wait()
        row["peer_ms"] = min(row["eager_ms"], row["compiled_ms"])
        row |= {"speedup": row["peer_ms"] / tare_ms, "peer_activations_mib": row.pop("activations") / MIB}
        return row, np.load(self._output)
