"""Running on tensors in host memory, from Python."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import small_models
import tare
from harness import assert_matches, onnxruntime_outputs
from package_models import CHOOSER, DOUBLER, PAIR, PASSER, WITH_EMPTY, copier, load, model

X = np.arange(12, dtype=np.float32).reshape(4, 3)


class Exported:
    """A library that speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def misaligned(array, offset):
    copy = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 16, np.uint8), offset)
    copy[...] = array
    return copy


def test_a_network_agrees_with_onnxruntime(target):
    net, inputs = small_models.perceptron("batch")
    engine = load(net, target, {"batch": (1, 4, 8)})
    for rows in 4, 1, 3:
        features = inputs["features"][:rows]
        assert_matches(engine.run(features), onnxruntime_outputs(net, {"features": features})["scores"], 1e-4)


def test_results_take_the_form_of_the_call(any_target):
    engine = load(PAIR, any_target)
    total, difference = engine.run(X, X[::-1])
    by_name = engine.run({"right": X[::-1], "left": X})
    assert list(by_name) == ["sum", "difference"]
    assert_array_equal([total, by_name["sum"]], [X + X[::-1]] * 2)
    assert_array_equal([difference, by_name["difference"]], [X - X[::-1]] * 2)
    engine.run(X * 0, X * 0)
    assert_array_equal(total, X + X[::-1])
    assert total.flags.writeable


def test_any_layout_is_taken(target, tmp_path):
    engine = load(DOUBLER, target)
    np.save(tmp_path / "x.npy", X)
    read_only = np.load(tmp_path / "x.npy", mmap_mode="r")
    layouts = [X[::2], X[::-1], X[1:], np.asfortranarray(X), X.astype(">f4"), np.broadcast_to(X[1], (5, 3))]
    for array in [*layouts, misaligned(X, 4), misaligned(X, 1), read_only]:
        result = engine.run(array)
        assert result.dtype == np.float32
        assert_array_equal(result, 2 * array)
    for array in X, X[::-2], X[1:], read_only, np.asfortranarray(X):
        assert_array_equal(engine.run(Exported(array)), 2 * array)


def test_empty_tensors(any_target):
    engine = load(WITH_EMPTY, any_target, None)
    for none in X[:0], Exported(X[:0]), np.empty((0, 3), np.float16):
        y, z = engine.run(X, none)
        assert_array_equal(y, X)
        assert_array_equal(z, X[:0], strict=True)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16), ("bool", bool), ("uint64", np.uint64)],
)
def test_types_and_scalars(any_target, kind, dtype):
    array = X.astype(dtype)
    result = load(copier(kind), any_target).run(array[::-1])
    assert result.dtype == dtype and result.tobytes() == array[::-1].tobytes()
    engine = load(copier(kind, ""), any_target, None)
    for scalar in array[0, 1], np.asarray(array[0, 1]), 1:
        result = engine.run(scalar)
        assert (result.shape, result.dtype, result.item()) == ((), dtype, 1)


@pytest.mark.parametrize(
    ("kind", "exact", "lossy"),
    [
        ("float", [np.float16(1.5), ml_dtypes.bfloat16(3), np.int16(-7), 0.5, 2**24, True, float("inf")],
         [np.float64(1), np.int32(1), 1e39, 2**24 + 1, np.complex64(1), "1", 10**400]),
        ("double", [np.float32(0.1), np.uint32(7)], [np.int64(1), np.longdouble(1), 2**53 + 1]),
        ("bfloat16", [np.uint8(255), 0.5], [np.float16(1), np.int16(1), 257]),
        ("int32", [np.int8(-3), np.uint16(9), 7.0], [np.int64(1), np.uint32(1), 2**31, 0.5, float("nan")]),
        ("uint64", [2**64 - 1], [-1, np.int8(1), 2**64]),
        ("bool", [0, 1], [2, np.uint8(1)]),
    ],
)  # fmt: skip
def test_no_conversion_loses_anything(any_target, kind, exact, lossy):
    engine = load(copier(kind, ""), any_target, None)
    for value in exact:
        assert engine.run(value).item() == value
    for value in lossy:
        with pytest.raises(tare.InvalidArgumentError, match="input 'x'"):
            engine.run(value)


def test_a_wrong_call_is_named_and_spoils_nothing(any_target):
    engine = load(PAIR, any_target)
    read_only = X.copy()
    read_only.flags.writeable = False
    for inputs, out, message in [
        ([X], None, "takes 'left' .* 'right' .* given 1"),
        ([{"left": X}], None, "missing input 'right'"),
        ([{"left": X, "rihgt": X}], None, "did you mean 'right'"),
        ([X, X[:2]], None, "'right'"),
        ([X.ravel(), X], None, "'left'"),
        ([np.broadcast_to(X[0], (2**40, 3)), X], None, "'left' has the shape"),
        ([[[1], [2, 3]], X], None, "'left' is no array"),
        ([np.ma.masked_less(X, 3), X], None, "masked"),
        ([Exported(X.astype(np.complex64)), X], None, "which no engine has"),
        ([X, X], X.copy(), "`out` has 1"),
        ([X, X], {"sum": X[:3].copy()}, r"shape \[3, 3\], but the run gives \[4, 3\]"),
        ([X, X], {"sum": X.astype(np.int32)}, "int32"),
        ([X, X], {"sum": read_only}, "read-only"),
        ([X, X], {"sum": Exported(read_only)}, "read-only"),
        ([X, X], {"sum": X.tolist()}, "give an array"),
    ]:
        with pytest.raises(tare.InvalidArgumentError, match=message):
            engine.run(*inputs, out=out)
        assert_array_equal(engine.run(X, X)[0], 2 * X)


def test_outputs_go_into_the_callers_arrays(target):
    engine = load(PAIR, target)
    for out in np.zeros_like(X), misaligned(X * 0, 4), np.zeros((4, 6), np.float32)[:, ::2]:
        total, difference = engine.run(X, 3 * X, out={"difference": out})
        assert difference is out
        assert_array_equal([total, out], [4 * X, -2 * X])
    outs = [np.zeros_like(X), np.zeros_like(X)]
    engine.run(X, 3 * X, out=list(map(Exported, outs)))
    assert_array_equal(outs, [4 * X, -2 * X])


def test_an_output_that_the_data_sizes(target):
    engine = load(CHOOSER, target)
    for keep in np.array([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]], bool):
        assert_array_equal(engine.run(X, keep), X[keep], strict=True)
        room = np.full(40, -1, np.float32)
        assert_array_equal(engine.run(X, keep, out=room), X[keep], strict=True)
        assert_array_equal(room[: 3 * keep.sum()], X[keep].ravel())
    with pytest.raises(tare.InvalidArgumentError, match="has 5 elements"):
        engine.run(X, keep, out=room[:5])


def test_an_input_that_is_also_an_output_is_copied(any_target, tmp_path):
    np.save(tmp_path / "x.npy", X)
    given = np.load(tmp_path / "x.npy", mmap_mode="r")
    same, negated = load(PASSER, any_target).run(given)
    assert_array_equal([same, negated], [X, -X])
    assert not np.shares_memory(same, given)


def test_pytorch_on_the_host(any_target):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X)
    engine = load(DOUBLER, any_target)
    for tensor in x, x[1:], x.T.contiguous().T, x[1].expand(2, 3), x.half():
        assert torch.equal(engine.run(tensor), 2 * tensor.float())
    assert load(WITH_EMPTY, any_target, None).run(x, torch.empty(0, 3))[1].shape == (0, 3)
    out = torch.zeros(4, 3)
    assert engine.run(x, out=out) is out and torch.equal(out, 2 * x)
    for kind, dtype in ("bfloat16", torch.bfloat16), ("bool", torch.bool):
        result = load(copier(kind), any_target).run(x.to(dtype))
        assert result.dtype == dtype and torch.equal(result, x.to(dtype))
    keep = x[:, 0] > 2
    assert torch.equal(load(CHOOSER, any_target).run(x, keep, out=torch.zeros(24)), x[keep])
    for tensor, message in [
        (x.clone().requires_grad_(), "detach"),
        (torch.complex(x, x).conj().imag, "resolve_neg"),
        (x.to_sparse(), "DLPack"),
    ]:
        with pytest.raises(tare.InvalidArgumentError, match=message):
            engine.run(tensor)


def test_threads_may_share_an_engine_or_a_context(any_target):
    engine = load(DOUBLER, any_target, threads=1)
    shared = engine.create_context()

    def work(seed):
        runner = [engine, shared, engine.create_context()][seed % 3]
        for turn in range(100):
            x = np.full((1 + (seed + turn) % 8, 3), 1000 * seed + turn, np.float32)
            assert runner.run(x).tolist() == (2 * x).tolist()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_other_threads_run_during_each_call(any_target):
    product = model("(float[256, 256] x) => (float[256, 256] y)", "y = MatMul(x, x)")
    built = bytes(tare.build(product, target=any_target.name))
    engine, x, go, ran = tare.load(built, threads=1), np.ones((256, 256), np.float32), threading.Lock(), []
    engine.run(x)
    calls = [lambda: engine.run(x), lambda: tare.load(built), lambda: tare.build(product, target="cpu")]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # a thread now gets the GIL only when it is given up
    try:
        for call in calls:
            go.acquire()
            other = threading.Thread(target=lambda call=call: (go.acquire(), ran.append(call), go.release()))
            other.start()
            go.release()
            assert any(call() is not None and call in ran for _ in range(500))
            other.join()
    finally:
        sys.setswitchinterval(interval)


def test_contexts_for_smaller_shapes_and_one_profile(any_target):
    profiles = [tare.Profile(dims={"N": 1}), tare.Profile(dims={"N": (2, 4, 8)})]
    engine = tare.load(tare.build(DOUBLER, target=any_target.name, profiles=profiles))
    assert engine.info_for({"x": (1, 3)}).profile == 0
    with engine.create_context(profile=1, largest={"x": (4, 3)}) as context:
        assert_array_equal(context.run(X), 2 * X)
        with pytest.raises(tare.InvalidArgumentError):
            context.run(X[:1])
    with pytest.raises(tare.InvalidArgumentError, match="closed"):
        context.run(X)
    with pytest.raises(tare.InvalidArgumentError, match="no profile 2"):
        engine.create_context(profile=2)


def make_pool(target, capacity):
    target.skip_unless_runnable()
    return tare.Pool(capacity, "cpu" if target.name == "cpu" else 0)


def test_a_pool_gets_everything_back_without_the_collector(target):
    net, inputs = small_models.perceptron()
    pool = make_pool(target, 32 << 20)
    built = tare.build(net, target=target.name)
    gc.disable()
    try:
        engine = tare.load(built, pool=pool)
        expected, context = engine.run(inputs)["scores"], engine.create_context()
        assert 0 < pool.capacity - pool.free_bytes <= 2 * pool.bytes_for(engine.info)
        engine.close()
        with pytest.raises(tare.InvalidArgumentError, match="closed"):
            engine.run(inputs)
        assert_array_equal(context.run(inputs)["scores"], expected)
        del context
        assert pool.free_bytes == pool.capacity
        tare.load(built, pool=pool).run(inputs)
        assert pool.free_bytes == pool.capacity
    finally:
        gc.enable()
    with pytest.raises(tare.OutOfMemoryError, match="pool"):
        [tare.load(built, pool=pool) for _ in range(pool.capacity // pool.page_bytes + 1)]


def test_a_model_set_evicts(target, tmp_path):
    net, inputs = small_models.perceptron()
    probe = make_pool(target, 1)
    built = tare.build(net, target=target.name)
    built.save(tmp_path / "a.tare")
    expected = tare.load(built).run(inputs["features"])
    models = tare.ModelSet(make_pool(target, 2 * probe.bytes_for(built.info)))
    assert [models.add(name, tmp_path / "a.tare") for name in "abc"] == [built.info] * 3
    for name in "abca":
        assert_array_equal(models.run(name, inputs["features"]), expected)
    assert models.status() == tare.ModelSetStatus(loaded=("c", "a"), loads=4, evictions=2)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(lambda name: models.run(name, inputs)["scores"], "abc" * 20)), [expected] * 60
        )
    with pytest.raises(tare.InvalidArgumentError, match="no model named 'd'"):
        models.run("d", inputs)


def test_a_seed_starts_a_series_of_fresh_noise(target):
    engine = load(model("() => (float[64] y)", "y = RandomNormal<shape = [64]>()"), target, {})

    def draw(seed):
        with engine.create_context() as context:
            if seed is not None:
                context.set_seed(seed)
            return [context.run({})["y"].tobytes() for _ in range(4)]

    assert len(set(draw(None))) == 1
    assert draw(1) == draw(1)
    assert len({*draw(1), *draw(2), *draw(2**64 - 1)}) == 12


def test_a_bound_reaches_the_builder():
    ramp = model(
        "(int64 n) => (int64[?] y)",
        "a = Constant<value_int = 0>() b = Constant<value_int = 1>() y = Range(a, n, b)",
    )
    with tare.load(tare.build(ramp, target="cpu", bounds={"y": 5})).create_context() as context:
        with pytest.raises(tare.LimitExceededError, match=r"'y'.* 6"):
            context.run({"n": np.array(6)})
        assert context.run({"n": np.array(5)})["y"].tolist() == [0, 1, 2, 3, 4]
