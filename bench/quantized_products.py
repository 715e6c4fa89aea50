"""Times lone quantised products on the GPU: a square one beside cuBLAS, and few rows by 4-bit weights."""

import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from bench.harness import processes, report
from bench.harness.tare import Tare
from bench.models.cases import MATMUL_SIZE, Array, relative_error
from bench.peers.torch_peer import Contender, median_ms

RUNS = 200
DEPTH, COLUMNS, ROWS = 4096, 14336, (1, 4, 8, 16)
# Each run multiplies by this many matrices in turn, so that none is left in the cache: 4 of 29 MiB in 4 bits.
MATRICES = 4
TABLE = {"tare_us": ".1f", "peer_us": ".1f", "speedup": ".2f", "relative_error": ".2e"}


def _save(
    path: Path, nodes: list[onnx.NodeProto], inputs: dict[str, Array], weights: dict[str, Array]
) -> Path:
    def described(name: str, array: Array) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), ["rows", array.shape[1]]
        )

    outputs = [
        helper.make_tensor_value_info(n.output[0], onnx.TensorProto.FLOAT16, None)
        for n in nodes
        if n.op_type == "MatMul"
    ]
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(
        nodes, path.stem, [described(*item) for item in inputs.items()], outputs, constants
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def square(tare: Tare, folder: Path, kind: str) -> report.Row:
    """The peer of both types is FP8 with accurate sums, which is cuBLAS's best rate."""
    random = np.random.default_rng(0)
    floats = [random.standard_normal((MATMUL_SIZE, MATMUL_SIZE), np.float32) for _ in range(2)]
    a, b = (
        (32 * x).clip(-127, 127).astype(np.int8 if kind == "int8" else ml_dtypes.float8_e4m3fn)
        for x in floats
    )
    nodes = [helper.make_node("DequantizeLinear", [name, "scale"], [name.upper()]) for name in "ab"]
    nodes.append(helper.make_node("MatMul", ["A", "B"], ["y"]))
    model = _save(folder / f"{kind}.onnx", nodes, {"a": a}, {"b": b, "scale": np.array(1 / 32, np.float16)})
    engine, inputs = model.with_suffix(".tare"), {"a": a if kind == "int8" else a.astype(np.float32)}
    tare.build_with(model, engine, "cuda", "fp16", [f"--dim=rows={MATMUL_SIZE}"])
    ours = tare.bench(engine, tare.save_inputs(engine, inputs), "--runs", RUNS)["latency_ms"]["median"]

    left, right = (torch.from_numpy(32 * x).cuda().to(torch.float8_e4m3fn) for x in floats)
    scale = torch.tensor(1 / 32, device="cuda")
    peer = Contender(lambda: torch._scaled_mm(left, right.T, scale, scale, out_dtype=torch.float16))
    theirs = median_ms(peer.run, RUNS)
    expected = a[:64].astype(np.float32) @ b.astype(np.float32) / 1024
    error = relative_error(tare.run_on(engine, inputs, ["y"])["y"][:64], expected)
    return report.judge(
        {"tare_us": 1000 * ours, "peer_us": 1000 * theirs, "speedup": theirs / ours}, error, 1e-3
    )


def few_rows(tare: Tare, folder: Path) -> dict[str, report.Row]:
    """The peer is Tare in FP16."""
    random = np.random.default_rng(0)
    matrix = (random.standard_normal((DEPTH, COLUMNS), np.float32) / 64).astype(np.float16)
    weights = {f"w{k}": np.roll(matrix, k, 1) for k in range(MATRICES)}
    nodes = [helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"y{k}"]) for k in range(MATRICES)]
    x = random.standard_normal((max(ROWS), DEPTH)).astype(np.float16)
    model = _save(folder / "rows.onnx", nodes, {f"x{k}": x for k in range(MATRICES)}, weights)

    def build(variant: tuple[int, str]) -> Path:
        rows, kind = variant
        engine = folder / f"{kind}-{rows}.tare"
        tare.build_with(
            model, engine, "cuda", "fp16", [f"--dim=rows={rows}", *["--weights=int4"] * (kind == "int4")]
        )
        return engine

    engines = dict(processes.in_parallel(build, [(rows, kind) for rows in ROWS for kind in ("fp16", "int4")]))
    results = {}
    for rows in ROWS:
        inputs, times = {f"x{k}": x[:rows] for k in range(MATRICES)}, []
        for kind in ("fp16", "int4"):
            engine = engines[rows, kind]
            if isinstance(engine, Exception):
                raise engine
            timed = tare.bench(engine, tare.save_inputs(engine, inputs), "--runs", RUNS)
            times.append(1000 * timed["latency_ms"]["median"] / MATRICES)
        expected = x[:rows].astype(np.float32) @ matrix.astype(np.float32)
        error = relative_error(tare.run_on(folder / f"int4-{rows}.tare", inputs, ["y0"])["y0"], expected)
        row = {"tare_us": times[1], "peer_us": times[0], "speedup": times[0] / times[1]}
        # Sixteen steps over a normal distribution lose about a tenth.
        results[f"{rows}x{DEPTH}x{COLUMNS} int4"] = report.judge(row, error, 0.12)
    return results


def main() -> int:
    args = report.common_parser(__doc__, ["int8", "fp8", "int4"]).parse_args()
    tare = Tare(args.tare, args.timeout)
    rows: list[report.Row] = []
    with tempfile.TemporaryDirectory() as name:
        for kind in args.models:
            results = (
                few_rows(tare, Path(name))
                if kind == "int4"
                else {f"{MATMUL_SIZE} cubed {kind}": square(tare, Path(name), kind)}
            )
            for case, row in results.items():
                report.record(rows, case, row, TABLE)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
