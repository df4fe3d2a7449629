"""Changes of colour, focus and noise, made to a whole batch on the model's device."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor

from uda.imaging.stains import HED_FROM_RGB, RGB_FROM_HED


@cache
def _stain_matrices(device: torch.device) -> Tensor:
    return torch.stack([torch.from_numpy(each) for each in (HED_FROM_RGB, RGB_FROM_HED)]).float().to(device)


def augment(images: Tensor, strength: float, seed: int) -> Tensor:
    """(B, 3, H, W) from 0 to 255 → floats. At `strength` 1 it spans the stains of different labs."""
    count, device = len(images), images.device
    generator = torch.Generator(device).manual_seed(seed)

    def spread(width: float, *shape: int) -> Tensor:
        return torch.empty(count, *shape, device=device).uniform_(-width, width, generator=generator)

    # Stains mix linearly in optical density, and gamma scales it, so all of that is one matrix an image.
    unmix, remix = _stain_matrices(device)
    amounts = (strength * (spread(0.3, 1, 3) + spread(0.3, 1, 1))).exp()
    mixing, gamma = (unmix * amounts) @ remix + strength * spread(0.06, 3, 3), (strength * spread(0.2, 1, 1)).exp()
    logs = images.flatten(2).contiguous().clamp(min=1).float().div_(255).log_()
    light = torch.baddbmm(strength * gamma * spread(0.06, 3, 1), gamma * mixing.mT, logs)
    light = light.clamp_(max=0).exp_().view(images.shape)
    # Moving towards a blurred copy defocuses, and moving away from it sharpens.
    blurred = gaussian_blur2d(light, 5, (1.05 + spread(0.45, 1)).expand(count, 2))
    light.lerp_(blurred, (strength * spread(1.0, 1, 1, 1)).clamp(-0.7, 1))
    noise = torch.randn(images.shape[1:], device=device, generator=generator)
    return light.addcmul_(noise, strength * spread(0.025, 1, 1, 1)).mul_(255).clamp_(0, 255)


def on_device(batch: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """With the first three channels of its `images` changed, if it has an `augmentation`: a strength and a seed."""
    moved = {
        name: each.to(device, non_blocking=True) if isinstance(each, Tensor) else each for name, each in batch.items()
    }
    if "augmentation" in moved:
        images, (strength, seed) = moved["images"], moved.pop("augmentation")
        moved["images"] = images.float()
        if strength:
            moved["images"][:, :3] = augment(images[:, :3], strength, seed)
    return moved
