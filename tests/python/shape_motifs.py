"""What random_shapes.py builds its models from. Each adds nodes that read x, and gives their result."""

import numpy as np
from onnx import TensorProto, helper

LAST = 2**63 - 1
MOTIFS = []
FLOATS, INTEGER, FLAG = (
    helper.make_tensor_type_proto(TensorProto.FLOAT, None),
    helper.make_tensor_type_proto(TensorProto.INT64, []),
    helper.make_tensor_type_proto(TensorProto.BOOL, []),
)


def motif(function):
    MOTIFS.append(function)
    return function


def as_floats(m, x):
    return m.op("Cast", x, to=TensorProto.FLOAT)


def as_integers(m, x):
    return m.op("Cast", x, to=TensorProto.INT64)


@motif
def cut(m, x):
    step = m.pick(1, 1, 1, 2, 3, -1, -2)
    ends = [-LAST, -5, -2, -1, 0, 1, 2, 4, *[LAST] * (step > 0)]
    start, end = (m.pick([m.pick(*ends)], [m.pick(*ends)], None) or m.some_size() for _ in range(2))
    return m.op("Slice", x, start, end, [m.axis(x)], [step])


@motif
def roll(m, x):
    axis, shift = m.axis(x), m.pick([-1], [2], None) or m.some_size()
    return m.op(
        "Concat", m.op("Slice", x, shift, [LAST], [axis]), m.op("Slice", x, [0], shift, [axis]), axis=axis
    )


@motif
def pad(m, x):
    axis, mode = m.axis(x), m.pick("constant", "constant", "edge")
    before = m.pick([0], [2], None) or m.data()
    after = m.op("Sub", m.some_size(), [m.pick(0, 0, 1) * (mode == "constant")])
    m.require(
        lambda shape: 0 not in shape or (mode == "constant" and shape.count(0) == 1 and shape[axis] == 0), x
    )
    return m.op("Pad", x, m.op("Concat", before, after, axis=0), 0.5, [axis], mode=mode)


@motif
def windows(m, x):
    axis, window = m.axis(x), m.pick(2, 3, 4, 7)
    size = m.size(x, axis)
    rest = m.op("Mod", size, [window])
    whole = m.pick(
        lambda: m.op("Add", size, m.op("Mod", m.op("Neg", size), [window])),
        lambda: m.op("Add", size, m.op("Mod", m.op("Sub", [window], rest), [window])),
        lambda: m.op("Add", size, m.op("Where", m.op("Equal", rest, [0]), [0], m.op("Sub", [window], rest))),
        lambda: m.op(
            "Mul", as_integers(m, m.op("Ceil", m.op("Div", as_floats(m, size), float(window)))), [window]
        ),
        lambda: size,
    )()
    padded = m.op("Pad", x, m.op("Concat", [0], m.op("Sub", whole, size), axis=0), "", [axis])
    split = m.op("Concat", m.op("Div", whole, [window]), [window], axis=0)
    parts = m.op("Reshape", padded, m.along(x, axis, split, lambda each: m.size(x, each)), allowzero=1)
    return m.op("Reshape", m.op("Softmax", parts, axis=axis + 1), m.op("Shape", padded), allowzero=1)


@motif
def join(m, x):
    y, axis = m.tensor(), m.axis(x)
    m.require(lambda a, b: len(a) == len(b) and a[:axis] + a[axis + 1 :] == b[:axis] + b[axis + 1 :], x, y)
    return m.op("Concat", x, m.op("Neg", y), axis=axis)


@motif
def combine(m, x):
    return m.op(m.pick("Add", "Mul", "Sub", "Max"), x, m.op("Tanh", m.pick(*m.shapes)))


@motif
def choose(m, x):
    return m.op("Where", m.op("Greater", m.pick(*m.shapes), 0.123), x, m.pick(*m.shapes))


@motif
def reduce(m, x):
    kind, axis = m.pick("Sum", "Max", "Min", "Prod", "Mean", "L2", "LogSumExp"), m.axis(x)
    m.require(lambda shape: kind != "Mean" or shape[axis] > 0, x)
    return m.op("Clip", m.op(f"Reduce{kind}", x, [axis], keepdims=m.pick(0, 1)), -9.0, 9.0)


@motif
def along_a_row(m, x):
    axis = m.axis(x)
    return m.pick(
        lambda: m.op("Softmax", x, axis=axis),
        lambda: m.op("CumSum", x, axis, reverse=m.pick(0, 1)),
        lambda: m.op("Sub", x, m.op("ReduceMax", x, [axis])),
        lambda: m.op("TopK", x, m.op("Min", m.some_size(), m.size(x, axis)), axis=axis, results=2)[0],
    )()


@motif
def transpose(m, x):
    return m.op("Transpose", x, perm=m.random.permutation(m.rank(x)).tolist())


@motif
def product(m, x):
    y = m.pick(x, *m.shapes)
    if min(m.rank(x), m.rank(y)) < 2:
        return None
    order = [*range(m.rank(y) - 2), m.rank(y) - 1, m.rank(y) - 2]
    return m.op("MatMul", x, m.pick(y, m.op("Transpose", y, perm=order)))


def with_channels(m, x, channels):
    """x, with a new last axis."""
    return m.op("Sin", m.op("Mul", m.op("Unsqueeze", m.op("Softsign", x), [-1]), m.normal(channels)))


@motif
def attention(m, x):
    y = m.pick(x, *m.shapes)
    queries, keys = (m.op("Reshape", with_channels(m, one, 16), [-1, 16]) for one in (x, y))
    m.require(lambda a, b: max(np.prod(a), np.prod(b)) < 200, x, y)
    weights = m.op("Softmax", m.op("MatMul", queries, m.op("Transpose", keys)))
    mixed = m.op("MatMul", m.op("MatMul", weights, keys), m.normal(16, 1))
    return m.op("Reshape", mixed, m.op("Shape", x), allowzero=1)


@motif
def convolve(m, x):
    if m.rank(x) not in (2, 3):
        return None
    spatial, window = m.rank(x) - 1, m.pick(1, 2, 3)
    image = m.op("Transpose", with_channels(m, x, 8), perm=[0, spatial + 1, *range(1, spatial + 1)])
    steps = {"strides": [m.pick(1, 2)] * spatial, "pads": [padding := m.number(0, window - 1)] * 2 * spatial}
    kind = m.pick("Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool")
    m.require(lambda shape: min(shape[1:]) >= max(1, window - 2 * padding), x)
    if "Pool" in kind:
        y = m.op(kind, image, kernel_shape=[window] * spatial, **steps)
    else:
        y = m.op(kind, image, m.normal(8, 8, *[window] * spatial) / 4, **steps)
    return m.op("ReduceSum", m.op("Relu", y), [1], keepdims=0)


@motif
def reshape(m, x):
    shape = m.pick(
        lambda: [-1],
        lambda: [0, -1],
        lambda: [-1, m.pick(2, 3)],
        lambda: m.op("Shape", m.pick(*m.shapes)),
        lambda: m.op("Concat", m.some_size(), [-1], axis=0),
        lambda: m.op("Concat", [-1], m.some_size(), m.some_size(), axis=0),
    )()
    m.require(lambda sizes: 0 not in sizes or shape == [-1], x)
    return m.op("Reshape", x, shape)


@motif
def enlarge(m, x):
    return m.op(m.pick("Expand", "Tile"), x, m.along(x, m.axis(x), m.some_size(), lambda _: [1]))


@motif
def make(m, x):
    if m.pick(True, False):
        made = as_floats(
            m,
            m.op(
                "Range",
                m.scalar(m.data()) if m.pick(0, 1) else 0,
                m.scalar(m.some_size()),
                m.pick(1, 1, 2, -1),
            ),
        )
    else:
        made = m.op("Cos", m.op("ConstantOfShape", m.some_size()))
    return m.op("Add", m.pick(x, m.op("Unsqueeze", x, [-1])), made)


@motif
def resize(m, x):
    axis = m.rank(x) - 1
    m.require(lambda shape: 0 not in shape, x)
    scale = m.pick(0.5, 0.7, 1.3, 2.0)
    transform = m.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    rows = m.op("Reshape", x, m.op("Concat", [-1], m.size(x, axis), axis=0))
    size = m.pick(
        m.some_size, lambda: as_integers(m, m.op("Floor", m.op("Mul", as_floats(m, m.size(x, axis)), scale)))
    )()
    operands = m.pick(
        lambda: ("", m.op("Concat", m.size(rows, 0), size, axis=0)),
        lambda: ([1.0, scale + 1],),
        lambda: (m.op("Concat", [1.0], m.op("Add", m.op("Mul", as_floats(m, size), 0.4), 2.0), axis=0),),
    )()
    return m.op("Resize", rows, "", *operands, mode="linear", coordinate_transformation_mode=transform)


@motif
def split(m, x):
    axis = m.axis(x)
    first = m.op("Min", m.some_size(), m.size(x, axis))
    sizes = m.op("Concat", first, m.op("Sub", m.size(x, axis), first), axis=0)
    return m.pick(*m.op("Split", x, sizes, axis=axis, results=2))


@motif
def select(m, x):
    axis = m.axis(x)
    others = [each for each in range(m.rank(x)) if each != axis]
    # The first element of each row, or 0: a sum might round to either side of the threshold.
    heads = m.op("Slice", x, [0] * len(others), [1] * len(others), others) if others else x
    mask = m.op("Greater", m.op("ReduceSum", heads, others, keepdims=0) if others else x, 0.123)
    m.require(lambda shape: 0 not in shape or len(shape) == 1, x)
    if m.pick(True, False):
        return m.op("Compress", x, mask, axis=axis)
    return m.op("Gather", x, m.op("Squeeze", m.op("NonZero", mask), [0]), axis=axis)


@motif
def squeeze(m, x):
    y = m.op("Squeeze", x)
    if m.pick(True, False):
        axis = m.axis(x)
        sides = {
            "then_branch": m.graph([], lambda: [m.op("Squeeze", x, [axis])]),
            "else_branch": m.graph([], lambda: [x]),
        }
        y = m.op("If", m.op("Equal", m.size(x, axis), [1]), **sides)
    return m.op("Reshape", m.pick(lambda: m.op("Tanh", y), lambda: m.op("Mul", y, x))(), [-1])


@motif
def branch(m, x):
    axis = m.axis(x)
    sides = {
        "then_branch": m.graph([], lambda: [m.op("Concat", x, m.op("Neg", x), axis=axis)]),
        "else_branch": m.graph([], lambda: [m.op("Slice", x, m.some_size(), [LAST], [axis])]),
    }
    return m.op("If", m.op("Greater", m.some_size(), [m.number(0, 3)]), **sides)


def repeat(m, types, states, step, results):
    """A loop of a few rounds, by a trip count or by a counter. `step` takes the round and the states."""
    rounds = m.scalar(m.pick(m.some_size, lambda: m.op("Identity", [m.number(1, 3)]))())
    counts = m.pick(True, False)

    def body(number, goes_on, counter, *given):
        counter = m.op("Add", counter, 1)
        return [
            m.op("Less", counter, rounds) if counts else goes_on,
            counter,
            *step(m.op("Unsqueeze", number, [0]), *given),
        ]

    start = (LAST, m.op("Less", 0, rounds)) if counts else (rounds, True)
    return m.op(
        "Loop", *start, 0, *states, body=m.graph([INTEGER, FLAG, INTEGER, *types], body), results=1 + results
    )[1:]


@motif
def growing_state(m, x):
    axis, kind = m.axis(x), m.number(0, 3)

    def step(number, state):
        part = m.op(
            "Slice", m.op("Sin", state) if kind == 0 else x, [0], number if kind == 1 else [1], [axis]
        )
        return [
            m.op("Slice", state, [1], [LAST], [axis]) if kind == 2 else m.op("Concat", state, part, axis=axis)
        ]

    return repeat(m, [FLOATS], [x], step, 1)[0]


@motif
def collect(m, x):
    axis, is_uneven = m.axis(x), m.pick(True, False)

    def step(number, state, items):
        item = m.op("Slice", state, number, [LAST], [axis]) if is_uneven else state
        return [m.op("Cos", state), m.op("SequenceInsert", items, item)]

    _, items = repeat(
        m, [FLOATS, helper.make_sequence_type_proto(FLOATS)], [x, m.op("SequenceConstruct", x)], step, 2
    )
    if m.pick(True, False, False):
        return m.op("SequenceAt", items, m.pick(-1, 0, None) or m.scalar(m.data()))
    return m.op("ConcatFromSequence", items, axis=axis, new_axis=0 if is_uneven else m.pick(0, 1))


@motif
def scan(m, x):
    last, stack = repeat(m, [FLOATS], [x], lambda _, state: [m.op("Cos", state), m.op("Mul", state, x)], 2)
    # With no round, onnxruntime has only a guess at the stack's shape.
    return m.op("Add", m.op("ReduceSum", m.op("Reshape", stack, [-1]), keepdims=0), last)


@motif
def unbind(m, x):
    axis = m.axis(x)
    m.require(lambda shape: 0 not in shape, x)
    parts = m.op("SplitToSequence", x, *m.pick((), (2,)), axis=axis)
    if m.pick(True, False):
        return m.op("SequenceAt", parts, m.pick(-1, None) or m.scalar(m.data()))
    return m.op("ConcatFromSequence", m.op("SequenceInsert", parts, m.op("Neg", x)), axis=axis)
