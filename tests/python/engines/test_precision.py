"""16-bit engines: what must not overflow, --keep-fp32, and `tare check`.

Without a GPU, `tare check` shows what the GPU engine would round. Each model holds all the forms of its kind.
"""

import json
import re
import shlex

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import small_models
from harness import Target, onnxruntime_outputs, tare
from operator_model import Model, normal, parse
from small_models import Net

LOWEST = np.finfo(np.float32).min


def finish(net, inputs, outputs, opset=20):
    model, _ = net.finish(inputs, dict.fromkeys(outputs, np.float32))
    model.opset_import[0].version = opset
    return model, inputs


def separate_norms():
    net, outputs = Net(), []
    inputs = {
        "rows": net.input(5, 64),
        "image": net.input(2, 16, 5, 6),
        "long": net.input(2, 70_000) * 900 + 300,
    }
    rows = net.op("MatMul", "rows", net.normal(64, 64, scale=200))
    image = net.op("Conv", "image", net.normal(16, 16, 1, 1, scale=300))
    for x, axis in [(rows, -1), (image, 1), ("long", -1)]:
        axes, epsilon = net.constant([axis], np.int64), net.constant(1e-5)
        centred = net.op("Sub", x, net.op("ReduceMean", x, axes))
        variance = net.op("ReduceMean", net.op("Pow", centred, net.constant(2)), axes)
        outputs += [net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, epsilon))), variance]
        squares = net.op("Mul", x, x)
        mean_square = net.op("Add", net.op("ReduceMean", squares, axes), epsilon)
        outputs += [net.op("Mul", x, net.op("Reciprocal", net.op("Sqrt", mean_square)))]
        outputs += [net.op("Mul", net.op("Neg", x), net.op("Pow", mean_square, net.constant(-0.5)))]
    return finish(net, inputs, [*outputs, squares])


def l2_norms():
    net, outputs = Net(), []
    inputs = {
        "rows": net.input(5, 64),
        "image": net.input(2, 16, 5, 6) * 400,
        "long": net.input(2, 70_000) * 900,
    }
    rows = net.op("MatMul", "rows", net.normal(64, 512, scale=10))
    for x, axis in [(rows, 1), ("image", 1), ("long", 1)]:
        axes = net.constant([axis], np.int64)
        norm = net.op("Clip", net.op("ReduceL2", x, axes), net.constant(1e-12))
        outputs += [net.op("Div", x, net.op("Expand", norm, net.op("Shape", x))), norm]
        total = net.op("ReduceSum", net.op("Mul", x, x), axes)
        # The first row's norm scales every row, so it cannot stay in a register.
        first = net.op("Gather", net.op("Sqrt", total), net.constant([0], np.int64))
        outputs += [net.op("Div", x, first), net.op("LpNormalization", x, axis=axis)]
    squares = net.op("Einsum", rows, rows, equation="ij,ij->i")
    outputs.append(net.op("Div", net.op("Transpose", rows), net.op("Sqrt", squares)))
    return finish(net, inputs, outputs)


def attention_inputs(net):
    """The second sample is masked entirely."""
    attends = np.arange(32) < np.reshape([17, 0], (2, 1, 1, 1))
    return {name: net.input(2, 2, 32, 16) for name in "qkv"}, attends


def masks():
    net, outputs = Net(), []
    inputs, attends = attention_inputs(net)
    inputs |= {"flags": attends, "ones": attends.astype(np.int64)}
    inputs |= {"given": np.where(attends, 0, LOWEST).astype(np.float32)}
    causal = np.tril(np.ones((32, 32), bool), -1)

    def attend(mask):
        query = net.op("Mul", "q", net.constant(0.25 + len(outputs) / 100))
        weights = net.op(
            "Softmax", mask(net.op("MatMul", query, net.op("Transpose", "k", perm=[0, 1, 3, 2])))
        )
        outputs.append(net.op("MatMul", weights, "v"))
        return weights

    def adding(bias):
        return lambda scores: net.op("Add", scores, bias)

    hidden = net.op("Sub", net.constant(1), net.op("Cast", "ones", to=TensorProto.FLOAT))
    attend(adding(net.op("Mul", hidden, net.constant(-1e12))))
    attend(lambda scores: net.op("Where", "flags", scores, net.constant(LOWEST)))
    constant = net.constant(np.where(causal, 0, LOWEST))
    attend(adding(constant))
    both = net.op("Min", "given", net.op("Transpose", "given", perm=[0, 1, 3, 2]))
    attend(adding(both))
    for bias in both, net.op("Where", "flags", net.constant(0), net.constant(-1e4)):
        weights = attend(adding(bias))
        outputs.append(weights)
    # Scaled afterwards, a mask has a rounding error that must not reach the exponential.
    for shows_weights in False, True:
        weights = attend(lambda scores: net.op("Mul", net.op("Add", scores, "given"), net.constant(0.3)))
        outputs += [weights] if shows_weights else []
    return finish(net, inputs, outputs)


def attention_operator():
    net = Net()
    inputs, attends = attention_inputs(net)
    attends = np.broadcast_to(attends, (2, 1, 32, 32)).copy()
    inputs |= {"flags": attends, "lengths": np.array([5, 0])}
    for name, masked in {"infinite": -np.inf, "finite": -1e12}.items():
        inputs[name] = np.where(attends, 0, masked).astype(np.float32)
    ways = [["flags"], ["infinite"], ["finite"], ["", "", "", "lengths"]]
    # With equal scales they would share one product, which could not be fused.
    outputs = [net.op("Attention", *"qkv", *way, scale=0.2 + place / 20) for place, way in enumerate(ways)]
    return finish(net, inputs, outputs, opset=24)


HAZARDS = [separate_norms, l2_norms, masks, attention_operator]


def check(folder, model, inputs, *flags, status=0):
    onnx.save(model, folder / "checked.onnx")
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags += ("--input", f"{name}={folder}/{name}.npy")
    return tare("check", folder / "checked.onnx", *flags, status=status).stdout


@pytest.mark.parametrize("make", HAZARDS)
def test_hazards_come_out_right(target, make):
    target.check(*make(), precision="fp16")


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("make", HAZARDS)
def test_hazards_survive_rounding(tmp_path, make, precision, architecture):
    report = check(tmp_path, *make(), "--precision", precision, "--target", architecture)
    assert "the engine matches" in report


def test_a_masked_attention_does_not_hide_nan(target):
    model, inputs = attention_operator()
    inputs["q"][0, 1, 3, 0] = np.nan
    expected = onnxruntime_outputs(model, inputs | {"q": np.nan_to_num(inputs["q"])})
    for output in expected.values():
        output[0, 1, 3] = np.nan
    target.check(model, inputs, precision="fp16", expected=expected)
    description = json.loads(tare("inspect", target.folder / "model.tare", "--json").stdout)
    if description["target"] == "sm_90":
        assert sum("hopper_attention" in step["kernel"] for step in description["steps"]) == len(expected)


def steps_of(engine):
    return json.loads(tare("inspect", engine, "--json").stdout)["steps"]


def test_bf16_runs_on_the_tensor_cores(target):
    target.check(*small_models.transformer_layer(), precision="bf16", tolerance=5e-2)
    description = json.loads(tare("inspect", target.folder / "model.tare", "--json").stdout)
    assert description["precision"] == ("fp32" if target.name == "cpu" else "bf16")
    if description["target"] == "sm_90":
        kernels = {step["kernel"].split()[0] for step in description["steps"]}
        assert kernels - {"map", "reduce", "check"} == {"hopper_gemm", "hopper_attention"}


def overflowing(layers=1):
    """Only the data shows that MatMul_2 and the like reach 1e6."""
    net, x = Net(), "x"
    for _ in range(layers):
        x = net.linear(x, 32, 32)
        x = net.op(
            "MatMul",
            net.op("MatMul", x, net.normal(32, 32, scale=20_000 / 3)),
            net.normal(32, 32, scale=3e-5),
        )
    y = net.linear(x, 32, 8)
    return finish(net, {"x": net.input(6, 32) * 50}, [y])


def cancelling():
    """Nothing overflows, but the second product takes the difference of nearly equal numbers."""
    net = Net()
    shifted = net.op("Add", net.op("Tanh", net.linear("x", 32, 32)), net.constant(3000))
    differences = net.op("MatMul", shifted, net.constant(np.eye(32) - np.roll(np.eye(32), 1, 0)))
    return finish(net, {"x": net.input(6, 32)}, [net.linear(differences, 32, 8)])


def mending_flags(report):
    return shlex.split(report.splitlines()[-1])


@pytest.mark.parametrize(
    "make, node, cause, pins",
    [
        (overflowing, "MatMul_2", "which float16 cannot hold", ["MatMul_3"]),
        (
            lambda: overflowing(3),
            "MatMul_2",
            "which float16 cannot hold",
            ["MatMul_3", "MatMul_7", "MatMul_11"],
        ),
        (cancelling, "MatMul_4", "has an error of", ["MatMul_4"]),
    ],
)
def test_check_names_the_node_and_a_flag_that_mends_it(target, make, node, cause, pins):
    model, inputs = make()
    flags = ["--precision", "fp16", "--target", target.name if target.can_run else "sm_90"]
    report = check(target.folder, model, inputs, *flags, status=1)
    assert ("simulated" in report) == (target.name == "cpu" or not target.can_run)
    assert re.search(f"first part at node '{node}': .*{cause}", report), report
    assert mending_flags(report) == [word for pin in pins for word in ("--keep-fp32", pin)]
    check(target.folder, model, inputs, *flags, *mending_flags(report))


def test_a_pinned_engine_matches_onnxruntime(target):
    model, inputs = overflowing()
    engine = target.build(model, "--precision", "fp16", "--keep-fp32", "MatMul_3")
    expected = onnxruntime_outputs(model, inputs)
    if target.name == "cuda":
        kernels = [step["kernel"].split()[0] for step in steps_of(engine) if "MatMul_3" in step["nodes"]]
        assert kernels.count("plain_gemm") + kernels.count("per_sample") == 1  # neither has tensor cores
    for name, actual in target.run(engine, inputs, expected).items():
        assert np.linalg.norm(actual - expected[name]) < 1e-2 * np.linalg.norm(expected[name])


def errors_in(report):
    return [float(error) for error in re.findall(r"error (\S+) against", report)]


@pytest.mark.parametrize("make", [small_models.residual_cnn, small_models.transformer_layer])
def test_pinning_every_node_leaves_nothing_rounded(tmp_path, make):
    assert min(errors_in(check(tmp_path, *make(), "--precision", "fp16"))) > 1e-4
    assert max(errors_in(check(tmp_path, *make(), "--precision", "fp16", "--keep-fp32", "*"))) < 1e-5


def test_a_pin_outlasts_folding_merging_and_views(tmp_path):
    net = Net()
    x = "x"
    for _ in range(300):
        x = net.op("Transpose", x)
    weights = net.op("Transpose", net.normal(256, 256))
    # An equal product that is not pinned comes first, and a third could be merged with either.
    twin, other = net.op("MatMul", x, weights), net.linear(x, 256, 256)
    pinned = net.op("MatMul", x, weights)
    net.nodes[-1].name = "block[0]/it's pinned"
    outputs = [net.op("Tanh", product) for product in (twin, other, pinned)]
    model, inputs = finish(net, {"x": net.input(8, 256)}, outputs)
    for pattern in "block[0]/it's pinned", "*[?]/*":
        errors = errors_in(check(tmp_path, model, inputs, "--precision", "fp16", "--keep-fp32", pattern))
        assert errors[1] > 1e-4 and errors[2] < 1e-5


def test_a_pin_widens_a_model_of_16_bit_floats(tmp_path):
    net = Net()
    large = net.op("MatMul", "x", net.constant(net.input(16, 16) * 1000, np.float16))
    y = net.op("MatMul", large, net.constant(net.input(16, 16) / 1000, np.float16))
    model, inputs = net.finish({"x": (net.input(4, 16) * 100).astype(np.float16)}, {y: np.float16})
    assert mending_flags(check(tmp_path, model, inputs, status=1)) == ["--keep-fp32", "MatMul_1"]


def test_check_and_pins_reach_into_a_recurrent_layer(tmp_path):
    net = Net()
    weights = net.normal(1, 8, 8, scale=1e4), net.constant(np.eye(8)[None] / 2)
    states = net.op("RNN", "x", *weights, hidden_size=8, activations=["Relu"])
    model, inputs = finish(net, {"x": net.input(100, 2, 8) * 30}, [net.op("Sqrt", states)])
    report = check(tmp_path, model, inputs, "--precision", "fp16", status=1)
    assert "first part at node 'RNN_0'" in report
    assert mending_flags(report) == ["--keep-fp32", "RNN_0"]


def test_a_pattern_that_matches_nothing_names_the_nearest_node(tmp_path):
    onnx.save(overflowing()[0], tmp_path / "model.onnx")
    flags = [
        "-o",
        tmp_path / "model.tare",
        "--target",
        "cpu",
        "--keep-fp32",
        "Add*",
        "--keep-fp32",
        "Matmul_3",
    ]
    message = tare("build", tmp_path / "model.onnx", *flags, status=1).stderr
    assert "'Matmul_3' matches no node; the nearest is 'MatMul_3'" in message


def test_check_takes_random_inputs_and_a_tolerance(tmp_path):
    model, _ = small_models.perceptron("batch")
    flags = ["--precision", "fp16", "--shape", "1x32:4x32:8x32"]
    assert "the engine matches" in check(tmp_path, model, {}, *flags)
    assert mending_flags(check(tmp_path, model, {}, *flags, "--tolerance", "1e-5", status=1)) == [
        "--keep-fp32",
        "MatMul_0",
    ]
    check(tmp_path, model, {}, *flags, "--tolerance", "-1", status=2)
    assert "needs the .onnx file" in tare("check", tmp_path / "model.tare", status=2).stderr


def test_detections_are_compared_as_sets(tmp_path):
    m = Model()
    # In FP16 the scores tie, and so come in the other order.
    weights = np.diag(1 + np.arange(16, dtype=np.float32) * 1e-5)
    scores = m.add("MatMul", m.input(np.ones((1, 16), np.float32)), weights, keep=False)
    m.add("TopK", m.add("Reshape", scores, [16], keep=False), [16], results=2, keep=False)
    m.add("Gather", m.normal(16, 4), m.nodes[-1].output[1])
    report = check(tmp_path, m.proto(), m.inputs, "--precision=fp16", "--target=sm_90")
    assert "a set of 16 detections, of which 0 have no partner" in report


@pytest.mark.parametrize("tolerance", ["1e-5", "2e-3"])
def test_errors_that_add_up_are_not_blamed_on_every_node(tmp_path, tolerance):
    m = Model()
    x = m.input(m.normal(16, 16))
    for layer in range(80):
        x = m.add("MatMul", x, np.linalg.qr(m.normal(16, 16))[0], keep=layer == 79)
    flags = ["--precision=fp16", "--target=sm_90", f"--tolerance={tolerance}"]
    report = check(tmp_path, m.proto(), m.inputs, *flags, status=1)
    assert "--precision fp32" in report and "--keep-fp32" not in report


def test_exact_products_keep_whole_numbers_and_infinities(target):
    m = Model()
    a, b = (m.random.integers(-3, 4, shape).astype(np.float32) for shape in [(70, 200), (200, 40)])
    a[:, 5] *= 100_001
    a[3, 7], a[4, 9], b[11, 2] = np.inf, -np.inf, np.inf
    a[3:5, 11], b[7], b[9] = 0.3, 0.5 + np.arange(40) % 2, -2
    m.add("MatMul", m.input(a), b)
    m.add("MatMul", "x0", m.input(b))
    with np.errstate(invalid="ignore"):
        exact = (a[:, :, None].astype(np.float64) * b).sum(1).astype(np.float32)
    target.check(m.proto(), m.inputs, expected={output.name: exact for output in m.outputs}, tolerance=0)


@pytest.mark.parametrize("last", range(3))
@pytest.mark.parametrize(("divisor", "is_gelu"), [(2**0.5, True), (1.4, False)])
def test_a_gelu_of_an_early_opset_is_one_operation(tmp_path, last, divisor, is_gelu):
    m = Model(opset=11)
    x = m.add("MatMul", m.input(m.normal(8, 32)), m.normal(32, 32) / 4, keep=False)
    gate = m.add(
        "Add",
        m.add("Erf", m.add("Div", x, np.float32(divisor), keep=False), keep=False),
        np.float32(1),
        keep=False,
    )
    factors = [x, gate, np.float32(0.5)]
    third = factors.pop(last)
    m.add("Mul", m.add("Mul", *factors, keep=False), third)
    info = Target("cpu", tmp_path).check_runs(m.proto(), [m.inputs], tolerance=1e-6)
    assert any("gelu" in step["kernel"] for step in info["steps"]) == is_gelu


def test_an_outer_product_keeps_positions_that_fp16_cannot_hold(target):
    model = parse("""g (int64[1, 1, 64] places, float[1, 32, 1] rates) => (float[1, 32, 64] y) {
        wide = Cast<to = 1>(places)  angles = MatMul(rates, wide)  y = Cos(angles) }""")
    inputs = {"places": 4097 + np.arange(64)[None, None], "rates": np.full((1, 32, 1), 0.9, np.float32)}
    target.check(model, inputs, precision="fp16")


def test_attention_of_mixed_types_stores_no_scores(target):
    """As the older exporter writes it after .half()."""
    model = parse("""g (float16[2, 4, 256, 32] q, float16[2, 4, 32, 256] k, float16[2, 4, 256, 32] v,
                        float[2, 1, 1, 256] mask) => (float16[2, 4, 256, 32] y) {
        products = MatMul(q, k)  wide = Cast<to = 1>(products)  scores = Add(wide, mask)
        weights = Softmax(scores)  values = Cast<to = 1>(v)  sums = MatMul(weights, values)
        y = Cast<to = 10>(sums) }""")
    shapes = {"q": (2, 4, 256, 32), "k": (2, 4, 32, 256), "v": (2, 4, 256, 32)}
    inputs = {name: (normal(*shape) / 2).astype(np.float16) for name, shape in shapes.items()}
    runs = [inputs | {"mask": normal(2, 1, 1, 256)}]
    engine = target.check_runs(model, runs, "--precision=fp16", tolerance=1e-2)
    assert target.name == "cpu" or engine["memory"]["activations"] < 2 * 4 * 256 * 256 * 2
