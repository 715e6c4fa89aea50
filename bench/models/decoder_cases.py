"""The shapes of the decoders that are timed. Needs no PyTorch."""

from typing import Any

KEYS = 2048  # in the cache


def _llama(layers: int, width: int, inner: int, heads: int, key_heads: int, words: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "vocab_size": words,
        "max_position_embeddings": 8192,
    }


SHAPES = {
    "smollm2_135m": _llama(30, 576, 1536, 9, 3, 49152),
    "llama_1b": _llama(16, 2048, 8192, 32, 8, 128256),
}
