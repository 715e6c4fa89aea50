"""Layers that the passes put in another form. Each test checks the answer, and that the form was reached."""

import json
import re

import numpy as np
import pytest

from harness import tare
from operator_model import Model


def kernels_of(target):
    steps = json.loads(tare("inspect", target.folder / "model.tare", "--json").stdout)["steps"]
    return [step["kernel"] for step in steps]


def count_maps(target):
    return sum(kernel.startswith("map") for kernel in kernels_of(target))


def check(target, m, *flags):
    target.check_runs(m.proto(), [m.inputs], "--precision=fp16", *flags, tolerance=5e-3)


@pytest.mark.parametrize("start, growth", [(32, 16), (24, 20), (16, 7)])
def test_a_dense_block_fills_one_tensor(target, start, growth):
    m = Model()

    def conv(x, inputs, outputs):
        weights = m.normal(outputs, inputs, 3, 3) / np.float32(3 * inputs**0.5)
        return m.add("LeakyRelu", m.add("Conv", x, weights, pads=[1] * 4, keep=False), keep=False)

    parts = [conv(m.input(m.normal(2, 16, 9, 10)), 16, start)]
    for k in range(7):
        joined = m.add("Concat", *parts, axis=1, keep=False)
        parts.append(conv(joined, start + k * growth, growth if k < 6 else start))
    m.add("Add", parts[0], parts[-1])
    check(target, m)
    if target.name == "cuda" and growth == 16:
        assert count_maps(target) == 1  # that of the input


def test_heads_are_mixed_without_a_product(target):
    m = Model()
    scores = m.input(m.normal(2, 4, 5, 6), ["batch", 4, 5, 6])
    mixed = m.add(
        "MatMul", m.add("Transpose", scores, perm=[0, 2, 3, 1], keep=False), m.normal(4, 3), keep=False
    )
    m.add("Softmax", m.add("Transpose", mixed, perm=[0, 3, 1, 2], keep=False))
    check(target, m, "--dim=batch=1:2000:2000")
    assert [kernel.split()[0] for kernel in kernels_of(target)] == ["reduce"]


def test_position_terms_are_stored_in_16_bits(target):
    m = Model()
    q, k, v = (m.input(m.normal(2, 4, 48, 32) / 2) for _ in range(3))
    terms = m.add("MatMul", q, m.input(m.normal(2, 4, 32, 96) / 2), keep=False)
    offsets = np.broadcast_to(np.arange(48)[:, None] - np.arange(48) + 47, (2, 4, 48, 48))
    scores = m.add("MatMul", q, m.add("Transpose", k, perm=[0, 1, 3, 2], keep=False), keep=False)
    scores = m.add("Add", scores, m.add("GatherElements", terms, offsets, axis=3, keep=False), keep=False)
    m.add("MatMul", m.add("Softmax", scores, keep=False), v)
    check(target, m)
    steps = json.loads(tare("inspect", target.folder / "model.tare", "--json").stdout)["steps"]
    if any("attention" in step["kernel"] for step in steps):
        assert [step["types"] for step in steps if "gemm" in step["kernel"]] == [
            "float16 x float16 -> float16"
        ]


def test_attention_to_keys_that_every_sample_repeats_is_fused(target):
    m = Model()
    q, v = (m.input(m.normal(6, 24, 32) / 2) for _ in range(2))
    keys = m.add("Tile", m.input(m.normal(3, 32, 24) / 2), [2, 1, 1], keep=False)
    m.add("MatMul", m.add("Softmax", m.add("MatMul", q, keys, keep=False), keep=False), v)
    check(target, m)
    assert any("attention" in kernel for kernel in kernels_of(target)) == (target.name == "cuda")


def test_padded_rows_are_sliced_for_a_limit(target):
    m = Model()
    x = m.input(m.normal(512, 16))
    for inputs, outputs in [(16, 1021), (1021, 21), (21, 3)]:
        weights = m.normal(inputs, outputs) / np.float32(inputs**0.5)
        x = m.add("Tanh", m.add("MatMul", x, weights, keep=False), keep=outputs == 3)
    (target.folder / "whole.onnx").write_bytes(m.proto().SerializeToString())
    flags = ["--precision=fp16", f"--target={target.name if target.can_run else 'sm_90'}", "--memory-limit=1"]
    done = tare("build", target.folder / "whole.onnx", "-o", target.folder / "no.tare", *flags, status=1)
    least = re.search(r"would do is (\d+) bytes", done.stderr)[1]
    check(target, m, f"--memory-limit={int(least) + 4096}")


def test_a_gelu_in_16_bits_is_one_operation(tmp_path):
    sizes = []
    for is_spelt_out in (False, True):
        m = Model()
        x = m.input(m.normal(64).astype(np.float16))
        if is_spelt_out:
            erf = m.add("Erf", m.add("Div", x, np.float16(2**0.5), keep=False), keep=False)
            gate = m.add("Add", erf, np.float16(1), keep=False)
            m.add("Mul", m.add("Mul", x, gate, keep=False), np.float16(0.5))
        else:
            m.add("Gelu", x)
        (tmp_path / "model.onnx").write_bytes(m.proto().SerializeToString())
        tare("build", tmp_path / "model.onnx", "-o", tmp_path / "model.tare", "--target=sm_90")
        sizes.append(
            json.loads(tare("inspect", tmp_path / "model.tare", "--json").stdout)["steps"][0]["flops"]
        )
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(
    "windows, stride, groups, convs",
    [
        ([(1, 0, 1), (3, 1, 1)], 2, 1, 1),
        ([(7, 3, 1), (3, 1, 1), (3, 1, 1), (1, 0, 1)], 1, 16, 1),
        ([(3, 2, 2), (1, 0, 1), (5, 4, 2)], 1, 2, 1),
        ([(3, 2, 2), (3, 1, 1)], 1, 1, 2),  # neither window holds the other
    ],
)
def test_parallel_convolutions_become_one(target, windows, stride, groups, convs):
    m, total = Model(), None
    x = m.input(m.normal(2, 16, 11, 10))
    for size, pad, dilation in windows:
        weights = m.normal(32, 16 // groups, size, size) / np.float32(size)
        shape = {"pads": [pad] * 4, "dilations": [dilation] * 2, "strides": [stride] * 2, "group": groups}
        y = m.add("Conv", x, weights, m.normal(32), keep=False, **shape)
        total = y if total is None else m.add("Add", total, y, keep=False)
    m.add("Relu", total)
    check(target, m)
    steps = json.loads(tare("inspect", target.folder / "model.tare", "--json").stdout)["steps"]
    assert sum(" x " in step["types"] for step in steps) == convs


def test_a_short_filter_on_one_channel_needs_no_product(target):
    m = Model()
    shape = {"pads": [3, 1], "strides": [2], "dilations": [2]}
    m.add("Conv", m.input(m.normal(3, 1, 41)), m.normal(1, 1, 5), m.normal(1), **shape)
    check(target, m)
    assert [kernel.split()[0] for kernel in kernels_of(target)] == ["map"]


def test_a_sum_of_a_few_branches_is_not_stored(target):
    m = Model()
    total = m.add("ReduceSum", m.input(m.normal(2, 3, 32, 24, 24)), [1], keepdims=0, keep=False)
    m.add("GlobalAveragePool", total)
    check(target, m)
    assert len(kernels_of(target)) == 1


def test_capped_scores_still_skip_masked_keys(target):
    m = Model()
    q, k, v = (m.input(m.normal(1, 4, 400, 16)) for _ in range(3))
    scores = m.add("MatMul", q, m.add("Transpose", k, perm=[0, 1, 3, 2], keep=False), keep=False)
    capped = m.add("Tanh", m.add("Div", scores, np.float32(5), keep=False), keep=False)
    mask = m.input(np.triu(np.full((400, 400), -np.inf, np.float32), 1))
    masked = m.add("Add", m.add("Mul", capped, np.float32(5), keep=False), mask, keep=False)
    m.add("MatMul", m.add("Softmax", masked, keep=False), v)
    check(target, m)
    if target.name == "cuda":
        assert sum(kernel.startswith("reduce") for kernel in kernels_of(target)) == 1  # it finds the spans


def test_filters_that_come_from_data_need_no_product(target):
    m = Model()
    windows = m.add(
        "Gather", m.input(m.normal(1108, 16)), np.arange(1100)[:, None] + np.arange(9), keep=False
    )
    m.add("MatMul", m.input(m.normal(1100, 1, 9)), windows)
    check(target, m)
    assert [kernel.split()[0] for kernel in kernels_of(target)] == ["reduce"]


def test_attention_reads_heads_that_share_an_axis_with_samples_in_place(target):
    m = Model()
    packed = m.add("MatMul", m.input(m.normal(2, 40, 64)), m.normal(64, 192) / 8, keep=False)
    parts = m.add(
        "Transpose", m.add("Reshape", packed, [2, 40, 3, 4, 16], keep=False), perm=[2, 0, 3, 1, 4], keep=False
    )
    parts = m.add("Reshape", parts, [3, 8, 40, 16], keep=False)
    q, k, v = (m.add("Gather", parts, index, keep=False) for index in range(3))
    scaled, keys = (
        m.add("Mul", q, np.float32(0.25), keep=False),
        m.add("Transpose", k, perm=[0, 2, 1], keep=False),
    )
    scores = m.add("Add", m.add("MatMul", scaled, keys, keep=False), m.normal(8, 1, 40), keep=False)
    m.add("MatMul", m.add("Softmax", scores, keep=False), v)
    check(target, m)
    if target.name == "cuda":
        assert len(kernels_of(target)) == 3  # the first rounds the input


@pytest.mark.parametrize("padding", [0, 2])
def test_a_norm_rolls_and_pads_its_rows(target, padding):
    m = Model()
    x = m.add("LayerNormalization", m.input(m.normal(2, 6, 10, 24)), m.normal(24), m.normal(24), keep=False)
    x = m.add("Pad", x, [0, 0, 0, 0, 0, padding, 0, 0], keep=False)
    for axis, shift in [(1, 2), (2, -3)]:
        halves = [m.add("Slice", x, [a], [b], [axis], keep=False) for a, b in [(shift, 99), (0, shift)]]
        x = m.add("Concat", *halves, axis=axis, keep=False)
    m.add("Transpose", m.add("Reshape", x, [2, -1, 2, 2, 5, 24], keep=False), perm=[0, 1, 3, 2, 4, 5])
    check(target, m)
    assert len(kernels_of(target)) == 1


def test_slices_that_swap_places_but_overlap_are_no_roll(target):
    m = Model()
    x = m.input(m.normal(6, 6))
    for cuts in [
        [(2, 6, 0), (1, 3, 0)],
        [(1, 5, 0), (0, 2, 0)],
        [(3, 6, 0), (0, 2, 0)],
        [(3, 6, 1), (0, 3, 1)],
    ]:
        m.add("Concat", *(m.add("Slice", x, [a], [b], [axis], keep=False) for a, b, axis in cuts), axis=0)
    m.check(target)


def test_a_pixel_shuffle_is_the_order_of_the_weights(target):
    m = Model()
    wide = m.add(
        "Conv",
        m.input(m.normal(1, 16, 50, 44)),
        m.normal(64, 16, 3, 3) / 12,
        m.normal(64),
        pads=[1] * 4,
        keep=False,
    )
    large = m.add("DepthToSpace", wide, blocksize=2, mode="CRD", keep=False)
    m.add("Conv", m.add("PRelu", large, m.normal(16, 1, 1), keep=False), m.normal(16, 16, 3, 3) / 12)
    check(target, m)
    if target.name == "cuda":
        assert count_maps(target) == 1  # that of the input


def test_a_product_reorders_its_columns_for_its_reader(target):
    m = Model()
    wide = m.add(
        "Add",
        m.add("MatMul", m.input(m.normal(50, 32)), m.normal(32, 48), keep=False),
        m.normal(48),
        keep=False,
    )
    m.add("Transpose", m.add("Reshape", wide, [50, 2, 8, 3], keep=False), perm=[3, 0, 1, 2])
    check(target, m)


def test_shuffled_groups_are_gathered_by_a_map(target):
    m = Model()
    mixed = m.add("Conv", m.input(m.normal(1, 192, 28, 28)), m.normal(192, 64, 1, 1) / 8, group=3, keep=False)
    turned = m.add(
        "Transpose", m.add("Reshape", mixed, [1, 3, 64, 28, 28], keep=False), perm=[0, 2, 1, 3, 4], keep=False
    )
    m.add("Conv", m.add("Reshape", turned, [1, 192, 28, 28], keep=False), m.normal(192, 1, 3, 3), group=192)
    check(target, m)
    if target.name == "cuda":
        assert count_maps(target) == 2


def test_a_pixel_unshuffle_is_gathered_by_a_map(target):
    m = Model()
    x = m.add("Conv", m.input(m.normal(1, 16, 96, 96)), m.normal(16, 16, 3, 3) / 12, pads=[1] * 4, keep=False)
    x = m.add(
        "Transpose",
        m.add("Reshape", x, [1, 16, 48, 2, 48, 2], keep=False),
        perm=[0, 1, 3, 5, 2, 4],
        keep=False,
    )
    m.add("Conv", m.add("Reshape", x, [1, 64, 48, 48], keep=False), m.normal(16, 64, 3, 3) / 24)
    check(target, m)
    if target.name == "cuda":
        assert count_maps(target) == 2


@pytest.mark.parametrize("window, strides", [((5, 1), (3, 1)), ((3, 5, 1), (1, 2, 1))])
def test_a_thin_window_that_is_flat_along_the_last_axis(target, window, strides):
    m = Model()
    x, pads = m.input(m.normal(2, 1, *(11, 14, 6)[-len(window) :])), [size // 2 for size in window]
    m.add("Conv", x, m.normal(16, 1, *window) / 3, m.normal(16), strides=strides, pads=pads * 2)
    check(target, m)
