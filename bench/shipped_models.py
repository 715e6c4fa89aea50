"""Builds one engine for each model whose sizes are empty or come from data, and compares it with onnxruntime
over several runs. Exits with 1 on any miss."""

import sys
import tempfile
from pathlib import Path

import onnx

from bench.harness import processes, report
from bench.harness.cache import Cache, onnxruntime_session
from bench.harness.tare import Tare
from bench.models.shipped_cases import MODELS, Tensors

COLUMNS = {"steps": "d", "arena_mib": ".0f", "runs": "d", "relative_error": ".2e"}
TIME_COLUMNS = {"tare_ms": ".2f"}


def main() -> int:
    parser = report.common_parser(__doc__, list(MODELS))
    parser.add_argument("--target", default="auto", help="as for `tare build`, or portable")
    parser.add_argument("--pretrained", type=Path, help="download nothing: this folder has REPOSITORY/FILE")
    parser.add_argument("--time", action="store_true", help="also time the last run of each")
    args = parser.parse_args()
    cache, tare = Cache(args.cache, args.pretrained), Tare(args.tare, args.timeout)

    def check(name: str) -> report.Row:
        model, path, engine = MODELS[name], cache.shipped_model(name), folder / f"{name}.tare"
        if model.edit:
            edited, path = onnx.load(path), engine.with_suffix(".onnx")
            model.edit(edited)
            onnx.save(edited, path)
        tare.build_with(path, engine, args.target, "fp32", model.flags)
        info = tare.inspect(engine)
        row: report.Row = {"steps": len(info["steps"])}
        row["arena_mib"] = info["memory"]["activations"] / 2**20
        session = onnxruntime_session(path, min(4, processes.CORES))
        names = [output.name for output in session.get_outputs()]

        def reference(inputs: Tensors) -> Tensors:
            return dict(zip(names, session.run(names, inputs), strict=True))

        errors = []
        for inputs in model.runs(reference):
            errors.append(model.error(tare.run_on(engine, inputs, names), reference(inputs)))
            last_inputs[name] = inputs
        return report.judge(row | {"runs": len(errors)}, max(errors), model.tolerance)

    rows: list[report.Row] = []
    last_inputs: dict[str, Tensors] = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # They are timed once all are built, on an idle machine.
        for name, row in dict(processes.in_parallel(check, args.models)).items():
            if args.time and not isinstance(row, Exception):
                engine = folder / f"{name}.tare"
                timed = tare.bench(engine, tare.save_inputs(engine, last_inputs[name]), "--runs", 10)
                row["tare_ms"] = timed["latency_ms"]["median"]
            report.record(rows, name, row, COLUMNS | (TIME_COLUMNS if args.time else {}))
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
