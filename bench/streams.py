"""Times several streams of one model at batch 1 in FP16, beside another build of Tare."""

import re
import sys
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.models.cases import SEEDED, Case

COLUMNS = {"tare_per_s": ".0f", "peer_per_s": ".0f", "speedup": ".2f"}


def main() -> int:
    parser = report.common_parser(__doc__, SEEDED)
    parser.set_defaults(models=["resnet50"])
    parser.add_argument("peer", type=Path, help="the other build's tare-trtexec")
    parser.add_argument("--streams", type=int, default=4, help="that run at once")
    args = parser.parse_args()
    cache = Cache(args.cache)

    def throughput(program: Path, model: Path) -> float:
        command: list[object] = [program, f"--onnx={model}", "--fp16"]
        command += [f"--infStreams={args.streams}", "--noDataTransfers", "--duration=2"]
        return float(re.findall(r"Throughput: (\S+) qps", processes.run(command, args.timeout))[0])

    def measure(name: str) -> report.Row:
        model = cache.model(Case(name, 1), "dynamo", "fp16")
        ours, theirs = throughput(args.tare.with_name("tare-trtexec"), model), throughput(args.peer, model)
        return {"tare_per_s": ours, "peer_per_s": theirs, "speedup": ours / theirs}

    rows = report.measure_each(args.models, measure, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
