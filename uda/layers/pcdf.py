"""PCDF, the Progressive Continuous Discrimination Filter. All tensors are (B, C, H, W)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from uda.layers.convs import conv3x3, conv_block, upsample_like


class CSF(nn.Module):
    """A plain and a dilated 3×3 convolution, each giving half of the channels."""

    def __init__(self, inputs: int, outputs: int, separable: bool = False) -> None:
        super().__init__()
        self.near = conv3x3(inputs, outputs - outputs // 2, separable)
        self.far = conv3x3(inputs, outputs // 2, separable, dilation=2)

    def forward(self, features: Tensor) -> Tensor:
        near = self.near(features)
        # On a CPU, oneDNN's bf16 kernel gives a dilated convolution NaN weight gradients at some widths.
        with torch.autocast("cpu", enabled=False):
            far = self.far(features.float())
        return torch.cat([near, far.to(near.dtype)], 1)


class CCM(nn.Module):
    """Scales each channel by a gate that it computes from the means of all of them."""

    def __init__(self, channels: int, hidden: int | None = None) -> None:
        super().__init__()
        hidden = hidden or max(1, channels // 4)
        self.gate = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean((2, 3)))[..., None, None]


class FusionUnit(nn.Module):
    """c = ReLU(BN(conv(current, deeper))) + CCM(deeper), smoothed where a gate doubts it, then gated by place.

    After pruning, `deeper` has only `kept` channels, which add to the `kept_channels` of c.
    """

    def __init__(self, channels: int, separable: bool = False, kept: int | None = None) -> None:
        super().__init__()
        kept, hidden = kept or channels, max(1, channels // 4)
        self.mix = conv_block(channels + kept, channels, separable)
        self.ccm = CCM(kept, hidden)
        self.sharpness = nn.Conv2d(channels, 1, 3, padding=1)
        # AvgPool2d's own padding has a wrong CUDA backward pass on channels-last input in PyTorch 2.10.
        self.smooth = nn.Sequential(nn.ZeroPad2d(1), nn.AvgPool2d(3, 1))
        self.place = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 1, 1), nn.Sigmoid())
        self.register_buffer("kept_channels", torch.arange(kept))

    def forward(self, current: Tensor, deeper: Tensor) -> Tensor:
        mixed, context = self.mix(torch.cat([current, deeper], 1)), self.ccm(deeper)
        if context.shape == mixed.shape:
            combined = mixed + context
        else:
            combined = mixed.index_add(1, self.kept_channels, context.to(mixed.dtype))
        gate = self.sharpness(combined).sigmoid()
        refined = combined * gate + self.smooth(combined) * (1 - gate)
        return refined * self.place(refined)


class PCDF(nn.Module):
    """CSF on each level, then fusion from the deepest level up. Levels come finest first and keep their size."""

    def __init__(
        self, inputs: Sequence[int], outputs: Sequence[int], separable: bool = False, kept: Sequence[int] = ()
    ) -> None:
        super().__init__()
        kept = kept or outputs[:-1]
        self.separable = separable
        self.filters = nn.ModuleList(CSF(a, b, separable) for a, b in zip(inputs, outputs, strict=True))
        self.projections = nn.ModuleList(
            nn.Conv2d(deep, k, 1) for (_, deep), k in zip(pairwise(outputs), kept, strict=True)
        )
        self.fusions = nn.ModuleList(FusionUnit(c, separable, k) for c, k in zip(outputs[:-1], kept, strict=True))

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        fused = [csf(level) for csf, level in zip(self.filters, levels, strict=True)]
        for index in reversed(range(len(self.fusions))):
            deeper = upsample_like(self.projections[index](fused[index + 1]), fused[index])
            fused[index] = fused[index] + self.fusions[index](fused[index], deeper)
        return fused
