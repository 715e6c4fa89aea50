"""Exports one of the shipped models that no hub has as ONNX, with seeded weights."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.models import whole_modules
from bench.models.shipped_cases import LARGEST_BATCH, MODELS
from bench.models.vision_modules import Yolo


class Rcnn(nn.Module):
    def __init__(self, has_masks: bool) -> None:
        from torchvision.models import detection

        super().__init__()
        create = detection.maskrcnn_resnet50_fpn if has_masks else detection.fasterrcnn_resnet50_fpn
        self.model = create(
            weights=None, weights_backbone=None, box_score_thresh=0.01, box_detections_per_img=20
        )
        self.outputs = ["boxes", "labels", "scores", *["masks"] * has_masks]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found = self.model([image])[0]
        return tuple(found[name] for name in self.outputs)


class BatchedYolo(nn.Module):
    """As detectors are exported with their suppression: the batch is padded to its largest, and each image's
    detections to a fixed number."""

    def __init__(self) -> None:
        super().__init__()
        self.model, self.outputs = Yolo(), ["detections"]

    def forward(self, image: Tensor) -> Tensor:
        batch = image.shape[0]
        levels = [
            torch.cat([raw, raw.new_zeros(LARGEST_BATCH - batch, *raw.shape[1:])])
            for raw in self.model.predict(image)
        ]
        rows = []
        for number in range(LARGEST_BATCH):
            _, _, found, labels = self.model.detect([raw[number : number + 1] for raw in levels])
            found = torch.cat([found, labels[:, None].float()], 1)[:100]
            rows.append(functional.pad(found, (0, 0, 0, 100 - found.shape[0])))
        return torch.stack(rows)[:batch]


class CachedGpt2(nn.Module):
    def __init__(self) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        self.model = GPT2LMHeadModel(GPT2Config())
        self.outputs = ["logits", *(f"present.{number}" for number in range(24))]

    def forward(self, input_ids: Tensor, attention_mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache

        cache: Any = DynamicCache()
        for layer in range(12):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def _swin() -> nn.Module:
    from torchvision.models import swin_t

    module: Any = swin_t()
    module.outputs = ["logits"]
    return module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[name for name, model in MODELS.items() if not model.hub_file])
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    inputs = next(MODELS[args.model].runs(dict))
    module: Any
    if args.model == "gpt2":
        # The exporter would take sizes of 0 and 1 for fixed.
        shapes = {"input_ids": (2, 3), "attention_mask": (2, 8)}
        inputs = {
            name: torch.ones(shapes.get(name, (2, 12, 5, 64))).numpy().astype(x.dtype)
            for name, x in inputs.items()
        }
        axes = {name: {0: "batch", 2: "past"} for name in inputs}
        axes |= {"input_ids": {0: "batch", 1: "tokens"}, "attention_mask": {0: "batch", 1: "total"}}
        module = CachedGpt2()
    elif args.model == "yolo":
        module, axes = BatchedYolo(), {"image": {0: "batch"}}
    elif args.model == "swin":
        module, axes = _swin(), {"image": {2: "height", 3: "width"}}
    else:
        module, axes = Rcnn(args.model == "mask_rcnn"), {"image": {1: "height", 2: "width"}}
    whole_modules.seed(module.eval().requires_grad_(False), inputs.values())
    torch.onnx.export(
        module,
        tuple(map(torch.from_numpy, inputs.values())),
        args.output,
        input_names=list(inputs),
        output_names=module.outputs,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
