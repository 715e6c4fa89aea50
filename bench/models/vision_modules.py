"""A U-Net and a YOLO-style detector, with the operators that such models' exports have."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, *, smooth: bool = True) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU() if smooth else nn.ReLU())


class UNet(nn.Module):
    """Unless it `pads` what it enlarges, the height and width must be multiples of 16."""

    def __init__(self, pads: bool) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(_conv(inputs, outputs, smooth=False), _conv(outputs, outputs, smooth=False))

        def enlarge(width: int) -> nn.Module:
            if pads:
                bilinear = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
                return nn.Sequential(nn.Conv2d(2 * width, width, 1), bilinear)
            return nn.ConvTranspose2d(2 * width, width, 2, 2)

        widths = [32, 64, 128, 256]
        self.pads = pads
        self.first, self.last = block(3, widths[0]), nn.Conv2d(widths[0], 2, 1)
        self.down = nn.ModuleList(block(width, 2 * width) for width in widths)
        self.enlarge = nn.ModuleList(enlarge(width) for width in reversed(widths))
        self.up = nn.ModuleList(block(2 * width, width) for width in reversed(widths))

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.first(image), []
        for down in self.down:
            skips.append(x)
            x = down(functional.max_pool2d(x, 2))
        for enlarge, up, skip in zip(self.enlarge, self.up, reversed(skips), strict=True):
            x = enlarge(x)
            if self.pads:
                rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
                x = functional.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
            x = up(torch.cat([skip, x], 1))
        mask: Tensor = self.last(x)
        return mask


class SplitBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.split, self.join = _conv(inputs, outputs, 1), _conv(3 * half, outputs, 1)
        self.branch = nn.Sequential(_conv(half, half), _conv(half, half))

    def forward(self, x: Tensor) -> Tensor:
        kept, worked = self.split(x).chunk(2, 1)
        joined: Tensor = self.join(torch.cat([kept, worked, worked + self.branch(worked)], 1))
        return joined


class Yolo(nn.Module):
    """Gives every anchor's box and scores, and those that pass a threshold and suppression. For one image."""

    BINS, CLASSES, CANDIDATES = 16, 80, 300

    def __init__(self) -> None:
        super().__init__()
        widths = [64, 128, 256]
        self.stem = nn.Sequential(_conv(3, 16, 3, 2), _conv(16, 32, 3, 2), SplitBlock(32, 32))
        self.stages = nn.ModuleList(nn.Sequential(_conv(w // 2, w, 3, 2), SplitBlock(w, w)) for w in widths)
        self.narrow, self.widen = _conv(256, 128, 1), _conv(512, 256, 1)
        self.necks = nn.ModuleList(SplitBlock(3 * width, width) for width in (128, 64))
        self.heads = nn.ModuleList(
            nn.Sequential(_conv(width, 64), nn.Conv2d(64, 4 * self.BINS + self.CLASSES, 1))
            for width in reversed(widths)
        )

    def _features(self, image: Tensor) -> list[Tensor]:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pooled = [self.narrow(levels.pop())]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        features = [self.widen(torch.cat(pooled, 1))]
        for neck in self.necks:
            enlarged = functional.interpolate(features[-1], scale_factor=2)
            features.append(neck(torch.cat([enlarged, levels.pop()], 1)))
        return features

    def _decode(self, raw: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        rows, columns = (torch.arange(size, device=raw.device) + 0.5 for size in raw.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 2)
        sides, classes = (4 * raw[0].flatten(1).T).split([4 * self.BINS, self.CLASSES], 1)
        reach = (sides.reshape(-1, 4, self.BINS).softmax(2) * torch.arange(self.BINS, device=raw.device)).sum(
            2
        )
        boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1) * stride
        return boxes, (classes - 6).sigmoid()

    def predict(self, images: Tensor) -> list[Tensor]:
        return [head(features) for head, features in zip(self.heads, self._features(images), strict=True)]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.detect(self.predict(image))

    def detect(self, levels: list[Tensor]) -> tuple[Tensor, ...]:
        from torchvision.ops import nms

        decoded = [self._decode(raw, stride) for raw, stride in zip(levels, (32, 16, 8), strict=True)]
        boxes, scores = (torch.cat(parts) for parts in zip(*decoded, strict=True))
        best, labels = scores.max(1)
        best, places = best.topk(self.CANDIDATES)
        is_likely = best > best.mean()
        best, places = best[is_likely], places[is_likely]
        # Moving each class apart makes one suppression serve them all.
        kept = nms(boxes[places] + 4096.0 * labels[places, None], best, 0.45)
        return boxes, scores, torch.cat([boxes[places[kept]], best[kept, None]], 1), labels[places[kept]]
