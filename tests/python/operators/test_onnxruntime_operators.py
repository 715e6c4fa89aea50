"""What onnxruntime's optimiser and its decoder builder write, beside onnxruntime itself."""

import itertools

import numpy as np
import pytest

from harness import tare
from operator_model import Model, refusal


def ints(*values):
    return np.array(values, np.int32)


def test_gelus(target):
    m = Model(domain="com.microsoft")
    x = m.input(3 * m.normal(2, 3, 8))
    m.add("Gelu", x)
    m.add("BiasGelu", x, m.normal(8))
    m.add("FastGelu", x)
    m.add("FastGelu", x, m.normal(8))
    m.add("QuickGelu", x)
    m.add("QuickGelu", x, alpha=1.0)
    m.check(target)


def test_norms(target):
    m = Model(domain="com.microsoft")
    x, skip = m.input(m.normal(2, 3, 8) + 1), m.input(m.normal(2, 3, 8))
    m.add("SimplifiedLayerNormalization", x, m.normal(8), epsilon=0.1, domain="")
    m.add("SkipLayerNormalization", x, skip, m.normal(8))
    m.add("SkipLayerNormalization", x, m.normal(3, 8), m.normal(8), m.normal(8), m.normal(8), epsilon=0.1)
    m.add("SkipSimplifiedLayerNormalization", x, skip, m.normal(8), m.normal(8), epsilon=0.1, results=4)
    m.nodes[-1].output[1:3] = ["", ""]
    del m.outputs[-3:-1]
    m.check(target)


def test_embedding_norm(target):
    m = Model(domain="com.microsoft")
    ids, segments, mask = ints([4, 0, 9], [1, 1, 7]), ints([0, 0, 1], [0, 1, 1]), ints([1, 1, 0], [1, 1, 1])
    words, places, norm = m.normal(10, 8), m.normal(5, 8), (m.normal(8), m.normal(8))
    ids, segments, mask = map(m.input, (ids, segments, mask))
    m.add("EmbedLayerNormalization", ids, segments, words, places, m.normal(2, 8), *norm, mask, results=3)
    positions = m.input(ints([4, 2, 0], [1, 3, 3]))
    m.add("EmbedLayerNormalization", ids, "", words, places, "", *norm, "", positions, results=2)
    m.check(target)


def test_fused_products(target):
    m = Model(domain="com.microsoft")
    a, b = m.input(m.normal(3, 3, 3, 3)), m.input(m.normal(3, 3, 3, 3))
    for flags in itertools.product([0, 1], repeat=4):
        names = "transA", "transB", "transBatchA", "transBatchB"
        m.add("FusedMatMul", a, b, alpha=0.3, **dict(zip(names, flags, strict=True)))
    m.check(target)


MASKS = {
    "none": None,
    "ends": ints(5, 2),
    "ends and starts": ints(5, 4, 1, 0),
    "keys": ints([1, 0, 1, 1, 1], [1, 1, 1, 0, 0]),
    "pairs": np.triu(np.ones((2, 5, 5), np.int32), -1),
}


@pytest.mark.parametrize("kind", MASKS)
def test_attention_with_each_mask(target, kind):
    m = Model(domain="com.microsoft")
    mask = "" if MASKS[kind] is None else m.input(MASKS[kind])
    x = m.input(m.normal(2, 5, 12))
    m.add("Attention", x, m.normal(12, 48) / 3, m.normal(48), mask, num_heads=2)
    bias, widths = m.input(m.normal(2, 2, 5, 5)), [16, 16, 8]
    how = {"num_heads": 2, "qkv_hidden_sizes": widths, "scale": 0.2}
    m.add("Attention", x, m.normal(12, 40) / 3, m.normal(40), mask, "", bias, **how)
    m.check(target)


@pytest.mark.parametrize("tokens", [1, 3])
def test_causal_attention_with_a_past(target, tokens):
    m = Model(domain="com.microsoft")
    x, past = m.input(m.normal(2, tokens, 16)), m.input(m.normal(2, 2, 2, 4, 8))
    m.add(
        "Attention", x, m.normal(16, 48) / 4, m.normal(48), "", past, num_heads=2, unidirectional=1, results=2
    )
    q, k, v = (m.input(m.normal(2, tokens, 16)) for _ in range(3))
    pasts = [m.input(m.normal(2, 2, 4, 8)) for _ in range(2)]
    m.add("MultiHeadAttention", q, k, v, "", "", "", *pasts, num_heads=2, unidirectional=1, results=3)
    m.check(target)


def test_multi_head_attention(target):
    m = Model(domain="com.microsoft")
    q, k, v = m.input(m.normal(2, 3, 16)), m.input(m.normal(2, 5, 16)), m.input(m.normal(2, 5, 8))
    m.add("MultiHeadAttention", q, k, v, num_heads=2)
    m.add("MultiHeadAttention", q, k, v, m.normal(40), m.input(MASKS["keys"]), num_heads=2, scale=0.1)
    m.add("MultiHeadAttention", q, k, v, "", m.input(MASKS["ends"]), m.normal(1, 2, 3, 5), num_heads=2)
    m.add("MultiHeadAttention", q, m.normal(2, 2, 5, 8), m.normal(2, 2, 5, 8), m.normal(48), num_heads=2)
    m.check(target)


def rotations(m, depth):
    angles = m.normal(16, depth // 2)
    return np.cos(angles), np.sin(angles)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(target, interleaved):
    m = Model(domain="com.microsoft")
    x, positions = m.input(m.normal(2, 3, 32)), m.input(np.array([[3, 9, 1], [0, 15, 2]]))
    m.add("RotaryEmbedding", x, positions, *rotations(m, 16), interleaved=interleaved)
    m.add("RotaryEmbedding", x, m.input(np.array([5])), *rotations(m, 16), interleaved=interleaved)
    m.add("RotaryEmbedding", m.normal(2, 2, 3, 16), positions, *rotations(m, 16), interleaved=interleaved)
    part = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved}
    m.add("RotaryEmbedding", x, positions, *rotations(m, 8), **part)
    m.check(target)


def group_query_attention(lengths, tokens, held, total=None, is_packed=False, **how):
    m, batch = Model(domain="com.microsoft"), len(lengths)
    widths = [128, 0, 0] if is_packed else [64, 32, 32]
    operands = [m.input(m.normal(batch, tokens, width)) if width else "" for width in widths]
    operands += [m.input(m.normal(batch, 2, held, 16)) if held else "" for _ in range(2)]
    operands += [m.input(ints(*lengths) - 1), m.input(np.array(total or held + tokens, np.int32))]
    operands += rotations(m, 16) if how.get("do_rotary") else []
    m.add("GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, results=3, **how)
    return m


@pytest.mark.parametrize(
    "how",
    [
        {"lengths": [5, 5], "tokens": 5, "held": 0},
        {"lengths": [5, 5], "tokens": 5, "held": 0, "local_window_size": 2, "softcap": 1.5, "scale": 0.4},
        {"lengths": [7, 4], "tokens": 1, "held": 6, "do_rotary": 1},
        {"lengths": [9], "tokens": 3, "held": 6, "do_rotary": 1, "rotary_interleaved": 1, "is_packed": True},
    ],
)
def test_group_query_attention(target, how):
    group_query_attention(**how).check(target)


def test_a_length_beyond_the_cache_fails_the_run(tmp_path):
    m = group_query_attention(lengths=[8], tokens=1, held=6)
    (tmp_path / "model.onnx").write_bytes(m.proto().SerializeToString())
    for name, array in m.inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    inputs = [f"--input={name}={tmp_path}/{name}.npy" for name in m.inputs]
    assert "seqlens_k" in tare("run", tmp_path / "model.onnx", "--target=cpu", *inputs, status=1).stderr


def test_what_is_not_lowered_is_refused_by_name(tmp_path):
    assert "smooth_softmax" in refusal(group_query_attention([5], 5, 0, smooth_softmax=1), tmp_path)


def test_a_cache_that_is_empty_in_one_run_is_not_read(target):
    m = Model(domain="com.microsoft")
    rows = [m.input(m.normal(1, 2, 64)) for _ in range(3)]
    cache = [m.input(m.normal(1, 2, 0, 32), [1, 2, "past", 32]) for _ in range(2)]
    lengths = [m.input(ints(1)), m.input(np.array(2, np.int32))]
    m.add("GroupQueryAttention", *rows, *cache, *lengths, num_heads=2, kv_num_heads=2, results=3)
    target.check_runs(m.proto(), [m.inputs], "--dim=past=0:3:30")
