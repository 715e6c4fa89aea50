"""tare.serve: batching and the share of a GPU, which need no Ray, and then a local cluster."""

import dataclasses
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tare
import tare.serve
from package_models import CHOOSER, DOUBLER, PAIR, ROWS, load, model
from tare._batching import Batcher, largest_batch

MIB = 1 << 20


def rows(count, width=3):
    return np.random.default_rng(count).random((count, width), np.float32)


def serve_all(engine, max_batch, requests):
    """Returns the results, and the shape of the first input of each run."""
    batcher, shapes, run = Batcher(engine, max_batch), [], engine.run
    engine.run = lambda *inputs: (shapes.append(inputs[0].shape), run(*inputs))[1]
    return batcher.run([batcher.check(request) for request in requests]), shapes


def test_requests_are_joined_by_shape_within_the_range(any_target):
    net = model("(float[N, W] x) => (float[N, W] y)", "y = Add(x, x)")
    engine = load(net, any_target, {"N": (1, 4, 8), "W": (1, 3, 5)})
    given = [rows(3), rows(1, 5), rows(4), rows(2), rows(2, 5), rows(1)]
    results, shapes = serve_all(engine, 8, [(x,) for x in given])
    assert shapes == [(8, 3), (2, 3), (3, 5)]
    for x, (y,) in zip(given, results, strict=True):
        assert_array_equal(y, 2 * x)


def test_a_batch_is_padded_up_to_a_profile(any_target):
    profiles = [tare.Profile(dims={"N": 2}), tare.Profile(dims={"N": (6, 6, 8)})]
    engine = tare.load(tare.build(DOUBLER, target=any_target.name, profiles=profiles))
    results, shapes = serve_all(engine, 3, [(rows(1),), (rows(2),), (rows(1),), (rows(7),)])
    assert shapes == [(6, 3), (2, 3), (7, 3)]
    for count, (y,) in zip([1, 2, 1, 7], results, strict=True):
        assert_array_equal(y, 2 * rows(count))


def test_a_bad_request_never_reaches_a_batch(any_target):
    batcher = Batcher(load(PAIR, any_target), 8)
    for request, message in [
        ((rows(9), rows(9)), "'left'"),
        ((rows(2), rows(3)), "first sizes"),
        ((rows(2, 4), rows(2, 4)), "'left'"),
        ((1.0, 2.0), "'left'"),
        ((rows(2).astype(np.float64), rows(2)), "float64"),
        (({"left": rows(2)},), "missing input 'right'"),
    ]:
        with pytest.raises(tare.InvalidArgumentError, match=message):
            batcher.check(request)


def test_a_request_whose_values_fail_a_run_fails_alone(any_target):
    net = model("(int64[N] i) => (float[N] y)", "t = Constant<value = float[2] {5, 6}>() y = Gather(t, i)")
    results, shapes = serve_all(load(net, any_target), 8, [([1],), ([0, 2],), ([0, 1, 1],)])
    assert shapes == [(6,), (1,), (2,), (3,)]
    assert isinstance(results[1], tare.InvalidArgumentError)
    assert_array_equal(results[0][0], [6])
    assert_array_equal(results[2][0], [5, 6, 6])


def test_one_request_never_changes_anothers_answer(any_target):
    net = model("(uint8[N, 1] x) => (float[N, 1] y)", "f = Cast<to = 1>(x) m = ReduceMax(f) y = Div(f, m)")
    results, shapes = serve_all(load(net, any_target), 8, [(np.uint8([[10]]),), (np.uint8([[40]]),)])
    assert shapes == [(1, 1)] * 2
    assert [y.item() for (y,) in results] == [1, 1]


def test_which_engines_batch(tmp_path):
    cases = [(DOUBLER, ROWS), (DOUBLER, {"N": 4}), (CHOOSER, ROWS)]
    built = [tare.build(net, target="cpu", dims=dims) for net, dims in cases]
    assert [largest_batch(each.info) for each in built] == [8, 1, 1]
    built[0].save(tmp_path / "a.tare")
    with pytest.raises(tare.InvalidArgumentError, match="batches of 8 at most"):
        tare.serve.application(tmp_path / "a.tare", max_batch=9)


def test_the_share_of_a_gpu():
    info = tare.build(DOUBLER, target="cpu", dims=ROWS).info
    memory = dataclasses.replace(info.memory, weights=459 * MIB, activations=1, code=0)
    info = dataclasses.replace(info, memory=memory)
    # 460 of weights, 2 each for the arena, the input and the output, and 534 for the driver.
    assert tare.serve.gpu_share(info, 4000 * MIB) == 0.25
    assert tare.serve.gpu_share(info, 4000 * MIB - 1) == 0.2501
    assert tare.serve.gpu_share(info, 932 * MIB, context_bytes=0) == 0.5
    with pytest.raises(tare.LimitExceededError, match="needs 1000 MiB"):
        tare.serve.gpu_share(info, 999 * MIB)


def test_two_replicas_of_which_one_is_killed():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed; scripts/test-serve installs it")
    # Ray can look for outside hosts, so it gets a network of its own. Its processes end with the first one.
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    isolated += ["sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]
    try:
        subprocess.run([*isolated, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"no network namespace with only loopback can be made: {getattr(error, 'stderr', error)}")
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("RAY_")}
    environment |= {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:  # the path of a socket must be short
        environment |= {"HOME": folder, "RAY_raylet_start_wait_time_s": "300"}
        command = [*isolated, sys.executable, Path(__file__).parents[1] / "package_on_ray.py", folder]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
