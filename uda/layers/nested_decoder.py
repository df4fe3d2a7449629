"""A U-Net++ decoder (Zhou et al., 2018) with attention gates (Oktay et al., 2018) on its skips."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uda.layers.convs import conv_block, upsample_like


class _Node(nn.Module):
    def __init__(self, skips: int, below: int, outputs: int, separable: bool) -> None:
        super().__init__()
        hidden = max(1, outputs // 2)
        self.gate = nn.Sequential(nn.Conv2d(skips + below, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, 1, 1), nn.Sigmoid())
        self.convs = nn.Sequential(
            conv_block(skips + below, outputs, separable), conv_block(outputs, outputs, separable)
        )

    def forward(self, skips: Sequence[Tensor], below: Tensor) -> Tensor:
        skip = torch.cat(list(skips), 1)
        below = upsample_like(below, skip)
        return self.convs(torch.cat([skip * self.gate(torch.cat([skip, below], 1)), below], 1))


class NestedDecoder(nn.Module):
    """Node (level, column) sees all earlier nodes of its level, and the node below in the column before."""

    def __init__(self, inputs: Sequence[int], width: int, separable: bool = False) -> None:
        super().__init__()
        self.columns = nn.ModuleList(
            nn.ModuleList(
                _Node(
                    inputs[level] + (column - 1) * width, inputs[level + 1] if column == 1 else width, width, separable
                )
                for level in range(len(inputs) - column)
            )
            for column in range(1, len(inputs))
        )

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """The last node of each level, finest first."""
        nodes = [[level] for level in levels]
        for column in self.columns:
            for level, node in enumerate(column.children()):
                nodes[level].append(node(nodes[level], nodes[level + 1][-1]))
        return [row[-1] for row in nodes]
