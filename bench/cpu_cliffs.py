"""Times the survey's architectures on the CPU beside onnxruntime, in FP32, and checks them against it."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.cpu_speed import COLUMNS, time_onnxruntime
from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.harness.tare import Tare
from bench.models.cases import EXPORTERS, TOLERANCE, relative_error
from bench.models.zoo_cases import ARCHITECTURES


def main() -> int:
    parser = report.common_parser(__doc__, list(ARCHITECTURES))
    parser.add_argument("--exporter", choices=EXPORTERS, default="legacy", help="which export both sides get")
    parser.add_argument("--threads", type=int, default=processes.CORES, help="for each side")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each side")
    parser.add_argument("--profile", type=Path, help="append the time of each step to this file")
    args = parser.parse_args()
    cache, tare = Cache(args.cache), Tare(args.tare, args.timeout)

    def measure(name: str) -> report.Row:
        model = exports[name]
        if isinstance(model, Exception):
            raise model
        sample = model.with_suffix(".npy")
        inputs = {"x": np.load(sample)}
        with tempfile.TemporaryDirectory() as folder:
            engine = Path(folder) / "model.tare"
            tare.build_with(model, engine, "cpu", "fp32", [])
            actual = tare.run_on(engine, inputs, ["y"])["y"]
            flags = ["--threads", args.threads, "--runs", args.runs, *(["--profile"] if args.profile else [])]
            ours = tare.bench(engine, {"x": sample}, *flags)
        if args.profile:
            report.add_profile(args.profile, name, ours["steps"])
        peer_ms, expected = time_onnxruntime(model, inputs, "y", args.threads, args.runs)
        tare_ms = ours["latency_ms"]["median"]
        row = {"tare_ms": tare_ms, "peer_ms": peer_ms, "speedup": peer_ms / tare_ms}
        return report.judge(row, relative_error(actual, expected), TOLERANCE["fp32"])

    report.say(f"Exporting {len(args.models)} models, then timing each with {args.threads} threads")
    exports = dict(processes.in_parallel(lambda name: cache.zoo_model(name, args.exporter), args.models))
    rows = report.measure_each(args.models, measure, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
