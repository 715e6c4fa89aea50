"""Measures the builder's own cost: peak memory for large weights, time for many nodes, and leaks."""

import argparse
import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.harness import processes, report
from bench.harness.cache import onnxruntime_session
from bench.models import build_models
from bench.models.cases import TOLERANCE, Array, relative_error

MIB = 1 << 20
LENET = processes.ROOT / "examples/lenet/lenet.onnx"
Measurements = Iterator[tuple[str, Callable[[], report.Row]]]


def build(
    args: argparse.Namespace, model: Path, target: str, precision: str = "model", times: int = 1
) -> report.Row:
    command = [args.bin / "tare-build-cost", model, args.folder / "model.tare", target, precision, times]
    compiling_anew = {**os.environ, "TARE_KERNEL_CACHE": "off"}
    cost: report.Row = json.loads(processes.run(command, args.timeout, compiling_anew))
    return cost


def at_most(row: report.Row, key: str, limit: float) -> report.Row:
    return row if row[key] <= limit else {**row, "failure": f"{key} is above {limit}"}


def memory(args: argparse.Namespace) -> Measurements:
    def measure(net: build_models.Writer, target: str, precision: str) -> report.Row:
        peak = build(args, net.path, target, precision)["peak_bytes"]
        row = {"weights_mib": net.weight_bytes / MIB, "peak_mib": peak / MIB}
        return at_most({**row, "ratio": peak / net.weight_bytes}, "ratio", 2)

    for generate in build_models.BY_WEIGHT_BYTES:
        for dtype in ["float32", "float16"]:
            net = build_models.Writer(args.folder, dtype)
            generate(net, args.weight_bytes)
            for target in args.targets:
                for precision in ["model", "fp16"]:
                    name = f"{generate.__name__} {dtype} {target} {precision}"
                    yield name, functools.partial(measure, net, target, precision)


def huge(args: argparse.Namespace) -> Measurements:
    """Past 2 GiB, an offset no longer fits a signed 32-bit number."""

    def measure(net: build_models.Writer, x: Array) -> report.Row:
        peak = build(args, net.path, "cpu")["peak_bytes"]
        engine, given, result = (args.folder / name for name in ["model.tare", "x.npy", "y.npy"])
        np.save(given, x)
        processes.run([args.bin / "tare", "run", engine, "-i", given, "-o", result], args.timeout)
        expected = onnxruntime_session(net.path, 1).run(["y"], {"x": x})[0]
        row = {"weights_mib": net.weight_bytes / MIB, "peak_mib": peak / MIB}
        return report.judge(row, relative_error(np.load(result), expected), TOLERANCE["fp32"])

    net = build_models.Writer(args.folder)
    yield "qkv_mlp float32 cpu", functools.partial(measure, net, build_models.qkv_mlp(net, 2200 * MIB))


def nodes(args: argparse.Namespace) -> Measurements:
    def measure(generate: build_models.Generator, target: str) -> report.Row:
        seconds = []
        for count in [args.nodes, 10 * args.nodes]:
            net = build_models.Writer(args.folder)
            generate(net, count)
            seconds.append(build(args, net.path, target)["processor_seconds"])
        row = {"small_s": seconds[0], "tenfold_s": seconds[1], "ratio": seconds[1] / seconds[0]}
        return at_most(row, "ratio", 15)

    for generate in build_models.BY_NODES:
        for target in args.targets:
            yield f"{generate.__name__} {target}", functools.partial(measure, generate, target)


def leaks(args: argparse.Namespace) -> Measurements:
    def measure(target: str) -> report.Row:
        growth = build(args, LENET, target, times=args.builds)["second_half_growth_bytes"]
        return at_most({"growth_mib": growth / MIB}, "growth_mib", 1)

    for target in args.targets:
        yield f"{args.builds} builds of LeNet {target}", functools.partial(measure, target)


PARTS = {
    "memory": (memory, {"weights_mib": ".0f", "peak_mib": ".0f", "ratio": ".2f"}),
    "huge": (huge, {"weights_mib": ".0f", "peak_mib": ".0f", "relative_error": ".2e"}),
    "nodes": (nodes, {"small_s": ".2f", "tenfold_s": ".2f", "ratio": ".1f"}),
    "leaks": (leaks, {"growth_mib": ".2f"}),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    parser.add_argument("--targets", nargs="+", default=["cpu", "sm_90"], help="none needs a GPU")
    parser.add_argument("--weight-bytes", type=int, default=10**9, help="of each model in `memory`")
    parser.add_argument("--nodes", type=int, default=1000, help="of the smaller models in `nodes`")
    parser.add_argument("--builds", type=int, default=200, help="in one process, for `leaks`")
    parser.add_argument("--bin", type=Path, default=processes.ROOT / "build/bin", help="the programs' folder")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds allowed for each process")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    args = parser.parse_args()
    results: list[report.Row] = []
    with tempfile.TemporaryDirectory() as folder:
        args.folder = Path(folder)
        for part in args.parts:
            measurements, columns = PARTS[part]
            rows: list[report.Row] = []
            for name, measure in measurements(args):
                report.record(rows, name, processes.attempt(lambda work: work(), measure), columns)
            results += rows
    return report.finish(results, args.json)


if __name__ == "__main__":
    sys.exit(main())
