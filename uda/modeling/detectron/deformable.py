"""Putting deformable convolutions into a model that is already built."""

from torch import nn

from uda.layers.deformable import DeformConv2d


def make_deformable(module: nn.Module, modulated: bool, offset_groups: int) -> None:
    """Replace every spatial convolution inside `module`, keeping its kernel."""
    for name, child in module.named_children():
        # Convolutions that tile the image into patches have nothing to deform.
        if isinstance(child, nn.Conv2d) and child.kernel_size > child.stride:
            layer = DeformConv2d.from_conv(child, modulated, offset_groups)
            # Detectron2's convolutions carry their own norm and activation.
            rest = [part for key in ("norm", "activation") if (part := getattr(child, key, None))]
            setattr(module, name, nn.Sequential(layer, *rest) if rest else layer)
        else:
            make_deformable(child, modulated, offset_groups)
