"""Bilinear sampling as weighted sums of table rows, which CPUs do far faster than RoIAlign's kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


class _WeightedRows(torch.autograd.Function):
    """(T, C) table, (N, K) rows and weights → (N, C). Only the table gets a gradient."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights)
        ctx.row_count = len(table)
        return F.embedding_bag(rows, table, per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return spread_rows(gradient, *ctx.saved_tensors, ctx.row_count), None, None  # type: ignore[call-arg]


def spread_rows(values: Tensor, rows: Tensor, weights: Tensor, row_count: int) -> Tensor:
    """The transpose of a weighted sum of rows. Sorting makes it another such sum, with no scatter."""
    ordered, order = rows.flatten().sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(row_count, dtype=rows.dtype, device=rows.device))
    sources = order.div(rows.shape[1], rounding_mode="floor")
    shares = weights.flatten()[order]
    return F.embedding_bag(sources, values.contiguous(), starts, per_sample_weights=shares, mode="sum")


def bin_centres(low: Tensor, high: Tensor, count: int) -> Tensor:
    """(R,) edges → (R, count) centres of equal bins between them."""
    return low[:, None] + (high - low)[:, None] * ((torch.arange(count, device=low.device) + 0.5) / count)


def _taps(position: Tensor, extent: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Indices and weights, (R, size, 2 × samples a bin), along one axis. Borders are RoIAlign's."""
    last = extent[:, None] - 1
    inside = (position >= -1) & (position <= last + 1)
    position = position.clamp(min=0).minimum(last)
    before = position.floor()
    share = position - before
    index = torch.stack([before, (before + 1).minimum(last)], -1).int()
    weight = torch.stack([1 - share, share], -1) * (inside * (size / position.shape[1]))[..., None]
    return index.flatten(1).unflatten(1, (size, -1)), weight.flatten(1).unflatten(1, (size, -1))


class FeatureTable:
    """Feature maps of several strides as one table with a row a position."""

    def __init__(self, maps: Sequence[Tensor], strides: Sequence[int]) -> None:
        rows = [level.permute(0, 2, 3, 1).flatten(0, 2) for level in maps]
        self.table = torch.cat(rows) if len(rows) > 1 else rows[0].contiguous()
        starts = [sum(map(len, rows[:level])) for level in range(len(rows))]
        shapes = [(*level.shape[2:], stride, start) for level, stride, start in zip(maps, strides, starts, strict=True)]
        self.geometry = torch.tensor(shapes, dtype=torch.int32).to(self.table.device, non_blocking=True)

    def roi_align(self, boxes: Tensor, image: Tensor, level: Tensor, size: int, samples: int) -> Tensor:
        """torchvision's `roi_align(aligned=True)` for (R, 4) boxes, each on its own image and level.

        Returns (R, C, size, size), channels last.
        """
        height, width, stride, start = self.geometry[level].unbind(1)
        left, top, right, bottom = (boxes / stride[:, None] - 0.5).unbind(1)
        y, y_weight = _taps(bin_centres(top, bottom, size * samples), height, size)
        x, x_weight = _taps(bin_centres(left, right, size * samples), width, size)
        y = (start + image.int() * height * width)[:, None, None] + y * width[:, None, None]
        # Each axis is spread over a bin's taps first: broadcasts over a tiny last axis are slow.
        taps = 2 * samples
        rows = y.repeat_interleave(taps, 2).repeat(1, 1, size) + x.repeat(1, 1, taps).flatten(1)[:, None]
        weights = (
            y_weight.repeat_interleave(taps, 2).repeat(1, 1, size) * x_weight.repeat(1, 1, taps).flatten(1)[:, None]
        )
        pooled = _WeightedRows.apply(self.table, rows.view(-1, taps**2), weights.to(self.table.dtype).view(-1, taps**2))
        return pooled.view(len(boxes), size, size, self.table.shape[1]).permute(0, 3, 1, 2)
