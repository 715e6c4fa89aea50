"""Sizes that the model leaves open: what they are named, and arithmetic on them that is hard to prove."""

import numpy as np
import pytest

from operator_model import Model, normal, refusal


@pytest.mark.parametrize("name", ["None", "-1", "unk"])
def test_a_placeholder_ties_no_axes(target, name):
    m = Model()
    x = m.input(normal(2, 3, 5), [name, 3, name])
    m.add("ReduceSum", x, [2])
    runs = [{x: normal(2, 3, 5)}, {x: normal(4, 3, 1)}]
    target.check_runs(m.proto(), runs, "--shape=1x3x1:2x3x4:4x3x9")
    target.check_runs(m.proto(), runs, f"--dim={name}=1:2:5")


def test_one_shape_settles_the_placeholders_of_other_inputs(target):
    m = Model()
    a, b = (m.input(normal(2, 3), ["None", 3]) for _ in range(2))
    m.add("Add", a, b)
    runs = [{a: normal(rows, 3), b: normal(rows, 3)} for rows in (1, 4)]
    target.check_runs(m.proto(), runs, f"--shape={a}=1x3:2x3:4x3")


def test_placeholders_that_differ_settle_nothing(tmp_path):
    m = Model()
    m.add("MatMul", m.input(normal(2, 3), ["None", "None"]), m.input(normal(3, 4), ["None", 4]))
    assert "add --shape x1=<None>x4 " in refusal(m, tmp_path, "--shape=x0=2x3")


def test_many_inputs_are_settled_by_their_few_names(tmp_path):
    m = Model()
    m.add("Sum", *(m.input(normal(1, 2, 4), ["batch", "past", 4]) for _ in range(48)))
    message = refusal(m, tmp_path)
    assert "add --dim batch=MIN:OPT:MAX --dim past=MIN:OPT:MAX with" in message
    assert "--shape" not in message


def test_a_reversed_slice_between_open_sizes(target):
    m = Model()
    x = m.input(normal(4, 8, 8, 15), [4, 8, "h", "w"])
    m.add("Slice", x, [-8], [-11], [2], [-1])
    runs = [{x: normal(4, 8, height, 7 + height)} for height in (8, 11, 12)]
    target.check_runs(m.proto(), runs, "--dim=h=8:10:12", "--dim=w=15:17:19")


def test_an_image_padded_to_a_multiple(target):
    m = Model()
    x = m.input(normal(1, 3, 40, 40), [1, 3, "h", "w"])
    sizes = m.add("Shape", x, start=2, keep=False)
    spare = m.add("Sub", np.array([32]), m.add("Mod", sizes, [32], keep=False), keep=False)
    pads = m.add("Concat", [0] * 6, m.add("Mod", spare, [32], keep=False), axis=0, keep=False)
    m.add("Conv", m.add("Pad", x, pads, mode="edge"), normal(4, 3, 3, 3))
    runs = [{x: normal(1, 3, *size)} for size in [(32, 33), (63, 70)]]
    target.check_runs(m.proto(), runs, "--dim=h=32:40:70", "--dim=w=32:40:70")
