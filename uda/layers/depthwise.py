"""Wide depthwise convolutions, such as ConvNeXt's, with a weight gradient that is quick on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# oneDNN has a fast weight gradient for depthwise kernels up to this width.
WIDEST_FAST_KERNEL = 3


class _Depthwise(torch.autograd.Function):
    """Both gradients are themselves depthwise convolutions, for which oneDNN's forward kernel is fast."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(images, weight)
        return F.conv2d(images, weight, bias, padding=weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        images, weight = context.saved_tensors
        batch, channels, reach = len(images), len(weight), weight.shape[-1] // 2
        to_images = F.conv2d(upstream, weight.flip(2, 3), padding=reach, groups=channels)
        # Every plane of every image is a group, whose kernel is that plane's upstream gradient.
        planes = F.pad(images, (reach,) * 4).permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        by_image = F.conv2d(planes, upstream.flatten(0, 1)[:, None], groups=batch * channels)
        to_weight = by_image.reshape(batch, *weight.shape).sum(0)
        return to_images, to_weight, upstream.sum((0, 2, 3)) if context.needs_input_grad[2] else None


class WideDepthwiseConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or not torch.is_grad_enabled():
            return super().forward(input)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
        bias = None if self.bias is None else self.bias.to(dtype)
        return _Depthwise.apply(input.to(dtype), self.weight.to(dtype), bias)


def quicken_depthwise(module: nn.Module) -> None:
    """In place, for every layer inside `module` that is wide, depthwise and keeps its input's size."""
    for layer in module.modules():
        if type(layer) is nn.Conv2d and layer.groups == layer.in_channels == layer.out_channels:
            side = layer.kernel_size[0]
            geometry = (layer.kernel_size, layer.padding, layer.stride, layer.dilation, layer.padding_mode)
            if side > WIDEST_FAST_KERNEL and geometry == ((side, side), ((side - 1) / 2,) * 2, (1, 1), (1, 1), "zeros"):
                layer.__class__ = WideDepthwiseConv2d
