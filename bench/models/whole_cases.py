"""The whole models by name, with their ranges and inputs. Needs no PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bench.models.cases import EXPORTERS, Array

Sizes = dict[str, int]
LIGHT = [
    *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"),
    *("shufflenet", "squeezenet", "vgg19", "zfnet512"),
]
REPOSITORIES = {"detr": "facebook/detr-resnet-50", "whisper": "openai/whisper-tiny"}


def signal(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Noise at several scales along the last two axes. White noise alone pools to the same features."""
    total = np.zeros(shape)
    *outer, height, width = shape
    for block in (1, 4, 16, 64, 4096):
        noise = random.standard_normal((*outer, -(-height // block), -(-width // block)))
        noise *= random.uniform(0.1, 0.8, (*outer, 1, 1))
        total += noise[..., np.arange(height)[:, None] // block, np.arange(width) // block]
    return total.astype(np.float32)


def _tokens(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return random.integers(1000, 30000, shape)


def _padding_mask(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    batch, length = shape
    return (np.arange(length) <= random.integers(length // 4, length, (batch, 1))).astype(np.int64)


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...]
    draw: Callable[[np.random.Generator, tuple[int, ...]], Array] = signal


@dataclass(frozen=True)
class WholeModel:
    inputs: dict[str, Input]
    outputs: list[str] = field(default_factory=list)  # names for the exporter
    ranges: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    checked: list[tuple[int, ...]] = field(default_factory=list)  # besides OPT; in the order of `ranges`
    exporters: list[str] = field(default_factory=lambda: EXPORTERS)
    # Outputs that a rounding error can reorder, so that only FP32 engines are held to them.
    ranked: list[str] = field(default_factory=list)

    @property
    def opt(self) -> Sizes:
        return {name: opt for name, (_, opt, _) in self.ranges.items()}

    def all_sizes(self) -> list[Sizes]:
        return [self.opt, *(dict(zip(self.ranges, sizes, strict=True)) for sizes in self.checked)]

    def draw(self, sizes: Sizes, seed: int = 0) -> dict[str, Array]:
        random = np.random.default_rng(seed)
        return {
            name: entry.draw(random, tuple(sizes[s] if isinstance(s, str) else s for s in entry.shape))
            for name, entry in self.inputs.items()
        }

    def range_flags(self) -> list[str]:
        return [f"--dim={name}={':'.join(map(str, sizes))}" for name, sizes in self.ranges.items()]


def _text_model(output: str, batch: tuple[int, int, int]) -> WholeModel:
    shape = ("batch", "length")
    return WholeModel(
        {"input_ids": Input(shape, _tokens), "attention_mask": Input(shape, _padding_mask)},
        [output],
        {"batch": batch, "length": (1, 128, 512)},
        [(1, 1), (3, 37), (1, 512), (batch[2], 5)],
    )


def _image(*shape: int | str) -> dict[str, Input]:
    return {"image": Input(shape)}


def _classifier() -> WholeModel:
    ranges = {"batch": (1, 8, 32), "height": (64, 224, 640), "width": (64, 224, 640)}
    return WholeModel(_image("batch", 3, "height", "width"), ["logits"], ranges, [(1, 67, 301), (32, 64, 64)])


# Further architectures, at fixed shapes, in which to look for slow paths.
SURVEY = {
    **dict.fromkeys(
        ["convnext", "swin", "efficientnet", "densenet", "resnext", "shufflenet"], _image(8, 3, 224, 224)
    ),
    "deeplab": _image(1, 3, 513, 513),
    "video": _image(1, 3, 16, 112, 112),
    "segformer": _image(1, 3, 512, 512),
    "wav2vec2": {"samples": Input((2, 80000))},
    "t5": {"input_ids": Input((8, 256), _tokens)},
    "llama": {"input_ids": Input((1, 2048), _tokens), "attention_mask": Input((1, 2048), _padding_mask)},
    "decoder": _image(1, 4, 64, 64),
    "stylizer": _image(1, 3, 512, 512),
}

MODELS = {
    "gpt2": _text_model("logits", (1, 4, 8)),
    "bert": _text_model("last_hidden_state", (1, 8, 32)),
    "unet": WholeModel(
        _image(1, 3, "height", "width"),
        ["mask"],
        {"height": (32, 256, 512), "width": (32, 256, 512)},
        [(32, 32), (48, 512), (272, 80)],
    ),
    "unet_padded": WholeModel(
        _image(1, 3, "height", "width"),
        ["mask"],
        {"height": (33, 256, 512), "width": (33, 256, 512)},
        [(33, 33), (47, 512), (270, 81)],
    ),
    "yolo": WholeModel(
        _image(1, 3, 320, 320),
        ["boxes", "scores", "detections", "labels"],
        ranked=["detections", "labels"],
    ),
    "detr": WholeModel(
        _image(1, 3, "height", "width"),
        ["logits", "boxes"],
        {"height": (128, 480, 800), "width": (128, 640, 800)},
        [(128, 128), (301, 217)],
    ),
    "whisper": WholeModel(
        {"features": Input(("batch", 80, 3000))}, ["last_hidden_state"], {"batch": (1, 2, 8)}, [(1,)]
    ),
    "deformable_detr": WholeModel(_image(1, 3, 384, 512), ["logits", "boxes"]),
    "lstm": WholeModel(
        {"sequence": Input(("batch", "length", 128))},
        ["output", "hidden", "cell"],
        {"batch": (1, 8, 32), "length": (1, 50, 200)},
        [(1, 1), (3, 200), (32, 7)],
        exporters=["legacy"],  # the other fixes the length
    ),
    "resnet50": _classifier(),
    "mobilenetv2": _classifier(),
    **{f"light_{name}": WholeModel(_image(1, 3, 224, 224), exporters=["onnx"]) for name in LIGHT},
    **{name: WholeModel(inputs, ["output"]) for name, inputs in SURVEY.items()},
}

# Where `bench.broad_speed` times them.
SPEED_SIZES: dict[str, Sizes] = {
    "gpt2": {"batch": 1, "length": 512},
    "unet": {"height": 256, "width": 256},
    "yolo": {},
    "deformable_detr": {},
    "whisper": {"batch": 1},
    **{name: {} for name in SURVEY},
}
