"""What the builder proves of a batch's rows, which decides whether tare.serve joins requests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import small_models
import tare
from package_models import ROWS, model

AXIS_0, AXIS_1 = "a = Constant<value_int = 0>()", "a = Constant<value_int = 1>()"
WEIGHTS = """w = Constant<value = float[1, 2, 3] {1, -2, 3, 0.5, 1, -1}>()
r = Constant<value = float[1, 2, 2] {1, 0, -1, 0.5}>()"""
RECURRENT = f"{WEIGHTS} t = Transpose<perm = [1, 0, 2]>(x) all = RNN<hidden_size = 2>(t, w, r)"
# As PyTorch's older exporter reads a transformer's mask: the flat input, at the places that Range gives.
PLACES = f"""{AXIS_0} one = Constant<value_int = 1>() s = Shape(x) n = Gather(s, a) rows = Range(a, n, one)
twelve = Constant<value_int = 12>() starts = Mul(rows, twelve) all = Constant<value_ints = [-1]>()
flat = Reshape(x, all)"""


def build(body, kind="float", **options):
    net = model(f"({kind}[N, 4, 3] x) => (y)", body)
    return tare.build(net, target="cpu", **options or {"dims": ROWS})


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis = 1>(x)",
        f"{AXIS_1} y = CumSum(x, a)",
        "k = Constant<value_ints = [2]>() y, i = TopK<axis = 1>(x, k)",
        "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)",
        "t = Transpose<perm = [1, 0, 2]>(x) s = Softmax(t) y = Transpose<perm = [1, 0, 2]>(s)",
        """flat = Constant<value_ints = [-1, 3]>() f = Reshape(x, flat) s = Softmax(f)
        back = Constant<value_ints = [-1, 12]>() y = Reshape(s, back)""",
        "i = ArgMax<axis = 1>(x) y = GatherElements<axis = 1>(x, i)",
        "y = Concat<axis = 1>(x, x)",
        f"{PLACES} i = Add(starts, one) y = Gather(flat, i)",
        f"{RECURRENT} y = Transpose<perm = [2, 0, 1, 3]>(all)",
    ],
)
def test_rows_that_are_proved_apart_are_apart(body):
    engine = tare.load(build(body))
    assert engine.info.has_independent_rows
    x = np.random.default_rng(0).standard_normal((5, 4, 3), np.float32)
    assert_allclose(engine.run(x), np.concatenate([engine.run(row[None]) for row in x]), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis = 0>(x)",
        f"{AXIS_0} y = CumSum(x, a)",
        "y = Concat<axis = 0>(x, x)",
        f"{PLACES} i = Sub(starts, one) y = Gather(flat, i)",
        f"{PLACES} i = Add(rows, one) y = Gather(flat, i)",
        "m = ReduceMax(x) y = Div(x, m)",
        "y, scale, zero = DynamicQuantizeLinear(x)",
        f"{AXIS_0} first = Gather(x, a) y = Sub(x, first)",
        "n = Size(x) f = Cast<to = 1>(n) y = Mul(x, f)",
        "i = ArgMax<axis = 0>(x) top = GatherElements(x, i) y = Sub(x, top)",
        """last = Constant<value_ints = [-1]>() far = Constant<value_ints = [-999]>()
        a = Constant<value_ints = [0]>()
        y = Slice(x, last, far, a, last)""",
        "s = Shape(x) t = Transpose<perm = [1, 0, 2]>(x) y = Reshape(t, s)",
        "k = Shape<end = 1>(x) y, i = TopK<axis = 0>(x, k)",
        f"{WEIGHTS} y = RNN<hidden_size = 2>(x, w, r)",
        """flat = Constant<value_ints = [-1, 12]>() f = Reshape(x, flat) t = Transpose(f) g = MatMul(f, t)
        y = MatMul(g, f)""",
        """t = Transpose<perm = [1, 2, 0]>(x) p = MaxPool<kernel_shape = [3], pads = [1, 1]>(t)
        y = Transpose<perm = [2, 0, 1]>(p)""",
        """t = Transpose<perm = [1, 2, 0]>(x) w = Constant<value = float[1, 3, 2] {1, 2, 3, 4, 5, 6}>()
        c = Conv<pads = [1, 0]>(t, w) y = Transpose<perm = [2, 0, 1]>(c)""",
    ],
)
def test_rows_that_mix_are_never_proved_apart(body):
    assert not build(body).info.has_independent_rows
    fixed = [tare.Profile(dims={"N": size}) for size in (1, 4)]
    assert not build(body, profiles=fixed).info.has_independent_rows


def test_profiles_of_fixed_batches():
    fixed = [tare.Profile(dims={"N": size}) for size in (1, 4)]
    assert build("y = Softmax<axis = 1>(x)", profiles=fixed).info.has_independent_rows


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("make", [small_models.perceptron, small_models.residual_cnn])
def test_usual_models(make, target):
    net = make()[0]
    for tensor in net.graph.input:
        tensor.type.tensor_type.shape.dim[0].dim_param = "N"
    built = tare.build(net, target=target, precision="fp16", dims=ROWS)
    assert built.info.has_independent_rows
