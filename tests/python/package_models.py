"""Models for the tests of the Python package, and a way to load them on a target."""

import onnx
import onnx.parser

import tare


def model(signature, body):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return onnx.parser.parse_model(f"{header} net {signature} {{ {body} }}")


def copier(kind="float", shape="N, 3"):
    axes = f"[{shape}]" if shape else ""
    return model(f"({kind}{axes} x) => ({kind}{axes} y)", "y = Identity(x)")


DOUBLER = model("(float[N, 3] x) => (float[N, 3] y)", "y = Add(x, x)")
PAIR = model(
    "(float[N, 3] left, float[N, 3] right) => (float[N, 3] sum, float[N, 3] difference)",
    "sum = Add(left, right) difference = Sub(left, right)",
)
CHOOSER = model("(float[N, 3] x, bool[N] keep) => (float[?, 3] rows)", "rows = Compress<axis = 0>(x, keep)")
PASSER = model("(float[N, 3] x) => (float[N, 3] x, float[N, 3] y)", "y = Neg(x)")
WITH_EMPTY = model(
    "(float[4, 3] x, float[0, 3] none) => (float[4, 3] y, float[0, 3] z)",
    "y = Concat<axis = 0>(x, none) z = Neg(none)",
)
ROWS = {"N": (1, 4, 8)}


def load(net, target="cpu", dims=ROWS, **options):
    """`target` is a name, or the fixture."""
    if not isinstance(target, str):
        target.skip_unless_runnable()
        target = target.name
    return tare.load(tare.build(net, target=target, dims=dims), **options)
