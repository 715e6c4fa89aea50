"""Builds one engine for each whole model, and compares it with onnxruntime at several shapes.

Exits with 1 on any miss."""

import argparse
import functools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.harness import processes, report
from bench.harness.cache import Cache, onnxruntime_session
from bench.harness.tare import Tare
from bench.models.cases import EXPORTERS, TOLERANCE, Array, relative_error
from bench.models.whole_cases import MODELS
from bench.peers.tf32_peer import write_rounded

LEAST_DEPENDENCE = 0.03  # three times the FP16 tolerance
TF32_MARGIN = 1.5  # over onnxruntime's own error with rounded operands
Outputs = dict[str, Array]


@functools.lru_cache(maxsize=1)  # a model's precisions are checked in a row
def _expected(model_name: str, path: Path) -> tuple[list[Outputs], float]:
    """onnxruntime's outputs at each size, and the least that another input changes one of them."""
    model = MODELS[model_name]
    with processes.SLOTS:
        session = onnxruntime_session(path, min(4, processes.CORES))
        names = [output.name for output in session.get_outputs()]
        inputs = [model.draw(sizes) for sizes in model.all_sizes()] + [model.draw(model.opt, seed=1)]
        *outputs, other = (dict(zip(names, session.run(names, feed), strict=True)) for feed in inputs)
    dependence = min(relative_error(other[name], outputs[0][name]) for name in names)
    if not dependence >= LEAST_DEPENDENCE:
        raise RuntimeError(f"another input changes an output by only {dependence:.1e}, so a fault could hide")
    return outputs, dependence


def _error(actual: Array, expected: Array) -> float:
    if expected.dtype.kind == "f":
        return relative_error(actual, expected)
    return 0.0 if np.array_equal(actual, expected) else float("inf")


def _tolerance(model_name: str, path: Path, precision: str) -> float:
    """Some models are so sensitive that rounding to TF32 alone takes them past the usual limit."""
    if precision != "tf32":
        return TOLERANCE[precision]
    model = MODELS[model_name]
    errors: list[float] = []
    expected = _expected(model_name, path)[0]
    with tempfile.TemporaryDirectory() as folder, processes.SLOTS:
        write_rounded(path, Path(folder) / "model.onnx")
        session = onnxruntime_session(Path(folder) / "model.onnx", min(4, processes.CORES), optimizes=False)
        for sizes, wanted in zip(model.all_sizes(), expected, strict=True):
            names = [name for name in wanted if name not in model.ranked and wanted[name].dtype.kind == "f"]
            errors += map(
                relative_error, session.run(names, model.draw(sizes)), (wanted[name] for name in names)
            )
    if not np.isfinite(errors).all():
        raise RuntimeError("onnxruntime's outputs are not finite once its operands are rounded")
    return max(TOLERANCE[precision], TF32_MARGIN * max(errors))


def _parser() -> argparse.ArgumentParser:
    parser = report.common_parser(__doc__, list(MODELS))
    parser.add_argument("--target", default="auto", help="as for `tare build`, or portable")
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS, help="PyTorch's two")
    parser.add_argument("--precisions", nargs="+", choices=list(TOLERANCE), default=list(TOLERANCE))
    parser.add_argument(
        "--build-only", action="store_true", help="run nothing, as for a GPU that is not here"
    )
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument(
        "--pretrained",
        type=Path,
        help="download nothing: this folder has facebook/detr-resnet-50 and openai/whisper-tiny, "
        "each with config.json and model.safetensors",
    )
    weights.add_argument(
        "--seeded", action="store_true", help="download nothing: give those two seeded weights"
    )
    return parser


def main() -> int:
    args = _parser().parse_args()
    cache, tare = Cache(args.cache, args.pretrained), Tare(args.tare, args.timeout)
    trials = [
        (name, exporter)
        for name in args.models
        for exporter in MODELS[name].exporters
        if exporter in args.exporters or exporter not in EXPORTERS
    ]

    def check(name: str, path: Path, precision: str) -> report.Row:
        model = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            engine, start = Path(folder) / "model.tare", time.monotonic()
            tare.build_with(path, engine, args.target, precision, model.range_flags())
            row: report.Row = {
                "build_s": time.monotonic() - start,
                "steps": len(tare.inspect(engine)["steps"]),
            }
            if args.build_only:
                return row
            expected, row["dependence"] = _expected(name, path)
            errors = []
            for sizes, wanted in zip(model.all_sizes(), expected, strict=True):
                names = [output for output in wanted if precision == "fp32" or output not in model.ranked]
                actual = tare.run_on(engine, model.draw(sizes), names)
                errors += [_error(actual[output], wanted[output]) for output in names]
        limit = _tolerance(name, path, precision)
        return report.judge(row | {"shapes": len(expected), "limit": limit}, max(errors), limit)

    # Exports share the cores, but builds take turns, since they are timed.
    paths = dict(processes.in_parallel(lambda trial: cache.whole_model(*trial, args.seeded), trials))
    columns = {
        "build_s": ".1f",
        "steps": "d",
        "shapes": "d",
        "dependence": ".2f",
        "limit": ".1e",
        "relative_error": ".2e",
    }
    rows: list[report.Row] = []
    for name, exporter in trials:
        path = paths[name, exporter]
        for precision in args.precisions:
            outcome = (
                path
                if isinstance(path, Exception)
                else processes.attempt(lambda trial: check(*trial), (name, path, precision))
            )
            report.record(rows, f"{name} {exporter} {precision}", outcome, columns)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
