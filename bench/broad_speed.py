"""Times other architectures beside PyTorch on the GPU, in FP16 and at fixed shapes, to find cliffs.

Tare keeps the exports' FP32 inputs and outputs, while the peer's are FP16.
`bench.whole_models` checks the answers.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.harness.tare import Tare
from bench.models.whole_cases import MODELS, SPEED_SIZES
from bench.peers.peer import Peer

COLUMNS = {"tare_ms": ".3f", "eager_ms": ".3f", "compiled_ms": ".3f", "has_graph": "d", "speedup": ".2f"}


def main() -> int:
    parser = report.common_parser(__doc__, list(SPEED_SIZES))
    parser.add_argument("--runs", type=int, default=100, help="timed runs of each side")
    parser.add_argument("--no-peer", action="store_true", help="time only Tare")
    parser.add_argument("--profile", type=Path, help="add the time of each of Tare's kernels to this file")
    args = parser.parse_args()
    cache, tare = Cache(args.cache), Tare(args.tare, args.timeout)

    def build(name: str) -> None:
        flags = [f"--dim={dimension}={size}" for dimension, size in SPEED_SIZES[name].items()]
        tare.build_with(
            cache.whole_model(name, "legacy", True), folder / f"{name}.tare", "cuda", "fp16", flags
        )

    def measure(name: str) -> report.Row:
        if name in failures:
            raise failures[name]
        inputs = tare.save_inputs(folder / f"{name}.tare", MODELS[name].draw(SPEED_SIZES[name]))
        ours = tare.bench(
            folder / f"{name}.tare", inputs, "--runs", args.runs, *(["--profile"] * bool(args.profile))
        )
        if args.profile:
            report.add_profile(args.profile, name, ours["steps"])
        row = {"device": ours["device"], "tare_ms": ours["latency_ms"]["median"]}
        return row | peers[name].measure(row["tare_ms"])[0] if name in peers else row

    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        compared = [] if args.no_peer else args.models
        peers = {name: Peer(name, None, "fp16", args.runs, folder, cleanup) for name in compared}
        tasks: list[tuple[str, Callable[[], object]]] = [(name, partial(build, name)) for name in args.models]
        tasks += [(name, peer.next_line) for name, peer in peers.items()]
        outcomes = processes.in_parallel(lambda task: task[1](), tasks)
        failures = {task[0]: outcome for task, outcome in outcomes if isinstance(outcome, Exception)}
        rows = report.measure_each(args.models, measure, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
