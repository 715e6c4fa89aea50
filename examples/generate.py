"""Generates text with a decoder whose cache stays in its context.

    python generate.py model.onnx tokenizer.json "The capital of France is"

The model's cache has the usual names: past_key_values.* in, and present.* out.
This program needs `pip install tokenizers`.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

import tare

ROOM = 2048  # tokens, with the prompt


def build(model: Path, half: bool) -> tare.BuiltEngine:
    """One profile takes the prompt, and the other a token at a time."""
    inputs = onnx.load(model, load_external_data=False).graph.input

    def profile(tokens: tuple[int, int, int], past: tuple[int, int, int]) -> tare.Profile:
        total = [before + new for before, new in zip(past, tokens, strict=True)]
        shapes: dict[str, list[tuple[int, ...]]] = {}
        for value in inputs:
            sizes = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            if value.name.startswith("past_key_values."):
                shapes[value.name] = [(1, sizes[1], length, sizes[3]) for length in past]
            else:
                shapes[value.name] = [
                    (1, length) for length in (total if value.name == "attention_mask" else tokens)
                ]
        return tare.Profile(shapes=shapes)

    return tare.build(
        model,
        precision="fp16" if half else "fp32",
        states={"past_key_values.*": "present.*"},
        profiles=[profile((1, 64, 256), (0, 0, 0)), profile((1, 1, 1), (1, ROOM // 2, ROOM - 1))],
    )


def greedy_tokens(engine: tare.Engine, prompt: list[int]) -> Iterator[int]:
    names = [tensor.name for tensor in engine.info.inputs]
    with engine.create_context() as context:
        tokens, past = prompt, 0
        while past + len(tokens) <= ROOM:
            total = past + len(tokens)
            inputs = {
                "input_ids": np.array([tokens]),
                "attention_mask": np.ones((1, total), np.int64),
                "position_ids": np.arange(past, total)[None],
            }
            logits = context.run({name: inputs[name] for name in names})["logits"]
            tokens, past = [int(logits[0, -1].argmax())], total
            yield tokens[0]


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer")
    parser.add_argument("prompt", help="of at most 256 tokens")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate")
    parser.add_argument("--half", action="store_true", help="store weights and cache as FP16")
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(args.tokenizer)
    prompt = tokenizer.encode(args.prompt).ids
    with tare.load(build(args.model, args.half)) as engine:
        print(tokenizer.decode(prompt + list(islice(greedy_tokens(engine, prompt), args.tokens))))


if __name__ == "__main__":
    main()
