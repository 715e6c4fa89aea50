"""Random models whose sizes are empty, come from data, or agree only in some runs.

A model grows by one motif at a time. onnxruntime judges each: it stays if most of the runs survive it.
"""

import contextlib

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as state

from shape_motifs import MOTIFS

BOUND, RUNS = 24, 6
ERRORS = (state.Fail, state.InvalidArgument, state.InvalidGraph, state.RuntimeException, state.NotImplemented)


class RandomModel:
    """`runs` are inputs that onnxruntime takes, and `expected` its outputs for each. `dropped` are others."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.count = [], [], 0
        self.dims, self.declared = {}, [helper.make_tensor_value_info("n", TensorProto.INT64, [3])]
        for name in "abc":
            least = self.pick(0, 0, 1, 1, 2)
            most = least + self.pick(2, 5, 8)
            self.dims[name] = (least, self.number(least, most), most)
        shapes = {
            name: [self.pick("a", "a", "b", "c", 1, 2, 3) for _ in range(self.pick(1, 2, 3, 3))]
            for name in "xy"
        }
        self.dims = {
            name: size for name, size in self.dims.items() if any(name in shape for shape in shapes.values())
        }
        self.declared += [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()
        ]
        self.runs = []
        for run in range(RUNS):
            shared = self.number(1, 3)
            sizes = {
                name: size[run]
                if run < 3
                else self.pick(min(max(shared, size[0]), size[2]), self.number(size[0], size[2]))
                for name, size in self.dims.items()
            }
            inputs = {
                name: self.normal(*(sizes.get(size, size) for size in shape))
                for name, shape in shapes.items()
            }
            self.runs.append(inputs | {"n": self.random.integers(0, 5, 3)})
        self.shapes = {name: [run[name].shape for run in self.runs] for name in shapes}
        self.motifs, self.expected, self.dropped = [], None, []
        wanted = self.number(2, 7)
        for _ in range(40):
            if len(self.motifs) < wanted:
                self._try(self.pick(*MOTIFS))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def number(self, least, most):
        return int(self.random.integers(least, most + 1))

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def tensor(self):
        names = list(self.shapes)
        return self.pick(names[-1], names[-1], self.pick(*names))

    def rank(self, x):
        return len(self.shapes[x][0])

    def axis(self, x):
        return self.number(0, self.rank(x) - 1)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, op_type, *operands, results=1, **attributes):
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                array = np.asarray(operand)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                self.constants.append(numpy_helper.from_array(array, operand := self.name()))
            inputs.append(operand)
        outputs = [self.name() for _ in range(results)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return outputs[0] if results == 1 else outputs

    def graph(self, types, body):
        """`body` takes names for inputs of these types, and gives the outputs' names."""
        outer, self.nodes = self.nodes, []
        inputs = [onnx.ValueInfoProto(name=self.name(), type=kind) for kind in types]
        outputs = [
            onnx.ValueInfoProto(name=self.op("Identity", name))
            for name in body(*(one.name for one in inputs))
        ]
        nodes, self.nodes = self.nodes, outer
        return helper.make_graph(nodes, self.name(), inputs, outputs)

    def size(self, x, axis):
        return self.op("Shape", x, start=axis, end=axis + 1)

    def data(self):
        """A small count from an input's values, or from counting, as a list of one."""
        if self.pick(True, True, False):
            return self.op("Gather", "n", [self.number(0, 2)])
        return self.op("Min", self.size(self.op("NonZero", self.op("Greater", self.tensor(), 0.5)), 1), [4])

    def some_size(self):
        x = self.tensor()
        return self.pick(self.data, self.data, lambda: self.size(x, self.axis(x)))()

    def scalar(self, value):
        return self.op("Reshape", value, np.zeros(0, np.int64))

    def along(self, x, axis, value, others):
        """A list for each axis of x, with `value` at one."""
        parts = [value if each == axis else others(each) for each in range(self.rank(x))]
        return self.op("Concat", *parts, axis=0)

    def proto(self, outputs=None):
        declared = [onnx.ValueInfoProto(name=name) for name in outputs or self.expected[0]]
        graph = helper.make_graph(self.nodes, "random", self.declared, declared, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)

    def _results(self, outputs):
        """None for a run that fails."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_reuse = False  # which trusts shapes that it has inferred
        quiet = onnxruntime.RunOptions()
        quiet.log_severity_level = 4
        results = [None] * len(self.runs)
        with contextlib.suppress(*ERRORS):
            session = onnxruntime.InferenceSession(self.proto(outputs).SerializeToString(), options)
            for number, inputs in enumerate(self.runs):
                with contextlib.suppress(*ERRORS):
                    results[number] = dict(zip(outputs, session.run(outputs, inputs, quiet), strict=True))
        return results

    def _try(self, chosen):
        marks = len(self.nodes), len(self.constants)
        self.valid = [True] * len(self.runs)
        y = chosen(self, self.tensor())
        read = {name for node in self.nodes for name in node.input}
        outputs = [y, *(name for name in list(self.shapes)[2:] if name not in read)] if y else []
        results = self._results(outputs) if y else []
        kept = [
            number
            for number, result in enumerate(results)
            if result
            and self.valid[number]
            and max(result[y].shape, default=0) <= BOUND
            and result[y].size < 4000
            and not (np.abs(result[y]) > 100).any()
            and not np.isnan(result[y]).any()
        ]
        if len(kept) < max(3, len(self.runs) - 2) or {results[k][y].ndim for k in kept} not in (
            {1},
            {2},
            {3},
            {4},
        ):
            del self.nodes[marks[0] :], self.constants[marks[1] :]
            return
        self.dropped += [inputs for k, inputs in enumerate(self.runs) if k not in kept]
        self.runs, self.expected = [self.runs[k] for k in kept], [results[k] for k in kept]
        self.shapes = {name: [shapes[k] for k in kept] for name, shapes in self.shapes.items()}
        self.shapes[y] = [result[y].shape for result in self.expected]
        self.motifs.append(chosen.__name__)

    def require(self, holds, *tensors):
        """Drops the runs that ONNX forbids or leaves undefined, and onnxruntime lets pass."""
        shapes = zip(*(self.shapes[x] for x in tensors), strict=True)
        self.valid = [was and holds(*each) for was, each in zip(self.valid, shapes, strict=True)]
