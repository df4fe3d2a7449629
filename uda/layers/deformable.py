"""Deformable convolution (Dai et al., ICCV 2017) and its modulated form (Zhu et al., CVPR 2019)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.utils import _pair

from uda.layers.sampling import spread_rows

Pair = int | tuple[int, int]


class _BilinearRows(torch.autograd.Function):
    """(T, C) table, (N, 4) rows and weights → (N, C), with gradients for the table and the weights."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(table, rows, weights)
        return F.embedding_bag(rows, table, per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        table, rows, weights = ctx.saved_tensors
        # Chunks keep the gathered rows in cache; a GPU would rather have one large kernel.
        chunk = max(1, len(rows) if gradient.is_cuda else 2**17 // table.shape[1])
        parts = [
            torch.linalg.vecdot(F.embedding(some_rows, table), some_gradient[:, None])
            for some_rows, some_gradient in zip(rows.split(chunk), gradient.split(chunk), strict=True)
        ]
        return spread_rows(gradient, rows, weights, len(table)), None, torch.cat(parts)


def _neighbours(position: Tensor, extent: int) -> list[tuple[Tensor, Tensor]]:
    """The index and weight of the pixel on either side. Outside the image the weight is zero."""
    before = position.detach().floor()
    share = position - before
    return [
        (index.nan_to_num().clamp(0, extent - 1).int(), weight * ((index >= 0) & (index < extent)))
        for index, weight in ((before, 1 - share), (before + 1, share))
    ]


def deform_conv2d(
    images: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """`torchvision.ops.deform_conv2d`, with the same arguments, as one gather and one 1×1 convolution.

    With G offset groups and K taps, `offset` is (B, G·K·2, H', W') as (dy, dx), and `mask` is (B, G·K, H', W').
    """
    count, channels, height, width = images.shape
    out_channels, group_channels, *kernel = weight.shape
    taps, groups, out_size = kernel[0] * kernel[1], channels // group_channels, offset.shape[2:]
    offset_groups = offset.shape[1] // (2 * taps)
    exact = torch.promote_types(offset.dtype, torch.float32)  # 16 bits cannot hold a position

    def steps(length: int, step: int) -> Tensor:
        return torch.arange(length, device=images.device, dtype=torch.int32) * step

    def by_tap(maps: Tensor) -> Tensor:
        """(B, G·K, H', W') → (B, H', W', K, G)."""
        return maps.to(exact).unflatten(1, (offset_groups, taps)).permute(0, 3, 4, 2, 1).contiguous()

    tap_y, tap_x = torch.meshgrid([steps(n, d) for n, d in zip(kernel, _pair(dilation), strict=True)], indexing="ij")
    out_y, out_x = (steps(n, s) - p for n, s, p in zip(out_size, _pair(stride), _pair(padding), strict=True))
    y = by_tap(offset[:, 0::2]) + (out_y[:, None, None, None] + tap_y.reshape(-1, 1))
    x = by_tap(offset[:, 1::2]) + (out_x[:, None, None] + tap_x.reshape(-1, 1))
    first = steps(count, height * width * offset_groups).view(-1, 1, 1, 1, 1) + steps(offset_groups, 1)
    ys, xs = _neighbours(y, height), _neighbours(x, width)
    if mask is not None:
        gate = by_tap(mask)
        ys = [(index, share * gate) for index, share in ys]
    rows = torch.stack([first + (row * width + column) * offset_groups for row, _ in ys for column, _ in xs], -1)
    shares = torch.stack([down * across for _, down in ys for _, across in xs], -1).to(images.dtype)
    table = images.permute(0, 2, 3, 1).reshape(-1, channels // offset_groups).contiguous()
    sampled = _BilinearRows.apply(table, rows.view(-1, 4), shares.view(-1, 4))
    columns = sampled.view(count, *out_size, taps, groups, group_channels).transpose(3, 4).flatten(3)
    flat_kernel = weight.permute(0, 2, 3, 1).reshape(out_channels, -1, 1, 1)
    return F.conv2d(columns.permute(0, 3, 1, 2), flat_kernel, bias, groups=groups)


class DeformConv2d(nn.Conv2d):
    """A convolution that predicts its own offsets and, if modulated, gates. When new it is an ordinary one."""

    def __init__(self, *args: Any, modulated: bool = True, offset_groups: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.in_channels % offset_groups or isinstance(self.padding, str) or self.padding_mode != "zeros":
            raise ValueError("offset_groups must divide in_channels, and padding must be a number of zeros")
        self.modulated, self.offset_count = (modulated, 2 * offset_groups * self.kernel_size[0] * self.kernel_size[1])
        geometry: Any = (self.kernel_size, self.stride, self.padding, self.dilation)
        self.offsets = nn.Conv2d(self.in_channels, self.offset_count // 2 * (3 if modulated else 2), *geometry)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def from_conv(cls, conv: nn.Conv2d, modulated: bool = True, offset_groups: int = 1) -> "DeformConv2d":
        """It takes over the kernel of `conv`, pretrained or not."""
        geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
        layer = cls(conv.in_channels, conv.out_channels, *geometry, modulated=modulated, offset_groups=offset_groups)
        layer.weight, layer.bias = conv.weight, conv.bias
        return layer

    def forward(self, input: Tensor) -> Tensor:
        predicted = self.offsets(input)
        gate = 2 * predicted[:, self.offset_count :].sigmoid() if self.modulated else None  # 1 when new
        offset = predicted[:, : self.offset_count]
        return deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, gate)  # type: ignore[arg-type]


def slow_offsets(optimizer: torch.optim.Optimizer, model: nn.Module, share: float = 0.02) -> None:
    """Let the layers that predict offsets take only `share` of each of the optimizer's steps.

    At Adam's full rate, thousands of weights move an offset by a pixel a step, and the taps soon leave the image.
    Hooks, unlike a group with its own rate, leave the optimizer's state as stored checkpoints have it.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, DeformConv2d)]
    weights = [weight for layer in layers for weight in layer.offsets.parameters()]
    before: list[Tensor] = []

    def remember(*_: object) -> None:
        before[:] = [weight.detach().clone() for weight in weights]

    def hold_back(*_: object) -> None:
        for weight, earlier in zip(weights, before, strict=True):
            weight.detach().lerp_(earlier, 1 - share)

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(hold_back)
