"""Times one token of a decoder whose cache is a state, in FP16 and with 4-bit weights, beside PyTorch."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import processes, report
from bench.harness.cache import Cache
from bench.harness.tare import Tare
from bench.models.cases import TOLERANCE, Array, relative_error
from bench.models.decoder_cases import KEYS, SHAPES
from bench.peers.peer import MIB, PeerProcess

FORMS = {"fp16": [], "int4": ["--weights=int4"]}
FLAGS = ["--state=past_key_values.*=present.*", "--dim=batch=1", "--dim=tokens=1"]
FLAGS += [f"--dim=past=0:{KEYS}:{2 * KEYS - 1}", f"--dim=total=1:{KEYS + 1}:{2 * KEYS}"]
COLUMNS = {
    "tare_ms": ".3f",
    "peer_ms": ".3f",
    "speedup": ".2f",
    "fp16_over_this": ".2f",
    "of_bandwidth": ".2f",
    "weights_mib": ".1f",
    "steps": "d",
    "relative_error": ".2e",
}


def main() -> int:
    parser = report.common_parser(__doc__, list(SHAPES))
    parser.add_argument("--runs", type=int, default=200, help="timed replays of each")
    parser.add_argument("--no-peer", action="store_true", help="time only Tare")
    parser.add_argument("--profile", type=Path, help="add the time of each of Tare's kernels to this file")
    args = parser.parse_args()
    cache, tare = Cache(args.cache), Tare(args.tare, args.timeout)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))

        def build(model: str, form: str) -> None:
            tare.build_with(
                cache.decoder(model), folder / f"{model}-{form}.tare", "cuda", "fp16", FLAGS + FORMS[form]
            )

        def expect(model: str, form: str) -> Array:
            """Seeded weights lose much by rounding to 4 bits, so those are compared with a CPU engine's."""
            sample, engine = cache.decoder(model).parent, folder / f"{model}-{form}-cpu.tare"
            if form == "fp16":
                logits: Array = np.load(sample / "logits.npy")
                return logits
            tare.build_with(cache.decoder(model), engine, "cpu", "fp32", FLAGS + FORMS[form])
            return tare.run_on(engine, dict(np.load(sample / "inputs.npz")), ["logits"])["logits"]

        def measure(model: str, form: str) -> report.Row:
            engine, sample = folder / f"{model}-{form}.tare", cache.decoder(model).parent
            logits = tare.run_on(engine, dict(np.load(sample / "inputs.npz")), ["logits"])["logits"]
            timed = tare.bench(
                engine,
                {},
                f"--input={sample}/inputs.npz",
                "--runs",
                args.runs,
                *["--profile"] * bool(args.profile),
            )
            if args.profile:
                report.add_profile(args.profile, f"{model} {form}", timed["steps"])
            memory = timed["memory"]
            row = {"tare_ms": timed["latency_ms"]["median"], "weights_mib": memory["weights"] / MIB}
            row |= {
                "steps": len(tare.inspect(engine)["steps"]),
                "bytes": memory["weights"] + memory["state"] // 2,
            }
            return report.judge(
                row,
                relative_error(logits, np.asarray(outcomes[model, f"{form} expected"], np.float32)),
                TOLERANCE["fp16"],
            )

        peers = {
            model: PeerProcess(
                "decoder_peer",
                [model, f"--keys={KEYS}", f"--runs={args.runs}"],
                folder / f"{model}.log",
                cleanup,
            )
            for model in ([] if args.no_peer else args.models)
        }
        tasks: dict[tuple[str, str], Callable[[], object]] = {
            (model, form): partial(build, model, form) for model in args.models for form in FORMS
        }
        tasks |= {
            (model, f"{form} expected"): partial(expect, model, form)
            for model in args.models
            for form in FORMS
        }
        tasks |= {(model, "peer"): peer.next_line for model, peer in peers.items()}
        outcomes = dict(processes.in_parallel(lambda task: tasks[task](), list(tasks)))
        rows: list[report.Row] = []
        for model in args.models:
            peer = peers[model].time() if peers else None
            for form in FORMS:
                row = outcomes[model, form]
                if not isinstance(row, Exception):
                    row = processes.attempt(partial(measure, model), form)
                if isinstance(row, dict) and form != "fp16" and "tare_ms" in rows[-1]:
                    row["fp16_over_this"] = rows[-1]["tare_ms"] / row["tare_ms"]
                if isinstance(row, dict) and peer and form == "fp16":
                    row |= peer | {"speedup": peer["peer_ms"] / row["tare_ms"]}
                    row["of_bandwidth"] = 1000 * row["bytes"] / row["tare_ms"] / peer["bandwidth"]
                if isinstance(row, dict | Exception):
                    report.record(rows, f"{model} {form}", row, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
