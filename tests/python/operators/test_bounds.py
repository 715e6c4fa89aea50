"""Sizes that come from values: their bounds, and what a build or a run says when one is missing or passed."""

import struct
import subprocess

import numpy as np
import pytest

from harness import BUILD
from operator_model import LAST, Model, floats, normal, parse, refusal

# Each takes a matrix of 2 x 3, and two sizes.
SIZED = {
    "ConstantOfShape": lambda m, x, sizes: m.add("ConstantOfShape", sizes),
    "Expand": lambda m, x, sizes: m.add("Expand", m.add("ReduceSum", x, keep=False), sizes),
    "Pad": lambda m, x, sizes: m.add("Pad", x, sizes, "", [1]),
    "Range": lambda m, x, sizes: m.add("Range", 0, m.add("Gather", sizes, 1, keep=False), 1),
    "Resize": lambda m, x, sizes: m.add("Resize", x, "", "", sizes, mode="linear"),
    "Tile": lambda m, x, sizes: m.add("Tile", x, sizes),
}


@pytest.mark.parametrize("kind", SIZED)
def test_a_size_from_values_needs_a_bound_and_is_held_to_it(target, tmp_path, kind):
    m = Model()
    x, sizes = m.input(normal(2, 3)), m.input(np.array([2, 3]))
    y = SIZED[kind](m, x, sizes)
    message = refusal(m, tmp_path)
    assert f".onnx: add --bound '{y}=N'" in message and "--constant" not in message
    runs = [m.inputs | {sizes: np.array(given)} for given in ([2, 3], [4, 1])]
    target.check_runs(m.proto(), runs, f"--bound={y}=10")
    with pytest.raises(AssertionError, match=rf"node '{y}'.* (11|33|15)\b.*--bound"):
        target.run(tmp_path / "model.tare", m.inputs | {sizes: np.array([1, 11])}, [y])


def test_a_bound_that_matches_nothing_is_refused(tmp_path):
    m = Model()
    m.add("ConstantOfShape", m.input(np.array([2])))
    assert "'Constnt*'" in refusal(m, tmp_path, "--bound=*=4", "--bound=Constnt*=4")


def test_bounds_that_follow_from_the_model(target):
    m = Model()
    x, sizes, mask = m.input(normal(4, 6)), m.input(np.array([3, 8])), m.input(normal(9) > 0)
    m.add("Reshape", x, sizes)
    m.add("Range", 0, m.add("ReduceSum", m.add("Cast", mask, to=7, keep=False), keepdims=0, keep=False), 1)
    m.add("ConstantOfShape", m.add("Clip", sizes, 0, 5, keep=False))
    m.add("Split", m.add("Reshape", x, [-1], keep=False), m.input(np.array([20, 4])), results=2)
    runs = [m.inputs | {sizes: np.array(given)} for given in ([3, 8], [24, 1], [-1, 2], [0, 6])]
    assert target.check_runs(m.proto(), runs)["memory"]["io"] < 2000


def test_a_size_decides_a_rank_inside_the_model(target, tmp_path):
    inside = parse("""g (float[n,3] x) => (float[?] y) <int64[1] first = {0}, int64[1] flat = {-1}> {
        squeezed = Squeeze(x)
        sums = ReduceSum<keepdims = 0>(squeezed, first)
        y = Reshape(sums, flat)
    }""")
    target.check_runs(inside, [{"x": normal(n, 3)} for n in (1, 2, 5)], "--dim=n=1:2:5")
    at_the_end = parse("g (float[n,3] x) => (float[] y) { y = Squeeze(x) }")
    assert "an output has one rank" in refusal(at_the_end, tmp_path, "--dim=n=1:2:5")


def test_an_open_size_of_one_broadcasts(target):
    model = parse("g (float[a,3] x, float[b,3] state) => (float[?,3] y) { y = Add(x, state) }")
    runs = [{"x": normal(a, 3), "state": normal(b, 3)} for a, b in [(4, 4), (4, 1), (1, 3), (0, 1)]]
    target.check_runs(model, runs, "--dim=a=0:4:8", "--dim=b=1:4:8")


def test_a_loop_grows_its_state_until_the_data_stops_it(target, tmp_path):
    model = parse(f"""g (float[1] x) => (float[?] y) <int64 forever = {{{LAST}}}, bool go = {{1}}> {{
        y = Loop(forever, go, x) <body = b (int64 i, bool c, float[?] all) => (bool more, float[?] next) {{
            total = ReduceSum(all)
            next = Concat<axis = 0>(all, total)
            limit = Constant<value_float = 100.0>()
            scalar = Squeeze(total)
            more = Less(scalar, limit)
        }}>
    }}""")
    target.check_runs(model, [{"x": floats(start)} for start in (200, 1, 0.3)], "--bound=y=12")
    with pytest.raises(AssertionError, match=r"node 'y'.*--bound"):
        target.run(tmp_path / "model.tare", {"x": floats(0)}, ["y"])


def test_the_example_speaks_for_as_long_as_the_model_says(any_target, tmp_path):
    voice = parse("""g (int64[1,n] input, int64[1] input_lengths, float[3] scales) => (float[?] output) {
        frames = ReduceSum<keepdims = 0>(input)
        end = Cast<to = 1>(frames)
        zero = Constant<value_float = 0.0>()
        one = Constant<value_float = 1.0>()
        output = Range(zero, end, one)
    }""")
    engine = any_target.build(voice, "--dim=n=1:2:9", "--bound=*=100")
    subprocess.run([BUILD / "examples/speak", engine, tmp_path / "a.wav", "2", "3"], check=True)
    riff, size, kind, *fields, data, count = struct.unpack(
        "<4sI8sIHHIIHH4sI", (wav := (tmp_path / "a.wav").read_bytes())[:44]
    )
    assert (riff, size, kind, data, count) == (b"RIFF", len(wav) - 8, b"WAVEfmt ", b"data", 20)
    assert fields == [16, 3, 1, 22050, 88200, 4, 32]
    assert np.frombuffer(wav[44:], np.float32).tolist() == [0, 1, 2, 3, 4]
