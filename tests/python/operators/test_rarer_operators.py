"""Regions, Fourier transforms, sequences, random numbers and Q/DQ, at sizes that onnx's cases leave out."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from harness import assert_matches, onnxruntime_outputs
from operator_model import Model, floats, refusal


def reference_outputs(m):
    evaluator = ReferenceEvaluator(m.proto())
    return dict(zip(evaluator.output_names, evaluator.run(None, m.inputs), strict=True))


# Tiny, empty, ordinary, partly outside, wholly outside on each side, and far larger than the image.
REGIONS = floats(
    [3.2, 4.1, 3.9, 4.4], [5, 5, 5, 5], [1.3, 2.2, 30.7, 21.1], [-9.5, -14, 12.3, 40], [-90, -80, -30, -20],
    [70, 60, 300, 200], [-701.3, -410.7, 613.1, 877.9], [0, 0, 34, 22],
)  # fmt: skip


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_samples_each_region_by_its_size(target, mode):
    m = Model()
    operands = m.input(m.normal(2, 3, 11, 17) - 1), m.input(REGIONS), m.input(np.arange(len(REGIONS)) % 2)
    how = {"mode": mode, "output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    for transform in ["half_pixel", "output_half_pixel"]:
        m.add("RoiAlign", *operands, coordinate_transformation_mode=transform, **how)
    m.add("RoiAlign", *operands, sampling_ratio=3, **how)
    m.check(target)


def test_max_roi_pool(target):
    m = Model()
    regions = np.column_stack([np.arange(len(REGIONS), dtype=np.float32) % 2, REGIONS])
    m.add(
        "MaxRoiPool",
        m.input(m.normal(2, 3, 11, 17) - 2),
        m.input(regions),
        pooled_shape=[4, 2],
        spatial_scale=0.5,
    )
    m.check(target)


def test_fourier_transforms(target):
    m = Model()
    real, both = m.input(m.normal(2, 37, 6, 1)), m.input(m.normal(3, 20, 5, 2))
    m.add("DFT", real)
    m.add("DFT", real, 400, 1, onesided=1)
    m.add("DFT", both, 13, -3)
    m.add("DFT", both, "", 0)
    for length in ["", 9, 50]:
        m.add("DFT", both, length, 1, inverse=1)
        m.add("DFT", both, length, 1, onesided=1, inverse=1)
    signal = m.input(m.normal(2, 1000, 1))
    spectrum = m.add("STFT", signal, 160, m.add("HannWindow", 400, keep=False))
    m.add("STFT", m.input(m.normal(1, 50, 2)), 7, "", 15, onesided=0)
    power = m.add("ReduceSumSquare", spectrum, [3], keepdims=0, keep=False)
    m.add("MatMul", power, m.add("MelWeightMatrix", 80, 400, 16000, np.float32(20), np.float32(7600)))
    target.check(m.proto(), m.inputs, expected=reference_outputs(m))


def test_fourier_transforms_follow_the_length(target):
    m = Model()
    x = m.input(m.normal(1, 64, 1), ["batch", "length", 1])
    m.add("DFT", x, onesided=1)
    m.add("STFT", x, 5, "", 16)
    engine = target.build(m.proto(), "--shape", "1x16x1:1x64x1:2x200x1")
    for shape in [(1, 16, 1), (2, 131, 1)]:
        m.inputs[x] = m.normal(*shape)
        expected = reference_outputs(m)
        for name, actual in target.run(engine, m.inputs, expected).items():
            assert_matches(actual, expected[name], 1e-4, name)


def test_determinants(target):
    m = Model()
    m.add("Det", m.input(m.normal(2, 3, 5, 5)))
    m.add("Det", m.input(floats([[0, 2], [3, 0]], [[0, 1], [0, 4]], [[1, 2], [2, 4]])))
    m.check(target)


def test_sequences(target):
    m = Model()
    x = m.input(m.normal(3, 7, 2))
    rows = m.add("SplitToSequence", x, keepdims=0, keep=False)
    m.add("ConcatFromSequence", m.add("SequenceErase", rows, -2, keep=False), axis=-1, new_axis=1)
    parts = m.add("Identity", m.add("SplitToSequence", x, 3, axis=1, keep=False), keep=False)
    m.add("SequenceAt", parts, -1)
    m.add("SequenceLength", parts)
    m.add("ConcatFromSequence", m.add("SequenceInsert", parts, x, -1, keep=False), axis=1)
    m.add("SequenceAt", m.add("SplitToSequence", x, [2, 5], axis=-2, keep=False), 1)
    grown = m.add("SequenceInsert", m.add("SequenceEmpty", keep=False), x, keep=False)
    m.add("ConcatFromSequence", m.add("SequenceInsert", grown, m.add("Neg", x), 1, keep=False), axis=0)
    m.add("OptionalGetElement", m.add("Optional", x, keep=False))
    m.check(target)


def test_a_loop_appends_to_a_sequence_and_draws_anew(target):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        main (float[50] x) => (float[3, 50] y) {
            three = Constant <value_int = 3> ()
            none = SequenceEmpty ()
            all = Loop (three, "", none) <body = round (int64 i, bool on, a) => (bool goes_on, b) {
                noise = RandomUniformLike (x)
                noisy = Add (x, noise)
                b = SequenceInsert (a, noisy)
                goes_on = Identity (on)
            }>
            y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
        }""")
    x = np.arange(50, dtype=np.float32)
    noise = target.run(target.build(model, "--random-seed=0"), {"x": x}, ["y"])["y"] - x
    assert noise.shape == (3, 50) and noise.min() >= 0 and noise.max() <= 1
    assert len({row.tobytes() for row in noise}) == 3


@pytest.mark.parametrize("reader", ["Shape", "Identity"])
def test_a_sequence_is_never_taken_for_a_tensor(tmp_path, reader):
    m = Model()
    m.add(reader, m.add("SequenceConstruct", m.input(m.normal(2)), keep=False))
    assert "sequence" in refusal(m, tmp_path)


def test_random_numbers(target):
    m, count = Model(), 20_000
    zeros = m.input(np.zeros(count, np.float32), ["count"])
    uniform = m.add("RandomUniformLike", zeros, low=2.0, high=5.0)
    other = m.add("RandomUniform", shape=[count], low=2.0, high=5.0)
    normal = m.add("RandomNormalLike", zeros, mean=1.0, scale=3.0)
    twins = [m.add("RandomNormal", shape=[9], seed=4.0, dtype=onnx.TensorProto.DOUBLE) for _ in range(2)]
    coins = m.add("Bernoulli", m.add("Add", zeros, np.float32(0.2), keep=False))
    dice = m.add("Multinomial", m.input(np.log(floats([1, 2, 7]))), sample_size=count)
    shape = f"--shape={zeros}=1:{count}:{count}"

    names = [output.name for output in m.outputs]
    engines = (target.build(m.proto(), shape, f"--random-seed={seed}") for seed in [1, 2])
    drawn, reseeded = (target.run(engine, m.inputs, names) for engine in engines)
    # Each bound is five standard errors.
    error = 5 / np.sqrt(count)
    assert 2 <= drawn[uniform].min() < 2.01 and 4.99 < drawn[uniform].max() <= 5
    assert abs(drawn[uniform].mean() - 3.5) < error
    standard = (drawn[normal] - 1) / 3
    assert abs(standard.mean()) < error and abs(standard.std() - 1) < error
    assert abs((abs(standard) < 1).mean() - 0.6827) < error / 2
    assert abs(drawn[coins].mean() - 0.2) < error / 2
    np.testing.assert_allclose(np.bincount(drawn[dice][0]) / count, [0.1, 0.2, 0.7], atol=error / 2)
    streams = [drawn[uniform], np.roll(drawn[uniform], 1), drawn[other], drawn[normal], reseeded[uniform]]
    assert np.abs(np.corrcoef(streams) - np.eye(len(streams))).max() < error
    np.testing.assert_array_equal(drawn[twins[0]], drawn[twins[1]])


@pytest.mark.parametrize("opset", [17, 19])
def test_resize_aligns_the_corners_of_a_fractional_size(target, opset):
    m = Model(opset=opset)
    x = m.input(m.normal(1, 2, 11, 7), [1, 2, "height", "width"])
    for mode in ["nearest", "linear", "cubic"]:
        m.add(
            "Resize", x, "", floats(1, 1, 0.5, 1.5), mode=mode, coordinate_transformation_mode="align_corners"
        )
    engine = target.build(m.proto(), "--shape", "1x2x2x2:1x2x8x8:1x2x30x30")
    expected = onnxruntime_outputs(m.proto(), m.inputs)
    for name, actual in target.run(engine, m.inputs, expected).items():
        assert_matches(actual, expected[name], 1e-4, name)


def test_mmdeploy_grid_sampler(target):
    theirs, standard = Model(), Model()
    for m in [theirs, standard]:
        operands = m.input(m.normal(2, 3, 5, 6)), m.input(m.normal(2, 4, 7, 2))
    modes, paddings = ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"]
    for mode, padding in [(0, 0), (0, 1), (1, 2), (2, 0)]:
        numbers = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": padding % 2}
        theirs.add("grid_sampler", *operands, domain="mmdeploy", **numbers)
        standard.add(
            "GridSample",
            *operands,
            mode=modes[mode],
            padding_mode=paddings[padding],
            align_corners=padding % 2,
        )
    expected = onnxruntime_outputs(standard.proto(), standard.inputs).values()
    names = [output.name for output in theirs.outputs]
    target.check(theirs.proto(), theirs.inputs, expected=dict(zip(names, expected, strict=True)))


def test_experimental_operators_of_old_opsets(target):
    m = Model(opset=8)
    x = m.input(m.normal(2, 3, 4, 5))
    m.add("ImageScaler", x, scale=0.25, bias=[1.0, -2.0, 3.0])
    m.add("ParametricSoftplus", x, alpha=1.5, beta=0.7)
    m.add("ScaledTanh", x, alpha=1.5, beta=0.7)
    m.check(target)


def test_deformable_convolutions_and_col2im(target):
    m = Model()
    for groups, (stride, dilation) in itertools.product([1, 2], [(1, 2), (2, 1)]):
        size = [(extent + 3 - dilation * (taps - 1) - 1) // stride + 1 for extent, taps in [(7, 3), (6, 2)]]
        operands = [m.normal(2, 4, 7, 6), m.normal(6, 4 // groups, 3, 2), m.normal(2, 24, *size) * 2]
        operands += [m.normal(6), m.normal(2, 12, *size)]
        how = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [1, 2, 2, 1]}
        m.add("DeformConv", *map(m.input, operands), group=groups, offset_group=2, **how)
        m.add("Col2Im", m.input(m.normal(2, 6 * groups, size[0] * size[1])), [7, 6], [3, 2], **how)
    m.check(target)


def test_a_quantised_network(target):
    """Scales are powers of two, so the floats are exact, and no rounding may differ."""
    m = Model()

    def restored(array, scale):
        return m.add("DequantizeLinear", array, np.float32(scale), axis=0, keep=False)

    def requantised(x, scale, zero):
        steps = m.add("QuantizeLinear", x, np.float32(scale), zero)
        return m.add("DequantizeLinear", steps, np.float32(scale), zero, keep=False)

    def weights(*shape):
        return m.random.integers(-127, 128, shape).astype(np.int8)

    scales = 2.0 ** -m.random.integers(7, 10, 16)
    x = requantised(m.input(m.normal(2, 8, 9, 9)), 2**-5, np.uint8(120))
    bias = restored(m.random.integers(-5000, 5000, 16).astype(np.int32), scales * 2**-5)
    x = m.add("Conv", x, restored(weights(16, 8, 3, 3), scales), bias, pads=[1] * 4, keep=False)
    x = requantised(m.add("Relu", x, keep=False), 2**-4, np.int8(-128))
    x = m.add("Flatten", m.add("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4], keep=False), keep=False)
    x = m.add("Gemm", x, restored(weights(10, 64), 2**-8), transB=1, keep=False)
    m.add("Identity", requantised(x, 2**-2, np.int8(3)))
    target.check(m.proto(), m.inputs, tolerance=0)
