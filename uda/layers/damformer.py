"""The decoder of DAMFormer (ICONIP 2023). All tensors are (B, C, H, W)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uda.layers.convs import conv3x3, conv_block, upsample_like


class EDAM(nn.Module):
    """Position and channel attention at a quarter of the channels, each entering through a scalar that starts at 0."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        reduced = max(1, inputs // 4)
        self.reduce, self.query, self.key, self.value = (conv3x3(inputs, reduced, separable=True) for _ in range(4))
        self.channel_query, self.channel_key = (conv3x3(inputs, reduced, separable=True) for _ in range(2))
        self.position_scale, self.channel_scale = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
        self.output = conv_block(reduced, outputs, separable=True)

    def forward(self, features: Tensor) -> Tensor:
        reduced = self.reduce(features)
        query, key, value = (part(features).flatten(2).mT[:, None] for part in (self.query, self.key, self.value))
        positions = F.scaled_dot_product_attention(query, key, value, scale=1.0)[:, 0].mT  # softmax(BᵀC), N×N
        affinity = self.channel_query(features).flatten(2) @ self.channel_key(features).flatten(2).mT
        channels = affinity.softmax(-1) @ reduced.flatten(2)  # softmax(O·Eᵀ), C/4 × C/4
        attended = self.position_scale * positions + self.channel_scale * channels
        return self.output(2 * reduced + attended.reshape(reduced.shape))


class CWS(nn.Module):
    """A learned scale for each channel, starting at 1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(channels))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.scale.to(features.dtype)[:, None, None]


class EFF(nn.Module):
    """Fuses the shallow levels from coarse to fine, and only then the deepest one."""

    def __init__(self, channels: int, levels: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(nn.Conv2d(2 * channels, channels, 1) for _ in range(levels - 1))

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        fused, *rest = (*reversed(levels[:-1]), levels[-1])
        for step, level in zip(self.steps, rest, strict=True):
            finer = max(fused, level, key=lambda features: features.shape[-1])
            fused = step(torch.cat([upsample_like(fused, finer), upsample_like(level, finer)], 1))
        return fused


class FlatFusion(nn.Conv2d):
    """SegFormer's fusion of all levels at once, which stands in for EFF in the ablation."""

    def __init__(self, channels: int, levels: int) -> None:
        super().__init__(levels * channels, channels, 1)

    def forward(self, input: Sequence[Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat([upsample_like(level, input[0]) for level in input], 1))


class DAMFormerDecoder(nn.Module):
    def __init__(
        self, inputs: Sequence[int], width: int, classes: int, edam: bool = True, cws: bool = True, eff: bool = True
    ) -> None:
        super().__init__()
        branches = [conv_block(channels, width) for channels in inputs[:-1]]
        deepest = (EDAM if edam else conv_block)(inputs[-1], width)
        self.branches = nn.ModuleList(
            nn.Sequential(branch, CWS(width) if cws else nn.Identity()) for branch in (*branches, deepest)
        )
        self.fusion = (EFF if eff else FlatFusion)(width, len(inputs))
        self.classifier = nn.Conv2d(width, classes, 1)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        return self.classifier(
            self.fusion([branch(level) for branch, level in zip(self.branches, levels, strict=True)])
        )
