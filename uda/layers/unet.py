"""The dense model's network: a small U-Net that does no work at full resolution."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

CLIPPED = 2e-5  # of an activation's values; making room for them would double the rounding noise of all the others


class Activation(nn.Module):
    """A ReLU, or nothing if `signed`. It keeps the largest value to expect, which sets its scale in 8 bits."""

    peak: Tensor

    def __init__(self, signed: bool = False) -> None:
        super().__init__()
        self.signed = signed
        self.register_buffer("peak", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        return features if self.signed else features.relu_()


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, signed: bool = False) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), Activation(signed))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch, self.sum = (
            nn.Sequential(conv_block(width, width), conv_block(width, width, signed=True)),
            Activation(),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.sum(features + self.branch(features))


class Merge(nn.Module):
    """A coarser level narrowed, enlarged and added to a finer one."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.lift = nn.Sequential(conv_block(coarse, fine, 1), nn.Upsample(scale_factor=2))
        self.sum, self.mix = Activation(), conv_block(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(self.sum(fine + self.lift(coarse)))


class UNet(nn.Module):
    """`widths` are the channels at strides 2, 4, 8 and 16. Being local, it sees a tile as it sees the whole image."""

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.stem = conv_block(3, widths[0], 4, 2)
        self.down = nn.ModuleList(
            nn.Sequential(conv_block(fine, coarse, 3 if level else 4, 2), Residual(coarse))
            for level, (fine, coarse) in enumerate(pairwise(widths))
        )
        self.up = nn.ModuleList(Merge(coarse, fine) for coarse, fine in pairwise(widths[:0:-1]))
        self.head = nn.Sequential(nn.Conv2d(widths[1], 4 * outputs, 1), nn.PixelShuffle(2))

    def pyramid(self, images: Tensor) -> list[Tensor]:
        """(B, 3, H, W) → the features at strides 4, 8 and 16."""
        features, skips = self.stem(images), []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        levels = [skips.pop()]
        for merge in self.up:
            levels.insert(0, merge(levels[0], skips.pop()))
        return levels

    def forward(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) → (B, outputs, H / 2, W / 2)."""
        return self.head(self.pyramid(images)[0])


@torch.no_grad()
def record_peaks(model: nn.Module, images: Tensor) -> None:
    """Set each activation's peak from one pass in evaluation mode."""

    def record(activation: Activation, _: tuple, features: Tensor) -> None:
        activation.peak.copy_(features.abs().flatten().topk(1 + int(CLIPPED * features.numel())).values[-1])

    hooks = [each.register_forward_hook(record) for each in model.modules() if isinstance(each, Activation)]
    model.eval()(images)
    for hook in hooks:
        hook.remove()
