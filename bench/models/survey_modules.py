"""The modules of `whole_cases.SURVEY`. Each stresses something that the benchmark models do not have."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


class FirstField(nn.Module):
    """Of a model that returns a dictionary."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        first: Tensor = next(iter(self.model(*inputs).values()))
        return first


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        branch: Tensor = self.branch(x)
        return x + branch


def _decoder() -> nn.Module:
    """As a diffusion model's: a GroupNorm before each convolution."""

    def normed(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]

    layers: list[nn.Module] = [nn.Conv2d(4, 512, 3, padding=1)]
    for width in (512, 256, 128):
        layers += [Residual(*normed(width, width), *normed(width, width)) for _ in range(2)]
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width // 2, 3, padding=1)] * (width > 128)
    return nn.Sequential(*layers, *normed(128, 3))


def _stylizer() -> nn.Module:
    """As an image-to-image network: mirrored borders, InstanceNorm, and two ways to enlarge."""

    def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return [layer, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    return nn.Sequential(
        *(conv(3, 32, 9) + conv(32, 64, stride=2) + conv(64, 128, stride=2)),
        *(Residual(*conv(128, 128), *conv(128, 128)[:2]) for _ in range(5)),
        *(nn.ConvTranspose2d(128, 64, 3, 2, 1, output_padding=1), nn.ReLU()),
        *(*conv(64, 128), nn.PixelShuffle(2), conv(32, 3, 9)[0]),
    )


def _from_timm(name: str) -> nn.Module:
    import timm

    module: nn.Module = timm.create_model(name)
    return module


def _from_torchvision(name: str, **options: object) -> nn.Module:
    import torchvision

    module: nn.Module = torchvision.models.get_model(name, **options)
    return module


def _from_transformers(name: str, **options: object) -> nn.Module:
    import transformers

    kind: Any = getattr(transformers, name)
    return FirstField(kind(kind.config_class(**options)))


MODULES: dict[str, Callable[[], nn.Module]] = {
    "convnext": lambda: _from_timm("convnext_tiny"),
    "swin": lambda: _from_timm("swin_tiny_patch4_window7_224"),
    "efficientnet": lambda: _from_timm("efficientnet_b0"),
    "densenet": lambda: _from_torchvision("densenet121"),
    "resnext": lambda: _from_torchvision("resnext50_32x4d"),
    "shufflenet": lambda: _from_torchvision("shufflenet_v2_x1_0"),
    "deeplab": lambda: FirstField(_from_torchvision("deeplabv3_resnet50", weights_backbone=None)),
    "video": lambda: _from_torchvision("r2plus1d_18"),
    "segformer": lambda: _from_transformers("SegformerForSemanticSegmentation", num_labels=19),
    "wav2vec2": lambda: _from_transformers("Wav2Vec2Model", num_hidden_layers=6),
    "t5": lambda: _from_transformers("T5EncoderModel"),
    "llama": lambda: _from_transformers(
        "LlamaModel",
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        use_cache=False,
    ),
    "decoder": _decoder,
    "stylizer": _stylizer,
}
