"""Exports one of the models of zoo_cases.py, with seeded weights.

Beside it go an input, and PyTorch's outputs for that in FP32 and under autocast.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.models import layer_modules, whole_modules
from bench.models.cases import EXPORTERS, Array
from bench.models.whole_cases import signal
from bench.models.zoo_cases import ZOO, Architecture


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        y = self.model(x) if x.is_floating_point() else self.model(x, attention_mask=(x > 0).long())
        return next(iter(y.values())) if isinstance(y, Mapping) else y


def _model(case: Architecture) -> Any:
    if case.library == "own":
        return layer_modules.MODULES[case.name](**case.settings)
    if case.library == "timm":
        import timm

        return timm.create_model(case.name)
    if case.library == "torchvision":
        import torchvision

        return torchvision.models.get_model(case.name, **case.settings)
    import transformers

    kind = getattr(transformers, case.name)
    return kind(kind.config_class(**case.settings))


def draw(name: str, seed: int = 1) -> Array:
    random, case = np.random.default_rng(seed), ZOO[name]
    return random.integers(5, 8000, case.shape) if case.is_text else signal(random, case.shape)


def create(name: str) -> nn.Module:
    torch.manual_seed(0)
    module = FirstOutput(_model(ZOO[name])).eval().requires_grad_(False)
    if ZOO[name].library in ("timm", "torchvision"):
        whole_modules.seed(module, [draw(name, seed=2)])  # some start with a head of zeros
    return module


def export(name: str, output: Path, exporter: str, is_half: bool) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"  # tracing in FP16 is slow on a CPU
    torch.backends.cudnn.allow_tf32 = False
    module, x = create(name).to(device), torch.from_numpy(draw(name)).to(device)
    narrow = x.half() if x.is_floating_point() else x
    if is_half:  # the answer is then that of the rounded weights, buffers and input
        module, x = module.half().float(), narrow.to(x.dtype)
    expected = module(x).cpu()
    # How far rounding alone takes this model, whose seeded weights may amplify it.
    with torch.autocast(device, torch.float16, enabled=device == "cuda"):
        rounded = module(x).float().cpu()
    if is_half:
        module, x = module.half().train().eval(), narrow  # a change of mode drops cached tables
    np.save(output.with_suffix(".npy"), x.cpu())
    np.savez(output.with_suffix(".npz"), expected=expected, rounded=rounded)
    version: dict[str, Any] = (
        {"dynamo": True} if exporter == "dynamo" else {"dynamo": False, "opset_version": 17}
    )
    torch.onnx.export(module, (x,), str(output), input_names=["x"], output_names=["y"], **version)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=ZOO)
    parser.add_argument("output", type=Path)
    parser.add_argument("--exporter", choices=EXPORTERS, required=True)
    args = parser.parse_args()
    export(args.model, args.output, args.exporter, is_half=False)


if __name__ == "__main__":
    main()
