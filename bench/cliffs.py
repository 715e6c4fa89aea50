"""Times architectures that Tare was not tuned for, in FP16, and lists the steps far above their floors.

With --layers it times the single layers of zoo_cases.py instead.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import processes, report, workers
from bench.harness.tare import Tare
from bench.models.cases import ERROR_MARGIN, EXPORTERS, TOLERANCE, relative_error
from bench.models.zoo_cases import ARCHITECTURES, LAYERS, ZOO

FLOOR_FACTOR, LEAST_SHARE = 4, 0.03
LAUNCH_MS = 0.00077  # what an empty kernel takes in a graph
COLUMNS = {
    "tare_ms": ".3f",
    "over_floor": ".1f",
    "cliff_share": ".2f",
    "peer_ms": ".3f",
    "speedup": ".2f",
    "relative_error": ".2e",
}
FORMS = [f"{exporter}-{dtype}" for exporter in EXPORTERS for dtype in ("fp32", "fp16")]
# Each takes seconds to import.
MODULES = [
    "bench.peers.torch_peer",
    "onnxscript",
    "timm",
    "torch._inductor.compile_fx",
    "transformers.modeling_utils",
]
Outcomes = dict[str, report.Row | Exception]  # by form


def floor_ms(step: report.Row) -> float:
    return float(max(step["arithmetic_floor_ms"] or 0, step["bandwidth_floor_ms"] or 0, LAUNCH_MS))


def find_cliffs(steps: list[report.Row]) -> list[report.Row]:
    """A layer that a model repeats counts as one step."""
    kinds: dict[tuple[str, int, int], report.Row] = {}
    for step in steps:
        first = {
            "kernel": step["kernel"],
            "node": (step["nodes"] or [""])[-1],
            "count": 0,
            "ms": 0,
            "floor_ms": 0,
        }
        kind = kinds.setdefault((step["kernel"], step["flops"], step["bytes"]), first)
        kind.update(
            count=kind["count"] + 1, ms=kind["ms"] + step["ms"], floor_ms=kind["floor_ms"] + floor_ms(step)
        )
    total = sum(step["ms"] for step in steps)
    return [
        kind | {"share": kind["ms"] / total}
        for kind in kinds.values()
        if kind["ms"] > max(FLOOR_FACTOR * kind["floor_ms"], LEAST_SHARE * total)
    ]


def survey(args: argparse.Namespace, name: str) -> Outcomes:
    """Runs in a worker."""
    from bench.models import zoo
    from bench.peers import torch_peer

    os.dup2(2, 1)  # exporters print
    tare = Tare(args.tare, args.timeout)

    def check(form: str) -> report.Row:
        model, (exporter, dtype) = folder / f"{form}.onnx", form.split("-")
        zoo.export(name, model, exporter, dtype == "fp16")
        tare.build_with(model, model.with_suffix(".tare"), "cuda", "fp16", [])
        theirs = np.load(model.with_suffix(".npz"))
        ours = tare.run_on(model.with_suffix(".tare"), {"x": np.load(model.with_suffix(".npy"))}, ["y"])["y"]
        allowed = max(TOLERANCE["fp16"], ERROR_MARGIN * relative_error(theirs["rounded"], theirs["expected"]))
        return report.judge({}, relative_error(ours, theirs["expected"]), allowed)

    def measure(checked: report.Row, form: str) -> report.Row:
        timed = tare.bench(
            folder / f"{form}.tare", {"x": folder / f"{form}.npy"}, "--runs", args.runs, "--profile"
        )
        if args.profile:
            report.add_profile(args.profile, f"{name} {form}", timed["steps"])
        ms, cliffs = timed["latency_ms"]["median"], find_cliffs(timed["steps"])
        row = {"tare_ms": ms, "over_floor": ms / sum(map(floor_ms, timed["steps"])), "cliffs": cliffs}
        row |= {"peer_ms": min(peer_times), "speedup": min(peer_times) / ms} if peer_times else {}
        return checked | row | {"cliff_share": sum(cliff["share"] for cliff in cliffs)}

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        outcomes: Outcomes = {form: processes.attempt(check, form) for form in args.forms}
        peers = () if args.no_peer else torch_peer.contenders(name, None, "fp16")
        with workers.alone():
            peer_times = [torch_peer.median_ms(peer.run, args.runs) for peer in peers]
            return {
                form: row if isinstance(row, Exception) else processes.attempt(partial(measure, row), form)
                for form, row in outcomes.items()
            }


def main() -> int:
    parser = report.common_parser(__doc__, list(ZOO))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS, help="exporters, and their types")
    parser.set_defaults(models=list(ARCHITECTURES))
    parser.add_argument("--layers", dest="models", action="store_const", const=list(LAYERS), help="see above")
    parser.add_argument("--runs", type=int, default=50, help="timed runs of each side")
    parser.add_argument("--no-peer", action="store_true", help="time only Tare")
    parser.add_argument("--profile", type=Path, help="add the time of each of Tare's kernels to this file")
    args = parser.parse_args()
    rows: list[report.Row] = []
    for name, outcomes in workers.each(partial(survey, args), args.models, MODULES):
        for form in args.forms:
            report.record(
                rows,
                f"{name} {form}",
                outcomes if isinstance(outcomes, Exception) else outcomes[form],
                COLUMNS,
            )
            for cliff in rows[-1].get("cliffs", []):
                times = f"{cliff['count']} x {1000 * cliff['ms'] / cliff['count']:.1f} us"
                over = f"{cliff['ms'] / cliff['floor_ms']:.0f} times its floor"
                report.say(f"    {cliff['share']:4.0%}  {times}, {over}: {cliff['kernel']}  {cliff['node']}")
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
