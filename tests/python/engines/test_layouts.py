"""The order in which results are stored."""

import numpy as np

from operator_model import Model


def test_samples_of_a_channels_last_image_stay_channels_last_through_a_stack(target):
    m = Model()
    grid = m.input(m.random.uniform(-1.2, 1.2, (2, 300, 4, 2)).astype(np.float32))
    levels = []
    for size in (8, 4, 3):  # each is smaller than the grid
        image = m.add("Transpose", m.input(m.normal(2, size, size, 32)), perm=[0, 3, 1, 2], keep=False)
        levels.append(m.add("Unsqueeze", m.add("GridSample", image, grid, keep=False), [3], keep=False))
    stack = m.add("Reshape", m.add("Concat", *levels, axis=3, keep=False), [2, 32, 300, 12], keep=False)
    weighted = m.add("Mul", stack, m.input(m.normal(2, 1, 300, 12)), keep=False)
    m.add("Transpose", m.add("ReduceSum", weighted, [3], keepdims=0, keep=False), perm=[0, 2, 1])
    steps = target.check_runs(m.proto(), [m.inputs])["steps"]
    if target.name == "cuda":
        assert steps[-1]["kernel"].startswith("reduce across vector=4")
