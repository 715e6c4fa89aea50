"""Small decoders, whose caches are inputs and outputs in each of the ways that exporters write them."""

import numpy as np
from onnx import helper

from operator_model import Model

STATES = {"past.*": "present.*"}
WORDS, HEADS, KEY_HEADS, DEPTH = 4096, 4, 2, 32
WIDTH = HEADS * DEPTH
ROOM = 80  # the most keys


def ints(*values):
    return np.array(values, np.int64)


class Decoder(Model):
    """`form` is "concat", "cast" (a concat in FP16), "attention" (ONNX's operator), "grouped" (onnxruntime's)
    or "scatter" (a cache of fixed size)."""

    def __init__(self, form, layers=2):
        super().__init__(opset=24, domain="com.microsoft" if form == "grouped" else "")
        self.form = form
        self.declare("tokens", np.int64, ["batch", "tokens"])
        if form == "grouped":
            self.declare("last", np.int32, ["batch"])
            self.declare("total", np.int32, [])
        if form == "scatter":
            self.declare("start", np.int64, ["batch"])
        table = self.normal(WORDS, WIDTH)
        x = self.op("Gather", table, "tokens")
        for layer in range(layers):
            x = self.op("Add", x, self.dense(self.attend(self.norm(x), layer), WIDTH, WIDTH))
            rows = self.norm(x)
            gate = self.dense(rows, WIDTH, 2 * WIDTH)
            gated = self.op(
                "Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), self.dense(rows, WIDTH, 2 * WIDTH)
            )
            x = self.op("Add", x, self.dense(gated, 2 * WIDTH, WIDTH))
        self.give("logits", self.op("MatMul", self.norm(x), table.T.copy()))

    def op(self, *node, **attributes):
        return self.add(*node, keep=False, **{"domain": None} | attributes)

    def declare(self, name, dtype, dims):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.declared.append(helper.make_tensor_value_info(name, kind, dims))
        return name

    def give(self, name, value):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_empty_tensor_value_info(name))

    def dense(self, x, inputs, outputs):
        return self.op("MatMul", x, self.normal(inputs, outputs) / np.float32(inputs**0.5))

    def norm(self, x):
        return self.op("RMSNormalization", x, 1 + self.normal(WIDTH) / 4)

    def by_head(self, x):
        return self.op("Transpose", self.op("Reshape", x, ints(0, 0, -1, DEPTH)), perm=[0, 2, 1, 3])

    def attend(self, x, layer):
        q, k, v = (self.dense(x, WIDTH, heads * DEPTH) for heads in (HEADS, KEY_HEADS, KEY_HEADS))
        shape = ["batch", KEY_HEADS, ROOM if self.form == "scatter" else "past", DEPTH]
        past = [self.declare(f"past.{layer}.{part}", np.float32, shape) for part in "kv"]
        heads = {"kv_num_heads": KEY_HEADS, "results": 3}
        if self.form == "grouped":
            y = self.op(
                "GroupQueryAttention",
                q,
                k,
                v,
                *past,
                "last",
                "total",
                num_heads=HEADS,
                domain=self.domain,
                **heads,
            )
        elif self.form == "attention":
            y = self.op("Attention", q, k, v, "", *past, is_causal=1, q_num_heads=HEADS, **heads)
        else:
            keys, values = (
                self.update(old, self.by_head(new)) for old, new in zip(past, (k, v), strict=True)
            )
            self.give(f"present.{layer}.k", keys)
            self.give(f"present.{layer}.v", values)
            return self.attend_in_steps(self.by_head(q), keys, values, past[0])
        self.give(f"present.{layer}.k", y[:-1] + "1")
        self.give(f"present.{layer}.v", y[:-1] + "2")
        return y

    def update(self, old, new):
        if self.form == "scatter":
            return self.op("TensorScatter", old, new, "start")
        if self.form == "concat":
            return self.op("Concat", old, new, axis=2)
        halves = (self.op("Cast", x, to=10) for x in (old, new))
        return self.op("Cast", self.op("Concat", *halves, axis=2), to=1)

    def repeated(self, x):
        wide = self.op("Expand", self.op("Unsqueeze", x, ints(2)), ints(1, 1, HEADS // KEY_HEADS, 1, 1))
        return self.op("Reshape", wide, ints(0, HEADS, -1, DEPTH))

    def count(self, x, axis):
        return self.op("Gather", self.op("Shape", x), np.int64(axis))

    def attend_in_steps(self, q, keys, values, past):
        scaled = self.op(
            "Mul", self.op("Transpose", self.repeated(keys), perm=[0, 1, 3, 2]), np.float32(DEPTH**-0.5)
        )
        places, queries = (self.op("Range", np.int64(0), self.count(x, 2), np.int64(1)) for x in (keys, q))
        start = (
            self.op("Reshape", "start", ints(-1, 1, 1, 1)) if self.form == "scatter" else self.count(past, 2)
        )
        is_seen = self.op(
            "LessOrEqual", places, self.op("Add", self.op("Unsqueeze", queries, ints(1)), start)
        )
        scores = self.op("Where", is_seen, self.op("MatMul", q, scaled), np.float32(-np.inf))
        y = self.op("MatMul", self.op("Softmax", scores), self.repeated(values))
        return self.op("Reshape", self.op("Transpose", y, perm=[0, 2, 1, 3]), ints(0, 0, WIDTH))

    def dims(self, batch=(1, 1, 2), tokens=(1, 1, 70)):
        return {"batch": batch, "tokens": tokens} | (
            {} if self.form == "scatter" else {"past": (0, 64, ROOM - 1)}
        )

    def empty_cache(self, batch):
        shape = (batch, KEY_HEADS, ROOM if self.form == "scatter" else 0, DEPTH)
        return {
            value.name: np.zeros(shape, np.float32)
            for value in self.declared
            if value.name.startswith("past")
        }

    def step_inputs(self, batch, past, tokens):
        inputs = {"tokens": self.random.integers(0, WORDS, (batch, tokens))}
        if self.form == "grouped":
            return inputs | {
                "last": np.full(batch, past + tokens - 1, np.int32),
                "total": np.array(past + tokens, np.int32),
            }
        return inputs | ({"start": np.full(batch, past)} if self.form == "scatter" else {})
