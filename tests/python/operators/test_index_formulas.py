"""Indices that exporters build from ranges. The answers must be right, with no sort or check left."""

import numpy as np
import pytest

from operator_model import LAST, Model


def kernels(target, m, runs=None, *flags):
    steps = target.check_runs(m.proto(), runs or [m.inputs], *flags)["steps"]
    return " ".join(step["kernel"] for step in steps)


def is_plain(text):
    return not any(word in text for word in ["sort", "scatter", "check"])


def tuples_of(m, ranges):
    """As PyTorch writes x[a, b, ...] = y. Each range is a name or an array."""
    columns = []
    for axis, values in enumerate(ranges):
        others = [other for other in range(len(ranges) + 1) if other != axis]
        columns.append(m.add("Unsqueeze", values, others, keep=False))
    shape = m.add("Shape", m.add("Max", *columns, keep=False), keep=False)
    return m.add("Concat", *(m.add("Expand", x, shape, keep=False) for x in columns), axis=-1, keep=False)


CUTS = {
    "whole": np.s_[:, :, :],
    "corner": np.s_[:, 1:, 2:],
    "strided": np.s_[1:2, 1::3, ::2],
    "backwards": np.s_[::-1, 5:1:-2, :],
    "rows": np.s_[1:, 2:5],
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("is_folded", [False, True])
def test_an_assignment_to_a_slice_is_a_map(target, cut, is_folded):
    m = Model()
    data = m.normal(3, 7, 8)
    ranges = [np.arange(size)[part] for size, part in zip(data.shape, CUTS[cut], strict=False)]
    ranges[0] -= 3  # counted from the end
    indices = np.stack(np.meshgrid(*ranges, indexing="ij"), -1) if is_folded else tuples_of(m, ranges)
    x, updates = m.input(data), m.input(m.normal(*data[CUTS[cut]].shape))
    for reduction in ["none", "add", "max"]:
        m.add("ScatterND", x, indices, updates, reduction=reduction)
    assert is_plain(kernels(target, m))


def test_a_slice_of_millions_needs_no_indices_in_memory(any_target):
    m = Model()
    indices = tuples_of(m, [np.arange(4), np.arange(1, 700), np.arange(1, 700)])
    m.add("ScatterND", m.input(m.normal(4, 700, 700)), indices, m.input(m.normal(4, 699, 699)))
    memory = any_target.check_runs(m.proto(), [m.inputs])["memory"]
    assert memory["weights"] + memory["activations"] < 2**20


def test_a_slice_of_an_open_size(target):
    m = Model()
    x = m.input(m.normal(2, 6), ["batch", "length"])
    sizes = [m.add("Gather", m.add("Shape", x, keep=False), axis, keep=False) for axis in range(2)]
    rows, columns = (m.add("Range", 0, size, 1, keep=False) for size in sizes)
    indices = tuples_of(m, [rows, m.add("Slice", columns, [1], [LAST], keep=False)])
    m.add("ScatterND", x, indices, m.add("Slice", x, [0], [-1], [1], keep=False))
    runs = [{x: m.normal(*shape)} for shape in [(1, 1), (1, 2), (2, 6), (3, 9)]]
    assert is_plain(kernels(target, m, runs, "--dim=batch=1:2:3", "--dim=length=1:6:9"))


def test_elements_are_scattered_by_a_range(target):
    m = Model()
    indices = np.broadcast_to(np.arange(1, 8, 2)[:, None], (2, 4, 3))
    m.add("ScatterElements", m.input(m.normal(3, 9, 5)), indices, m.input(m.normal(2, 4, 3)), axis=1)
    m.add(
        "ScatterND", m.input(m.normal(5) > 0), [[1], [2]], m.input(np.array([True, False])), reduction="add"
    )
    assert is_plain(kernels(target, m))


@pytest.mark.parametrize(
    "indices",
    [
        [[1, 0], [1, 0], [1, 0]],  # one place, thrice
        [[0, 0], [1, 1], [2, 2]],  # a diagonal
        [[-1, 0], [0, 0], [1, 0]],  # a range that wraps round
        [[[0, 0], [1, 0]], [[1, 0], [2, 0]]],  # windows that overlap
    ],
)
def test_ranges_that_are_no_slice_still_add_up(target, indices):
    m = Model()
    updates = m.input(m.normal(*np.shape(indices)[:-1]))
    m.add("ScatterND", m.input(m.normal(3, 3)), indices, updates, reduction="add")
    m.check(target)


def test_windows_are_gathered_without_indices(target):
    m = Model()
    x = m.input(m.normal(2, 300, 4), [2, "length", 4])
    length = m.add("Gather", m.add("Shape", x, keep=False), 1, keep=False)
    starts = m.add("Range", 0, m.add("Sub", length, 4, keep=False), 1, keep=False)
    m.add("Gather", x, m.add("Add", starts, np.arange(0, 5, 2)[:, None], keep=False), axis=1)
    m.add("Gather", x, np.arange(4).reshape(2, 2).T.flatten(), axis=2)
    m.add("GatherND", x, np.stack(np.meshgrid([0, 1], [4, 2, 0], indexing="ij"), -1))
    runs = [m.inputs, {x: m.normal(2, 5, 4)}]
    assert is_plain(kernels(target, m, runs, "--dim=length=5:300:300"))


def test_a_table_that_is_nearly_a_range_is_read(target):
    m = Model()
    x = m.input(m.normal(40))
    for place in [0, 1, 7, 22, 23]:
        indices = np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1).flatten()
        indices[place] = 39
        m.add("Gather", x, indices)
    m.check(target)
