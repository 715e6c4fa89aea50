"""The benchmark models by name, and their inputs. Needs no PyTorch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SEEDED = ["resnet50", "mobilenetv2", "vit", "bert"]
PRETRAINED = ["resnet18", "minilm"]
BERT_LARGE = "bert_large"
INCEPTION = "inception"
MAGIKA = "magika"  # the model in the package of that name
MATMUL = "matmul"  # a square matrix of weights; the batch is the rows
MATMUL_SIZE = 4096
OPEN_BATCH = 0  # as the batch of an export
EXPORTERS = ["dynamo", "legacy"]
TOLERANCE = {"fp32": 1e-4, "tf32": 2e-3, "fp16": 1e-2}
# Roundings that differ by one step spread through a network, so two right runs differ by as much as either is
# from FP32. Each is therefore compared with FP32.
ERROR_MARGIN = 1.5
TOKENS = 128
VOCABULARY = 30522


@dataclass(frozen=True)
class Case:
    model: str
    batch: int

    def __str__(self) -> str:
        return f"{self.model}-b{self.batch}"

    @property
    def is_text(self) -> bool:
        return self.model in ("bert", BERT_LARGE, "minilm")

    @property
    def output(self) -> str:
        if self.model == MAGIKA:
            return "target_label"
        return "last_hidden_state" if self.is_text else "logits"

    def inputs(self, dtype: str = "fp32", seed: int = 0) -> dict[str, Array]:
        random = np.random.default_rng(seed)
        floats = np.float16 if dtype == "fp16" else np.float32
        if self.model == MATMUL:
            return {"rows": random.standard_normal((self.batch, MATMUL_SIZE)).astype(floats)}
        if self.model == MAGIKA:
            return {"bytes": random.integers(0, 128, (self.batch, 2048), np.int32)}
        if not self.is_text:
            side = 299 if self.model == INCEPTION else 224
            return {"image": _images(random, self.batch, side).astype(floats)}
        lengths = random.integers(TOKENS // 4, TOKENS * 7 // 8, (self.batch, 1))
        mask = (np.arange(TOKENS) < lengths).astype(np.int64)
        inputs = {"input_ids": random.integers(1000, VOCABULARY, mask.shape) * mask, "attention_mask": mask}
        if self.model == "minilm":
            inputs["token_type_ids"] = np.zeros_like(mask)
        return inputs


def _images(random: np.random.Generator, batch: int, side: int) -> Array:
    """Noise at several scales. White noise alone looks the same to every pooled feature."""
    images = np.zeros((batch, 3, side, side))
    for block in (1, 4, 16, 56, side):
        blocks = math.ceil(side / block)
        noise = random.standard_normal((batch, 3, blocks, blocks)) * random.uniform(
            0.1, 0.8, (batch, 3, 1, 1)
        )
        images += noise.repeat(block, 2).repeat(block, 3)[..., :side, :side]
    return images


def relative_error(actual: Array, expected: Array) -> float:
    """Relative L2 error; infinite if the shapes differ or a value is not finite."""
    if actual.shape != expected.shape or not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        return float("inf")
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))
