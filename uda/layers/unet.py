"""The dense model's network: a small U-Net that does no work at full resolution."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False), nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_conv(width, width), nn.ReLU(inplace=True), *_conv(width, width))
        self.activation = nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(features + self.branch(features))


class Merge(nn.Module):
    """A coarser level narrowed, enlarged and added to a finer one."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.lift = nn.Sequential(*_conv(coarse, fine, 1), nn.ReLU(inplace=True), nn.Upsample(scale_factor=2))
        self.mix = nn.Sequential(*_conv(fine, fine), nn.ReLU(inplace=True))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + self.lift(coarse))


class UNet(nn.Module):
    """`widths` are the channels at strides 2, 4, 8 and 16. Being local, it sees a tile as it sees the whole image."""

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(*_conv(3, widths[0], 4, 2), nn.ReLU(inplace=True))
        self.down = nn.ModuleList(
            nn.Sequential(*_conv(fine, coarse, 3 if level else 4, 2), nn.ReLU(inplace=True), Residual(coarse))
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
