"""The networks of InstanSeg and StarDist with random weights, without their reading, decoding or writing."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.harness import Work
from uda.memory import reuse_freed_memory


def _convs(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.ReLU(True)) for a, b in pairwise(widths)))


class StarDist(nn.Module):
    """The layers of its `2D_versatile_he`: 32 rays, a grid of 2, and a U-Net of depth 3."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.middle = _convs(3, 32, 32), _convs(128, 256, 128)
        self.down = nn.ModuleList([_convs(32, 32, 32), _convs(32, 64, 64), _convs(64, 128, 128)])
        self.up = nn.ModuleList([_convs(256, 128, 64), _convs(128, 64, 32), _convs(64, 32, 32)])
        self.head = nn.Sequential(_convs(32, 128), nn.Conv2d(128, 33, 1))

    def forward(self, images: Tensor) -> Tensor:
        skips = [self.stem(images)]
        for stage in self.down:
            skips.append(stage(F.max_pool2d(skips[-1], 2)))
        features = self.middle(F.max_pool2d(skips[-1], 2))
        for stage in self.up:
            features = stage(torch.cat([F.interpolate(features, scale_factor=2), skips.pop()], 1))
        return self.head(features)


def _forward(network: nn.Module, side: int) -> Work:
    reuse_freed_memory()  # as uda does for itself
    network, images = network.eval(), torch.rand(1, 3, side, side)
    return torch.inference_mode()(lambda: network(images))


def instanseg() -> Work:
    """A 1000² field at 40× is 500² at InstanSeg's 0.5 µm."""
    from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

    return _forward(InstanSeg_UNet(3, [[2, 2, 1]]), 496)


def stardist() -> Work:
    return _forward(StarDist(), 992)
