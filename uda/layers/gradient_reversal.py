"""The gradient reversal layer (Ganin and Lempitsky, ICML 2015)."""

from typing import Any

import torch
from torch import Tensor


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, scale: float) -> Tensor:
        ctx.scale = scale
        return features.view_as(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * -ctx.scale, None


def reverse_gradient(features: Tensor, scale: float = 1.0) -> Tensor:
    """The identity, whose gradient is multiplied by `-scale`."""
    return _Reverse.apply(features, scale)
