"""Times Tare beside onnxruntime on the CPU, in FP32, with equal threads."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache, onnxruntime_session
from bench.harness.tare import Tare
from bench.models.cases import EXPORTERS, SEEDED, TOLERANCE, Array, Case, relative_error

COLUMNS = {"tare_ms": ".2f", "peer_ms": ".2f", "speedup": ".2f", "relative_error": ".2e"}


def time_onnxruntime(case: Case, model: Path, threads: int, runs: int) -> tuple[float, Array]:
    """The session ends with this call, so its spinning threads do not slow the other side."""
    session, inputs = onnxruntime_session(model, threads), case.inputs()
    warm_ups, times = 5, []
    for _ in range(warm_ups + runs):
        start = time.perf_counter()
        output = session.run([case.output], inputs)[0]
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[warm_ups:]), output


def main() -> int:
    parser = report.common_parser(__doc__, SEEDED, [1])
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo", help="which export both sides get")
    parser.add_argument("--threads", type=int, default=processes.CORES, help="for each side")
    parser.add_argument("--runs", type=int, default=30, help="timed runs of each side")
    args = parser.parse_args()
    cache, tare = Cache(args.cache), Tare(args.tare, args.timeout)
    cases = [Case(model, batch) for model in args.models for batch in args.batches]

    def measure(case: Case) -> report.Row:
        model, inputs = exports[case], cache.inputs(case)
        if isinstance(model, Exception):
            raise model
        with tempfile.TemporaryDirectory() as folder:
            engine = Path(folder) / "model.tare"
            tare.build(case, model, engine, "cpu", "fp32")
            actual = tare.run(case, engine, inputs)
            ours = tare.bench(engine, inputs, "--threads", args.threads, "--runs", args.runs)
        peer_ms, expected = time_onnxruntime(case, model, args.threads, args.runs)
        tare_ms = ours["latency_ms"]["median"]
        row = {"device": ours["device"], "tare_ms": tare_ms, "peer_ms": peer_ms, "speedup": peer_ms / tare_ms}
        return report.judge(row, relative_error(actual, expected), TOLERANCE["fp32"])

    report.say(f"Exporting {len(cases)} models, then timing each with {args.threads} threads")
    exports = dict(processes.in_parallel(lambda case: cache.model(case, args.exporter), cases))
    rows: list[report.Row] = []
    for case in cases:
        report.record(rows, str(case), processes.attempt(measure, case), COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
