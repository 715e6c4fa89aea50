"""What follows a size that the data gives, down to no elements at all."""

import numpy as np
import pytest

from harness import tare
from operator_model import LAST, Model, normal, parse


def masks(length):
    return [np.arange(length) % period == phase for period, phase in [(1, 0), (3, 1), (length, 2), (1, 1)]]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_layers_over_chosen_rows(target, precision, tolerance):
    model = Model()
    x, mask = model.input(normal(70, 16)), model.input(masks(70)[0])
    rows = model.add("Compress", x, mask, axis=0)
    model.add("Softmax", model.add("MatMul", rows, normal(16, 24)))
    model.add("MatMul", model.add("Transpose", rows), rows)
    model.add("Softmax", rows, axis=0)
    model.add("ReduceSum", rows, [0])
    model.add("Concat", x, rows, model.add("Neg", rows, keep=False), axis=0)
    model.add("Pad", rows, [1, 0, 2, 1])
    model.add("Slice", rows, [1], [-1])
    model.add("Cast", model.add("Shape", rows, keep=False), to=1)
    images = model.add("Reshape", rows, [-1, 1, 4, 4], keep=False)
    model.add("GlobalAveragePool", model.add("Conv", images, normal(8, 1, 3, 3), pads=[1] * 4, keep=False))
    # Empty where all the rows are chosen, which is what the builder plans for.
    rest = model.add("Slice", x, model.add("Shape", rows, end=1, keep=False), [LAST], keep=False)
    model.add("MatMul", rest, normal(16, 8))
    model.add("Conv", model.add("Reshape", rest, [-1, 1, 4, 4], keep=False), normal(8, 1, 3, 3))
    runs = [model.inputs | {mask: chosen} for chosen in masks(70)]
    target.check_runs(model.proto(), runs, "--precision", precision, tolerance=tolerance)


def test_sizes_that_must_agree_are_checked(target):
    model = Model()
    x, first, second = model.input(normal(9, 4)), model.input(masks(9)[1]), model.input(masks(9)[1])
    a, b = (model.add("Compress", x, mask, axis=0, keep=False) for mask in (first, second))
    model.add("Sub", a, b)
    model.add("Concat", a, b, axis=1)
    model.add("MatMul", model.add("Transpose", a, keep=False), b)
    runs = [model.inputs | {first: chosen, second: chosen[::-1].copy()} for chosen in masks(9)]
    outputs = target.check_runs(model.proto(), runs)["outputs"]
    assert [output.get("depends_on_data") for output in outputs] == [True, True, None]
    assert outputs[0]["range"] == {"min": [0, 4], "opt": [9, 4], "max": [9, 4]}

    target.skip_unless_runnable()
    flags = []
    for name, array in (model.inputs | {second: masks(9)[0]}).items():
        np.save(target.folder / f"{name}.npy", array)
        flags += ["--input", f"{name}={target.folder / name}.npy"]
    message = tare("run", target.folder / "model.tare", *flags, status=1).stderr
    assert "node 'Sub2_0' cannot broadcast a size of 3 to 9" in message


def test_slices_between_computed_bounds(target):
    model = Model()
    x, starts, ends = (
        model.input(normal(7, 6)),
        model.input(np.zeros(2, np.int64)),
        model.input(np.zeros(2, np.int64)),
    )
    model.add("Slice", x, starts, ends)
    model.add("Slice", x, starts, ends, [1, 0], [2, 3])
    model.add("Slice", x, ends, starts, [0, 1], [-1, -2])
    bounds = [([1, -4], [5, 100]), ([-LAST, 0], [-1, 1]), ([4, 2], [2, 2]), ([0, -9], [2**40, 6])]
    target.check_runs(
        model.proto(), [model.inputs | {starts: np.array(a), ends: np.array(b)} for a, b in bounds]
    )


def test_a_loop_slices_a_sequence_of_any_length(target):
    model = parse("""g (float[n,3] x, float[3] first) => (float[3] y) {
        shape = Shape<end = 1>(x)
        count = Squeeze(shape)
        y = Loop(count, "", first) <body = b (int64 i, bool c, float[3] v) => (bool c, float[3] next) {
            zero = Constant<value_ints = [0]>()
            one = Constant<value_ints = [1]>()
            start = Unsqueeze(i, zero)
            end = Add(start, one)
            part = Slice(x, start, end)
            row = Squeeze(part, zero)
            halved = Tanh(v)
            next = Add(halved, row)
        }>
    }""")
    target.check_runs(model, [{"x": normal(n, 3), "first": normal(3)} for n in (1, 8)], "--dim", "n=1:4:8")


def test_each_round_of_a_loop_has_sizes_of_its_own(target):
    model = parse("""g (float[20,8] x, bool[4,20] masks, float[8,8] first)
            => (float[8,8] y, float[4,8,8] all) {
        y, all = Scan(first, masks) <num_scan_inputs = 1,
            body = b (float[8,8] w, bool[20] mask) => (float[8,8] next, float[8,8] gram) {
                chosen = Compress<axis = 0>(x, mask)
                rows = Concat<axis = 0>(chosen, w)
                mixed = MatMul(rows, w)
                bounded = Tanh(mixed)
                columns = Transpose(rows)
                gram = MatMul(columns, bounded)
                sum = Add(w, gram)
                next = Sin(sum)
            }>
    }""")
    chosen = np.array(masks(20))
    runs = [
        {"x": normal(20, 8) / 4, "masks": order, "first": normal(8, 8)}
        for order in (chosen, chosen[::-1].copy())
    ]
    target.check_runs(model, runs)


def test_assignment_through_a_mask(target, tmp_path):
    model = Model()
    x, mask, source = model.input(normal(9)), model.input(masks(9)[1]), model.input(normal(4))
    places = model.add("Transpose", model.add("NonZero", mask, keep=False), keep=False)
    values = model.add("Slice", source, [0], model.add("Shape", places, end=1, keep=False), keep=False)
    y = model.add("ScatterND", x, places, values)
    model.add("ScatterElements", x, model.add("Reshape", places, [-1], keep=False), values)
    target.check_runs(model.proto(), [model.inputs | {mask: chosen} for chosen in masks(9)[1:]])
    with pytest.raises(AssertionError, match=r"ScatterND.* 4 .* 9|ScatterND.* 9 .* 4"):
        target.run(tmp_path / "model.tare", model.inputs | {mask: masks(9)[0]}, [y])
