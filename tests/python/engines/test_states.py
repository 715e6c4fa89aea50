"""Tensors that a context keeps from run to run."""

import json
import logging
import runpy
from itertools import islice

import numpy as np
import onnx
import pytest

import harness
import tare
from decoder_models import DEPTH, KEY_HEADS, ROOM, STATES, Decoder
from harness import assert_matches, onnxruntime_outputs
from operator_model import normal, parse, refusal

FORMS = ["concat", "cast", "attention", "grouped", "scatter"]
RECURRENT = """g (float[batch, 3] x, float[2, batch, 3] h, int64[1] i)
    => (float[batch, 3] y, float[2, batch, 3] next) {
    order = Constant<value_ints = [1, 0]>()
    swapped = Gather(h, order)  next = Add(swapped, x)
    part = Gather(h, i)  axes = Constant<value_ints = [0]>()  first = Squeeze(part, axes)  y = Mul(first, x)
}"""
GROWING = """g (float[n, 2] x, float[past, 2] h, int64[1] i) => (float[1, 2] y, float[m, 2] next) {
    next = Concat<axis = 0>(h, x)  y = Gather(next, i)
}"""


def open_context(target, model, **options):
    built = tare.build(model, target=target.name if target.can_run else "sm_90", **options)
    target.skip_unless_runnable()
    return built.info, tare.load(built, threads=1).create_context()


def follow(context, decoder, batch, lengths, tolerance, cache=None):
    """Runs steps of so many tokens beside onnxruntime, and returns its cache."""
    proto, cache = decoder.proto(), cache or decoder.empty_cache(batch)
    past = 0 if decoder.form == "scatter" else cache["past.0.k"].shape[2]
    for tokens in lengths:
        inputs = decoder.step_inputs(batch, past, tokens)
        expected = onnxruntime_outputs(proto, inputs | cache)
        assert_matches(context.run(inputs)["logits"], expected["logits"], tolerance)
        cache = {name: expected[name.replace("past", "present")] for name in cache}
        past += tokens
    for name, rows in cache.items():
        assert_matches(context.get_state(name), rows, tolerance, name)
    return cache


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("form", FORMS)
def test_a_decoder_keeps_its_cache(target, form, precision):
    decoder = Decoder(form)
    info, context = open_context(
        target, decoder.proto(), states=STATES, dims=decoder.dims(), precision=precision
    )
    assert [output.name for output in info.outputs] == ["logits"]
    assert not any(tensor.name.startswith("past") for tensor in info.inputs)
    tolerance = 1e-2 if precision == "fp16" else 1e-3 if form == "cast" else 1e-4
    follow(context, decoder, 2, [5, 1, 1], tolerance)
    context.reset_states()
    follow(context, decoder, 1, [66, 1, 1], tolerance)


@pytest.mark.parametrize("form", FORMS)
def test_a_step_moves_its_cache_only_to_attend(form):
    decoder = Decoder(form)
    info = tare.build(
        decoder.proto(), target="sm_90", precision="fp16", states=STATES, dims=decoder.dims(1, 1)
    ).info
    cache = KEY_HEADS * ROOM * DEPTH * 2
    assert info.memory.state == 4 * cache
    assert info.memory.total == sum(
        getattr(info.memory, part) for part in ("weights", "activations", "state", "io", "code")
    )
    others = [step for step in info.steps if "gem" not in step.kernel and "attention" not in step.kernel]
    assert max(step.bytes for step in others) < cache / 2, others
    assert sum("split_attention" in step.kernel for step in info.steps) == 2


@pytest.mark.parametrize("form", FORMS)
def test_a_step_on_the_cpu_copies_no_cache(form):
    decoder = Decoder(form)
    info = tare.build(decoder.proto(), target="cpu", states=STATES, dims=decoder.dims(1, 1)).info
    others = [step for step in info.steps if "matmul" not in step.kernel]
    assert max(step.bytes for step in others) < KEY_HEADS * ROOM * DEPTH * 4 / 2, others


# The CPU's other weights have room for oneDNN's padding. A second table would add 64%.
@pytest.mark.parametrize(("device", "precision", "width"), [("sm_90", "fp16", 2.02), ("cpu", "fp32", 4.4)])
def test_a_table_that_is_also_the_last_layer_is_stored_once(device, precision, width):
    decoder = Decoder("concat")
    info = tare.build(
        decoder.proto(), target=device, precision=precision, states=STATES, dims=decoder.dims()
    ).info
    parameters = sum(np.prod(tensor.dims) for tensor in decoder.constants) - 4096 * 128
    assert info.memory.weights < width * parameters


def test_profiles_share_the_states(target):
    decoder = Decoder("concat", layers=1)
    profiles = [
        tare.Profile(dims={"past": 0, "tokens": (1, 32, 70)}),
        tare.Profile(dims={"past": (1, 64, ROOM), "tokens": 1}),
    ]
    _, context = open_context(
        target, decoder.proto(), states=STATES, dims={"batch": 1}, profiles=profiles, precision="fp16"
    )
    follow(context, decoder, 1, [40, 1, 1], 1e-2)


def test_a_cache_is_cut_back_read_and_set(target):
    decoder = Decoder("concat", layers=1)
    _, context = open_context(target, decoder.proto(), states=STATES, dims=decoder.dims())
    assert context.state_shape("past.0.k")[2] == 0
    cache = follow(context, decoder, 2, [7], 1e-4)
    context.truncate_states(4)
    cache = follow(context, decoder, 2, [2], 1e-4, {name: rows[:, :, :4] for name, rows in cache.items()})
    cache = {name: normal(1, KEY_HEADS, ROOM - 1, DEPTH) for name in cache}
    for name, rows in cache.items():
        context.set_state(name, rows)
    follow(context, decoder, 1, [1], 1e-4, cache)
    with pytest.raises(
        tare.InvalidArgumentError, match=f"state 'past.0.k' has the shape 1x2x{ROOM}x32.*cut it back"
    ):
        context.run(decoder.step_inputs(1, ROOM, 1))
    with pytest.raises(tare.InvalidArgumentError, match=f"has {ROOM} rows, so it cannot be cut back to 99"):
        context.truncate_states(99)
    context.truncate_states(3)
    with pytest.raises(
        tare.InvalidArgumentError, match=r"'batch' is 2 in input 'tokens'.*but 1 in state.*reset the states"
    ):
        context.run(decoder.step_inputs(2, 3, 1))


@pytest.mark.parametrize("batch", [2, (1, 2, 4)])
def test_a_state_that_is_replaced_is_read_before_it_is_written(target, batch):
    model = parse(RECURRENT)
    _, context = open_context(target, model, states={"h": "next"}, dims={"batch": batch})
    for start in (np.zeros((2, 2, 3), np.float32), normal(2, 2, 3)):
        h = start
        if h.any():
            context.set_state("h", h)
        for _ in range(3):
            inputs = {"x": normal(2, 3), "i": np.array([1])}
            expected = onnxruntime_outputs(model, inputs | {"h": h})
            assert_matches(context.run(inputs)["y"], expected["y"], 1e-6)
            h = expected["next"]
        assert_matches(context.get_state("h"), h, 1e-6)


def test_an_lstm_goes_on_where_it_stopped(target):
    model = parse("""g (float[t, 2, 8] x, float[1, 2, 16] h, float[1, 2, 16] c)
        => (float[t, 1, 2, 16] y, float[1, 2, 16] hn, float[1, 2, 16] cn) {
        y, hn, cn = LSTM<hidden_size = 16>(x, w, r, "", "", h, c) }""")
    for name, shape in (("w", (1, 64, 8)), ("r", (1, 64, 16))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape) / 3, name))
    _, context = open_context(target, model, states={"h": "hn", "c": "cn"}, dims={"t": (1, 3, 8)})
    x, zeros = normal(8, 2, 8), np.zeros((1, 2, 16), np.float32)
    expected = onnxruntime_outputs(model, {"x": x, "h": zeros, "c": zeros})["y"]
    assert_matches(np.concatenate([context.run(part) for part in (x[:3], x[3:4], x[4:])]), expected, 1e-4)


def test_a_sliding_cache_is_copied_whole(target, caplog):
    model = parse("""g (float[1, 2] x, float[past, 2] h) => (float[1, 2] y, float[m, 2] next) {
        all = Concat<axis = 0>(h, x)  first = Constant<value_ints = [-3]>()
        end = Constant<value_ints = [99]>()
        next = Slice(all, first, end)  axes = Constant<value_ints = [0]>()  y = ReduceSum(all, axes) }""")
    with caplog.at_level(logging.INFO, "tare"):
        _, context = open_context(target, model, states={"h": "next"}, dims={"past": (0, 3, 3)})
    assert "state 'h' is copied whole" in caplog.text
    rows = normal(6, 2)
    for end in range(1, 7):
        assert_matches(
            context.run(rows[end - 1 : end]), rows[max(0, end - 4) : end].sum(0, keepdims=True), 1e-6
        )


def test_contexts_have_states_of_their_own(target):
    built = tare.build(
        parse(GROWING),
        target=target.name if target.can_run else "sm_90",
        states={"h": "next"},
        dims={"n": 1, "past": (0, 4, 8)},
    )
    target.skip_unless_runnable()
    engine = tare.load(built)
    contexts, rows = [engine.create_context() for _ in range(2)], normal(3, 2, 1, 2)
    for step in rows:
        for context, row in zip(contexts, step, strict=True):
            context.run(row, [0])
    for number, context in enumerate(contexts):
        np.testing.assert_array_equal(context.get_state("h"), rows[:, number, 0])
    with pytest.raises(tare.InvalidArgumentError, match="create_context"):
        engine.run(rows[0, 0], [0])


def test_a_failed_run_leaves_a_cache_as_it_was(target):
    _, context = open_context(target, parse(GROWING), states={"h": "next"}, dims={"n": 1, "past": (0, 4, 8)})
    rows = normal(3, 1, 2)
    context.run(rows[0], [0])
    with pytest.raises(tare.InvalidArgumentError, match="index"):
        context.run(rows[1], [5])
    context.run(rows[2], [0])
    np.testing.assert_array_equal(context.get_state("h"), rows[::2, 0])


def test_a_state_that_a_failed_run_replaced_is_not_used(target):
    _, context = open_context(target, parse(RECURRENT), states={"h": "next"}, dims={"batch": 2})
    with pytest.raises(tare.InvalidArgumentError, match="index"):
        context.run(normal(2, 3), [5])
    with pytest.raises(tare.InvalidArgumentError, match="may have spoilt state 'h'; reset"):
        context.run(normal(2, 3), [0])
    context.reset_states()
    assert not context.run(normal(2, 3), [0]).any()


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_a_scatter_may_work_in_its_inputs_memory(target, mode):
    model = parse(
        f"""g (float[2, 3, 9, 4] cache, float[2, 3, 2, 4] rows, int64[2] at) => (float[2, 3, 9, 4] next) {{
        next = TensorScatter<mode = "{mode}">(cache, rows, at) }}""",
        opset=24,
    )
    info, context = open_context(target, model)
    assert info.outputs[0].aliased_input == "cache"
    inputs = {
        "cache": normal(2, 3, 9, 4),
        "rows": normal(2, 3, 2, 4),
        "at": np.array([0, 7 if mode == "linear" else 17]),
    }
    expected = inputs["cache"].copy()
    for row, start in enumerate(inputs["at"]):
        expected[row][:, (start + np.arange(2)) % 9] = inputs["rows"][row]
    np.testing.assert_array_equal(context.run(inputs)["next"], expected)
    context.run(inputs, out=inputs["cache"])
    np.testing.assert_array_equal(inputs["cache"], expected)


def test_a_scatter_whose_input_is_read_again_keeps_apart():
    model = parse(
        """g (float[1, 9, 4] cache, float[1, 2, 4] rows, int64[1] at)
        => (float[1, 9, 4] next, float[1, 9, 4] change) {
        next = TensorScatter(cache, rows, at)  change = Sub(next, cache) }""",
        opset=24,
    )
    assert tare.build(model, target="cpu").info.outputs[0].aliased_input is None


def test_the_command_sets_saves_and_times_states(target):
    engine = target.build(parse(GROWING), "--state=h=next", "--dim=n=1", "--dim=past=0:4:8")
    assert "State        h: float32 0x2:4x2:8x2" in harness.tare("inspect", engine).stdout
    inputs = {"x": normal(1, 2), "i": np.array([0])}
    np.testing.assert_array_equal(target.run(engine, inputs, ["h"])["h"], inputs["x"])
    inputs["h"] = normal(3, 2)
    np.testing.assert_array_equal(
        target.run(engine, inputs, ["h"])["h"], np.concatenate([inputs["h"], inputs["x"]])
    )
    assert json.loads(harness.tare("bench", engine, "--runs=3", "--json").stdout)["states"][0]["shape"] == [
        4,
        2,
    ]
    harness.tare("soak", engine, "--cycles=20")


def test_the_command_sizes_states_by_the_names_of_their_dimensions(target):
    model = parse("""g (float[n, 2] x, float[past, 2] h, float[total, 2] mask)
        => (float[m, 2] y, float[m, 2] next) { next = Concat<axis = 0>(h, x)  y = Mul(next, mask) }""")
    engine = target.build(model, "--state=h=next", "--dim=n=1", "--dim=past=0:4:8", "--dim=total=1:5:9")
    sizes = ["--dim=past=6", "--dim=total=7", "--json"]
    assert json.loads(harness.tare("inspect", engine, *sizes).stdout)["states"][0]["shape"] == [6, 2]
    target.skip_unless_runnable()
    assert json.loads(harness.tare("bench", engine, "--runs=3", *sizes).stdout)["states"][0]["shape"] == [
        6,
        2,
    ]
    assert "loads and runs" in harness.tare("doctor", engine).stdout


def test_the_example_generates_onnxruntimes_tokens(tmp_path):
    example = runpy.run_path(harness.ROOT / "examples/generate.py")
    decoder = Decoder("concat")
    proto = decoder.proto()
    renamed = onnx.ModelProto()
    renamed.CopyFrom(proto)
    for value in renamed.graph.input:
        old = value.name
        value.name = "input_ids" if old == "tokens" else old.replace("past.", "past_key_values.")
        for node in renamed.graph.node:
            node.input[:] = [value.name if name == old else name for name in node.input]
    onnx.save(renamed, tmp_path / "model.onnx")
    if reason := harness.why_unavailable("cpu"):
        pytest.skip(reason)
    with tare.load(example["build"](tmp_path / "model.onnx", half=False)) as engine:
        ours = list(islice(example["greedy_tokens"](engine, [5, 9, 200]), 6))
    tokens = [5, 9, 200]
    for _ in ours:
        logits = onnxruntime_outputs(proto, {"tokens": np.array([tokens])} | decoder.empty_cache(1))["logits"]
        tokens.append(logits[0, -1].argmax())
    assert ours == tokens[3:]


def test_a_model_set_refuses_to_evict_a_state(tmp_path):
    tare.build(parse(RECURRENT), target="cpu", states={"h": "next"}, dims={"batch": 2}).save(
        tmp_path / "a.tare"
    )
    with pytest.raises(tare.UnsupportedError, match="states, such as 'h', which evicting it would lose"):
        tare.ModelSet(tare.Pool(64 << 20, device="cpu")).add("a", tmp_path / "a.tare")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state=hh=next"], "no input of the model matches 'hh'"),
        (["--state=h=nxt"], "no output 'nxt' for its input 'h'"),
        (["--state=h*=next"], "write one * on each side"),
        (["--state=h=next", "--state=x=next"], "'next' is in another state already"),
        (["--state=i=y"], "it is int64 1, so output 'y', which is float32 1x2, cannot take its place"),
        (["--state=h=next", "--memory-limit=200"], "state 256 B"),
    ],
)
def test_wrong_states_are_refused(tmp_path, flags, message):
    assert message in refusal(parse(GROWING), tmp_path, "--dim=n=1", "--dim=past=0:4:8", *flags)


@pytest.mark.parametrize("rows", ["1", "1/2:2:3"])
def test_a_cache_of_one_length_is_refused(tmp_path, rows):
    flags = [f"--dim=n={rows}", "--dim=past=4", "--state=h=next"]
    assert "give axis 0 a range" in refusal(parse(GROWING), tmp_path, *flags)
