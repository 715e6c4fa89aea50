"""Drives the `tare` command."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import processes
from bench.models.cases import Array, Case


def _input_flags(inputs: dict[str, Path]) -> list[str]:
    return [word for name, path in inputs.items() for word in ("--input", f"{name}={path}")]


def _shape_flags(case: Case) -> list[str]:
    return [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in case.inputs().items()]


@dataclass(frozen=True)
class Tare:
    program: Path
    timeout: float

    def build(self, case: Case, model: Path, engine: Path, target: str, precision: str) -> None:
        self.build_with(model, engine, target, precision, _shape_flags(case))

    def tune(self, case: Case, model: Path, engine: Path, precision: str, timing_cache: Path) -> str:
        """Compiles every kernel anew, and returns the log."""
        command = [self.program, "build", model, "-o", engine, "--target", "cuda", "--precision", precision]
        command += ["--tune", "--timing-cache", timing_cache, "--verbose", *_shape_flags(case)]
        env = {**os.environ, "TARE_KERNEL_CACHE": "off"}
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=self.timeout, env=env
        )
        if done.returncode != 0:
            raise processes.failure(self.program.name, done.returncode, done.stderr)
        return done.stderr

    def build_with(self, model: Path, engine: Path, target: str, precision: str, flags: list[str]) -> None:
        """`precision` is a key of TOLERANCE, where "fp32" is exact. `target` may be "portable"."""
        flags = [*flags, "--portable" if target == "portable" else f"--target={target}"]
        flags += {"fp32": ["--precision=fp32"], "tf32": ["--precision=fp32", "--tf32"]}.get(
            precision, [f"--precision={precision}"]
        )
        self._call("build", model, "-o", engine, *flags)

    def inspect(self, engine: Path) -> dict[str, Any]:
        info: dict[str, Any] = json.loads(self._call("inspect", engine, "--json"))
        return info

    @staticmethod
    def save_inputs(engine: Path, inputs: dict[str, Array]) -> dict[str, Path]:
        """Beside the engine."""
        paths = {name: engine.with_suffix(f".in{index}.npy") for index, name in enumerate(inputs)}
        for name, array in inputs.items():
            np.save(paths[name], array)
        return paths

    def run_on(self, engine: Path, inputs: dict[str, Array], outputs: list[str]) -> dict[str, Array]:
        """Keeps its files beside the engine."""
        paths = {name: engine.with_suffix(f".out{index}.npy") for index, name in enumerate(outputs)}
        flags = [f"--output={name}={path}" for name, path in paths.items()]
        self._call("run", engine, *_input_flags(self.save_inputs(engine, inputs)), *flags)
        return {name: np.load(paths[name]) for name in outputs}

    def run(self, case: Case, engine: Path, inputs: dict[str, Path]) -> Array:
        path = engine.with_suffix(".npy")
        self._call("run", engine, *_input_flags(inputs), "--output", f"{case.output}={path}")
        output: Array = np.load(path)
        return output

    def bench(self, engine: Path, inputs: dict[str, Path], *flags: object) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(
            self._call("bench", engine, "--json", *_input_flags(inputs), *flags)
        )
        return report

    def _call(self, *words: object) -> str:
        return processes.run([self.program, *words], self.timeout)
