"""Sorting, scanning, scattering and suppression against onnxruntime, with sizes that depend on data."""

import json

import numpy as np
import pytest

from harness import tare
from operator_model import LAST, Model, floats, refusal


def check_each(target, model, cases, *flags):
    """Runs one engine on each case, which lists the model's inputs in order."""
    runs = [dict(zip(model.inputs, arrays, strict=True)) for arrays in cases]
    target.check_runs(model.proto(), runs, *flags, tolerance=1e-5)


def test_top_k_ranks_nan_highest_and_ties_by_place(target):
    """Releases of onnxruntime differ on NaN, so the order is spelt out. It is NumPy's and PyTorch's."""
    m = Model()
    odd = floats(1, np.nan, 3, -0.0, 0, np.nan, np.inf, 3, -np.inf)
    x, expected = m.input(odd), {}
    for largest, order in [(1, [1, 5, 6, 2, 7, 0, 3, 4, 8]), (0, [8, 3, 4, 0, 2, 7, 6, 1])]:
        m.add("TopK", x, [len(order)], results=2, largest=largest)
        expected |= zip(m.nodes[-1].output, [odd[order], np.array(order)], strict=True)
    target.check(m.proto(), m.inputs, expected=expected)


def test_top_k(target):
    m = Model()
    m.add("TopK", m.input(m.normal(9)), [0], results=2)
    m.add("TopK", m.input(m.normal(2, 8400).astype(np.float16)), [300], results=2)
    m.add("TopK", m.input(m.random.integers(-3, 3, (3, 70, 2)) + 2**60), [20], results=2, axis=1, largest=0)
    m.add("TopK", m.input(m.normal(1_000_003)), [100], results=2)
    m.check(target)


def test_top_k_of_a_count_from_data(target):
    m = Model()
    m.add("TopK", m.input(m.normal(2, 5), [2, "n"]), m.input(np.array([2])), results=2)
    cases = [(m.normal(2, n), np.array([k])) for n, k in [(1, 1), (2500, 0), (2500, 2100)]]
    check_each(target, m, cases, "--shape", "x0=2x1:2x100:2x3000")


def test_long_cumulative_sums_and_products(target):
    m = Model(opset=26)
    whole, near_one = m.random.integers(-(2**40), 2**40, 1_000_003), 1 + m.normal(700, 3) / 100
    total = m.add("CumSum", m.input(whole), 0, reverse=1)
    product = m.add("CumProd", m.input(near_one), 0, exclusive=1)
    expected = {
        total: np.cumsum(whole[::-1])[::-1],
        product: np.cumprod(np.vstack([np.ones((1, 3)), near_one[:-1]]), 0).astype(np.float32),
    }
    target.check(m.proto(), m.inputs, expected=expected, tolerance=1e-5)


def test_scatters_with_repeated_indices(target):
    m = Model()
    data, updates = m.input(m.normal(4, 9, 5)), m.input(m.normal(3, 300, 4))
    indices = m.input(m.random.integers(-9, 9, (3, 300, 4)).astype(np.int32))
    for reduction in ["none", "add", "max"]:
        m.add("ScatterElements", data, indices, updates, axis=-2, reduction=reduction)
    tuples = m.input(m.random.integers(-4, 4, (6, 5, 2)))
    for reduction in ["none", "mul", "min"]:
        m.add("ScatterND", data, tuples, m.input(m.normal(6, 5, 5)), reduction=reduction)
    m.add("ScatterND", m.input(m.normal(4, 9) > 0), tuples, m.input(m.normal(6, 5) > 0))
    m.add("ScatterND", m.input(np.int8([100, 1])), [[0], [0]], m.input(np.int8([100, 3])), reduction="add")
    m.check(target)


@pytest.mark.parametrize("index", [3, -4, LAST, -LAST - 1])
@pytest.mark.parametrize("operator", ["ScatterND", "ScatterElements"])
def test_scatters_fail_on_an_index_that_is_out_of_range(target, operator, index):
    m = Model()
    data = m.input(np.zeros((2, 3), np.float32))
    if operator == "ScatterND":
        y = m.add(operator, data, m.input(np.array([[-1, 1], [0, index]])), floats(1, 2))
    else:
        y = m.add(operator, data, m.input(np.array([[-1, index]])), floats([1, 2]), axis=1)
    target.skip_unless_runnable()
    with pytest.raises(AssertionError, match=f"the index is {index}, outside its range of -3 to 2"):
        target.check(m.proto(), m.inputs, expected={y: np.zeros((2, 3), np.float32)})


def test_max_unpool_undoes_max_pool(target, tmp_path):
    m = Model()
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    pooled = m.add("MaxPool", m.input(m.normal(2, 3, 7, 6)), results=2, keep=False, **window)
    m.add("MaxUnpool", pooled, "MaxPool0_1", [2, 3, 7, 6], **window)
    m.check(target)
    m.add("MaxUnpool", pooled, "MaxPool0_1", [2, 3, 8, 7], **window)
    assert "output_shape of 2x3x8x7 in place of 2x3x7x6 is ambiguous" in refusal(m, tmp_path)


def test_selections_of_none_some_and_all(target):
    m = Model()
    x = m.input(m.normal(1, 3, 2), ["n", 3, 2])
    mask = m.add("Greater", x, np.float32(0), keep=False)
    places = m.add("Transpose", m.add("NonZero", mask), keep=False)
    chosen = m.add("GatherND", x, places, keep=False)
    m.add("ScatterND", x, places, m.add("CumSum", chosen, 0))
    m.add("Unique", m.add("Ceil", chosen, keep=False), results=4, sorted=0)
    m.add("Compress", x, m.add("Reshape", mask, [-1], keep=False))
    m.add("Compress", x, [True, False], axis=1)
    cases = [[-np.abs(m.normal(5, 3, 2))], [m.normal(400, 3, 2)], [np.abs(m.normal(1, 3, 2))]]
    check_each(target, m, cases, "--shape", "1x3x2:9x3x2:400x3x2")


def test_only_equal_masks_share_a_size(any_target, tmp_path):
    m = Model()
    x, y = m.input(m.normal(700)), m.input(m.normal(700))

    def above(source, least):
        return m.add("NonZero", m.add("Greater", source, np.float32(least), keep=False))

    m.add("Add", above(x, 0), above(x, 0))
    above(x, 1)
    above(y, 0)
    m.check(any_target)
    steps = json.loads(tare("inspect", tmp_path / "model.tare", "--json").stdout)["steps"]
    assert [step["kernel"] for step in steps].count("read size") == 3


def test_non_zero_of_a_constant_has_a_fixed_size(any_target):
    m = Model()
    places = m.add("NonZero", floats(0, np.nan, -0.0, 2, 1), keep=False)
    m.add("Add", places, m.input(np.array([[10, 20, 30]])))
    m.check(any_target)


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_slices(target, is_sorted):
    m = Model()
    m.add("Unique", m.input(m.random.integers(-1, 1, (1, 90, 5))), results=4, axis=1, sorted=is_sorted)
    m.check(target)


def random_boxes(random, *shape):
    """Whole numbers, so that some overlaps equal a threshold exactly. Some corners are swapped."""
    corner = random.integers(0, 40, (*shape, 2))
    return np.concatenate([corner, corner + random.integers(-4, 13, (*shape, 2))], -1).astype(np.float32)


def test_non_max_suppression(target):
    m = Model()

    def case(batch, count, limit, overlap, least_score):
        scores = np.round(m.random.random((batch, 3, count)), 2).astype(np.float32)
        boxes = random_boxes(m.random, batch, count)
        return boxes, scores, np.array([limit]), floats(overlap), floats(least_score)

    boxes, scores, *settings = case(1, 1, 1, 0, 0)
    operands = m.input(boxes, ["batch", "n", 4]), m.input(scores, ["batch", 3, "n"])
    m.add("NonMaxSuppression", *operands, *map(m.input, settings))
    m.add("NonMaxSuppression", *operands, [LAST], floats(0.5), center_point_box=1)
    m.add("NonMaxSuppression", *operands)
    cases = [
        case(2, 2100, 400, 0.25, 0.3),
        case(1, 50, 9, 0.5, 1),
        case(1, 1, LAST, 0, -1),
        case(2, 9, -1, 1, 0),
    ]
    check_each(target, m, cases, "--shape", "x0=1x1x4:1x100x4:2x2100x4")


def test_suppression_after_a_filter(target):
    """As torchvision's detectors export it: the number of boxes comes from data too."""
    m = Model()
    boxes, scores = random_boxes(m.random, 600), m.random.random(600).astype(np.float32)
    mask = m.add("Greater", m.input(scores), m.input(floats(0)), keep=False)
    sure = [m.add("Compress", name, mask, axis=0, keep=False) for name in (m.input(boxes), "x0")]
    lifted = [m.add("Unsqueeze", sure[0], [0], keep=False), m.add("Unsqueeze", sure[1], [0, 1], keep=False)]
    kept = m.add("NonMaxSuppression", *lifted, [LAST], floats(0.3), keep=False)
    m.add("Gather", sure[0], m.add("Gather", kept, 2, axis=1, keep=False))
    check_each(target, m, [(scores, floats(least), boxes) for least in (0.4, 1, -1)])


def test_bad_settings_are_refused(tmp_path):
    m = Model()
    m.add("TopK", m.input(m.normal(3)), [4], results=2)
    assert "K is 4, but the axis has 3 elements" in refusal(m, tmp_path)
    m = Model()
    m.add("ScatterND", m.input(m.normal(2, 5)), [[1, 4], [2, 0]], floats(1, 2), reduction="add")
    assert "outside its range of -2 to 1, along an axis of size 2" in refusal(m, tmp_path)
    m = Model()
    m.add("NonMaxSuppression", m.input(m.normal(1, 2, 4)), m.input(m.normal(1, 1, 2)), [1], floats(1.5))
    assert "iou_threshold is 1.5" in refusal(m, tmp_path)
    m = Model()
    m.add("EfficientNMS_TRT", m.input(m.normal(1, 2, 4)), m.input(m.normal(1, 2, 1)), results=4, box_coding=2)
    assert "'box_coding' must be one integer from 0 to 1" in refusal(m, tmp_path)


def low_first(boxes):
    return np.concatenate(
        [np.minimum(boxes[..., :2], boxes[..., 2:]), np.maximum(boxes[..., :2], boxes[..., 2:])], -1
    )


def decode_boxes(boxes, anchors, is_centred):
    if not is_centred:
        return boxes if anchors is None else low_first(boxes) + low_first(anchors)
    centre, size = boxes[..., :2], boxes[..., 2:]
    if anchors is not None:
        centre, size = centre * anchors[..., 2:] + anchors[..., :2], np.exp(size) * anchors[..., 2:]
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def overlaps(box, others):
    shared = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0).prod(1)
    whole = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    return shared / np.maximum(whole, 1e-30)


def efficient_nms(boxes, scores, anchors=None, **settings):
    batch, count, classes = scores.shape
    most, anchors = settings["max_output_boxes"], None if anchors is None else anchors[:, :, None]
    boxes = decode_boxes(boxes.reshape(batch, count, -1, 4), anchors, np.any(settings["box_coding"]))
    boxes = np.broadcast_to(boxes, (batch, count, classes, 4)).reshape(batch, -1, 4)
    chances = 1 / (1 + np.exp(-scores)) if settings.get("score_activation") else scores
    labels = np.arange(count * classes) % classes
    groups = labels * (1 - settings.get("class_agnostic", 0))
    found = [np.zeros((batch, 1), np.int32), np.zeros((batch, most, 4), np.float32)]
    found += [np.zeros((batch, most), np.float32), np.zeros((batch, most), np.int32)]
    for image, (corners, chance) in enumerate(zip(low_first(boxes), chances.reshape(batch, -1), strict=True)):
        order = np.argsort(-scores[image].ravel(), kind="stable")
        order = order[chance[order] >= np.float32(settings["score_threshold"])]
        order, kept = order[labels[order] != settings["background_class"]][:5000], []
        while len(order) > 0 and len(kept) < most:
            kept.append(order[0])
            is_near = overlaps(corners[order[0]], corners[order]) >= np.float32(settings["iou_threshold"])
            order = order[~(is_near & (groups[order] == groups[order[0]])) & (order != order[0])]
        found[0][image] = len(kept)
        for output, values in zip(found[1:], (boxes[image], chance, labels), strict=True):
            output[image, : len(kept)] = values[kept]
    return found


def test_efficient_nms(target):
    m, expected = Model(), {}

    def add(*arrays, domain="TRT", **settings):
        first = m.add("EfficientNMS_TRT", *map(m.input, arrays), results=4, domain=domain, **settings)
        expected.update({f"{first[:-1]}{k}": y for k, y in enumerate(efficient_nms(*arrays, **settings))})

    common = {"iou_threshold": 0.5, "score_threshold": 0.5, "plugin_version": "1"}
    scores = np.round(m.random.random((2, 3000, 4)), 2).astype(np.float32)
    scores[1] /= 3
    add(
        random_boxes(m.random, 2, 3000),
        scores,
        max_output_boxes=4000,
        background_class=[-1],
        box_coding=[0],
        **common,
    )
    add(
        m.normal(2, 90, 3, 4) / 4,
        m.normal(2, 90, 3),
        1 + np.abs(m.normal(1, 90, 4)),
        domain="",
        max_output_boxes=20,
        background_class=1,
        box_coding=1,
        score_activation=1,
        class_agnostic=1,
        **common,
    )
    boxes, anchors = random_boxes(m.random, 2, 9), random_boxes(m.random, 2, 9)
    add(boxes, m.normal(2, 9, 2), anchors, max_output_boxes=30, background_class=0, box_coding=0, **common)
    target.check(m.proto(), m.inputs, expected=expected, tolerance=1e-6)
