"""Exports a decoder's step, with its cache as inputs and outputs, under the names that optimum gives them."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, DynamicCache, LlamaConfig, LlamaForCausalLM

from bench.models.cases import EXPORTERS
from bench.models.decoder_cases import KEYS, SHAPES


def seeded(name: str) -> Any:
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(**SHAPES[name], tie_word_embeddings=True)).eval()


class Step(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        cache: Any = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def input_names(layers: int) -> list[str]:
    parts = (f"past_key_values.{layer}.{part}" for layer in range(layers) for part in ("key", "value"))
    return ["input_ids", "attention_mask", *parts]


def cache_of(model: Any, batch: int, length: int) -> list[Tensor]:
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    return [
        torch.randn(batch, heads, length, depth).to(model.dtype) for _ in range(2 * config.num_hidden_layers)
    ]


def save_sample(model: Any, folder: Path) -> None:
    """Leaves the model in FP32."""
    token, mask, past = (
        torch.tensor([[7]]),
        torch.ones(1, KEYS + 1, dtype=torch.int64),
        cache_of(model, 1, KEYS),
    )
    arrays: dict[str, Any] = dict(zip(input_names(len(past) // 2), (token, mask, *past), strict=True))
    np.savez(folder / "inputs.npz", **arrays)
    with torch.no_grad():
        np.save(folder / "logits.npy", Step(model.float())(token, mask, [part.float() for part in past])[0])


def export(model: Any, path: Path, exporter: str) -> None:
    # The exporters would take sizes of 0 and 1 for fixed.
    past = cache_of(model, 2, 5)
    inputs = (torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), past)
    names = input_names(len(past) // 2)
    axes = [{0: "batch", 1: "tokens"}, {0: "batch", 1: "total"}, *({0: "batch", 2: "past"} for _ in past)]
    open_axes: dict[str, Any] = {"dynamic_axes": dict(zip(names, axes, strict=True)), "opset_version": 17}
    if exporter == "dynamo":
        open_axes = {"dynamic_shapes": (*axes[:2], axes[2:])}
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        Step(model).eval().requires_grad_(False),
        inputs,
        str(path),
        input_names=names,
        output_names=["logits", *(name.replace("past_key_values", "present") for name in names[2:])],
        dynamo=exporter == "dynamo",
        **open_axes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"one of {', '.join(SHAPES)}, with seeded weights, or a pretrained one")
    parser.add_argument("output", type=Path)
    parser.add_argument("--exporter", choices=EXPORTERS, default="legacy")
    parser.add_argument("--half", action="store_true")
    parser.add_argument("--sample", action="store_true", help="also save inputs and their logits beside it")
    args = parser.parse_args()
    model = seeded(args.model) if args.model in SHAPES else AutoModelForCausalLM.from_pretrained(args.model)
    export(model.half() if args.half else model.float(), args.output, args.exporter)
    if args.sample:
        save_sample(model, args.output.parent)


if __name__ == "__main__":
    main()
