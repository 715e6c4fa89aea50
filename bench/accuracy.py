"""Compares Tare's outputs with onnxruntime's on whole models. Exits with 1 on any miss."""

import itertools
import sys
import tempfile
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.harness.tare import Tare
from bench.models.cases import EXPORTERS, PRETRAINED, SEEDED, TOLERANCE, Case, relative_error


def main() -> int:
    parser = report.common_parser(__doc__, SEEDED + PRETRAINED, [1, 32])
    parser.add_argument("--target", default="auto", help="as for `tare build`, or portable")
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS, help="PyTorch's two")
    parser.add_argument(
        "--precisions",
        nargs="+",
        choices=list(TOLERANCE),
        default=list(TOLERANCE),
        help="fp32 is exact",
    )
    parser.add_argument(
        "--pretrained",
        type=Path,
        help="download nothing: this folder has timm/resnet18.a1_in1k/model.safetensors "
        "and Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
    )
    args = parser.parse_args()
    cache, tare = Cache(args.cache, args.pretrained), Tare(args.tare, args.timeout)

    def check(trial: tuple[Case, str, str]) -> report.Row:
        case, exporter, precision = trial
        with tempfile.TemporaryDirectory() as folder:
            engine = Path(folder) / "model.tare"
            tare.build(case, cache.model(case, exporter), engine, args.target, precision)
            actual = tare.run(case, engine, cache.inputs(case))
        return report.judge({}, relative_error(actual, cache.expected(case, exporter)), TOLERANCE[precision])

    trials = [
        (Case(model, batch), exporter, precision)
        for model, batch, precision in itertools.product(args.models, args.batches, args.precisions)
        for exporter in (["published"] if model == "minilm" else args.exporters)
    ]
    rows: list[report.Row] = []
    for trial, outcome in processes.in_parallel(check, trials):
        report.record(rows, " ".join(map(str, trial)), outcome, {"relative_error": ".2e"})
    return report.finish(sorted(rows, key=lambda row: row["case"]), args.json)


if __name__ == "__main__":
    sys.exit(main())
