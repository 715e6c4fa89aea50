"""If, Loop and Scan, where data or input sizes decide what runs."""

import numpy as np
import pytest
from onnx import numpy_helper

from operator_model import normal, parse, refusal


def kernels(description):
    return [step["kernel"] for step in description["steps"]]


def test_data_chooses_among_nested_branches_of_different_sizes(target):
    model = parse("""g (float[6,8] x, float[8,8] w, bool a, bool b)
            => (float[?,?] y, float[?] sums, float[6,8] kept) {
        kept = Tanh(x)
        z = If(a) <then_branch = t () => (float[?,?] p) { p = MatMul(kept, w) },
            else_branch = e () => (float[?,?] q) {
                q = If(b) <then_branch = et () => (float[?,?] r) { r = Concat<axis = 0>(x, kept) },
                    else_branch = ee () => (float[?,?] s) {
                        zero = Constant<value_ints = [0]>()
                        s = Slice(x, zero, zero)
                    }>
            }>
        y = Relu(z)
        axes = Constant<value_ints = [0]>()
        sums = ReduceSum<keepdims = 0>(y, axes)
    }""")
    x, w = normal(6, 8), normal(8, 8)
    flags = [(True, True), (False, True), (False, False)]
    target.check_runs(model, [{"x": x, "w": w, "a": np.array(a), "b": np.array(b)} for a, b in flags])


def test_a_size_chooses_a_branch_without_a_read(target):
    model = parse("""g (float[n,4] x) => (float[?,4] y) {
        count = Size(x)
        limit = Constant<value_int = 12>()
        is_large = Greater(count, limit)
        y = If(is_large) <then_branch = t () => (float[?,4] p) { p = Softmax(x) },
            else_branch = e () => (float[?,4] q) { q = Concat<axis = 0>(x, x) }>
    }""")
    runs = [{"x": normal(rows, 4)} for rows in (1, 3, 4, 9)]
    assert "read size" not in kernels(target.check_runs(model, runs, "--shape", "x=1x4:3x4:9x4"))


COUNTED = """g (float[n,5,16] x, float[16,16] w) => (float[5,16] last, float[5,16] other, float[?,5,16] all) {
    shape = Shape<end = 1>(x)
    count = Squeeze(shape)
    zero = Constant<value_int = 0>()
    first = Gather(x, zero)
    second = Neg(first)
    last, other, all = Loop(count, "", first, second)
        <body = b (int64 i, bool c, float[5,16] h, float[5,16] k)
            => (bool goes_on, float[5,16] next, float[5,16] swapped, float[5,16] part) {
        goes_on = Identity(c)
        row = Gather(x, i)
        invariant = Tanh(w)
        mixed = MatMul(k, invariant)
        sum = Add(mixed, row)
        next = Sigmoid(sum)
        swapped = Identity(h)
        part = Mul(next, h)
    }>
}"""


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_a_counted_loop_follows_the_input_length(target, precision, tolerance):
    runs = [{"x": normal(length, 5, 16), "w": normal(16, 16)} for length in (1, 2, 37)]
    flags = ["--shape", "x=1x5x16:8x5x16:40x5x16", "--precision", precision]
    description = target.check_runs(parse(COUNTED), runs, *flags, tolerance=tolerance)
    steps = kernels(description)
    assert "read size" not in steps
    (invariant,) = (k for k, step in enumerate(description["steps"]) if "invariant" in step["nodes"])
    assert invariant < steps.index("loop")


WHILE = """g (float[3] x, float limit, int64 most) => (float[3] y %s) {
    bound = Constant<value_int = 20>()
    peak = ReduceMax<keepdims = 0>(x)
    starts = Less(peak, limit)
    y %s = Loop(%s, starts, x) <body = b (int64 i, bool c, float[3] v) => (bool goes_on, float[3] next %s) {
        next = Add(v, v)
        top = ReduceMax<keepdims = 0>(next)
        goes_on = Less(top, limit)
    }>
}"""


@pytest.mark.parametrize("count", ['""', "most", "bound"])
def test_data_ends_a_loop(target, count):
    stacks = (", float[?] tops", ", tops", count, ", float top") if count == "bound" else ("", "", count, "")
    x = np.array([0.25, 1, -3], np.float32)
    cases = [(0.5, 9), (1.5, 9), (100, 9), (100, 2), (100, -1), (1e9, 2**62)]
    runs = [{"x": x, "limit": np.array(limit, np.float32), "most": np.array(most)} for limit, most in cases]
    target.check_runs(parse(WHILE % stacks), runs)


def test_loops_and_branches_nest(target):
    model = parse("""g (float[4] x, int64 count) => (float[4] y) {
        y = Loop(count, "", x) <body = outer (int64 i, bool c, float[4] v) => (bool c, float[4] next) {
            next = Loop(i, "", v) <body = inner (int64 j, bool d, float[4] u) => (bool d, float[4] after) {
                total = ReduceSum<keepdims = 0>(u)
                zero = Constant<value_float = 0.0>()
                positive = Greater(total, zero)
                after = If(positive) <then_branch = t () => (float[4] p) { p = Sub(u, total) },
                    else_branch = e () => (float[4] q) {
                        step = Cast<to = 1>(j)
                        moved = Add(x, step)
                        q = Add(u, moved)
                    }>
            }>
        }>
    }""")
    target.check_runs(model, [{"x": normal(4), "count": np.array(count)} for count in (0, 1, 6)])


GROWING = """g (float[1,3] x, int64 given) => (float[?,3] y) {
    fixed = Constant<value_int = 4>()
    y = Loop(%s, "", x) <body = b (int64 i, bool c, float[?,3] v) => (bool c, float[?,3] next) {
        more = Sin(v)
        next = Concat<axis = 0>(v, more)
    }>
}"""


def test_a_growing_state_is_unrolled(target):
    runs = [{"x": normal(1, 3), "given": np.array(0)}]
    assert "loop" not in kernels(target.check_runs(parse(GROWING % "fixed"), runs))


def test_scan_axes_and_directions(target):
    model = parse("""g (float[2,3] first, float[2,n,3] a, float[2,3,n] b)
            => (float[2,3] s, float[?,?,?] p, float[?,?] q) {
        s, p, q = Scan(first, a, b) <num_scan_inputs = 2,
            scan_input_axes = [1, -1], scan_input_directions = [0, 1],
            scan_output_axes = [-1, 0], scan_output_directions = [1, 0],
            body = step (float[2,3] state, float[2,3] u, float[2,3] v)
                => (float[2,3] next, float[2,3] same, float[3] peak) {
                scaled = Mul(state, u)
                next = Add(scaled, v)
                same = Identity(next)
                axes = Constant<value_ints = [0]>()
                peak = ReduceMax<keepdims = 0>(state, axes)
            }>
    }""")
    runs = [{"first": normal(2, 3), "a": normal(2, n, 3), "b": normal(2, 3, n)} for n in (1, 7)]
    target.check_runs(model, runs, "--shape", "a=2x1x3:2x4x3:2x9x3", "--shape", "b=2x3x1:2x3x4:2x3x9")


def test_what_cannot_be_bounded_is_refused(tmp_path):
    assert "add --bound 'y=N'" in refusal(parse(GROWING % "given"), tmp_path)
    stacks = (", float[?] tops", ", tops", "%s", ", float top")
    assert "add --bound" in refusal(parse(WHILE % stacks % '""'), tmp_path)
    message = refusal(parse(WHILE % stacks % "most"), tmp_path)
    assert "add --bound" in message and "--constant" not in message
    ranks = parse("""g (float[1,4] x, bool a) => (float[] y) {
        y = If(a) <then_branch = t () => (float[4] p) { p = Squeeze(x) },
            else_branch = e () => (float[1,4] q) { q = Neg(x) }>
    }""")
    assert "rank 1 in some runs and rank 2 in others" in refusal(ranks, tmp_path)


ROUNDS = {
    "two maps": ("next_u = Neg(v)  next_v = Add(u, item)", (3, 16), {}),
    "a norm and a product": (
        "rows = LayerNormalization(u, gain)  next_u = MatMul(rows, w)  next_v = Identity(v)",
        (2, 256),
        {"gain": (256,), "w": (256, 256)},
    ),
    "an expansion and a depthwise convolution": (
        """wide = MatMul(u, w)  positive = Relu(wide)  image = Transpose<perm = [0, 3, 1, 2]>(positive)
        mixed = Conv<group = 32, pads = [1, 1, 1, 1]>(image, taps)
        next_u = Transpose<perm = [0, 2, 3, 1]>(mixed)  next_v = Identity(v)""",
        (1, 12, 12, 32),
        {"w": (32, 32), "taps": (32, 1, 3, 3)},
    ),
    "a gated product": (
        """both = MatMul(u, w)  gate, value = Split<axis = 1, num_outputs = 2>(both)  share = Sigmoid(gate)
        next_u = Mul(share, value)  next_v = Identity(v)""",
        (3, 16),
        {"w": (16, 32)},
    ),
}


@pytest.mark.parametrize("round_", ROUNDS)
def test_nodes_that_could_share_a_kernel_read_a_state_before_it_is_written(target, round_):
    body, shape, weights = ROUNDS[round_]
    sizes = ",".join(map(str, shape))
    kind = f"float16[{sizes}]"
    model = parse(f"""g ({kind} first_u, {kind} first_v, float16[2,{sizes}] x) => ({kind} y, {kind} z) {{
        y, z = Scan(first_u, first_v, x) <num_scan_inputs = 1,
            body = b ({kind} u, {kind} v, {kind} item) => ({kind} next_u, {kind} next_v) {{ {body} }}> }}""")
    for name, dims in weights.items():
        model.graph.initializer.append(numpy_helper.from_array((normal(*dims) / 8).astype(np.float16), name))
    inputs = {"first_u": normal(*shape), "first_v": normal(*shape)[::-1], "x": normal(2, *shape)}
    target.check(model, {name: values.astype(np.float16) for name, values in inputs.items()})
