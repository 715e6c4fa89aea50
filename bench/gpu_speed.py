"""Times Tare beside PyTorch on the GPU: the same module, weights and input types, and one CUDA graph each.

Everything is prepared in parallel. Then the cases are timed one at a time, on an otherwise idle GPU.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.harness.tare import Tare
from bench.models.cases import EXPORTERS, MATMUL, MATMUL_SIZE, SEEDED, TOLERANCE, Case, relative_error
from bench.peers.peer import MIB, Peer

COLUMNS = {
    "tare_ms": ".3f",
    "peer_ms": ".3f",
    "speedup": ".2f",
    "tare_activations_mib": ".1f",
    "peer_activations_mib": ".1f",
    "relative_error": ".2e",
}
TUNING_COLUMNS = {"tuning_s": ".1f", "untuned_over_tuned": ".3f"}
TURING_COLUMNS = {"turing_ms": ".3f", "turing_over_portable": ".2f"}
PORTABLE_COLUMNS = {"portable_ms": ".3f", "portable_over_own": ".2f"}


def _parser() -> argparse.ArgumentParser:
    parser = report.common_parser(__doc__, SEEDED, [1, 32])
    parser.add_argument("--matmul", action="store_true", help=f"add a {MATMUL_SIZE}-cubed product")
    parser.add_argument("--precision", choices=["fp16", "tf32", "fp32"], default="fp16", help="of both sides")
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo", help="one of PyTorch's two")
    parser.add_argument("--runs", type=int, default=250, help="timed replays of each side")
    parser.add_argument("--no-peer", action="store_true", help="time only Tare; check it against onnxruntime")
    parser.add_argument("--profile", type=Path, help="add the time of each of Tare's kernels to this file")
    parser.add_argument("--portable", action="store_true", help="also time portable engines, untuned")
    parser.add_argument(
        "--turing", action="store_true", help="also time sm_75's FP16 kernels on this GPU; implies --portable"
    )
    parser.add_argument("--tune", action="store_true", help="time tuned engines, and compare the untuned")
    parser.add_argument("--timing-caches", type=Path, help="with --tune, keep each case's cache and log here")
    return parser


class Benchmark:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self._args, self._folder = args, folder
        self._cache, self._tare = Cache(args.cache), Tare(args.tare, args.timeout)
        self._dtype = "fp16" if args.precision == "fp16" else "fp32"

    def _model(self, case: Case) -> Path:
        return self._cache.model(case, self._args.exporter, self._dtype)

    def _engine(self, case: Case, target: str) -> Path:
        return self._folder / f"{case}-{target}.tare"

    def preparations(self, case: Case, peer: Peer | None) -> dict[str, Callable[[], object]]:
        def build(target: str) -> None:
            self._tare.build(
                case, self._model(case), self._engine(case, target), target, self._args.precision
            )
            self._tare.run(case, self._engine(case, target), self._cache.inputs(case, self._dtype))

        tasks: dict[str, Callable[[], object]] = {"engine": partial(build, "cuda")}
        if self._args.portable:
            tasks["portable engine"] = partial(build, "portable")
        if self._args.turing:
            program, engine = self._args.tare.with_name("tare-build-tier"), self._engine(case, "turing")
            tasks["Turing engine"] = lambda: processes.run(
                [program, 75, self._model(case), engine], self._args.timeout
            )
        if peer:
            tasks["peer"] = peer.next_line
        if not peer or self._dtype == "fp32":
            tasks["reference"] = partial(self._cache.expected, case, "legacy")
        return tasks

    def _time(self, case: Case, target: str, label: str) -> report.Row:
        flags = ["--runs", self._args.runs, *(["--profile"] if self._args.profile else [])]
        timed = self._tare.bench(self._engine(case, target), self._cache.inputs(case, self._dtype), *flags)
        if self._args.profile:
            report.add_profile(self._args.profile, f"{case} {self._args.precision} {label}", timed["steps"])
        return timed

    def _tune(self, case: Case) -> float:
        """Replaces the case's engine. Nothing is cached, so the seconds are those of a first build."""
        kept: Path = self._args.timing_caches or self._folder
        kept.mkdir(parents=True, exist_ok=True)
        timing_cache = kept / f"{case}-{self._args.precision}.json"
        timing_cache.unlink(missing_ok=True)
        start = time.monotonic()
        engine = self._engine(case, "cuda")
        log = self._tare.tune(case, self._model(case), engine, self._dtype, timing_cache)
        timing_cache.with_suffix(".log").write_text(log)
        return time.monotonic() - start

    def measure(self, case: Case, peer: Peer | None) -> report.Row:
        ours = self._time(case, "cuda", "untuned")
        row: report.Row = {"device": ours["device"], "untuned_ms": ours["latency_ms"]["median"]}
        if self._args.tune:
            row["tuning_s"] = self._tune(case)
            ours = self._time(case, "cuda", "tuned")
            row["untuned_over_tuned"] = row["untuned_ms"] / ours["latency_ms"]["median"]
        row["tare_ms"] = ours["latency_ms"]["median"]
        row["tare_activations_mib"] = ours["memory"]["activations"] / MIB
        if self._args.portable:
            row["portable_ms"] = self._time(case, "portable", "portable")["latency_ms"]["median"]
            row["portable_over_own"] = row["portable_ms"] / row["untuned_ms"]
        if self._args.turing:
            row["turing_ms"] = self._time(case, "turing", "turing")["latency_ms"]["median"]
            row["turing_over_portable"] = row["turing_ms"] / row["portable_ms"]
        if peer:
            theirs, expected = peer.measure(row["tare_ms"])
            row |= theirs
        # In TF32 the peer's own error would take up the tolerance.
        if not peer or self._dtype == "fp32":
            expected = self._cache.expected(case, "legacy")
        inputs = self._cache.inputs(case, self._dtype)
        targets = ["cuda", *["portable"] * self._args.portable, *["turing"] * self._args.turing]
        engines = [self._engine(case, target) for target in targets]
        error = max(relative_error(self._tare.run(case, engine, inputs), expected) for engine in engines)
        return report.judge(row, error, TOLERANCE[self._args.precision])


def main() -> int:
    args = _parser().parse_args()
    args.portable |= args.turing
    cases = [Case(model, batch) for model in args.models for batch in args.batches]
    cases += [Case(MATMUL, MATMUL_SIZE)] * args.matmul
    columns = COLUMNS | (TUNING_COLUMNS if args.tune else {}) | (PORTABLE_COLUMNS if args.portable else {})
    columns |= TURING_COLUMNS if args.turing else {}
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        benchmark = Benchmark(args, folder)
        peers = {
            case: Peer(case.model, case.batch, args.precision, args.runs, folder, cleanup)
            for case in ([] if args.no_peer else cases)
        }
        tasks = [
            (case, *task) for case in cases for task in benchmark.preparations(case, peers.get(case)).items()
        ]
        failures: dict[Case, Exception] = {}
        for (case, name, _), outcome in processes.in_parallel(lambda task: task[2](), tasks):
            if isinstance(outcome, Exception):
                failures[case] = outcome
            report.say(f"{case}: {name} {'failed' if isinstance(outcome, Exception) else 'ready'}")
        rows: list[report.Row] = []
        for case in cases:
            row = (
                failures[case]
                if case in failures
                else processes.attempt(lambda one: benchmark.measure(one, peers.get(one)), case)
            )
            report.record(rows, str(case), row, columns)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
