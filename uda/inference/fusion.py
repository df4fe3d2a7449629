"""Folding batch norm into the convolution before it, for prediction."""

from itertools import pairwise

from detectron2.layers import FrozenBatchNorm2d
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights


def fold_batch_norms(model: nn.Module) -> nn.Module:
    """In place. Only pairs that surely run one after the other: in a Sequential, or named convN and bnN."""
    for parent in list(model.modules()):
        for (conv_name, conv), (name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is not nn.Conv2d or type(norm) not in (nn.BatchNorm2d, FrozenBatchNorm2d):
                continue
            in_resnet = type(parent).__module__.startswith(("timm.models.resnet", "timm.models._features"))
            if isinstance(parent, nn.Sequential) or (in_resnet and name == conv_name.replace("conv", "bn")):
                statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)  # type: ignore[arg-type]
                setattr(parent, name, nn.Identity())
    return model
