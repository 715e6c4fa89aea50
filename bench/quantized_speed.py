"""Times quantised engines on the GPU, beside Tare's FP16 engine and PyTorch in FP16.

"int8" and "fp8" are calibrated by Tare. The other forms are files that onnxruntime's quantiser writes.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache, onnxruntime_session
from bench.harness.tare import Tare
from bench.models.cases import ERROR_MARGIN, OPEN_BATCH, SEEDED, TOLERANCE, Array, Case, relative_error
from bench.models.quantize import FORMS
from bench.peers.peer import MIB, Peer

CALIBRATED = ["int8", "fp8"]
EXAMPLES = 8
MAX_ERROR = {"int8": 0.08, "fp8": 0.15}  # the defaults of --max-error
CHECKED_ROWS = 2  # onnxruntime takes long over a whole batch
COLUMNS = {
    "tare_ms": ".3f",
    "over_fp16": ".2f",
    "speedup": ".2f",
    "weights_mib": ".1f",
    "activations_mib": ".1f",
    "relative_error": ".2e",
}


def _parser() -> argparse.ArgumentParser:
    parser = report.common_parser(__doc__, SEEDED, [1, 32])
    forms = [*CALIBRATED, *FORMS]
    parser.add_argument("--forms", nargs="+", choices=forms, default=forms, help="FP16 is always timed")
    parser.add_argument("--runs", type=int, default=200, help="timed replays of each")
    parser.add_argument("--no-peer", action="store_true", help="time only Tare")
    parser.add_argument("--profile", type=Path, help="add the time of each of Tare's kernels to this file")
    return parser


class Benchmark:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self._args, self._folder = args, folder
        self._cache, self._tare = Cache(args.cache), Tare(args.tare, args.timeout)
        self._errors: dict[tuple[Case, str], tuple[float, float]] = {}

    def _engine(self, case: Case, form: str) -> Path:
        return self._folder / f"{case}-{form}.tare"

    def _inputs(self, case: Case, form: str) -> dict[str, Path]:
        return self._cache.inputs(case, "fp32" if form in FORMS else "fp16")

    @staticmethod
    def _reference(case: Case, model: Path, rows: int) -> Array:
        inputs = {name: array[:rows] for name, array in case.inputs().items()}
        with processes.SLOTS:
            output: Array = onnxruntime_session(model, 1, optimizes=False).run([case.output], inputs)[0]
        return output

    def prepare(self, model: str, form: str) -> None:
        """Builds each batch's engine, and finds its error and the most that is allowed."""
        exports = Case(model, OPEN_BATCH)
        flags = []
        if form in FORMS:
            source = self._cache.quantized_model(model, form)
        else:
            source = self._cache.model(exports, "dynamo", "fp16")
        if form in CALIBRATED:
            flags = [f"--calibration-cache={self._folder / model}.{form}"]
        for number, batch in enumerate(self._args.batches):
            case = Case(model, batch)
            engine = self._engine(case, form)
            calibrates = form in CALIBRATED and number == 0
            own = [f"--calibrate={self._cache.samples(model, EXAMPLES)}", "--threads=2"] * calibrates
            precision = form if form in CALIBRATED else "fp16"
            self._tare.build_with(source, engine, "cuda", precision, [f"--dim=batch={batch}", *flags, *own])
            expected = self._reference(case, self._cache.model(exports, "dynamo"), CHECKED_ROWS)
            allowed = ERROR_MARGIN * MAX_ERROR[form] if form in CALIBRATED else TOLERANCE["fp16"]
            if form in FORMS:
                # Dynamic ranges depend on the whole batch.
                theirs = self._reference(case, source, batch if form == "dynamic" else CHECKED_ROWS)
                allowed = ERROR_MARGIN * relative_error(theirs[:CHECKED_ROWS], expected)
            actual = self._tare.run(case, engine, self._inputs(case, form))
            self._errors[case, form] = relative_error(actual[:CHECKED_ROWS], expected), allowed

    def measure(self, case: Case, form: str) -> report.Row:
        flags = ["--runs", self._args.runs, *(["--profile"] if self._args.profile else [])]
        timed = self._tare.bench(self._engine(case, form), self._inputs(case, form), *flags)
        if self._args.profile:
            report.add_profile(self._args.profile, f"{case} {form}", timed["steps"])
        row = {"device": timed["device"], "tare_ms": timed["latency_ms"]["median"]}
        row |= {f"{part}_mib": timed["memory"][part] / MIB for part in ("weights", "activations")}
        return report.judge(row, *self._errors[case, form])


def main() -> int:
    args = _parser().parse_args()
    cases = [Case(model, batch) for model in args.models for batch in args.batches]
    forms = ["fp16", *args.forms]
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        benchmark = Benchmark(args, folder)
        peers = {
            case: Peer(case.model, case.batch, "fp16", args.runs, folder, cleanup)
            for case in ([] if args.no_peer else cases)
        }
        tasks: dict[tuple[str, str], Callable[[], object]] = {
            (model, form): partial(benchmark.prepare, model, form) for model in args.models for form in forms
        }
        tasks |= {(str(case), "peer"): peer.next_line for case, peer in peers.items()}
        outcomes = dict(processes.in_parallel(lambda task: tasks[task](), list(tasks)))
        rows: list[report.Row] = []
        for case in cases:
            times = {"peer": peers[case].measure(1)[0]["peer_ms"]} if peers else {}
            for form in forms:
                row = outcomes[case.model, form]
                if not isinstance(row, Exception):
                    row = processes.attempt(partial(benchmark.measure, case), form)
                if isinstance(row, dict):
                    times[form] = row["tare_ms"]
                    row |= {"over_fp16": times[form] / times["fp16"]} if "fp16" in times else {}
                    row |= {"speedup": times["peer"] / times[form]} if peers else {}
                    report.record(rows, f"{case} {form}", row, COLUMNS)
                elif isinstance(row, Exception):
                    report.record(rows, f"{case} {form}", row, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
