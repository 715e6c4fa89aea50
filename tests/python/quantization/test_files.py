"""Whole small models, as onnxruntime's quantiser writes them."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

import harness
import small_models
import tare
from harness import onnxruntime_outputs
from operator_model import Model, parse
from quantized_models import describe, error_of, products, quantize_by_onnxruntime

FORMS = {
    "default": {},
    "symmetric": {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    "unsigned": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "float weights": {
        "per_channel": True,
        "extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True},
    },
    "own domain": {"extra_options": {"UseQDQContribOps": True}},
    "operators": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "per_channel": True,
    },
    "dynamic": {"weight_type": QuantType.QInt8, "per_channel": True},
    "dynamic unsigned": {"weight_type": QuantType.QUInt8},
}


def check_form(target, model, inputs, form, *flags):
    """A code that flips at a tie flips others, so the limit is a share of what quantising itself costs."""
    quantized = quantize_by_onnxruntime(
        model, None if "dynamic" in form else inputs, target.folder, **FORMS[form]
    )
    engine = target.build(quantized, *flags)
    exact, expected = onnxruntime_outputs(model, inputs), onnxruntime_outputs(quantized, inputs)
    for name, actual in target.run(engine, inputs, expected).items() if target.can_run else []:
        assert error_of(actual, expected[name]) < 0.6 * error_of(expected[name], exact[name]), name
    return describe(engine)


@pytest.mark.parametrize("form", FORMS)
def test_a_cnn_multiplies_codes(target, form):
    info = check_form(target, *small_models.residual_cnn(), form)
    assert all("int8 x int8" in types for types in products(info)), products(info)


@pytest.mark.parametrize("form", FORMS)
def test_a_transformer_keeps_its_fusions(target, form):
    model, inputs = small_models.transformer_layer()
    # No range that holds the lowest float has steps fine enough for scores.
    [lowest] = [
        tensor for tensor in model.graph.initializer if tensor.raw_data == np.finfo(np.float32).min.tobytes()
    ]
    lowest.raw_data = np.float32(-12).tobytes()
    info = check_form(target, model, inputs, form)
    assert sum("int8 x int8" in types for types in products(info)) == 4, "Q, K and V are one product"
    # Dynamic quantisation leaves attention in exact FP32, for which not every GPU has a kernel.
    if target.name == "cuda" and (info["target"] == "sm_90" or "dynamic" not in form):
        assert sum(types.count(" x ") == 2 for types in products(info)) == 1


@pytest.mark.parametrize("form", ["default", "operators"])
def test_activations_stay_narrow_through_pools_concats_and_sums(target, form):
    m = Model()

    def conv(x, inputs, outputs):
        y = m.add("Conv", x, m.normal(outputs, inputs, 3, 3) / (3 * inputs**0.5), pads=[1] * 4, keep=False)
        return m.add("Relu", y, keep=False)

    x = conv(m.input(m.normal(2, 16, 12, 12)), 16, 32)
    x = m.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], keep=False)
    x = m.add("Concat", conv(x, 32, 32), m.add("Add", x, conv(x, 32, 32), keep=False), axis=1, keep=False)
    m.add("Conv", x, m.normal(16, 64, 1, 1))
    model = m.proto()
    model.graph.output[0].type.tensor_type.elem_type = 1
    info = check_form(target, model, m.inputs, form)
    # The CPU's products pass their sums to an epilogue.
    steps = [step for step in info["steps"] if step["kernel"] not in ("conv", "copy")]
    stored = [step["types"].rpartition("-> ")[2] for step in steps]
    assert not any("float" in types for types in stored[:-2]), stored


@pytest.mark.parametrize("form", ["default", "symmetric", "operators"])
def test_one_product_for_q_k_and_v_takes_in_their_quantisation(target, form):
    m = Model()
    joined = m.add("MatMul", m.input(m.normal(2, 24, 64)), m.normal(64, 192) / 8, keep=False)
    parts = m.add("Split", joined, axis=2, num_outputs=3, results=3, keep=False)
    q, k, v = (parts.replace("_0", f"_{index}") for index in range(3))
    k = m.add("Transpose", m.add("Mul", k, np.float32(0.3), keep=False), perm=[0, 2, 1], keep=False)
    scores = m.add("MatMul", m.add("Mul", q, np.float32(0.3), keep=False), k, keep=False)
    m.add("MatMul", m.add("Softmax", scores, keep=False), v)
    model = m.proto()
    model.graph.output[0].type.tensor_type.elem_type = 1
    info = check_form(target, model, m.inputs, form)
    if target.name == "cuda":
        assert [step["kernel"].split()[0].rpartition("_")[2] for step in info["steps"]] == [
            "map",
            "gemm",
            "attention",
        ]


def test_dynamic_ranges_are_found_afresh_in_each_run(target):
    m = Model()
    x = m.input(m.normal(4, 40, 64), ["batch", 40, 64])
    for activation in ("Relu", "Neg"):
        x = m.add(activation, m.add("MatMul", x, np.abs(m.normal(64, 64)) / 8, keep=False), keep=False)
    m.add("MatMul", x, m.normal(64, 64))
    model = m.proto()
    model.graph.output[0].type.tensor_type.elem_type = 1
    model = quantize_by_onnxruntime(model, None, target.folder)
    engine = target.build(model, "--dim=batch=1:4:4", "--memory-limit=1G")
    assert target.name == "cpu" or not any("reduce" in step["kernel"] for step in describe(engine)["steps"])
    target.skip_unless_runnable()
    loaded = tare.load(engine)
    for x in (100 * m.inputs["x0"], m.inputs["x0"][:3], 0 * m.inputs["x0"]):
        [expected] = onnxruntime_outputs(model, {"x0": x}).values()
        assert np.linalg.norm(loaded.run(x) - expected) <= 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("make", [small_models.residual_cnn, small_models.transformer_layer])
@pytest.mark.parametrize("form", ["default", "unsigned", "operators", "dynamic"])
def test_check_simulates_quantised_files(tmp_path, make, form):
    model, inputs = make()
    quantize_by_onnxruntime(model, None if form == "dynamic" else inputs, tmp_path, **FORMS[form])
    np.savez(tmp_path / "x.npz", **inputs)
    flags = ["--target=sm_86", "--precision=fp16", "--tolerance=0.03", "--input", tmp_path / "x.npz"]
    assert "simulated sm_86" in harness.tare("check", tmp_path / "quantized.onnx", *flags).stdout


def test_dynamic_ranges_are_found_afresh_in_each_round(target):
    model = parse("""g (float[30, 64] x) => (float[30, 64] y) <int64 n = {4}, bool t = {1}> {
        y = Loop(n, t, x) <body = b (int64 i, bool c, float[30, 64] s) => (bool d, float[30, 64] o)
        <float k = {0.25}> {
            d = Identity(c)
            h = Mul(s, k)
            q, scale, zero = DynamicQuantizeLinear(h)
            o = DequantizeLinear(q, scale, zero) }> }""")
    target.check(model, {"x": Model().normal(30, 64)})


@pytest.mark.parametrize("form", ["default", "dynamic", None])
def test_padded_convolutions_over_a_range_of_sizes(target, form):
    m = Model()
    x = m.input(m.normal(2, 3, 21, 30) + 1, ["n", 3, "h", "w"])
    x = m.add("Conv", x, m.normal(32, 3, 7, 7) / 12, strides=[2, 2], pads=[3] * 4, keep=False)
    m.add("Conv", x, m.normal(24, 32, 3, 3) / 17, pads=[1] * 4)
    model = m.proto()
    model.graph.output[0].type.tensor_type.elem_type = 1
    if form:
        model = quantize_by_onnxruntime(model, None if form == "dynamic" else m.inputs, target.folder)
    runs = [m.inputs, {"x0": m.inputs["x0"][:1, :, :1, :2]}, {"x0": m.normal(3, 3, 37, 17)}]
    flags = [
        "--dim=n=1:8:8",
        "--dim=h=1:224:224",
        "--dim=w=1:224:224",
        *["--precision=fp16"] * (form is None),
    ]
    info = target.check_runs(model, runs, *flags, tolerance=1e-2)
    if info["target"] == "sm_90":
        assert sum("direct_conv" in step["kernel"] for step in info["steps"]) == 2
