"""Removing the channels of a PCDF that its CCM gates keep nearly shut."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from uda.layers.pcdf import PCDF


@torch.no_grad()
def prune(pcdf: PCDF, calibrate: Callable[[], object], threshold: float = 0.1) -> list[int]:
    """Prune in place, judging by the passes that `calibrate` makes. Returns how many channels each unit keeps.

    A channel leaves the projection that makes it, the CCM, and the convolution that reads it. Its mean
    goes into their biases, so only its variation is lost.
    """
    units: list[Any] = list(pcdf.fusions)
    seen: dict[nn.Module, list[Tensor]] = {unit.ccm.gate: [] for unit in units}
    hooks = [
        gate.register_forward_hook(lambda g, means, gates: seen[g].append(torch.stack([means[0], gates])))
        for gate in seen
    ]
    calibrate()
    for hook in hooks:
        hook.remove()
    for unit, projection in zip(units, pcdf.projections, strict=True):
        means, gates = torch.cat(seen[unit.ccm.gate], 1).mean(1)
        keep = gates >= min(threshold, gates.max())
        lost = means * ~keep
        _keep_outputs(projection, keep)
        _keep_inputs(unit.ccm.gate[0], keep, lost)
        _keep_outputs(unit.ccm.gate[2], keep)
        unit.kept_channels = unit.kept_channels[keep]
        mixing, current = unit.mix[0], unit.sharpness.in_channels
        keep, lost = torch.cat([keep.new_ones(current), keep]), torch.cat([lost.new_zeros(current), lost])
        if pcdf.separable:
            depthwise, mixing = mixing
            lost = lost * depthwise.weight.sum((1, 2, 3))
            _keep_outputs(depthwise, keep)
            depthwise.groups = depthwise.in_channels = depthwise.out_channels
        _keep_inputs(mixing, keep, lost)
    return [len(unit.kept_channels) for unit in units]


def _keep_outputs(layer: Any, keep: Tensor) -> None:
    layer.weight = nn.Parameter(layer.weight[keep])
    if layer.bias is not None:
        layer.bias = nn.Parameter(layer.bias[keep])
    setattr(layer, "out_features" if isinstance(layer, nn.Linear) else "out_channels", len(layer.weight))


def _keep_inputs(layer: Any, keep: Tensor, lost_means: Tensor) -> None:
    layer.bias += layer.weight.reshape(*layer.weight.shape[:2], -1).sum(2) @ lost_means
    layer.weight = nn.Parameter(layer.weight[:, keep])
    setattr(layer, "in_features" if isinstance(layer, nn.Linear) else "in_channels", layer.weight.shape[1])
