"""Torch models made ready for prediction."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from uda.modeling.precision import autocast


@dataclass
class TorchNetwork:
    """The dense model's network, from a function that takes (1, H, W, 3) uint8."""

    function: Callable[[Tensor], Tensor]
    device: torch.device
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        # Beside a GPU the cores read and decode. On a CPU, torch has its own threads.
        self.threaded = self.device.type == "cuda"

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        with torch.no_grad(), autocast(self.device, self.dtype):
            return self.function(torch.from_numpy(pixels).to(self.device)[None])[0].contiguous().cpu().numpy()


def for_prediction(model: nn.Module) -> nn.Module:
    return fold_batch_norms(copy.deepcopy(model).eval()).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def fold_batch_norms(model: nn.Module) -> nn.Module:
    """In place. Only pairs that surely run one after the other: in a Sequential, or named convN and bnN."""
    for parent in list(model.modules()):
        for (conv_name, conv), (name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is not nn.Conv2d or type(norm).__name__ not in ("BatchNorm2d", "FrozenBatchNorm2d"):
                continue
            in_resnet = type(parent).__module__.startswith(("timm.models.resnet", "timm.models._features"))
            if isinstance(parent, nn.Sequential) or (in_resnet and name == conv_name.replace("conv", "bn")):
                statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)  # type: ignore[arg-type]
                setattr(parent, name, nn.Identity())
    return model
