"""A value that an operator cannot take fails the run, or the build if the builder can see it."""

import json

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tare
from harness import emulated_gpu, onnxruntime_outputs
from harness import tare as command
from operator_model import refusal
from package_models import load, model
from trtexec_harness import trtexec

TABLE = "table = Constant<value = float[4] {0, 10, 20, 30}>()"
LOOKUP = model("(int64[N] i) => (float[N] y)", f"{TABLE} y = Gather(table, i)")
POSITIONS = model(
    "(float[N] x) => (float[N] y)",
    f"""{TABLE} zero = Constant<value_int = 0>() one = Constant<value_int = 1>() n = Size(x)
    steps = Range(zero, n, one) rows = Gather(table, steps) y = Add(x, rows)""",
)
X = np.arange(6, dtype=np.float32).reshape(2, 3)

# The model, its inputs but for the last, that input good and bad, and the message.
CASES = {
    "Gather": (
        ("(float[2, 3] x, int32[2] i) => (float[2, 2] y)", "y = Gather<axis = 1>(x, i)"),
        ([X], np.int32([-3, 2]), np.int32([0, -4])),
        "Gather node 'y': the index is -4, outside its range of -3 to 2",
    ),
    "GatherElements": (
        ("(float[2, 3] x, int64[1, 3] i) => (float[1, 3] y)", "y = GatherElements(x, i)"),
        ([X], [[1, -2, 0]], [[1, 2**40, 0]]),
        f"GatherElements node 'y': the index is {2**40}, outside its range of -2 to 1",
    ),
    "GatherND": (
        ("(float[2, 3] x, int64[2, 2] i) => (float[2] y)", "y = GatherND(x, i)"),
        ([X], [[1, 2], [0, 0]], [[1, 3], [0, 0]]),
        "the index is 3, outside its range of -3 to 2",
    ),
    "ScatterElements": (
        ("(float[2, 3] x, float[1, 3] u, int64[1, 3] i) => (float[2, 3] y)", "y = ScatterElements(x, i, u)"),
        ([X, -X[1:]], [[1, -2, 0]], [[1, 2, 0]]),
        "ScatterElements node 'y': the index is 2, outside its range of -2 to 1",
    ),
    "ScatterND": (
        ("(float[2, 3] x, float[1, 3] u, int64[1, 1] i) => (float[2, 3] y)", "y = ScatterND(x, i, u)"),
        ([X, -X[1:]], [[-1]], [[-3]]),
        "ScatterND node 'y': the index is -3",
    ),
    "TopK": (
        ("(float[2, 3] x, int64[1] k) => (int64[2, ?] y)", "v, y = TopK(x, k)"),
        ([X], [3], [4]),
        "TopK node 'v': K is 4, outside its range of 0 to 3",
    ),
    "Div": (
        ("(int32[3] a, int32[3] b) => (int32[3] y)", "y = Div(a, b)"),
        ([np.int32([7, 8, -9])], np.int32([2, -1, 4]), np.int32([2, 0, 4])),
        "Div node 'y': an integer is divided by 0",
    ),
    "Mod": (
        ("(uint8[3] a, uint8[1] b) => (uint8[3] y)", "y = Mod(a, b)"),
        ([np.uint8([7, 8, 9])], np.uint8([4]), np.uint8([0])),
        "Mod node 'y': an integer is divided by 0",
    ),
    "ReverseSequence": (
        ("(float[2, 3] x, int64[3] n) => (float[2, 3] y)", "y = ReverseSequence(x, n)"),
        ([X], [2, 1, 2], [2, 3, 2]),
        "a sequence's length is 3, outside its range of 0 to 2",
    ),
    "RoiAlign": (
        (
            "(float[1, 1, 2, 3] x, float[1, 4] r, int64[1] b) => (float[1, 1, 1, 1] y)",
            "y = RoiAlign<sampling_ratio = 1>(x, r, b)",
        ),
        ([X[None, None], np.float32([[0, 0, 2, 2]])], [0], [1]),
        "the batch index is 1, outside its range of 0 to 0",
    ),
    "MaxUnpool": (
        (
            "(float[1, 1, 2] x, int64[1, 1, 2] i) => (float[1, 1, 4] y)",
            "y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i)",
        ),
        ([X[None, 1:, :2]], [[[1, 3]]], [[[1, 4]]]),
        "the index is 4, outside its range of 0 to 3",
    ),
    "a loss": (
        (
            "(float[2, 3] x, int64[2] label) => (float y)",
            "y = NegativeLogLikelihoodLoss<ignore_index = -100>(x, label)",
        ),
        ([X], [2, -100], [2, 3]),
        "the index is 3",
    ),
    "rows that nobody reads": (
        (
            "(int64[4] i) => (float y)",
            f"{TABLE} all = Gather(table, i) zero = Constant<value_int = 0>() y = Gather(all, zero)",
        ),
        ([], [3, 2, 1, 0], [3, 2, 9, 0]),
        "Gather node 'all': the index is 9",
    ),
    "a loop that would never end": (
        (
            "(float goal) => (int64 y)",
            f"""{TABLE} go = Constant<value = bool {{1}}>() start = Constant<value_int = 0>()
            y = Loop("", go, start) <body = each (int64 n, bool on, int64 at) => (bool more, int64 next) {{
                here = Gather(table, n) more = Less(here, goal) next = Identity(n) }}>""",
        ),
        ([], np.float32(25), np.float32(35)),
        "Gather node 'here': the index is 4",
    ),
}


def feed(net, inputs):
    return {declared.name: np.asarray(value) for declared, value in zip(net.graph.input, inputs, strict=True)}


@pytest.mark.parametrize("name", CASES)
def test_a_bad_value_fails_its_run_alone(target, name):
    text, (others, good, bad), message = CASES[name]
    net = model(*text)
    context = load(net, target, {}).create_context()
    expected = onnxruntime_outputs(net, feed(net, [*others, good]))["y"]
    for _ in range(2):
        np.testing.assert_allclose(context.run(feed(net, [*others, good]))["y"], expected, rtol=1e-6)
        with pytest.raises(tare.InvalidArgumentError, match=message):
            context.run(feed(net, [*others, bad]))


@pytest.mark.parametrize("name", ["Gather", "ScatterND", "TopK", "Div", "a loop that would never end"])
def test_kernels_set_the_record_on_the_emulated_gpu(tmp_path, name):
    text, (others, good, bad), message = CASES[name]
    net = model(*text)
    onnx.save(net, tmp_path / "model.onnx")
    for last, status in (good, 0), (bad, 1):
        np.savez(tmp_path / "inputs.npz", **feed(net, [*others, last]))
        done = command(
            "run", tmp_path / "model.onnx", "-i", tmp_path / "inputs.npz", env=emulated_gpu(), status=status
        )
        assert (message in done.stderr) == (status == 1) and "emulator:" not in done.stderr


def test_a_large_tensor_on_several_threads(target):
    engine = load(LOOKUP, target, {"N": 1 << 20}, threads=2)
    indices = np.zeros(1 << 20, np.int64)
    assert not engine.run(indices).any()
    indices[-1] = 4
    with pytest.raises(tare.InvalidArgumentError, match="the index is 4,"):
        engine.run(indices)
    assert engine.info.memory.fault_record == 32


def test_an_int64_that_int32_cannot_hold(target):
    target.skip_unless_runnable()
    net = model("(int64[2] x) => (int64[2] y)", "y = Add(x, x)")
    engine = tare.load(tare.build(net, target=target.name, io_types={"y": "int32"}))
    assert_array_equal(engine.run(np.array([-(2**30), 5])), np.int32([-(2**31), 10]))
    with pytest.raises(tare.InvalidArgumentError, match=f"output 'y': .* is {2**31}, outside"):
        engine.run(np.array([2**30, 5]))


@pytest.mark.parametrize(
    ("body", "is_checked"),
    [
        (
            f"""{TABLE} a = Constant<value_int = 0>() b = Constant<value_int = 3>() j = Clip(i, a, b)
            y = Gather(table, j)""",
            False,
        ),
        (f"{TABLE} n = Constant<value_int = 4>() j = Mod(i, n) y = Gather(table, j)", True),
        (f"{TABLE} unused = Gather(table, i) y = Cast<to = 1>(i)", False),
        (
            f"""{TABLE} a = Constant<value_int = 0>() b = Constant<value_int = 4>() big = Abs(i)
            ok = Less(big, b)
            j = Where(ok, i, a) rows = Gather(table, j) p = Constant<value_ints = [3, 5]>()
            y = Pad(rows, p)""",
            True,
        ),
        (
            f"""{TABLE} a = Constant<value_int = 4>() most = ReduceMax<keepdims = 0>(i) ok = Less(most, a)
            y = If(ok) <then_branch = g () => (float[3] t) {{ t = Gather(table, i) }},
                        else_branch = h () => (float[3] e) {{ e = Cast<to = 1>(i) }}>""",
            True,
        ),
        (
            f"""{TABLE} a = Constant<value_int = 4>() most = ReduceMax<keepdims = 0>(i) ok = Less(most, a)
            first = Cast<to = 1>(i)
            y = Loop(a, ok, first) <body = g (int64 n, bool on, float[3] s) => (bool more, float[3] next) {{
                more = Identity(on) rows = Gather(table, i) next = Add(s, rows) }}>""",
            True,
        ),
    ],
)
def test_an_index_that_is_never_used_as_it_is_raises_no_alarm(target, body, is_checked):
    net, indices = model("(int64[3] i) => (float[?] y)", body), np.array([-77, 2, 99])
    engine = load(net, target, {})
    safe = model("(int64[3] i) => (float[?] y)", body.replace("unused = Gather(table, i)", ""))
    assert_array_equal(engine.run(indices), onnxruntime_outputs(safe, {"i": indices})["y"])
    assert (engine.info.memory.fault_record > 0) == is_checked


def test_the_builder_refuses_what_it_can_see(tmp_path):
    for flag, words in [
        ("N=6", "the index is 4, outside its range of -4 to 3, along an axis of size 6"),
        ("N=1:2:600", "when 'N' is 600"),
    ]:
        message = refusal(POSITIONS, tmp_path, "--dim", flag)
        assert "Gather node 'rows'" in message and words in message
        assert "The largest size that would do is 4;" in message
    engine = load(POSITIONS, dims={"N": (1, 2, 4)})
    assert engine.info.memory.fault_record == 0
    assert_array_equal(engine.run(np.zeros(4, np.float32)), [0, 10, 20, 30])

    top = model("(float[N] x) => (float[5] y)", "k = Constant<value_ints = [5]>() y, i = TopK(x, k)")
    assert "The smallest size that would do is 5;" in refusal(top, tmp_path, "--dim=N=2:8:8")
    zero = model("(int64[2] x) => (int64[2] y)", "c = Constant<value_ints = [1, 0]>() y = Div(x, c)")
    assert "divided by 0" in refusal(zero, tmp_path)


def test_sizes_that_fail_only_together_are_left_to_the_run(target):
    net = model(
        "(float[A] past, float[B] fresh) => (float[B] y)",
        f"""{TABLE} one = Constant<value_int = 1>() a = Size(past) b = Size(fresh) end = Add(a, b)
        steps = Range(a, end, one) y = Gather(table, steps)""",
    )
    engine = load(net, target, {"A": (1, 1, 3), "B": (1, 1, 3)})
    assert_array_equal(engine.run([0.0], [0.0] * 3), [10, 20, 30])
    with pytest.raises(tare.InvalidArgumentError, match="the index is 4"):
        engine.run([0.0] * 3, [0.0] * 2)


def test_a_batch_that_is_sliced_for_a_limit_is_still_checked(target):
    target.skip_unless_runnable()
    net = model(
        "(float[8, 4096] x, int64[8] i) => (float[8] y)",
        f"""{TABLE} w = Constant<value_ints = [1]>() s = Softmax(x) t = Softmax(s) p = Mul(s, t)
        z = MatMul(p, column) rows = Gather(table, i) y = Add(z, rows)""",
    )
    net.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(4096, np.float32), "column"))
    whole = tare.build(net, target=target.name).info
    engine = tare.load(tare.build(net, target=target.name, memory_limit=whole.memory.total - 16384))
    assert len(engine.info.steps) > len(whole.steps)
    x = np.zeros((8, 4096), np.float32)
    assert_array_equal(engine.run(x, np.arange(8) % 4), [0, 10, 20, 30] * 2)
    with pytest.raises(tare.InvalidArgumentError, match="the index is 7"):
        engine.run(x, np.array([0] * 7 + [7]))


def test_trtexec_gives_zeros_and_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(POSITIONS, "positions.onnx")
    np.zeros(6, np.float32).tofile("x.raw")
    log = trtexec("--onnx=positions.onnx", "--shapes=x:6", "--loadInputs=x:x.raw", "--exportOutput=y.json")
    assert json.loads((tmp_path / "y.json").read_text())[0]["values"] == [0, 10, 20, 30, 0, 0]
    assert log.count("so it gives zeros there") == 1 and "largest size that would do is 4" in log


def test_random_inputs_are_not_the_users_fault(tmp_path):
    onnx.save(model("(int32[64] a, int32[64] b) => (int32[64] y)", "y = Div(a, b)"), tmp_path / "div.onnx")
    assert "with random inputs, Div node 'y'" in command("bench", tmp_path / "div.onnx", "--runs=2").stderr
