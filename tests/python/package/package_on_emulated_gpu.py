"""The GPU side of the package, on the emulator. test_package_gpu.py runs this in a process of its own.

The emulator's work runs only when someone waits, and its memory is the host's.
"""

import ctypes
import functools
import sys
import types
from contextlib import contextmanager, nullcontext

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tare
from package_models import CHOOSER, DOUBLER, PASSER, ROWS, WITH_EMPTY, copier, model

X = np.arange(12, dtype=np.float32).reshape(4, 3)

driver = ctypes.CDLL("libcuda.so.1")
driver.fake_cuda_first_misuse.restype = ctypes.c_char_p
Pointer = ctypes.c_void_p
capsule_pointer = ctypes.PYFUNCTYPE(Pointer, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", Pointer),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code_bits_lanes", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule, is_versioned):
    name, offset = (b"dltensor_versioned", 32) if is_versioned else (b"dltensor", 0)
    return DLTensor.from_address(capsule_pointer(capsule, name) + offset)


def call(name, *arguments):
    """A driver call, in the primary context."""
    context = Pointer()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxPushCurrent_v2(context)
    assert getattr(driver, name)(*arguments) == 0
    driver.cuCtxPopCurrent_v2(ctypes.byref(context))


def create(name, *arguments):
    handle = Pointer()
    call(name, ctypes.byref(handle), *arguments)
    return handle.value


def calls(name):
    return driver.fake_cuda_calls(name.encode())


def handles():
    return [driver.fake_cuda_handles(kind) for kind in (b"memory", b"event", b"module", b"address range")]


class Block:
    """It notes whether work was pending when the last tensor let it go."""

    def __init__(self, freed):
        self.address, self.freed = create("cuMemAlloc_v2", ctypes.c_size_t(256)), freed
        self.__array_interface__ = {
            "version": 3,
            "typestr": "u1",
            "shape": (256,),
            "data": (self.address, False),
        }

    def __del__(self):
        self.freed.append("early" if driver.fake_cuda_has_pending_work() else "in time")
        call("cuMemFree_v2", Pointer(self.address))


class Producer:
    """A library's tensor on the GPU: NumPy's capsule over the double's memory, with the device changed."""

    def __init__(self, shape=(4, 3), dtype=np.float32, offset=0, freed=None, gpu=0):
        self.array = np.ndarray(shape, dtype, np.asarray(Block([] if freed is None else freed)), offset)
        self.gpu, self.streams, self.code = gpu, [], None

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, *, stream, max_version=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        tensor = tensor_in(capsule, max_version)
        tensor.device[:] = self.__dlpack_device__()
        tensor.code_bits_lanes[0] = self.code or tensor.code_bits_lanes[0]
        return capsule


class OldProducer(Producer):
    def __dlpack__(self, stream):
        return super().__dlpack__(stream=stream)


def holding(values):
    producer = Producer(values.shape, values.dtype)
    producer.array[...] = values
    return producer


def read(array):
    """As a library that takes a tare.GpuArray would."""
    capsule = array.__dlpack__()
    tensor = tensor_in(capsule, False)
    call("cuCtxSynchronize")
    data = ctypes.string_at(tensor.data, int(np.prod(array.shape)) * array.dtype.itemsize)
    return np.frombuffer(data, array.dtype).reshape(tensor.shape[: tensor.ndim])


@functools.cache
def doubler():
    return tare.build(DOUBLER, target="cuda", dims=ROWS)


@pytest.fixture
def stream():
    return create("cuStreamCreate", 1)


@pytest.fixture
def engine():
    before = handles()
    with tare.load(doubler()) as loaded:
        yield loaded
    assert handles() == before
    assert driver.fake_cuda_first_misuse() is None


def test_producers_are_told_the_stream(engine, stream):
    x, out = Producer(), OldProducer()
    spellings = [
        stream,
        types.SimpleNamespace(cuda_stream=stream),
        types.SimpleNamespace(ptr=stream),
        types.SimpleNamespace(__cuda_stream__=lambda: (0, stream)),
    ]
    for chosen in [None, 0, 1, *spellings]:
        assert engine.run(x, out=out, stream=chosen) is out
    assert x.streams == out.streams == [1] * 3 + [stream] * 4


def test_a_run_neither_waits_nor_copies_nor_allocates(engine, stream):
    x, out = Producer(), Producer()
    engine.run(x, out=out)
    watched = ["cuMemAlloc_v2", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuEventSynchronize"]
    before, launches = list(map(calls, watched)), calls("cuGraphLaunch")
    engine.run(x, out=out, stream=stream)
    assert list(map(calls, watched)) == before and calls("cuGraphLaunch") == launches + 1
    assert driver.fake_cuda_has_pending_work()


def test_a_capture_would_freeze_a_growing_states_length(stream):
    net = model(
        "(float[4, 3] x, float[past, 3] h) => (float[4, 3] y, float[?, 3] next)",
        "next = Concat<axis = 0>(h, x) y = Neg(x)",
    )
    built = tare.build(net, target="cuda", states={"h": "next"}, dims={"past": (0, 4, 8)})
    context, x, out = tare.load(built).create_context(), Producer(), Producer()
    call("cuStreamBeginCapture_v2", Pointer(stream), 0)
    with pytest.raises(tare.UnsupportedError, match="its states grow"):
        context.run(x, out=out, stream=stream)
    call("cuStreamEndCapture", Pointer(stream), ctypes.byref(Pointer()))
    context.run(x, out=out, stream=stream)
    assert context.get_state("h").shape == (4, 3)


@pytest.mark.parametrize("ending", ["synchronize", "close", "drop", "next run"])
def test_dropped_tensors_outlive_their_run(engine, ending):
    context, freed, kept = engine.create_context(), [], (Producer(), Producer())
    context.run(Producer(freed=freed), out=Producer(freed=freed))
    assert freed == []
    if ending == "drop":
        del context
    elif ending == "next run":
        call("cuCtxSynchronize")
        context.run(kept[0], out=kept[1])
    else:
        getattr(context, ending)()
    assert freed == ["in time"] * 2


def test_a_host_that_runs_ahead_holds_only_a_few_runs(engine):
    freed, out = [], Producer()
    for turn in range(1, 30):
        engine.run(Producer(freed=freed), out=out)
        assert 1 <= turn - len(freed) <= 4
    assert set(freed) == {"in time"}


def test_an_array_of_tares_orders_its_consumer_and_keeps_its_memory(stream):
    pool = tare.Pool(16 << 20)
    engine = tare.load(doubler(), pool=pool)
    array = engine.run(Producer((2, 3)))
    assert (array.shape, array.dtype, array.__dlpack_device__()) == ((2, 3), np.float32, (2, 0))
    waits = calls("cuStreamWaitEvent")
    array.__dlpack__(stream=-1)
    assert calls("cuStreamWaitEvent") == waits
    old, new = array.__dlpack__(), array.__dlpack__(stream=stream, max_version=(1, 0))
    assert calls("cuStreamWaitEvent") == waits + 2 and driver.fake_cuda_has_pending_work()
    for tensor in tensor_in(old, False), tensor_in(new, True):
        assert (tensor.device[:], tensor.shape[:2], tensor.code_bits_lanes[:3]) == (
            [2, 0],
            [2, 3],
            [2, 32, 1],
        )
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(1, 0))

    assert engine.run(array, stream=stream).shape == (2, 3)
    del engine, array, old
    assert pool.free_bytes == pool.capacity - pool.page_bytes
    del new
    assert pool.free_bytes == pool.capacity and not driver.fake_cuda_has_pending_work()


def test_empty_tensors():
    engine = tare.load(tare.build(WITH_EMPTY, target="cuda"))
    results = engine.run(*engine.run(Producer(), Producer((0, 3))))
    assert [result.shape for result in results] == [(4, 3), (0, 3)]


def test_results_are_right_wherever_they_go(engine, stream):
    x, out = holding(X), Producer()
    assert_array_equal(read(engine.run(engine.run(x, stream=stream))), 4 * X)
    engine.run(holding(X + 1), out=out)
    assert_array_equal(engine.run(X[1:]), 2 * X[1:])  # from the host, behind a run that has not finished
    assert_array_equal(out.array, 2 * X + 2)
    array = engine.run(x)
    assert engine.run(out, out=array) is array
    assert_array_equal(read(array), 4 * X + 4)


def test_bfloat16():
    x = holding(X.astype(ml_dtypes.bfloat16).view(np.uint16))
    x.code = 4
    result = tare.load(tare.build(copier("bfloat16"), target="cuda", dims=ROWS)).run(x)
    assert_array_equal(read(result), X.astype(ml_dtypes.bfloat16), strict=True)


def test_an_output_that_the_data_sizes():
    engine = tare.load(tare.build(CHOOSER, target="cuda", dims=ROWS))
    for keep in np.array([[0, 1, 0, 1], [0, 0, 0, 0]], bool):
        assert_array_equal(read(engine.run(holding(X), holding(keep))), X[keep], strict=True)
        room = Producer((40,))
        assert_array_equal(read(engine.run(holding(X), holding(keep), out=room)), X[keep], strict=True)
        assert_array_equal(room.array[: X[keep].size], X[keep].ravel())


def test_an_input_that_is_also_an_output():
    engine, x = tare.load(tare.build(PASSER, target="cuda", dims=ROWS)), holding(X)
    same, negated = engine.run(x)
    assert_array_equal([read(negated), x.array], [-X, X])
    assert same is x
    with pytest.raises(tare.InvalidArgumentError, match="also an input"):
        engine.run(x, out={"x": Producer()})


def test_a_capture_has_no_waits_and_keeps_its_tensors(engine, stream):
    context, freed = engine.create_context(), []
    context.run(Producer(), out=Producer())
    watched = ["cuEventQuery", "cuEventSynchronize", "cuEventRecord", "cuCtxSynchronize"]
    before = list(map(calls, watched))
    call("cuStreamBeginCapture_v2", Pointer(stream), 0)
    context.run(Producer(freed=freed), stream=stream)
    call("cuStreamEndCapture", Pointer(stream), ctypes.byref(Pointer()))
    assert list(map(calls, watched)) == before
    context.synchronize()
    assert freed == []
    context.close()
    assert freed == ["in time"]


def test_wrong_tensors_are_named(engine):
    gappy, read_only = Producer((4, 6)), Producer()
    gappy.array, read_only.array.flags.writeable = gappy.array[:, ::2], False
    same = Producer()
    for x, out, message in [
        (Producer(dtype=np.float16), None, "float16, but the engine takes float32"),
        (Producer((9, 3)), None, r"'x'.*9"),
        (Producer(offset=4), None, "not dense and aligned"),
        (gappy, None, "not dense and aligned"),
        (Producer(gpu=1), None, "on GPU 1, but the engine is on GPU 0"),
        (Producer(), np.zeros((4, 3), np.float32), "in host memory"),
        (Producer(), gappy, "not dense and aligned"),
        (Producer(), read_only, "read-only"),
        (Producer(), Producer((3, 3)), r"the run gives \[4, 3\]"),
        (same, same, "overlaps"),
    ]:
        with pytest.raises(tare.InvalidArgumentError, match=message):
            engine.run(x, out=out)
    with pytest.raises(tare.InvalidArgumentError, match="stream is 'default'"):
        engine.run(same, stream="default")
    assert engine.run(read_only).shape == (4, 3)


def test_each_driver_call_may_fail(engine):
    failures = 0
    for nth in range(1, 80):
        freed = []
        x, out = Producer(freed=freed), Producer(freed=freed)
        with engine.create_context() as context:
            driver.fake_cuda_fail_in(nth)
            try:
                context.run(x, out=out)
            except tare.DeviceError:
                failures += 1
            driver.fake_cuda_fail_in(0)
            del x, out
        assert freed == ["in time"] * 2
    assert 10 < failures < 70


def test_results_come_from_the_inputs_library_on_the_runs_stream(engine, stream, monkeypatch):
    """With a stand-in for the little of CuPy that Tare uses."""
    other = create("cuStreamCreate", 1)
    current, allocated_on = [stream], []

    class Array(Producer):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.data = types.SimpleNamespace(ptr=self.array.ctypes.data)
            allocated_on.append(current[-1])

        def copy(self, order):
            return Array(self.array.shape)

    @contextmanager
    def from_external(chosen):
        current.append(chosen.__cuda_stream__()[1])
        yield
        current.pop()

    cuda = types.SimpleNamespace(
        Device=nullcontext,
        Stream=types.SimpleNamespace(from_external=from_external),
        get_current_stream=lambda gpu: types.SimpleNamespace(ptr=current[-1]),
    )
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=Array, empty=Array, cuda=cuda))
    x = Array(offset=4)
    results = [engine.run(x), engine.run(x, stream=other)]
    assert [type(result) for result in results] == [Array] * 2 and x.streams == [stream, other]
    assert allocated_on == [stream] * 3 + [other] * 2
    engine.synchronize()


def test_the_gpus_status():
    status = tare.gpu_status()
    assert status.target == "sm_90" and 0 < status.memory.free <= status.memory.total
    with pytest.raises(tare.DeviceError) as caught:
        tare.gpu_status(3)
    assert caught.value.code is tare.ErrorCode.NO_GPU
