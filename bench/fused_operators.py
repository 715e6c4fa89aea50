"""Times transformers in onnxruntime's fused nodes beside the same ones in plain nodes, both in FP16.
Exits with 1 if their results differ."""

import sys
import tempfile
from pathlib import Path

import onnx

from bench.harness import processes, report
from bench.harness.tare import Tare
from bench.models import fused_pairs
from bench.models.cases import TOLERANCE, relative_error

MODELS = {"encoder": fused_pairs.encoder, "prompt": fused_pairs.decoder, "step": fused_pairs.decoder_step}
COLUMNS = {"fused_ms": ".3f", "plain_ms": ".3f", "fused_over_plain": ".2f", "relative_error": ".2e"}


def main() -> int:
    parser = report.common_parser(__doc__, list(MODELS), [1, 32])
    parser.add_argument("--target", default="auto", help="as for `tare build`")
    parser.add_argument("--profile", type=Path, help="append each step's time to this file")
    args = parser.parse_args()
    tare = Tare(args.tare, args.timeout)
    cases = {f"{name}-b{batch}": (MODELS[name], batch) for name in args.models for batch in args.batches}

    def prepare(case: str) -> report.Row:
        outputs = []
        for side in ("fused", "plain"):
            (make, batch), engine = cases[case], folder / f"{case}-{side}.tare"
            model, inputs = make(side == "fused", batch)
            onnx.save(model, engine.with_suffix(".onnx"))
            tare.build_with(engine.with_suffix(".onnx"), engine, args.target, "fp16", [])
            outputs.append(tare.run_on(engine, inputs, ["y0"])["y0"])
            files[engine] = tare.save_inputs(engine, inputs)
        return report.judge({}, relative_error(*outputs), TOLERANCE["fp16"])

    rows: list[report.Row] = []
    files: dict[Path, dict[str, Path]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for case, row in dict(processes.in_parallel(prepare, list(cases))).items():
            if not isinstance(row, Exception):
                for side in ("fused", "plain"):
                    engine = folder / f"{case}-{side}.tare"
                    timed = tare.bench(engine, files[engine], *(["--profile"] if args.profile else []))
                    row[f"{side}_ms"] = timed["latency_ms"]["median"]
                    if args.profile:
                        report.add_profile(args.profile, engine.stem, timed["steps"])
                row["fused_over_plain"] = row["fused_ms"] / row["plain_ms"]
            report.record(rows, case, row, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
