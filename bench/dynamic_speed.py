"""Times an engine with a range of shapes against one that is fixed at the range's OPT, from one ONNX file.

Exits with 1 if any takes more than 1.15 times as long."""

import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.harness.tare import Tare
from bench.models.cases import EXPORTERS, TOLERANCE
from bench.models.whole_cases import MODELS

MOST_RATIO = 1.15
KINDS = ("fixed", "dynamic")


def _by_template(steps: list[dict[str, Any]]) -> Counter[str]:
    microseconds: Counter[str] = Counter()
    for step in steps:
        microseconds[step["kernel"].split()[0]] += round(1000 * step["ms"])
    return microseconds


def main() -> int:
    parser = report.common_parser(__doc__, [name for name, model in MODELS.items() if model.ranges])
    parser.add_argument("--target", default="cuda", help="as for `tare build`")
    parser.add_argument("--precision", choices=list(TOLERANCE), default="fp16", help="as for `tare build`")
    parser.add_argument("--exporter", choices=EXPORTERS, default="legacy", help="one of PyTorch's two")
    parser.add_argument("--profile", action="store_true", help="also time each step; --json keeps them all")
    args = parser.parse_args()
    cache, tare = Cache(args.cache), Tare(args.tare, args.timeout)

    def build(trial: tuple[str, str]) -> Path:
        name, kind = trial
        model, engine = MODELS[name], Path(folder) / f"{name}-{kind}.tare"
        exporter = args.exporter if args.exporter in model.exporters else model.exporters[0]
        fixed = [f"--dim={dimension}={size}" for dimension, size in model.opt.items()]
        flags = fixed if kind == "fixed" else model.range_flags()
        tare.build_with(cache.whole_model(name, exporter, True), engine, args.target, args.precision, flags)
        return engine

    def compare(name: str) -> report.Row:
        row: report.Row = {}
        for kind in KINDS:
            engine = engines[name, kind]
            if isinstance(engine, Exception):
                raise engine
            timed = tare.bench(engine, {}, *(["--profile"] if args.profile else []))
            row[f"{kind}_ms"] = timed["latency_ms"]["median"]
            row[f"{kind}_steps"] = len(tare.inspect(engine)["steps"])
            if args.profile:
                row[f"{kind}_profile"] = timed["steps"]
                report.say(f"  {name}, {kind}, in microseconds: {dict(_by_template(timed['steps']))}")
        row["time_ratio"] = row["dynamic_ms"] / row["fixed_ms"]
        if row["time_ratio"] > MOST_RATIO:
            row["failure"] = f"it takes more than {MOST_RATIO} times as long"
        return row

    columns = {"fixed_steps": "d", "dynamic_steps": "d", "fixed_ms": ".3f", "dynamic_ms": ".3f"}
    with tempfile.TemporaryDirectory() as folder:
        engines = dict(processes.in_parallel(build, list(itertools.product(args.models, KINDS))))
        rows = report.measure_each(args.models, compare, columns | {"time_ratio": ".3f"})
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
