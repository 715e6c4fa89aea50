"""Short ways to write a test's model."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness import tare

LAST = np.iinfo(np.int64).max
RANDOM = np.random.default_rng(0)


class Model:
    """Every node's results are outputs, unless `keep` is false. Nodes default to `domain`."""

    def __init__(self, opset=20, domain=""):
        self.opset, self.domain, self.random = opset, domain, np.random.default_rng(0)
        self.inputs, self.declared, self.constants, self.nodes, self.outputs = {}, [], [], [], []

    def normal(self, *shape, dtype=np.float32):
        return self.random.standard_normal(shape).astype(dtype)

    def input(self, array, dims=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.declared.append(helper.make_tensor_value_info(name, kind, dims or array.shape))
        return name

    def operand(self, value):
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op_type, *operands, results=1, keep=True, **attributes):
        label = f"{op_type}{len(self.nodes)}"
        names = [f"{label}_{index}" for index in range(results)]
        attributes.setdefault("domain", self.domain or None)
        self.nodes.append(helper.make_node(op_type, list(map(self.operand, operands)), names, **attributes))
        self.outputs += [onnx.ValueInfoProto(name=name) for name in names if keep]
        return names[0]

    def proto(self):
        graph = helper.make_graph(self.nodes, "test", self.declared, self.outputs, self.constants)
        opsets = [helper.make_opsetid(*pair) for pair in {self.domain: 1, "": self.opset}.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self, target):
        target.check(self.proto(), self.inputs)


def floats(*values):
    return np.array(values, np.float32)


def parse(text, opset=20):
    """A graph in ONNX's text form."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def refusal(model, folder, *flags):
    """The error of a build that must fail. `model` is a Model or a ModelProto."""
    onnx.save(model.proto() if isinstance(model, Model) else model, folder / "refused.onnx")
    return tare(
        "build", folder / "refused.onnx", "-o", folder / "no.tare", "--target=cpu", *flags, status=1
    ).stderr
