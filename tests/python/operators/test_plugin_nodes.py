"""The nodes of TensorRT's stock plugins and of mmdeploy's, beside ONNX's own operators or NumPy."""

import itertools

import numpy as np
import pytest

from harness import onnxruntime_outputs
from operator_model import Model, floats


def check(target, m, *expected):
    target.check(m.proto(), m.inputs, expected=dict(zip([o.name for o in m.outputs], expected, strict=True)))


def standard(op_type, *operands, **attributes):
    m = Model()
    name = m.add(op_type, *("" if array is None else m.input(array) for array in operands), **attributes)
    return onnxruntime_outputs(m.proto(), m.inputs)[name]


def overlap(a, b, pixel):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + pixel
    both = np.prod(np.maximum(sides, 0))
    return both / (np.prod(a[2:] - a[:2] + pixel) + np.prod(b[2:] - b[:2] + pixel) - both)


def detections(boxes, scores, background, top_k, keep, pixel):
    """Of each image: rows of (x1, y1, x2, y2, score, label), best first."""
    rows = np.tile(floats(0, 0, 0, 0, 0, -1), (len(boxes), keep, 1))
    for image, out in enumerate(rows):
        found = []
        for label in set(range(scores.shape[2])) - {background}:
            kept = []
            for number in np.argsort(-scores[image, :, label])[:top_k]:
                box, score = boxes[image, number, label % boxes.shape[2]], scores[image, number, label]
                if score > 0.5 and all(overlap(box, other, pixel) <= 0.3 for other in kept):
                    kept.append(box)
                    found.append([*box, score, label])
        found = sorted(found, key=lambda row: -row[4])[:keep]
        out[: len(found)] = found
    return rows


def candidates(m, box_sets, scale):
    corners = m.random.random((2, 30, box_sets, 2), np.float32) * 0.7
    boxes = np.concatenate([corners, corners + 0.2 + m.random.random(corners.shape, np.float32) * 0.3], -1)
    return boxes * scale, m.random.random((2, 30, 3), np.float32)


@pytest.mark.parametrize("op_type", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
@pytest.mark.parametrize(("box_sets", "is_normalized", "keep"), [(1, 1, 5), (3, 0, 40)])
def test_batched_nms(target, op_type, box_sets, is_normalized, keep):
    m = Model()
    boxes, scores = candidates(m, box_sets, 1 if is_normalized else 9)
    how = {"numClasses": 3, "backgroundLabelId": 1, "topK": 12, "keepTopK": keep}
    how |= {"shareLocation": int(box_sets == 1), "isNormalized": is_normalized, "clipBoxes": is_normalized}
    m.add(op_type, m.input(boxes), m.input(scores), scoreThreshold=0.5, iouThreshold=0.3, results=4, **how)
    rows = detections(boxes, scores, 1, 12, keep, pixel=1 - is_normalized)
    counts = (rows[..., 5] >= 0).sum(1, dtype=np.int32, keepdims="Dynamic" in op_type)
    corners = rows[..., :4].clip(0, 1) if is_normalized else rows[..., :4]
    check(target, m, counts, corners, rows[..., 4], rows[..., 5])


def test_mmdeploy_batched_nms(target):
    m = Model(domain="mmdeploy")
    boxes, scores = candidates(m, 1, 9)
    how = {"num_classes": 3, "topk": 20, "keep_topk": 30, "is_normalized": 0, "clip_boxes": 0}
    operands = m.input(boxes), m.input(scores)
    m.add("TRTBatchedNMS", *operands, score_threshold=0.5, iou_threshold=0.3, results=2, **how)
    rows = detections(boxes, scores, -1, 20, 30, pixel=0)
    check(target, m, rows[..., :5], rows[..., 5].astype(np.int32))


@pytest.mark.parametrize("domain", ["", "trt.plugins"])
def test_stock_plugins_are_taken_in_any_domain(target, domain):
    m = Model(domain=domain)
    x, scale, bias = m.normal(2, 3, 6, 7), m.normal(3), m.normal(3)
    how = {"scales": scale.tolist(), "bias": bias.tolist(), "epsilon": 0.1, "relu": 1, "alpha": 0.2}
    m.add("InstanceNormalization_TRT", m.input(x), **how)
    y = standard("InstanceNormalization", x, scale, bias, epsilon=0.1)
    check(target, m, np.where(y > 0, y, y * np.float32(0.2)))


@pytest.mark.parametrize("is_aligned", [0, 1])
def test_roi_aligns(target, is_aligned):
    m = Model(domain="mmdeploy")
    x, regions, images = m.normal(2, 3, 9, 11), floats([1.3, 2.2, 17, 12], [4, 3, 4.5, 20]), np.array([1, 0])
    how = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": 0}
    operands = m.input(x), m.input(regions), m.input(images.astype(np.int32))
    m.add("ROIAlign_TRT", *operands, coordinate_transformation_mode=is_aligned, mode=1, **how)
    numbered = np.column_stack([images, regions]).astype(np.float32)
    m.add("MMCVRoiAlign", operands[0], m.input(numbered), aligned=is_aligned, mode="avg", **how)
    rule = "half_pixel" if is_aligned else "output_half_pixel"
    y = standard("RoiAlign", x, regions, images, coordinate_transformation_mode=rule, **how)
    check(target, m, y, y)


def test_the_maximum_of_mmdeploy_is_over_samples(target):
    m = Model(domain="mmdeploy")
    x, regions = m.normal(1, 2, 9, 8), floats([0, 0.7, 1.2, 6, 7.5], [0, -3, 2, 4, 12])
    how = {"output_height": 2, "output_width": 2, "sampling_ratio": 3}
    m.add("MMCVRoiAlign", m.input(x), m.input(regions), mode="max", **how)
    fine = {"output_height": 6, "output_width": 6, "sampling_ratio": 1}
    samples = standard("RoiAlign", x, regions[:, 1:].copy(), np.array([0, 0]), **fine)
    check(target, m, samples.reshape(2, 2, 2, 3, 2, 3).max((3, 5)))


@pytest.mark.parametrize(("ratio", "growth"), [(0, 1.0), (2, 1.5)])
def test_roi_align_over_a_pyramid(target, ratio, growth):
    m = Model(domain="mmdeploy")
    strides, levels, images = [2.0, 4.0, 8.0], [0, 1, 2, 2, 0], np.array([1, 0, 1, 0, 1])
    maps = [m.normal(2, 3, 64 // int(stride), 80 // int(stride)) for stride in strides]
    boxes = floats([3, 4, 12, 20], [10, 5, 30, 25], [20, 10, 60, 45], [1, 1, 78, 60], [5, 5, 6, 7])
    how = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio}
    numbered = m.input(np.column_stack([images, boxes]).astype(np.float32))
    own = {"featmap_strides": strides, "finest_scale": 8, "roi_scale_factor": growth, "pool_mode": 1}
    m.add("MMCVMultiLevelRoiAlign", numbered, *map(m.input, maps), aligned=1, **own, **how)
    middle, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2] + 1) * growth / 2 - 0.5
    grown = np.hstack([middle - half, middle + half])
    pooled = [
        standard("RoiAlign", x, grown, images, spatial_scale=1 / stride, **how)
        for x, stride in zip(maps, strides, strict=True)
    ]
    check(target, m, np.stack([pooled[level][row] for row, level in enumerate(levels)]))


def test_deformable_convolutions(target):
    m = Model(domain="mmdeploy")
    x, w, bias = m.normal(2, 4, 7, 6), m.normal(6, 2, 3, 3), m.normal(6)
    offsets, mask = m.normal(2, 36, 4, 8), m.normal(2, 18, 4, 8)
    image, moves, weights = m.input(x), m.input(offsets), m.input(mask)
    how = {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 1]}
    m.add("ModulatedDeformConv2d", image, moves, weights, w, bias, group=2, deformable_group=2, **how)
    m.add("MMCVModulatedDeformConv2d", image, moves, weights, w, bias, groups=2, deform_groups=2, **how)
    m.add("MMCVDeformConv2d", image, moves, w, groups=2, deform_groups=2, **how | {"padding": [1, 1, 2, 2]})
    own = {"strides": [2, 1], "pads": [1, 2, 1, 2], "group": 2, "offset_group": 2}
    y = standard("DeformConv", x, w, offsets, bias, mask, **own)
    check(target, m, y, y, standard("DeformConv", x, w, offsets, **own))


def test_gather_top_k_and_instance_norm(target):
    m = Model(domain="mmdeploy")
    x, indices, scale, bias = m.normal(2, 5, 4), np.array([[4, 0, 0], [1, 3, 2]]), m.normal(5), m.normal(5)
    m.add("GatherTopk", m.input(x), m.input(indices.astype(np.int32)))
    m.add("TRTInstanceNormalization", "x0", scale, bias, epsilon=0.1)
    normed = standard("InstanceNormalization", x, scale, bias, epsilon=0.1)
    check(target, m, np.take_along_axis(x, indices[..., None], 1), normed)


def test_crop_and_resize(target):
    m = Model()
    x = m.normal(2, 3, 6, 9)
    regions = floats([[0.1, 0.2, 0.8, 0.9], [-0.4, 0.4, 0.6, 1.4]], [[0.9, 0.1, 0.2, 0.7], [0, 0, 0.5, 0.5]])
    m.add("CropAndResizeDynamic", m.input(x), m.input(regions[..., None]), crop_height=4, crop_width=3)
    how = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "axes": [1, 2]}
    crops = [
        [standard("Resize", image, region, None, np.array([4, 3]), **how) for region in own]
        for image, own in zip(x, regions, strict=True)
    ]
    check(target, m, np.array(crops))


def test_deformable_attention(target):
    m = Model(domain="mmdeploy")
    sizes, starts = np.array([[4, 5], [2, 3]], np.int32), np.array([0, 20], np.int32)
    values, weights = m.normal(2, 26, 2, 4), m.normal(2, 3, 2, 2, 5)
    places = m.random.random((2, 3, 2, 2, 5, 2), np.float32) * 1.4 - 0.2
    operands = [m.input(array) for array in (values, sizes, starts, places, weights)]
    m.add("MultiscaleDeformableAttnPlugin_TRT", *operands)
    m.add("MMCVMultiScaleDeformableAttention", *operands, im2col_step=64)
    y = np.zeros((2, 3, 2, 4), np.float32)
    for head, level in itertools.product(range(2), range(2)):
        pixels = values[:, starts[level] : starts[level] + sizes[level].prod(), head]
        image = pixels.transpose(0, 2, 1).reshape(2, 4, *sizes[level])
        samples = standard("GridSample", image, places[:, :, head, level] * 2 - 1)
        y[:, :, head] += np.einsum("bdqp,bqp->bqd", samples, weights[:, :, head, level])
    check(target, m, y, y.reshape(2, 3, 8))
