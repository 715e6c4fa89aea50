"""PyTorch's side of bench.decoder_speed: one token, with a static cache that is just large enough.

It compiles, prints a line and then leaves the GPU alone. Given a line, it times the step and prints JSON.
"""

import argparse
import json
import os
import sys
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor
from torch.nn import functional
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from bench.models import decoders
from bench.peers.torch_peer import Contender, median_ms


def step(model: Any, token: Tensor, position: Tensor, mask: Tensor, cache: list[Tensor]) -> Tensor:
    x = model.model.embed_tokens(token)
    cos, sin = model.model.rotary_emb(x, position[None])
    for layer, keys, values in zip(model.model.layers, cache[::2], cache[1::2], strict=True):
        attention, rows = layer.self_attn, layer.input_layernorm(x)
        q, k, v = (
            project(rows).view(1, 1, -1, attention.head_dim).transpose(1, 2)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        q, k = apply_rotary_pos_emb(q, k, cos, sin)
        keys.index_copy_(2, position, k)
        values.index_copy_(2, position, v)
        y = functional.scaled_dot_product_attention(q, keys, values, mask, enable_gqa=True)
        x = x + attention.o_proj(y.transpose(1, 2).reshape(1, 1, -1))
        x = x + layer.mlp(layer.post_attention_layernorm(x))
    logits: Tensor = model.lm_head(model.model.norm(x))
    return logits


def bandwidth() -> float:
    """Of a large copy, in bytes read and written each second."""
    source = torch.randn(1 << 29, device="cuda")
    target = torch.empty_like(source)
    return 2 * int(source.nbytes) / median_ms(lambda: target.copy_(source), 20) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--keys", type=int, required=True)
    parser.add_argument("--runs", type=int, required=True)
    args = parser.parse_args()
    replies = os.fdopen(os.dup(1), "w")  # libraries print too
    os.dup2(2, 1)

    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model = decoders.seeded(args.model).to("cuda", torch.float16)
    config, room = model.config, -(-(args.keys + 1) // 16) * 16
    shape = (1, config.num_key_value_heads, room, config.head_dim)
    cache = [torch.randn(shape, device="cuda").half() for _ in range(2 * config.num_hidden_layers)]
    position = torch.tensor([args.keys], device="cuda")
    mask = (torch.arange(room, device="cuda") <= position).view(1, 1, 1, room)
    inputs = (torch.ones(1, 1, dtype=torch.int64, device="cuda"), position, mask, cache)
    compiled_step = torch.compile(lambda *given: step(model, *given))
    eager, compiled = Contender(lambda: step(model, *inputs)), Contender(lambda: compiled_step(*inputs))
    print("ready", file=replies, flush=True)

    if sys.stdin.readline():
        times = {
            "eager_ms": median_ms(eager.run, args.runs),
            "compiled_ms": median_ms(compiled.run, args.runs),
        }
        print(json.dumps(times | {"bandwidth": bandwidth()}), file=replies, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
