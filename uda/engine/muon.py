"""Muon (Jordan et al., 2024). PyTorch's own takes no convolution, and works in bf16, which many CPUs only emulate."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

MOMENTUM = 0.95
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
ADAM_RMS = 0.2  # of a typical update by Adam, so that one learning rate serves both


def orthogonalized(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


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
            weights = [each for each in group["params"] if each.grad is not None]
            (self._turn if group["orthogonal"] else self._adapt)(weights, group)

    def _kept(self, weights: list[Tensor], name: str, is_count: bool = False) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = weight.new_zeros(()) if is_count else torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]

    def _turn(self, weights: list[Any], group: dict) -> None:
        for weight, momentum in zip(weights, self._kept(weights, "momentum"), strict=True):
            ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            update = orthogonalized(ahead.flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * ADAM_RMS * max(update.shape) ** 0.5)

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
