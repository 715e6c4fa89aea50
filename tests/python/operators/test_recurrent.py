"""RNN, GRU and LSTM against onnxruntime, with the attributes that onnx's own cases leave out."""

import numpy as np
import pytest

from operator_model import Model

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def add_layer(model, kind, x, features, units, *more, direction="forward", keep=True, **attributes):
    sides, width = 2 if direction == "bidirectional" else 1, GATES[kind] * units
    shapes = [(sides, width, features), (sides, width, units), (sides, 2 * width)]
    weights = [model.normal(*shape) * 0.3 for shape in shapes]
    results = 3 if kind == "LSTM" else 2
    attributes |= {"hidden_size": units, "direction": direction}
    return model.add(kind, x, *weights, *more, results=results, keep=keep, **attributes)


@pytest.mark.parametrize("kind", GATES)
def test_directions_lengths_and_states(target, kind):
    model = Model()
    x, lengths = model.input(model.normal(7, 4, 5)), model.input(np.array([7, 1, 4, 0], np.int32))
    for direction, sides in [("reverse", 1), ("bidirectional", 2)]:
        states = [model.input(model.normal(sides, 4, 3)) for _ in range(2 if kind == "LSTM" else 1)]
        add_layer(model, kind, x, 5, 3, lengths, *states, direction=direction)
        add_layer(model, kind, x, 5, 3, direction=direction, clip=0.6)
    model.check(target)


def test_variants(target):
    model = Model()
    x = model.input(model.normal(6, 2, 5))
    add_layer(model, "GRU", x, 5, 4, linear_before_reset=1, direction="bidirectional")
    add_layer(model, "LSTM", x, 5, 4, "", "", "", model.normal(1, 12))
    add_layer(model, "LSTM", x, 5, 4, input_forget=1)
    functions = ["HardSigmoid", "Softsign", "Tanh", "Sigmoid", "LeakyRelu", "Relu"]
    parameters = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    add_layer(model, "LSTM", x, 5, 4, direction="bidirectional", activations=functions, **parameters)
    model.check(target)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_two_bidirectional_layers_take_any_length_and_batch(target, precision, tolerance):
    model = Model()
    x = model.input(model.normal(1, 1, 16), ["time", "batch", 16])
    y = add_layer(model, "LSTM", x, 16, 8, direction="bidirectional", keep=False)
    y = model.add("Reshape", model.add("Transpose", y, perm=[0, 2, 1, 3], keep=False), [0, 0, 16], keep=False)
    add_layer(model, "LSTM", y, 16, 8, direction="bidirectional")
    runs = [{x: model.normal(steps, batch, 16)} for steps, batch in [(1, 1), (50, 3), (9, 5)]]
    flags = ["--shape", "x0=1x1x16:20x2x16:50x5x16", "--precision", precision]
    target.check_runs(model.proto(), runs, *flags, tolerance=tolerance)


@pytest.mark.parametrize(("precision", "units"), [("fp32", 21), ("fp32", 200), ("fp16", 40), ("fp16", 512)])
@pytest.mark.parametrize("kind", GATES)
def test_a_gpu_runs_every_round_in_one_kernel(target, kind, precision, units):
    model = Model()
    x = model.input(model.normal(1, 1, 8), ["time", "batch", 8])
    lengths = model.input(np.ones(1, np.int32), ["batch"]) if units < 100 else ""
    width, state = GATES[kind] * units, model.input(model.normal(2, 1, units), [2, "batch", units])
    weights = [
        model.normal(2, width, 8),
        model.normal(2, width, units) / np.float32(units**0.5),
        model.normal(2, 2 * width),
    ]
    how = {"linear_before_reset": 1} if kind == "GRU" else {}
    model.add(
        kind,
        x,
        *weights,
        lengths,
        state,
        results=3 if kind == "LSTM" else 2,
        hidden_size=units,
        direction="bidirectional",
        **how,
    )
    runs = [
        {x: model.normal(steps, batch, 8), state: model.normal(2, batch, units)}
        | ({lengths: model.random.integers(1, steps + 1, batch, np.int32)} if lengths else {})
        for steps, batch in [(1, 1), (5, 11)]
    ]
    flags = ["--dim=time=1:4:9", "--dim=batch=1:4:11", "--precision", precision]
    engine = target.check_runs(model.proto(), runs, *flags, tolerance=1e-4 if precision == "fp32" else 1e-2)
    kernels = [step["kernel"].split()[0] for step in engine["steps"]]
    assert ("loop" if target.name == "cpu" else "recurrence") in kernels
