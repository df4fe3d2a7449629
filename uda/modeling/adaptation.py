"""Adversarial adaptation and task re-weighting, for instance and semantic models alike."""

import math

import torch
from fvcore.common.config import CfgNode
from fvcore.common.registry import Registry
from torch import Tensor, nn
from torch.nn import functional as F

from uda.layers.gradient_reversal import reverse_gradient
from uda.modeling.discriminators import DISCRIMINATOR_REGISTRY, Discriminator, Features, Level

# Modules built as `cls(cfg, pyramid_shapes)`, which map (features, source_count, progress) to a scalar.
LOSS_REGISTRY = Registry("LOSS")


def task_weight(source_logits: Tensor, floor: float, ceiling: float) -> Tensor:
    """α = min((1 − p) / p, β) = min(exp(−z), β), capped at each position, averaged and detached."""
    return (-source_logits.detach()).exp().clamp(floor, ceiling).mean()


def ramp(progress: float) -> float:
    """α_da, for the fraction of training that is done."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


class Adaptation(nn.Module):
    """L = Σ α_level · L_task + α_da · Σ L_domain (Liu et al., CVPR 2020)."""

    def __init__(
        self,
        *,
        discriminators: dict[str, Discriminator],
        alpha_range: tuple[float, float] | None,
        ramp_on: str,
        reversal_scale: float,
        losses: dict[str, nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.discriminators, self.losses = nn.ModuleDict(discriminators), nn.ModuleDict(losses)
        self.alpha_range, self.ramp_on, self.reversal_scale = alpha_range, ramp_on, reversal_scale

    @classmethod
    def from_config(cls, cfg: CfgNode, pyramid: dict[str, Level]) -> "Adaptation":
        settings = cfg.MODEL.ADAPTATION
        return cls(
            discriminators={name: DISCRIMINATOR_REGISTRY.get(name).build(cfg, pyramid) for name in settings.LEVELS},
            alpha_range=(settings.ALPHA_FLOOR, settings.ALPHA_CEILING) if settings.REWEIGHT else None,
            ramp_on=settings.RAMP,
            reversal_scale=settings.REVERSAL_SCALE,
            losses={name: LOSS_REGISTRY.get(name)(cfg, pyramid) for name in settings.LOSSES},
        )

    def forward(
        self, task_losses: dict[str, Tensor], features: Features, source_count: int, progress: float
    ) -> dict[str, Tensor]:
        """The total under "loss", with every figure worth a curve beside it.

        Task losses have one entry a labelled image. α scales those of source images only, since
        a target image that the teacher labelled has no source bias to discount.
        """
        figures = {name: loss.mean() for name, loss in task_losses.items()}
        weighted, domain_losses = dict(task_losses), []
        strength = ramp(progress)
        for name, discriminator in self.discriminators.items():
            assert isinstance(discriminator, Discriminator)
            reversal = self.reversal_scale * (strength if self.ramp_on == "gradient" else 1)
            logits = discriminator(reverse_gradient(discriminator.select(features), reversal)).float()
            source, target = logits[:source_count], logits[source_count:]
            figures[f"loss_domain/{name}"] = (F.softplus(-source).mean() + F.softplus(target).mean()) / 2
            figures[f"accuracy/{name}"] = ((source > 0).float().mean() + (target <= 0).float().mean()) / 2
            domain_losses.append(figures[f"loss_domain/{name}"] * (strength if self.ramp_on == "loss" else 1))
            if self.alpha_range:
                alpha = figures[f"alpha/{name}"] = task_weight(source, *self.alpha_range)
                for key in [key for key in discriminator.reweights if key in weighted]:
                    weighted[key] = torch.cat([alpha * weighted[key][:source_count], weighted[key][source_count:]])
        if self.discriminators:
            figures["alpha/domain"] = torch.full_like(domain_losses[0], 1 if self.ramp_on == "none" else strength)
        for name, loss in self.losses.items():
            figures[f"loss_own/{name}"] = weighted[name] = loss(features, source_count, progress).float()
        figures["loss"] = torch.stack([loss.mean() for loss in weighted.values()] + domain_losses).sum()
        return figures
