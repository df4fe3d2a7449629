"""Small convolution blocks that several networks use."""

from torch import Tensor, nn
from torch.nn import functional as F


def conv3x3(inputs: int, outputs: int, separable: bool = False, dilation: int = 1) -> nn.Module:
    if not separable:
        return nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=dilation, dilation=dilation, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.Conv2d(inputs, outputs, 1))


def conv_block(inputs: int, outputs: int, separable: bool = False) -> nn.Sequential:
    """ReLU(BN(conv3×3))."""
    return nn.Sequential(conv3x3(inputs, outputs, separable), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def upsample_like(features: Tensor, example: Tensor) -> Tensor:
    if features.shape[2:] == example.shape[2:]:
        return features
    return F.interpolate(features, example.shape[2:], mode="bilinear")
