"""Single layers, and short runs of them, that have been slow paths."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


class Attention(nn.Module):
    """Its input is Q, K and V, stacked. A window of 0 is causal, and None sees every key."""

    def __init__(self, window: int | None = None) -> None:
        super().__init__()
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        mask = None
        if self.window:
            places = torch.arange(x.shape[3], device=x.device)
            behind = places[:, None] - places
            mask = (behind >= 0) & (behind < self.window)
        order = [
            SDPBackend.CUDNN_ATTENTION,
            SDPBackend.FLASH_ATTENTION,
            SDPBackend.EFFICIENT_ATTENTION,
            SDPBackend.MATH,
        ]
        with sdpa_kernel(order, set_priority=True):
            return functional.scaled_dot_product_attention(x[0], x[1], x[2], mask, is_causal=self.window == 0)


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.layers = kind(512, 512, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)[0]
        return y


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 64, 3, padding=1)
        self.layers = nn.ModuleList(
            nn.Conv2d(64 + 32 * k, 32 if k < 4 else 64, 3, padding=1) for k in range(5)
        )
        self.last = nn.Conv2d(64, 3, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for layer in self.layers:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        y: Tensor = self.last(parts[0] + 0.2 * parts[-1])
        return y


def _group_norm() -> nn.Module:
    """The convolutions make its input channels-last."""
    return nn.Sequential(nn.Conv2d(64, 640, 1), nn.GroupNorm(32, 640), nn.SiLU(), nn.Conv2d(640, 64, 1))


MODULES: dict[str, Callable[..., nn.Module]] = {
    "attention": Attention,
    "lstm": lambda: Recurrent(nn.LSTM),
    "gru": lambda: Recurrent(nn.GRU),
    "dense_block": DenseBlock,
    "group_norm": _group_norm,
}
