"""Exports, inputs and onnxruntime's outputs, each made once and shared between threads and commands."""

import fcntl
import hashlib
import importlib.resources
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.harness import processes
from bench.models import shipped_cases
from bench.models.cases import MAGIKA, OPEN_BATCH, Array, Case
from bench.models.whole_cases import REPOSITORIES

HUB_FILES = {
    "resnet18": ("timm/resnet18.a1_in1k", "model.safetensors"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
}
EXPORT_TIMEOUT = 1800
DEFINITIONS = ("cases.py", "speed_modules.py", "export.py")
WHOLE_DEFINITIONS = (
    *DEFINITIONS,
    "light_models.py",
    "survey_modules.py",
    "vision_modules.py",
    "whole_cases.py",
    "whole_export.py",
    "whole_modules.py",
)


def onnxruntime_session(model: Path, threads: int, optimizes: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _threads(case: Case) -> int:
    return 1 if case.batch <= 1 else min(4, processes.CORES)


def _once(path: Path, make: Callable[[], object], definitions: Sequence[str] = DEFINITIONS) -> Path:
    """Calls `make` unless today's model definitions have already produced `path`."""
    sources = ((processes.ROOT / "bench/models" / name).read_bytes() for name in definitions)
    version = hashlib.sha256(b"".join(sources)).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.stamp").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != version or not path.exists():
            stamp.truncate(0)
            make()
            stamp.write(version)
    return path


@dataclass(frozen=True)
class Cache:
    folder: Path
    pretrained: Path | None = None  # holds the hub's files as REPOSITORY/FILE; without it they are downloaded

    def model(self, case: Case, exporter: str, dtype: str = "fp32") -> Path:
        if case.model == "minilm":
            return self._hub_file(*HUB_FILES[case.model])
        if case.model == MAGIKA:
            return Path(str(importlib.resources.files("magika") / "models/standard_v3_3/model.onnx"))
        path = self.folder / str(case) / f"{exporter}-{dtype}.onnx"

        def export() -> None:
            command: list[object] = [sys.executable, "-m", "bench.models.export", case.model, path]
            command += ["--batch", case.batch, "--exporter", exporter, "--dtype", dtype]
            if case.model in HUB_FILES:
                command += ["--weights", self._hub_file(*HUB_FILES[case.model])]
            processes.run(command, EXPORT_TIMEOUT, processes.environment(_threads(case)))

        return _once(path, export)

    def samples(self, model: str, examples: int) -> Path:
        """To calibrate on. They are not the inputs that are timed and checked."""
        path = self.folder / f"{model}-{examples}-samples.npz"
        inputs: dict[str, Any] = Case(model, examples).inputs(seed=5)
        return _once(path, lambda: np.savez(path, **inputs))

    def quantized_model(self, model: str, form: str) -> Path:
        """Its batch is open."""
        if model == "minilm":
            return self._hub_file(HUB_FILES[model][0], "onnx/model_quantized.onnx")
        source, sample = self.model(Case(model, OPEN_BATCH), "dynamo"), self.samples(model, 2)
        path = source.with_name(f"{form}.onnx")
        command: list[object] = [sys.executable, "-m", "bench.models.quantize", source, path, form, sample]
        environment, definitions = processes.environment(1), (*DEFINITIONS, "quantize.py")
        return _once(path, lambda: processes.run(command, EXPORT_TIMEOUT, environment), definitions)

    def pretrained_model(self, name: str) -> Path:
        """One of real_samples.MODELS."""
        if name == "minilm":
            return self._hub_file(*HUB_FILES[name])
        path = self.folder / "pretrained" / f"{name}.onnx"
        command: list[object] = [sys.executable, "-m", "bench.models.real_samples", name, path]
        return _once(path, lambda: processes.run(command, EXPORT_TIMEOUT), ["real_samples.py"])

    def whole_model(self, name: str, exporter: str, seeded: bool) -> Path:
        """`seeded` gives a pretrained model seeded weights instead."""
        repository = None if seeded else REPOSITORIES.get(name)
        path = self.folder / "whole" / f"{name}-{exporter}{'-pretrained' if repository else ''}.onnx"

        def export() -> None:
            command: list[object] = [sys.executable, "-m", "bench.models.whole_export", name, exporter, path]
            if repository:
                files = [self._hub_file(repository, file) for file in ("config.json", "model.safetensors")]
                command += ["--weights", files[0].parent]
            processes.run(command, EXPORT_TIMEOUT, processes.environment(min(2, processes.CORES)))

        return _once(path, export, WHOLE_DEFINITIONS)

    def shipped_model(self, name: str) -> Path:
        if hub_file := shipped_cases.MODELS[name].hub_file:
            return self._hub_file(*hub_file)
        path = self.folder / "shipped" / f"{name}.onnx"
        command: list[object] = [sys.executable, "-m", "bench.models.shipped_export", name, path]
        environment = processes.environment(min(2, processes.CORES))
        definitions = (*WHOLE_DEFINITIONS, "shipped_export.py")
        return _once(path, lambda: processes.run(command, EXPORT_TIMEOUT, environment), definitions)

    def decoder(self, name: str) -> Path:
        """After `.half()`. Beside it are inputs for one token, and PyTorch's logits for them in FP32."""
        path = self.folder / "decoders" / name / "model.onnx"
        command: list[object] = [
            sys.executable,
            "-m",
            "bench.models.decoders",
            name,
            path,
            "--half",
            "--sample",
        ]
        environment = processes.environment(min(4, processes.CORES))
        return _once(
            path,
            lambda: processes.run(command, EXPORT_TIMEOUT, environment),
            ["decoders.py", "decoder_cases.py"],
        )

    def zoo_model(self, name: str, exporter: str) -> Path:
        """Beside it, the .npy file is its input, and the .npz file has PyTorch's outputs."""
        path = self.folder / "zoo" / f"{name}-{exporter}-fp32.onnx"
        command: list[object] = [sys.executable, "-m", "bench.models.zoo", name, path, "--exporter", exporter]
        return _once(
            path,
            lambda: processes.run(command, EXPORT_TIMEOUT, processes.environment(1)),
            ["zoo.py", "zoo_cases.py"],
        )

    def inputs(self, case: Case, dtype: str = "fp32") -> dict[str, Path]:
        def save(name: str, array: Array) -> Path:
            path = self.folder / str(case) / f"{name}.{array.dtype}.npy"
            return _once(path, lambda: np.save(path, array))

        return {name: save(name, array) for name, array in case.inputs(dtype).items()}

    def expected(self, case: Case, exporter: str) -> Array:
        """onnxruntime's FP32 output. Both exporters write one module, so the first to ask serves both."""
        path = self.folder / str(case) / "expected.npy"
        model = self.model(case, exporter)

        def compute() -> None:
            with processes.SLOTS:
                np.save(path, onnxruntime_session(model, _threads(case)).run([case.output], case.inputs())[0])

        expected: Array = np.load(_once(path, compute))
        return expected

    def _hub_file(self, repository: str, name: str) -> Path:
        path = (self.pretrained or self.folder / "pretrained") / repository / name
        if self.pretrained:
            return path.parent.resolve(strict=True) / path.name
        from huggingface_hub import hf_hub_download

        return _once(path, lambda: hf_hub_download(repository, name, local_dir=path.parents[name.count("/")]))
