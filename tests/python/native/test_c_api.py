"""The C API, through ctypes and through the example in C."""

import ctypes
import json
import re
import subprocess
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, parser

import c_api
from c_api import CError, call, make, raw, release, sized, sizes
from harness import BUILD, ROOT, Target, tare

HEADER = (ROOT / "include/tare/tare.h").read_text()
FLOAT32, INT64, CPU = 1, 7, -1
PREAMBLE = '<ir_version: 10, opset_import: ["" : 20]> '
MODEL = parser.parse_model(
    PREAMBLE
    + """
    graph (float[rows, 2] x) => (float[rows, 2] y, int64[2, ?] places) <float[2, 2] w = {1, 2, 3, 4}> {
        first = MatMul(x, w)
        positive = Relu(first)
        y = MatMul(positive, w)
        places = NonZero(x)
    }"""
)
X = np.array([[1, 0], [0, 2], [3, 4]], np.float32)
W = np.array([[1, 2], [3, 4]], np.float32)


def build(target):
    return bytes(target.build(MODEL, "--dim", "rows=1:2:4/5:64:256"))


@pytest.fixture(scope="module")
def cpu_engine(tmp_path_factory):
    target = Target("cpu", tmp_path_factory.mktemp("c_api"))
    if not target.can_run:
        pytest.skip("CPU engines cannot run here")
    return build(target)


def tensor(array, name=b"x", **changes):
    fields = {"type": FLOAT32, "rank": array.ndim, "shape": sizes(array.shape), "bytes": array.nbytes}
    return c_api.Tensor(name=name, data=array.ctypes.data, **{**fields, **changes})


def run(context, given):
    outputs = make("context_run", context, byref(given), 1, kind=POINTER(c_api.Outputs))
    arrays = {}
    for output in outputs[0].tensors[: outputs[0].count]:
        values = np.frombuffer(
            ctypes.string_at(output.data, output.bytes), helper.tensor_dtype_to_np_dtype(output.type)
        )
        arrays[output.name] = values.reshape(output.shape[: output.rank])
    release("outputs", outputs)
    return arrays


def shape_of(context, name, which="shape"):
    shape, rank = sizes([0] * 8), c_size_t(8)
    call(f"context_{which}", context, name, shape, byref(rank))
    return shape[: rank.value]


def test_the_header_agrees_with_the_library_and_with_cpp():
    functions = re.findall(r"^TARE_API .*?(tare_\w+)\(", HEADER, re.MULTILINE)
    assert len(functions) > 30
    assert [name for name in functions if not hasattr(c_api.library(), name)] == []
    codes = re.findall(r"^  (\w+) = (\d+),", (ROOT / "include/tare/error.h").read_text(), re.MULTILINE)
    expected = [(re.sub("(?<=.)(?=[A-Z])", "_", name).upper(), number) for name, number in codes]
    assert re.findall(r"TARE_ERROR_(\w+) = (\d+)", HEADER) == expected
    assert raw("version", c_char_p).decode() in tare("--version").stdout


def test_the_description_is_the_commands(cpu_engine):
    described = json.loads(tare("inspect", cpu_engine.decode(), "--json").stdout)
    handle = make("inspect_file", cpu_engine, None, 0, kind=POINTER(c_api.EngineInfo))
    info, whole = handle[0], handle[0].whole[0]
    assert (info.target, info.profile_count, info.plugin_count) == (b"cpu", 2, 0)
    assert {name: getattr(whole.memory[0], name) for name in c_api.MEMORY_FIELDS} == described["memory"]
    steps = [step[0] for step in whole.steps[: whole.step_count]]
    assert [
        (step.kernel.decode(), [node.decode() for node in step.nodes[: step.node_count]]) for step in steps
    ] == [(step["kernel"], step["nodes"]) for step in described["steps"]]
    x = info.profiles[1][0].inputs[0][0]
    assert (x.name, x.type, x.max_bytes, x.dim_names[: x.rank]) == (b"x", FLOAT32, 2048, [b"rows", b""])
    assert [x.shape[:2], x.min[:2], x.opt[:2], x.max[:2]] == [[-1, 2], [5, 2], [64, 2], [256, 2]]
    assert [output[0].depends_on_data for output in whole.outputs[: whole.output_count]] == [0, 1]

    data = Path(cpu_engine.decode()).read_bytes()
    shape = c_api.InputShape(b"", 2, sizes([3, 2]))
    small = make("inspect_bytes", data, len(data), byref(shape), 1, kind=POINTER(c_api.EngineInfo))
    assert small[0].whole[0].outputs[0][0].shape[:2] == [3, 2]
    assert small[0].whole[0].memory[0].activations < whole.memory[0].activations
    release("info", small)
    release("info", handle)


def test_a_pool_lends_everything_and_handles_go_in_any_order(target):
    path = build(target)
    target.skip_unless_runnable()
    pool = make("pool_create", 32 << 20, c_int32(CPU if target.name == "cpu" else 0))
    messages = []
    log = c_api.Log(lambda user, level, message: messages.append((user, level, message)))
    engine = make("engine_load_file", path, sized(c_api.LoadOptions, allocator=pool, log=log, log_user=77))
    assert [(user, level) for user, level, message in messages if b"loaded" in message] == [(77, 0)]
    needed = make("pool_bytes_for", pool, c_void_p(raw("engine_info", c_void_p, engine)), kind=c_size_t)
    context = make("context_create", engine, None)
    release("engine", engine)

    outputs = run(context, tensor(X))
    np.testing.assert_array_equal(outputs[b"y"], X @ W @ W)
    np.testing.assert_array_equal(outputs[b"places"], np.nonzero(X))
    status = sized(c_api.PoolStatus)
    call("pool_status", pool, status)
    assert status[0].capacity - status[0].free_bytes == needed.value
    with pytest.raises(CError, match=r"^23: "):
        make("memory_create", pool, status[0].free_bytes + 1)
    if target.name == "cuda":
        memory = sized(c_api.GpuMemory)
        call("gpu_memory", c_int32(0), memory)
        assert status[0].capacity <= memory[0].tare < memory[0].total
    release("allocator", pool)
    np.testing.assert_array_equal(run(context, tensor(X[:1]))[b"y"], X[:1] @ W @ W)
    release("context", context)


def test_bound_memory_with_the_callers_arena(cpu_engine):
    engine = make("engine_load_file", cpu_engine, None)
    blocks = [make("engine_allocate", engine, 1 << 18) for _ in range(4)]
    x, y, places, arena = (c_void_p(raw("memory_address", c_void_p, block)) for block in blocks)
    largest = ctypes.pointer(c_api.InputShape(b"x", 2, sizes([8, 2])))
    options = sized(c_api.ContextOptions, largest_count=1, largest=largest, arena=arena, arena_bytes=16)
    with pytest.raises(CError, match="the arena has 16 bytes"):
        make("context_create", engine, options)
    options[0].arena_bytes = 1 << 18
    context = make("context_create", engine, options)

    call("context_set_profile", context, c_int32(1))
    with pytest.raises(CError, match="profile 1 takes 5x2 to 256x2"):
        call("context_set_shape", context, b"x", sizes(X.shape), 2)
    call("context_set_profile", context, c_int32(-1))
    call("context_set_shape", context, b"x", sizes(X.shape), 2)
    assert make("context_profile", context, kind=c_int32).value == 0
    ctypes.memmove(x, X.ctypes.data, X.nbytes)
    for name, address in [(b"x", x), (b"y", y), (b"places", places)]:
        call("context_bind", context, name, address, 4096)
    call("context_enqueue", context, None)
    call("context_synchronize", context)
    assert ctypes.string_at(y, X.nbytes) == (X @ W @ W).tobytes()
    assert (shape_of(context, b"y"), shape_of(context, b"places", "result_shape")) == ([3, 2], [2, 4])

    rank = c_size_t(1)
    with pytest.raises(CError, match="room for 1"):
        call("context_shape", context, b"y", sizes([0]), byref(rank))
    assert rank.value == 2
    release("context", context)
    release("engine", engine)
    for block in blocks:
        release("memory", block)


def test_an_allocator_is_destroyed_once_its_memory_is_back(cpu_engine):
    blocks, destroyed = {}, []

    def allocate(_user, count):
        block = ctypes.create_string_buffer(count + 256)
        address = -(-ctypes.addressof(block) // 256) * 256
        blocks[address, count] = block
        return address

    options = sized(
        c_api.AllocatorOptions,
        device=CPU,
        user=5,
        allocate=c_api.Allocate(allocate),
        release=c_api.Release(lambda _user, address, count: blocks.pop((address, count))),
        destroy=c_api.Destroy(lambda user: destroyed.append((user, len(blocks)))),
    )
    allocator = make("allocator_create", options)
    with pytest.raises(CError, match="no pool"):
        call("pool_status", allocator, sized(c_api.PoolStatus))
    engine = make("engine_load_file", cpu_engine, sized(c_api.LoadOptions, allocator=allocator))
    release("allocator", allocator)
    assert (len(blocks), destroyed) == (1, [])
    release("engine", engine)
    assert destroyed == [(5, 0)]


def test_plugins_by_path_and_by_address(tmp_path):
    target, plugin = Target("cpu", tmp_path), BUILD / "tests/libnegate_plugin.so"
    if not target.can_run:
        pytest.skip("CPU engines cannot run here")
    model = PREAMBLE + "graph (float[2] x) => (float[2] y) { y = Negate(x) }"
    path = bytes(target.build(parser.parse_model(model), "--plugin", plugin))
    with pytest.raises(CError, match=r"^27: .*Negate"):
        make("engine_load_file", path, None)
    entry = ctypes.CDLL(str(plugin)).tare_plugins
    entry.restype = c_void_p
    by_path = {"plugin_library_count": 1, "plugin_libraries": (c_char_p * 1)(bytes(plugin))}
    for given in [by_path, {"plugin_count": 1, "plugins": entry()}]:
        engine = make("engine_load_file", path, sized(c_api.LoadOptions, **given))
        assert raw("engine_info", POINTER(c_api.EngineInfo), engine)[0].plugins[0][0].name == b"Negate"
        context = make("context_create", engine, None)
        assert run(context, tensor(X[2]))[b"y"].tolist() == [-3, -4]
        release("context", context)
        release("engine", engine)


def test_structs_of_older_and_newer_programs(cpu_engine):
    older = c_api.LoadOptions(size=c_api.LoadOptions.log.offset, threads=3, plugin_count=9)
    engine = make("engine_load_file", cpu_engine, byref(older))
    assert raw("engine_device_name", c_char_p, engine) == b"CPU, 3 threads"
    release("engine", engine)

    newer = c_api.struct(known=c_api.LoadOptions, added=c_uint64)()
    with pytest.raises(CError, match="set it to the struct's sizeof"):
        make("engine_load_file", cpu_engine, byref(newer))
    newer.known.size = ctypes.sizeof(newer)
    release("engine", make("engine_load_file", cpu_engine, byref(newer)))
    newer.added = 1
    with pytest.raises(CError, match=r"^11: .*upgrade Tare"):
        make("engine_load_file", cpu_engine, byref(newer))

    pool, status = (
        make("pool_create", 1, c_int32(CPU)),
        c_api.PoolStatus(size=c_api.PoolStatus.capacity.offset),
    )
    call("pool_status", pool, byref(status))
    assert (status.page_bytes, status.capacity) == (65536, 0)
    release("allocator", pool)


def test_wrong_arguments_are_named(cpu_engine):
    engine = c_void_p(1)
    with pytest.raises(CError, match=r"^3: .*absent\.tare"):
        call("engine_load_file", b"absent.tare", None, byref(engine))
    assert not engine
    with pytest.raises(CError, match=r"^6: "):
        make("engine_load_bytes", None, 0, None)

    engine = make("engine_load_file", cpu_engine, None)
    context = make("context_create", engine, None)
    for changes, words in [
        ({"bytes": 8}, "has 8 bytes, which are not a float32 tensor of shape 3x2"),
        ({"shape": sizes([-3, -2])}, "shape -3x-2"),
        ({"type": 257}, "no TARE_TYPE_"),
        ({"type": INT64, "bytes": 48}, "the engine takes float32"),
        ({"name": None}, "name is NULL"),
        ({"shape": None}, "the shape is NULL"),
    ]:
        with pytest.raises(CError, match=f"^2: .*{words}"):
            run(context, tensor(X, **changes))
    release("context", context)
    release("engine", engine)

    # With every argument NULL or 0, each call is refused or does nothing.
    for result, name, parameters in re.findall(r"^TARE_API (.*?) tare_(\w+)\((.*?)\);", HEADER, re.M | re.S):
        nothing = [None] * len(parameters.split(","))
        if result != "TareError*":
            raw(name, None, *nothing)
        elif "device" not in parameters:
            with pytest.raises(CError, match=r"^2: .* is NULL"):
                call(name, *nothing)


def test_the_example_in_c(target):
    model = PREAMBLE + "graph (float[n, 2] x) => (float[n, 2] y) { y = Sigmoid(x) }"
    engine = target.build(parser.parse_model(model), "--dim", "n=1:2:3")
    target.skip_unless_runnable()
    done = subprocess.run([BUILD / "examples/run_from_c", engine], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("y [3, 2] starts with 0.5\n")


def test_a_state_is_kept_read_set_and_cut_back(target):
    model = """g (float[n, 2] x, float[past, 2] h) => (float[1, 2] y, float[m, 2] next) {
        next = Concat<axis = 0>(h, x)  axes = Constant<value_ints = [0]>()  y = ReduceSum(next, axes) }"""
    flags = ["--state=h=next", "--dim=n=1:3:3", "--dim=past=0:4:9"]
    path = bytes(target.build(parser.parse_model(PREAMBLE + model), *flags))
    target.skip_unless_runnable()
    engine = make("engine_load_file", path, None)
    context = make("context_create", engine, None)
    run(context, tensor(X))
    assert run(context, tensor(X))[b"y"].tolist() == [[8, 12]]
    call("context_truncate_states", context, 1)
    state = make("context_get_state", context, b"h", kind=POINTER(c_api.Outputs))
    assert ctypes.string_at(state[0].tensors[0].data, state[0].tensors[0].bytes) == X[:1].tobytes()
    release("outputs", state)
    call("context_set_state", context, byref(tensor(W, b"h")))
    assert run(context, tensor(X))[b"y"].tolist() == [[8, 12]]
    call("context_reset_states", context)
    assert run(context, tensor(X))[b"y"].tolist() == [[4, 6]]
    with pytest.raises(CError, match="'hh'"):
        call("context_set_state", context, byref(tensor(W, b"hh")))
    release("context", context)
    release("engine", engine)


def test_a_seed_gives_fresh_noise(any_target):
    noisy = parser.parse_model(PREAMBLE + "g (float[3, 2] x) => (float[3, 2] y) { y = RandomUniformLike(x) }")
    engine = make("engine_load_file", bytes(any_target.build(noisy)), None)
    context = make("context_create", engine, None)
    draws = []
    for _ in range(2):
        call("context_set_seed", context, c_uint64(2**63 + 5))
        draws += [run(context, tensor(X))[b"y"].tobytes() for _ in range(2)]
    assert draws[0] == draws[2] != draws[1] == draws[3]
    release("context", context)
    release("engine", engine)
