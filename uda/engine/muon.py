"""Muon (Jordan et al., 2024). PyTorch's own takes no convolution, and works in bf16, which many CPUs only emulate."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

MOMENTUM = 0.95
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # of a typical update by Adam, so that one learning rate serves both


def orthogonalized(matrices: Tensor) -> Tensor:
    """(N, H, W) with the same singular vectors, and singular values near 1.

    Each step multiplies by a polynomial of the Gram matrix, so all are taken on that, which is far smaller.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    gram, factors = matrices @ matrices.mT, []
    for step in range(NEWTON_SCHULZ_STEPS, 0, -1):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        factors.append(factor)
        gram = factor @ gram @ factor if step > 1 else gram
    return reduce(lambda product, factor: factor @ product, factors) @ matrices


def is_hidden_kernel(name: str, parameter: Tensor) -> bool:
    """Layers that read colours or give predictions do better with Adam."""
    return parameter.ndim > 1 and min(parameter.shape[:2]) > 4 and ".head." not in name


class Muon(torch.optim.Optimizer):
    """Groups marked `orthogonal` move by their orthogonalized momentum, and the others by AdamW."""

    def __init__(self, groups: Iterable[dict], betas: tuple[float, float]) -> None:
        super().__init__(groups, {"betas": betas, "fused": True})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if weights := [each for each in group["params"] if each.grad is not None]:
                (self._turn if group["orthogonal"] else self._adapt)(weights, group)

    def _kept(self, weights: list[Tensor], name: str, is_count: bool = False) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = weight.new_zeros(()) if is_count else torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]

    def _turn(self, weights: list[Any], group: dict) -> None:
        gradients, momenta = [each.grad for each in weights], self._kept(weights, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        by_shape = defaultdict(list)
        for weight, ahead in zip(weights, torch._foreach_lerp(gradients, momenta, MOMENTUM), strict=True):
            # Kernels are stored channels last, so in that order they flatten with no copy.
            by_shape[weight.shape].append((weight.movedim(1, -1), ahead.movedim(1, -1)))
        for pairs in by_shape.values():
            alike, aheads = zip(*pairs, strict=True)
            updates = orthogonalized(torch.stack(aheads).flatten(2))
            rate = group["lr"] * ADAM_RMS * max(updates.shape[1:]) ** 0.5
            torch._foreach_sub_(alike, updates.reshape(-1, *alike[0].shape).unbind(), alpha=rate)

    def _adapt(self, weights: list[Any], group: dict) -> None:
        adamw(
            weights,
            [each.grad for each in weights],
            self._kept(weights, "momentum"),
            self._kept(weights, "square"),
            [],
            self._kept(weights, "step", is_count=True),
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


def muon_for(model: nn.Module, rate: float, adam_rate: float, weight_decay: float) -> Muon:
    """Only the hidden kernels of its `network` decay."""

    def is_turned(name: str, parameter: Tensor) -> bool:
        return name.startswith("network.") and is_hidden_kernel(name, parameter)

    turned, others = (
        [each for name, each in model.named_parameters() if is_turned(name, each) == side] for side in (True, False)
    )
    groups = [
        {"params": turned, "lr": rate, "weight_decay": weight_decay, "orthogonal": True},
        {"params": others, "lr": adam_rate, "weight_decay": 0.0, "orthogonal": False},
    ]
    return Muon(groups, (0.9, 0.99))
