"""Single quantised layers: integer sums are exact, and codes are within one step of the reference."""

import os

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from harness import assert_matches, onnxruntime_outputs, tare
from operator_model import Model
from quantized_models import E4M3, INT4, UINT4, assert_within_a_step, describe, products, random_codes

I8, U8, F32 = np.int8, np.uint8, np.float32


def run(target, m, *flags):
    """The engine's description, and its one output with the reference's."""
    engine = target.build(m.proto(), *flags)
    [name] = [output.name for output in m.outputs]
    info = describe(engine)
    actual = target.run(engine, m.inputs, [name])[name]
    return info, actual, ReferenceEvaluator(m.proto()).run(None, m.inputs)[0]


def dequantized(m, codes, scale, zero, **attributes):
    scale = np.asarray(scale, F32)
    return m.add(
        "DequantizeLinear", codes, scale, np.broadcast_to(zero, scale.shape), keep=False, **attributes
    )


@pytest.mark.parametrize("a_type, a_zero", [(U8, 0), (U8, 131), (I8, 0), (I8, -7)])
@pytest.mark.parametrize("b_type, b_zero", [(I8, 0), (U8, 128), (U8, 97)])
def test_integer_products_are_exact(target, a_type, a_zero, b_type, b_zero):
    m = Model()
    a, b = random_codes(m.random, a_type, 2, 37, 200), random_codes(m.random, b_type, 200, 72)
    m.add("MatMulInteger", m.input(a), b, a_type(a_zero), b_type(b_zero))
    info, actual, _ = run(target, m)
    np.testing.assert_array_equal(actual, (a.astype(int) - a_zero) @ (b.astype(int) - b_zero))
    assert "int8 x int8" in products(info)[0]


def test_sums_that_no_float_holds_are_exact(target):
    m = Model()
    a, b = np.full((17, 4099), 255, U8), np.full((4099, 33), 127, I8)
    b[::3, 1::2] = -128
    m.add("MatMulInteger", m.input(a), b)
    np.testing.assert_array_equal(run(target, m)[1], a.astype(int) @ b.astype(int))


def test_both_operands_may_be_inputs(target):
    m = Model()
    a, b = random_codes(m.random, U8, 3, 20, 48), random_codes(m.random, U8, 3, 48, 40)
    zeros = random_codes(m.random, U8, 40)
    m.add("MatMulInteger", m.input(a), m.input(b), m.input(np.array([9], U8)), m.input(zeros))
    np.testing.assert_array_equal(run(target, m)[1], (a.astype(int) - 9) @ (b.astype(int) - zeros))


WINDOWS = {
    "3x3": ((2, 64, 13, 11), (40, 64, 3, 3), {"pads": [1] * 4}),
    "1x1": ((2, 48, 7, 9), (96, 48, 1, 1), {}),
    "stem": ((1, 3, 30, 34), (32, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "uneven": ((1, 24, 9, 8), (20, 24, 3, 2), {"pads": [4, 0, 1, 3], "strides": [1, 2], "dilations": [2, 1]}),
    "tiny image": ((3, 16, 1, 2), (32, 16, 5, 5), {"pads": [2] * 4}),
    "depthwise": ((2, 48, 10, 9), (48, 1, 3, 3), {"pads": [1] * 4, "group": 48}),
    "groups": ((1, 32, 8, 8), (64, 8, 3, 3), {"pads": [1] * 4, "group": 4}),
    "1d": ((2, 32, 50), (32, 32, 5), {"pads": [2, 2]}),
    "3d": ((1, 16, 4, 5, 6), (16, 16, 3, 3, 3), {"pads": [1] * 6}),
}
PRODUCTS = WINDOWS | {
    "deep window": ((1, 131, 5, 4), (17, 131, 3, 3), {"pads": [1] * 4}),
    "1d depthwise": ((2, 37, 50), (37, 1, 9), {"pads": [8, 0], "group": 37}),
    "3d depthwise": ((1, 6, 4, 5, 9), (6, 1, 3, 3, 3), {"pads": [1] * 6, "group": 6}),
    "wide padding": ((1, 131, 30), (3, 131, 9), {"pads": [24, 24], "dilations": [6]}),
    "matrix": ((40, 96), (96, 48), None),
    "deep matrix": ((1, 1025), (1025, 7), None),
    "many rows": ((2, 401, 33), (33, 41), None),
}


@pytest.mark.parametrize("isa", ["SSE41", "AVX2", "AVX512_CORE"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_processors_without_vnni_do_not_saturate(isa, product, tmp_path):
    a_shape, b_shape, window = PRODUCTS[product]
    m = Model()
    a = m.random.choice(np.array([255, 254, 128, 3], U8), a_shape)
    # Sums that floats cannot hold would not be given to the quick kernels.
    share = min(0.25, 100 * (b_shape[-1] if window is None else b_shape[0]) / np.prod(b_shape))
    b = m.random.choice(np.array([127, 126, -128, 1], I8), b_shape, p=[share] * 3 + [1 - 3 * share])
    name = m.add("MatMulInteger" if window is None else "ConvInteger", m.input(a), b, **window or {})
    (tmp_path / "m.onnx").write_bytes(m.proto().SerializeToString())
    np.save(tmp_path / "a.npy", a)
    flags = ["--target=cpu", "--threads=3", "-i", tmp_path / "a.npy", "-o", f"{name}={tmp_path}/y.npy"]
    tare("run", tmp_path / "m.onnx", *flags, env={**os.environ, "ONEDNN_MAX_CPU_ISA": isa})
    np.testing.assert_array_equal(
        np.load(tmp_path / "y.npy"), ReferenceEvaluator(m.proto()).run(None, m.inputs)[0]
    )


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("x_type, x_zero, w_zero", [(I8, 0, 0), (I8, -128, 0), (U8, 77, 0), (U8, 200, 19)])
def test_a_convolution_pads_with_the_zero_point(target, window, x_type, x_zero, w_zero):
    image, taps, attributes = WINDOWS[window]
    m = Model()
    x = dequantized(m, m.input(random_codes(m.random, x_type, *image)), 0.02, x_type(x_zero))
    scales = m.random.uniform(0.5, 1, taps[0]) / (100 * np.prod(taps[1:]) ** 0.5)
    w = dequantized(m, random_codes(m.random, I8, *taps), scales, I8(w_zero), axis=0)
    y = m.add("Conv", x, w, m.normal(taps[0]), keep=False, **attributes)
    m.add("QuantizeLinear", m.add("Relu", y, keep=False), F32(0.04), I8(-101))
    engine = target.build(m.proto())
    assert "int8 x int8" in products(describe(engine))[0]
    for name, expected in onnxruntime_outputs(m.proto(), m.inputs).items():
        assert_within_a_step(target.run(engine, m.inputs, [name])[name], expected)


@pytest.mark.parametrize(("depth", "stride"), [(24, 1), (96, 2)])
@pytest.mark.parametrize(("codes", "zero"), [(I8, 0), (I8, -128), (U8, 76), (E4M3, 0)])
def test_an_expansion_that_stays_in_registers_is_rounded_to_its_codes(target, codes, zero, depth, stride):
    """With scales that are powers of two and even zero points, sums are exact and ties go one way."""
    m = Model()
    stored = E4M3 if codes == E4M3 else I8

    def weights(*shape):
        return dequantized(m, m.random.integers(-8, 9, shape).astype(stored), 1 / 8, stored(0))

    image = m.input(m.random.integers(-16, 17, (2, depth, 9, 11)).astype(F32))
    x = m.add("QuantizeLinear", image, F32(1), codes(max(zero, 0)), keep=False)
    wide = m.add("Conv", dequantized(m, x, 1 / 8, codes(max(zero, 0))), weights(80, depth, 1, 1), keep=False)
    rounded = m.add("QuantizeLinear", wide, F32(1 / 8), codes(zero), keep=False)
    window = {"group": 80, "pads": [1] * 4, "strides": [stride] * 2}
    m.add("Conv", dequantized(m, rounded, 1 / 8, codes(zero)), weights(80, 1, 3, 3), **window)
    info, actual, expected = run(target, m)
    assert_matches(actual, expected, 1e-6)
    assert target.name == "cpu" or any("expand_depthwise" in step["kernel"] for step in info["steps"])


@pytest.mark.parametrize(("channels", "stride"), [(96, 1), (80, 2)])
@pytest.mark.parametrize(("codes", "zero"), [(I8, 0), (I8, -128), (U8, 76), (E4M3, 0)])
def test_a_projection_reads_codes_that_stay_on_the_chip(target, codes, zero, channels, stride):
    """Sums are exact, as in the last test. Padding with a zero point of 76 would leave two kernels."""
    m = Model()
    stored = E4M3 if codes == E4M3 else I8

    def conv(x, scale, shape, **window):
        rounded = m.add("QuantizeLinear", x, F32(scale), codes(zero), keep=False)
        weights = dequantized(m, m.random.integers(-4, 5, shape).astype(stored), 1 / 8, stored(0))
        return m.add("Conv", dequantized(m, rounded, scale, codes(zero)), weights, **window)

    image = m.input(m.random.integers(-16, 17, (2, 32, 9, 11)).astype(F32))
    wide = conv(image, 1, (channels, 32, 1, 1), keep=False)
    wide = conv(
        wide,
        1 / 2,
        (channels, 1, 3, 3),
        group=channels,
        pads=[int(zero <= 0)] * 4,
        strides=[stride] * 2,
        keep=False,
    )
    conv(wide, 1 / 2, (24, channels, 1, 1))
    info, actual, expected = run(target, m)
    assert_matches(actual, expected, 1e-6)
    assert target.name == "cpu" or any("inverted_bottleneck" in step["kernel"] for step in info["steps"])


def test_zero_points_hold_at_every_size(target):
    m = Model()
    x = m.input(random_codes(m.random, U8, 1, 32, 6, 6), ["n", 32, "h", "w"])
    m.add(
        "ConvInteger",
        x,
        random_codes(m.random, U8, 32, 32, 3, 3),
        U8(50),
        U8(30),
        pads=[1] * 4,
        strides=[2, 1],
    )
    runs = [{x: random_codes(m.random, U8, n, 32, h, w)} for n, h, w in [(1, 1, 1), (2, 6, 3), (1, 7, 12)]]
    target.check_runs(m.proto(), runs, "--dim=n=1:1:2", "--dim=h=1:6:9", "--dim=w=1:6:12")


def test_a_transposed_convolution_runs_narrow(target):
    m = Model()
    x = dequantized(m, m.input(random_codes(m.random, I8, 1, 32, 6, 7)), 0.02, I8(5))
    w = dequantized(
        m, random_codes(m.random, I8, 32, 24, 3, 3), m.random.uniform(0.01, 0.02, 24), I8(0), axis=1
    )
    m.add("ConvTranspose", x, w, strides=[2, 2], pads=[1] * 4)
    assert "int8 x int8" in products(target.check_runs(m.proto(), [m.inputs], tolerance=1e-5))[0]


@pytest.mark.parametrize("depth", [64, 200, 1536])
def test_fp8_sums_are_accurate(target, depth):
    """Every term is positive, so what the tensor cores cut off would add up."""
    m = Model(21)
    x = m.add("QuantizeLinear", m.input(np.abs(m.normal(150, depth))), F32(0.01), E4M3(0), keep=False)
    w = np.abs(random_codes(m.random, E4M3, depth, 96))
    m.add(
        "MatMul",
        dequantized(m, x, 0.01, E4M3(0)),
        dequantized(m, w, m.random.uniform(1, 2, 96), E4M3(0), axis=1),
    )
    _, actual, expected = run(target, m)
    assert_matches(actual, expected, 2e-3)


def test_model_optimizers_fp8_nodes(target):
    def linear(m, pair):
        x, w = m.input(m.normal(40, 128)), m.normal(256, 128)
        m.add("Gemm", pair(x, F32(4 / 448)), pair(w, F32(5 / 448)), m.normal(256), transB=1, domain=None)
        return m

    ours, standard = Model(21, "trt"), Model(21)
    linear(
        ours,
        lambda x, s: ours.add(
            "TRT_FP8DequantizeLinear", ours.add("TRT_FP8QuantizeLinear", x, s, keep=False), s, keep=False
        ),
    )
    linear(
        standard,
        lambda x, s: dequantized(
            standard, standard.add("QuantizeLinear", x, s, E4M3(0), keep=False), s, E4M3(0)
        ),
    )
    [expected] = ReferenceEvaluator(standard.proto()).run(None, standard.inputs)
    target.check(ours.proto(), ours.inputs, expected={ours.outputs[0].name: expected}, tolerance=1e-3)
    assert describe(target.folder / "model.tare")["memory"]["weights"] < 1.2 * 256 * 128


def test_casts_around_pairs_and_float_weights_behind_them(target):
    """As PyTorch exports Model Optimizer's INT8 from a model in FP16."""
    m = Model(21)

    def pair(x, scale, **attributes):
        zero = m.add("Cast", np.zeros(np.shape(scale), np.int32), to=TensorProto.INT8, keep=False)
        x = m.add("Cast", x, to=TensorProto.FLOAT, keep=False)
        x = m.add("QuantizeLinear", x, scale, zero, keep=False, **attributes)
        x = m.add("DequantizeLinear", x, scale, zero, keep=False, **attributes)
        return m.add("Cast", x, to=TensorProto.FLOAT16, keep=False)

    w = m.normal(192, 128, dtype=np.float16)
    w = m.add("Transpose", pair(w, np.abs(w).max(1).astype(F32) / 127, axis=0), keep=False)
    m.add("MatMul", pair(m.input(m.normal(2, 9, 128, dtype=np.float16)), F32(0.03)), w)
    info, actual, expected = run(target, m)
    assert_matches(actual, expected, 2e-3)
    assert "int8 x int8" in products(info)[0]


@pytest.mark.parametrize("rows", [1, 19, 300])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize(
    "codes, block, has_zeros",
    [(INT4, 128, False), (UINT4, 32, True), (U8, 64, True), (E4M3, 0, False), (I8, 16, False)],
)
def test_weights_alone_stay_narrow(target, rows, precision, codes, block, has_zeros):
    m = Model(21)
    depth, columns = 328, 200
    shape = (-(-depth // block), columns) if block else (columns,)
    zeros = random_codes(m.random, codes, *shape) if has_zeros else codes(0)
    w = random_codes(m.random, codes, depth, columns)
    w = dequantized(
        m, w, m.random.uniform(0.01, 0.02, shape), zeros, axis=0 if block else 1, block_size=block
    )
    m.add("Add", m.add("MatMul", m.input(m.normal(rows, depth)), w, keep=False), m.normal(columns))
    info, actual, expected = run(target, m, f"--precision={precision}")
    assert_matches(actual, expected, {"fp32": 2e-6, "fp16": 1e-3, "bf16": 8e-3}[precision])
    assert info["memory"]["weights"] < (1.05 if codes in (INT4, UINT4) else 1.55) * depth * columns


@pytest.mark.parametrize("bits, block", [(4, 32), (4, 16), (8, 128), (2, 32)])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_matmul_n_bits(target, bits, block, zeros):
    m = Model(domain="com.microsoft")
    depth, columns = 360, 96
    blocks = -(-depth // block)
    codes = m.random.integers(2**bits, size=(columns, blocks, block))
    centers = m.random.integers(2**bits, size=(columns, blocks)) + (0.25 if zeros == "float" else 0)
    scales, bias = m.random.uniform(0.01, 0.02, (columns, blocks)).astype(F32), m.normal(columns)

    def packed(numbers):
        numbers = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % (8 // bits))])
        return (
            (numbers.reshape(*numbers.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1).astype(U8)
        )

    given = "" if zeros is None else packed(centers).ravel() if zeros == "packed" else centers.astype(F32)
    x = m.normal(2, 3, depth)
    y = m.add(
        "MatMulNBits",
        m.input(x),
        packed(codes),
        scales.ravel(),
        given,
        "",
        bias,
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        accuracy_level=4,
    )
    w = (codes - (centers[..., None] if zeros else 2 ** (bits - 1))) * scales[..., None]
    expected = x @ w.reshape(columns, -1)[:, :depth].T + bias
    target.check(m.proto(), m.inputs, expected={y: expected.astype(F32)}, tolerance=2e-6)


@pytest.mark.parametrize("codes, has_zeros", [(INT4, False), (UINT4, True), (U8, False), (U8, True)])
def test_gather_block_quantized(target, codes, has_zeros):
    m = Model(21, "com.microsoft")
    rows, width, each = 501, 128, 2 if codes == U8 else 1
    zeros = [random_codes(m.random, codes, rows, width // 32 // each)] * has_zeros
    scales = m.random.uniform(0.01, 0.02, (rows, width // 32)).astype(F32)
    indices = m.input(np.array([[0, 500, 250], [251, -1, 7]]))
    m.add(
        "GatherBlockQuantized",
        random_codes(m.random, codes, rows, width // each),
        indices,
        scales,
        *zeros,
        block_size=32,
    )
    assert target.check_runs(m.proto(), [m.inputs], tolerance=1e-6)["memory"]["weights"] < 0.7 * rows * width


@pytest.mark.parametrize("keys", [48, 300])
def test_attention_with_quantised_weights_is_one_step(target, keys):
    m = Model()

    def pair(x, scale, zero):
        return dequantized(m, m.add("QuantizeLinear", x, F32(scale), zero, keep=False), scale, zero)

    q, k, v = (
        pair(m.input(m.normal(*shape)), 0.03, I8(3)) for shape in [(2, 70, 64), (2, 64, keys), (2, keys, 64)]
    )
    scores = pair(m.add("Mul", m.add("MatMul", q, k, keep=False), F32(0.125), keep=False), 0.05, I8(0))
    m.add("MatMul", pair(m.add("Softmax", scores, keep=False), 1 / 255, I8(-128)), v)
    info, actual, expected = run(target, m)
    # Leaving the weights unquantised would be 0.04 or more away.
    assert_matches(actual, expected, 5e-3)
    if target.name == "cuda":
        assert products(info) == ["float16 x float16 x float16 -> float32"]


def test_a_4_bit_input_must_fit(any_target):
    m = Model(21)
    m.add("Cast", m.input(np.zeros(3, INT4)), to=TensorProto.FLOAT)
    engine = any_target.build(m.proto())
    np.save(any_target.folder / "x.npy", np.array([-8, 7, 8], I8))
    assert "must become int4" in tare("run", engine, "-i", any_target.folder / "x.npy", status=1).stderr


@pytest.mark.parametrize("codes", [E4M3, np.int16])
@pytest.mark.parametrize("size", [16, 128])
@pytest.mark.parametrize("weights_come_first", [False, True])
def test_codes_that_no_kernel_multiplies_keep_every_digit(target, codes, size, weights_come_first):
    m = Model(21)
    x = m.input(random_codes(m.random, codes, size, size).astype(F32))
    operands = [
        m.add("QuantizeLinear", x, F32(1), codes(0), keep=False),
        random_codes(m.random, codes, size, size),
    ]
    operands = [dequantized(m, operand, np.float32(1e-4), codes(0)) for operand in operands]
    m.add(
        "Add",
        m.add("MatMul", *operands[:: -1 if weights_come_first else 1], keep=False),
        1e-3 * m.normal(size),
    )
    _, actual, expected = run(target, m)
    # Hopper's FP8 sums keep 14 binary digits.
    assert_matches(actual, expected, 5e-4 if codes == E4M3 and target.name == "cuda" else 2e-6)
