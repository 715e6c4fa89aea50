"""Times Tare beside onnxruntime on the CPU, with equal threads: FP32 models, or quantised ones."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache, onnxruntime_session
from bench.harness.tare import Tare
from bench.models.cases import (
    ERROR_MARGIN,
    EXPORTERS,
    INCEPTION,
    MAGIKA,
    SEEDED,
    TOLERANCE,
    Array,
    Case,
    relative_error,
)

COLUMNS = {"tare_ms": ".2f", "peer_ms": ".2f", "speedup": ".2f", "relative_error": ".2e"}


# A model, and its form. MiniLM's is the file that Xenova publishes.
QUANTIZED = {"minilm": "dynamic", "resnet50": "qdq-ort", "mobilenetv2": "qdq-ort", "bert": "dynamic"}


def time_onnxruntime(
    model: Path, inputs: dict[str, Array], name: str, threads: int, runs: int
) -> tuple[float, Array]:
    """The session ends with this call, so its spinning threads do not slow the other side."""
    session = onnxruntime_session(model, threads)
    warm_ups, times = 5, []
    for _ in range(warm_ups + runs):
        start = time.perf_counter()
        output = session.run([name], inputs)[0]
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[warm_ups:]), output


def main() -> int:
    parser = report.common_parser(__doc__, [*SEEDED, INCEPTION, MAGIKA], [1])
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo", help="which export both sides get")
    parser.add_argument("--threads", type=int, default=processes.CORES, help="for each side")
    parser.add_argument("--runs", type=int, default=30, help="timed runs of each side")
    parser.add_argument("--quantized", action="store_true", help=f"time {', '.join(QUANTIZED)} in 8 bits")
    args = parser.parse_args()
    cache, tare = Cache(args.cache), Tare(args.tare, args.timeout)
    cases = [
        Case(model, batch)
        for model in (QUANTIZED if args.quantized else args.models)
        for batch in args.batches
    ]

    def export(case: Case) -> Path:
        return (
            cache.quantized_model(case.model, QUANTIZED[case.model])
            if args.quantized
            else cache.model(case, args.exporter)
        )

    def measure(case: Case) -> report.Row:
        model, inputs = exports[case], cache.inputs(case)
        if isinstance(model, Exception):
            raise model
        with tempfile.TemporaryDirectory() as folder:
            engine = Path(folder) / "model.tare"
            tare.build(case, model, engine, "cpu", "fp32")
            actual = tare.run(case, engine, inputs)
            ours = tare.bench(engine, inputs, "--threads", args.threads, "--runs", args.runs)
        peer_ms, expected = time_onnxruntime(model, case.inputs(), case.output, args.threads, args.runs)
        tare_ms = ours["latency_ms"]["median"]
        row = {"device": ours["device"], "tare_ms": tare_ms, "peer_ms": peer_ms, "speedup": peer_ms / tare_ms}
        if args.quantized:
            exact = cache.expected(case, args.exporter)
            # Its fused kernels saturate on a processor without VNNI.
            theirs = onnxruntime_session(model, 1, optimizes=False).run([case.output], case.inputs())[0]
            return report.judge(
                row, relative_error(actual, exact), ERROR_MARGIN * relative_error(theirs, exact)
            )
        return report.judge(row, relative_error(actual, expected), TOLERANCE["fp32"])

    report.say(f"Exporting {len(cases)} models, then timing each with {args.threads} threads")
    exports = dict(processes.in_parallel(export, cases))
    rows = report.measure_each(cases, measure, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
