"""A run must finish while other work holds multiprocessors. Needs PyTorch and a GPU."""

import ctypes
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import tare
from harness import why_unavailable
from operator_model import Model

# Each block counts itself in, and spins until the host lets it go, or for 20 seconds.
HOLD = b"""
.version 7.0
.target sm_50
.address_size 64
.entry hold(.param .u64 flags) {
  .reg .u64 at, start, now, own; .reg .u32 go, block; .reg .pred spins;
  ld.param.u64 at, [flags];
  mov.u32 block, %ctaid.x; mad.wide.u32 own, block, 4, at; st.volatile.u32 [own + 4], 1;
  mov.u64 start, %globaltimer;
again:
  ld.volatile.u32 go, [at]; mov.u64 now, %globaltimer; sub.u64 now, now, start;
  setp.eq.u32 spins, go, 0; setp.lt.and.u64 spins, now, 20000000000, spins;
  @spins bra again;
}
"""
OTHER_PROCESS = """
import torch
x = torch.ones(8192, 8192, device="cuda", dtype=torch.half)
print(flush=True)
while True:
    (x @ x)[0, 0].item()
"""


@pytest.fixture
def torch():
    if why_unavailable("cuda"):
        pytest.skip(why_unavailable("cuda"))
    return pytest.importorskip("torch")


def fused_engine():
    """On sm_90 it has a chain, a norm that two products share, clusters and persistent kernels."""
    m = Model()

    def linear(x, depth, columns):
        return m.add("MatMul", x, m.normal(depth, columns) / np.float32(depth**0.5), keep=False)

    x = m.input(m.normal(32768, 64))
    x = linear(m.add("Relu", linear(x, 64, 256), keep=False), 256, 64)
    x = linear(m.add("Reshape", x, [256, 8192], keep=False), 8192, 512)
    m.add("Relu", linear(m.add("LayerNormalization", x, m.normal(512), keep=False), 512, 4096))
    return tare.load(tare.build(m.proto(), target="cuda", precision="fp16")), m.inputs["x0"]


def branched_engine():
    """On sm_90 it has a stem with its pool, kernels that run at once, and a cluster for each sample."""
    m = Model()

    def conv(x, inputs, outputs, size, **attributes):
        weights = m.normal(outputs, inputs, size, size) / np.float32(size * inputs**0.5)
        return m.add(
            "Tanh", m.add("Conv", x, weights, pads=[size // 2] * 4, keep=False, **attributes), keep=False
        )

    x = conv(m.input(m.normal(8, 3, 112, 112)), 3, 64, 7, strides=[2, 2])
    x = m.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], keep=False)
    for _ in range(3):
        branches = [conv(conv(x, 64, 16, size), 16, 16, 3) for size in (1, 3, 5, 7)]
        x = m.add("Concat", *branches, axis=1, keep=False)
        gate = conv(conv(m.add("GlobalAveragePool", x, keep=False), 64, 16, 1), 16, 64, 1)
        x = m.add("Add", x, gate, keep=False)
    m.add("Relu", x)
    return tare.load(tare.build(m.proto(), target="cuda", precision="fp16")), m.inputs["x0"]


@contextmanager
def holding(torch, stream, blocks):
    """Each block takes all the shared memory of its multiprocessor."""
    driver, module, hold = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    flags = torch.zeros(1 + blocks, dtype=torch.int32).pin_memory()
    shared = torch.cuda.get_device_properties(0).shared_memory_per_block_optin
    address = ctypes.c_void_p(flags.data_ptr())
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    assert driver.cuModuleLoadData(ctypes.byref(module), HOLD) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(hold), module, b"hold") == 0
    assert driver.cuFuncSetAttribute(hold, 8, shared) == 0  # its most dynamic shared memory
    on = ctypes.c_void_p(stream.cuda_stream)
    assert driver.cuLaunchKernel(hold, blocks, 1, 1, 1, 1, 1, shared, on, arguments, None) == 0
    try:
        while not flags[1:].all() and not stream.query():
            pass
        yield
    finally:
        flags[0] = 1
        stream.synchronize()
        driver.cuModuleUnload(module)


@pytest.mark.parametrize("make", [fused_engine, branched_engine])
def test_a_run_ends_while_another_stream_holds_a_third_of_the_gpu(torch, make):
    engine, x = make()
    x, own, other = torch.from_numpy(x).cuda(), torch.cuda.Stream(), torch.cuda.Stream()
    expected = engine.run(x)
    out = torch.zeros_like(expected)
    engine.run(x, out=out, stream=own)
    torch.cuda.synchronize()
    out.zero_()
    torch.cuda.synchronize()
    with holding(torch, other, torch.cuda.get_device_properties(0).multi_processor_count // 3):
        engine.run(x, out=out, stream=own)
        own.synchronize()
        assert not other.query(), "the run waited for its neighbour"
    assert expected.abs().max() > 0 and torch.equal(out, expected)


@pytest.mark.parametrize("make", [fused_engine, branched_engine])
def test_runs_keep_their_bits_beside_another_process(torch, make):
    engine, x = make()
    # They take turns, so that what a cache still holds of the last run is wrong.
    inputs = [torch.from_numpy(sign * x).cuda() for sign in (1, -1)]
    expected = list(map(engine.run, inputs))
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            assert all(torch.equal(engine.run(inputs[k % 2]), expected[k % 2]) for k in range(100))
            assert other.poll() is None
        finally:
            other.kill()
