"""Calibrates pretrained models on real pictures or sentences, and judges them on others, beside onnxruntime's
static quantisation of the same model on the same samples."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from bench.harness import report
from bench.harness.cache import Cache, onnxruntime_session
from bench.harness.processes import CORES
from bench.harness.tare import Tare
from bench.models import real_samples
from bench.models.cases import Array, relative_error
from bench.models.quantize import PRODUCTS, Samples

COLUMNS = {
    "onnxruntime_defaults": ".3f",
    "onnxruntime_best": ".3f",
    "relative_error": ".3f",
    "narrow_layers": "s",
}
FIRST_WITH_AXES = 13  # the opset that quantises by channel
# Its defaults, and what its documentation recommends for accuracy.
PEER_OPTIONS: list[dict[str, object]] = [
    {},
    {"per_channel": True, "activation_type": quantization.QuantType.QUInt8, "op_types_to_quantize": PRODUCTS},
]


def _outputs(model: Path, inputs: dict[str, Array], optimizes: bool = True) -> Array:
    session = onnxruntime_session(model, CORES, optimizes)
    return np.concatenate([session.run(None, example)[0] for example in real_samples.examples(inputs)])


def _error(actual: Array, expected: Array, inputs: dict[str, Array]) -> float:
    """Of a sentence, only the tokens count."""
    counts = inputs.get("attention_mask", np.ones(len(actual))) > 0
    return relative_error(actual[counts], expected[counts])


def measure(
    name: str, model: Path, tare: Tare, target: str, precisions: list[str], folder: Path
) -> dict[str, report.Row]:
    samples, others = real_samples.split(name)
    expected = _outputs(model, others)
    theirs, source = [], onnx.load(model)
    if source.opset_import[0].version < FIRST_WITH_AXES:
        source = onnx.version_converter.convert_version(source, FIRST_WITH_AXES)
    onnx.save(source, folder / "float.onnx")
    for options in PEER_OPTIONS:
        quantization.quantize_static(
            folder / "float.onnx", folder / "peer.onnx", Samples(real_samples.examples(samples)), **options
        )
        # Its fused kernels saturate on a processor without VNNI.
        theirs.append(_error(_outputs(folder / "peer.onnx", others, optimizes=False), expected, others))
    np.savez(folder / "samples.npz", allow_pickle=False, **samples)
    ranges = []
    for key, array in others.items():
        one, whole = ("x".join(map(str, shape)) for shape in (array[:1].shape, array.shape))
        ranges.append(f"--shape={key}={one}:{whole}:{whole}")
    rows = {}
    for precision in precisions:
        engine = folder / f"{name}.tare"
        tare.build_with(model, engine, target, precision, [*ranges, f"--calibrate={folder / 'samples.npz'}"])
        info = tare.inspect(engine)
        output = info["outputs"][0]["name"]
        products = [step["types"] for step in info["steps"] if step["types"].count(" x ") == 1]
        row: report.Row = {"onnxruntime_defaults": theirs[0], "onnxruntime_best": min(theirs)}
        row["narrow_layers"] = (
            f"{sum('8' in types.partition(' x ')[0] for types in products)} of {len(products)}"
        )
        rows[f"{name} {precision}"] = report.judge(
            row, _error(tare.run_on(engine, others, [output])[output], expected, others), min(theirs)
        )
    return rows


def main() -> int:
    parser = report.common_parser(__doc__, real_samples.MODELS)
    parser.add_argument("--target", default="auto", help="as for tare build")
    parser.add_argument("--precisions", nargs="+", choices=["int8", "fp8"], default=["int8"])
    parser.set_defaults(timeout=1800)
    args = parser.parse_args()
    rows: list[report.Row] = []
    with tempfile.TemporaryDirectory() as folder:
        for name in args.models:
            model, tare = Cache(args.cache).pretrained_model(name), Tare(args.tare, args.timeout)
            for case, row in measure(name, model, tare, args.target, args.precisions, Path(folder)).items():
                report.record(rows, case, row, COLUMNS)
    return report.finish(rows, args.json)


if __name__ == "__main__":
    sys.exit(main())
