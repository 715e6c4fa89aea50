"""The whole models as PyTorch modules."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.models import speed_modules, survey_modules
from bench.models.cases import Array
from bench.models.vision_modules import UNet, Yolo
from bench.models.whole_cases import MODELS

# Attention must not be flat, and a detector's queries must not drown what they read from the image.
STRONG_LAYERS = ("q_proj", "k_proj", "c_attn", "offsets", "encoder_attn", "bbox")


class Picked(nn.Module):
    """Gives some fields of a `transformers` model's output."""

    def __init__(self, model: nn.Module, *fields: str) -> None:
        super().__init__()
        self.model, self.fields = model, fields

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        output = self.model(x)
        return tuple(output[name] for name in self.fields)


class Gpt2(nn.Module):
    def __init__(self) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        self.model = GPT2LMHeadModel(GPT2Config())

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits
        return logits


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output, (hidden, cell) = self.lstm(sequence)
        return output, hidden, cell


def _from_transformers(name: str, weights: Path | None) -> nn.Module:
    import transformers

    library: Any = transformers
    if name == "whisper":
        tiny = library.WhisperConfig(decoder_layers=1)  # the defaults are whisper-tiny's
        whole = library.WhisperModel.from_pretrained(weights) if weights else library.WhisperModel(tiny)
        return Picked(whole.encoder, "last_hidden_state")
    kind = library.DetrForObjectDetection if name == "detr" else library.DeformableDetrForObjectDetection
    model = kind.from_pretrained(weights) if weights else kind(kind.config_class(num_labels=91))
    return Picked(model, "logits", "pred_boxes")


def _draw_weights(module: nn.Module) -> None:
    """As for the benchmark models, the defaults would hide a kernel that ignores a bias or a scale."""
    for name, parameter in module.named_parameters():
        layer = module.get_submodule(name.rpartition(".")[0])
        is_weight = name.rpartition(".")[2].startswith("weight")
        if ("Norm" in type(layer).__name__ and is_weight) or name.endswith(("gamma", "original0")):
            parameter.uniform_(0.8, 1.2)
        elif isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            parameter.normal_(0.5, 0.2)  # off centre, so that rectifiers amplify rounding errors less
        elif isinstance(layer, nn.Embedding):
            parameter.normal_(0.0, 1.0 if "query" in name else 0.05)
        elif is_weight:
            # GPT-2 stores its matrices transposed.
            inputs = len(parameter) if type(layer).__name__ == "Conv1D" else parameter[0].numel()
            gain = 1.4 if any(part in name for part in STRONG_LAYERS) else 0.6
            parameter.normal_(0.0, gain * inputs**-0.5)
        else:
            parameter.normal_(0.0, 0.03)


def _calibrate(module: nn.Module, inputs: Iterable[Array]) -> None:
    """Sets each batch norm's statistics, frozen or not, to those of what it is first given."""

    def adopt(norm: nn.Module, given: tuple[Tensor]) -> None:
        if given[0].numel() == given[0].shape[1]:
            return  # one pooled image has no variance
        variance, mean = torch.var_mean(given[0], (0, *range(2, given[0].dim())))
        norm.get_buffer("running_var").copy_(variance + variance.mean())
        norm.get_buffer("running_mean").copy_(mean / 2)

    norms = {
        place: layer
        for place, layer in module.named_modules()
        if getattr(layer, "running_var", None) is not None
    }
    for place, norm in norms.items():
        if place.endswith("bn3"):
            norm.state_dict()["weight"].mul_(0.25)  # as training damps ResNet's branches
    hooks = [norm.register_forward_pre_hook(adopt) for norm in norms.values()]
    if hooks:
        module(*map(torch.from_numpy, inputs))
    for hook in hooks:
        hook.remove()


def seed(module: nn.Module, inputs: Iterable[Array]) -> None:
    """Draws its weights, and fits its batch norms to these inputs."""
    torch.manual_seed(0)
    _draw_weights(module)
    _calibrate(module, inputs)


def create(name: str, weights: Path | None) -> nn.Module:
    """In evaluation mode. Without `weights`, a folder from the hub, it has seeded ones."""
    if name in ("bert", "resnet50", "mobilenetv2"):
        return speed_modules.create(name)
    own: dict[str, Callable[[], nn.Module]] = {
        "gpt2": Gpt2,
        "lstm": Lstm,
        "unet": lambda: UNet(pads=False),
        "unet_padded": lambda: UNet(pads=True),
        "yolo": Yolo,
        **survey_modules.MODULES,
    }
    module = (own[name]() if name in own else _from_transformers(name, weights)).eval().requires_grad_(False)
    if weights is None:
        seed(module, MODELS[name].draw(MODELS[name].opt, seed=2).values())
    return module
