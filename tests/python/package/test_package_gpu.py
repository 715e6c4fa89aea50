"""Running on tensors in GPU memory, through DLPack. Those with PyTorch or CuPy need a GPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tare
from harness import emulated_gpu, why_unavailable
from package_models import CHOOSER, DOUBLER, PAIR, PASSER, WITH_EMPTY, copier, load, model

X = np.arange(12, dtype=np.float32).reshape(4, 3)
LONG = 200_000_000  # cycles for which a kernel holds its stream, so that a missing wait shows


def test_on_the_emulated_gpu(tmp_path):
    cases = Path(__file__).with_name("package_on_emulated_gpu.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}",
        cases,
    ]
    done = subprocess.run(command, env=emulated_gpu(), capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def needs_gpu(library):
    if why_unavailable("cuda"):
        pytest.skip(why_unavailable("cuda"))
    return pytest.importorskip(library)


@pytest.fixture
def torch():
    return needs_gpu("torch")


@pytest.fixture
def cupy():
    return needs_gpu("cupy")


class Foreign:
    """Hides a tensor's library, so that results are tare.GpuArray."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_pytorch_layouts_and_types(torch):
    x = torch.from_numpy(X).cuda()
    engine = load(DOUBLER, "cuda")
    for tensor in x, x[1:], x[::2], x.T.contiguous().T, x[1].expand(2, 3):
        result = engine.run(tensor)
        assert result.is_cuda and torch.equal(result, 2 * tensor)
    assert not engine.run(x.cpu().pin_memory()).is_cuda
    for kind, dtype in ("bfloat16", torch.bfloat16), ("float16", torch.half), ("bool", torch.bool):
        result = load(copier(kind), "cuda").run(x.to(dtype))
        assert result.dtype == dtype and torch.equal(result, x.to(dtype))
    assert load(copier("float", ""), "cuda", None).run(torch.tensor(3.0, device="cuda")).item() == 3
    assert load(WITH_EMPTY, "cuda", None).run(x, x[:0])[1].shape == (0, 3)
    same, negated = load(PASSER, "cuda").run(x)
    assert torch.equal(same, x) and torch.equal(negated, -x)


def test_pytorch_takes_no_copy_and_no_memory_of_tares(torch):
    x, out = torch.from_numpy(X).cuda(), torch.zeros(4, 3, device="cuda")
    engine = load(DOUBLER, "cuda")
    engine.run(x, out=out)
    held = tare.gpu_status().memory.tare
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    assert engine.run(x, out=out) is out
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
    assert torch.equal(engine.run(x), out) and torch.equal(out, 2 * x)
    assert tare.gpu_status().memory.tare == held


@pytest.mark.parametrize("is_current", [True, False])
def test_pytorch_streams_are_ordered(torch, is_current):
    engine, side = load(DOUBLER, "cuda"), torch.cuda.Stream()
    base = torch.from_numpy(X).cuda()
    engine.run(base)
    torch.cuda.synchronize()
    results = []
    for turn in range(10):
        with torch.cuda.stream(side if is_current else None):
            torch.cuda._sleep(LONG // 10)
            results.append(engine.run(base + turn, stream=None if is_current else side))
            torch.full_like(base, -1)  # it would reuse the input's memory
    with torch.cuda.stream(side):
        assert all(torch.equal(result, 2 * (base + turn)) for turn, result in enumerate(results))


def test_a_dropped_input_outlives_a_run_on_another_stream(torch):
    engine, side = load(DOUBLER, "cuda"), torch.cuda.Stream()
    base = torch.from_numpy(X).cuda()
    engine.run(base, stream=side)
    with torch.cuda.stream(side):
        torch.cuda._sleep(LONG)
    result = engine.run(base + 1, stream=side)
    spoilers = [torch.full_like(base, -1) for _ in range(8)]
    side.synchronize()
    assert torch.equal(result, 2 * (base + 1)) and spoilers


def test_pytorch_captures_a_run(torch):
    engine, x, graph = load(PAIR, "cuda"), torch.from_numpy(X).cuda(), torch.cuda.CUDAGraph()
    engine.run(x, x + 1)
    with torch.cuda.graph(graph):
        total, difference = engine.run(x, x * 3)
        after = total + 1
    for _ in range(2):
        x += 5
        graph.replay()
        assert torch.equal(after, 4 * x + 1) and torch.equal(difference, -2 * x)


def test_pytorch_outputs_that_the_data_sizes(torch):
    engine, x = load(CHOOSER, "cuda"), torch.from_numpy(X).cuda()
    for least in -1, 4, 100:
        keep = x[:, 0] > least
        assert torch.equal(engine.run(x, keep), x[keep])
        assert torch.equal(engine.run(x, keep, out=torch.zeros(40, device="cuda")), x[keep])
        assert torch.equal(torch.from_dlpack(engine.run(Foreign(x), Foreign(keep))), x[keep])


@pytest.mark.parametrize("has_pool", [False, True])
def test_an_array_of_tares_is_ordered_and_outlives_everything(torch, has_pool):
    engine = load(DOUBLER, "cuda", pool=tare.Pool(16 << 20) if has_pool else None)
    x, producer, consumer = torch.from_numpy(X).cuda(), torch.cuda.Stream(), torch.cuda.Stream()
    engine.run(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(LONG)
        array = engine.run(Foreign(x + 1), stream=producer)
    assert isinstance(array, tare.GpuArray)
    with torch.cuda.stream(consumer):
        tensor = torch.from_dlpack(array)
        early = tensor.clone()
        del engine, array
        torch.cuda._sleep(LONG)
        late = tensor.clone()
        del tensor
    torch.cuda.synchronize()
    assert torch.equal(early, 2 * (x + 1)) and torch.equal(late, early)


def test_cupy(cupy):
    engine, x = load(DOUBLER, "cuda"), cupy.asarray(X)
    for array in x, x[1:], x[::-1], cupy.asfortranarray(x):
        result = engine.run(array)
        assert isinstance(result, cupy.ndarray)
        np.testing.assert_array_equal(result.get(), 2 * array.get())
    side, out = cupy.cuda.Stream(non_blocking=True), cupy.zeros_like(x)
    chosen = engine.run(x + 1, stream=side)
    assert engine.run(x + 2, out=out, stream=side.ptr) is out
    with side:
        current = engine.run(x + 3)
        ours = cupy.from_dlpack(engine.run(Foreign(x + 4)))
        for turn, result in enumerate([chosen, out, current, ours], 1):
            np.testing.assert_array_equal(result.get(), 2 * (X + turn))
    keep = x[:, 0] > 4
    np.testing.assert_array_equal(load(CHOOSER, "cuda").run(x, keep).get(), X[2:])


def test_a_fault_reaches_a_caller_who_only_enqueues(torch):
    net = model("(int64[N] i) => (float[N] y)", "t = Constant<value = float[2] {5, 6}>() y = Gather(t, i)")
    context = load(net, "cuda").create_context()
    good, bad = torch.tensor([1, 0], device="cuda"), torch.tensor([1, 2], device="cuda")
    for later_call in context.synchronize, lambda: context.run(good):
        context.run(bad)
        torch.cuda.synchronize()
        with pytest.raises(tare.InvalidArgumentError, match="the index is 2"):
            later_call()
        assert context.run(good).tolist() == [6, 5]

    graph, indices = torch.cuda.CUDAGraph(), good.clone()
    with torch.cuda.graph(graph):
        y = context.run(indices)
    for given in good, bad, good:
        indices.copy_(given)
        graph.replay()
        torch.cuda.synchronize()
        if given is good:
            context.synchronize()
            assert y.tolist() == [6, 5]
        else:
            with pytest.raises(tare.InvalidArgumentError, match="the index is 2"):
                context.synchronize()
