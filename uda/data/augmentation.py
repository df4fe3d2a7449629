"""Changes of colour, focus and noise, applied to a whole batch."""

import numpy as np
import torch
from kornia.enhance import adjust_gamma
from kornia.filters import filter2d_separable, get_gaussian_kernel1d
from skimage.color import hed_from_rgb, rgb_from_hed
from torch import Tensor


def augment(images: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """(B, 3, H, W) from 0 to 1 → the same. At `strength` 1 it spans the stains of different labs."""
    if not strength:
        return images
    count = len(images)

    def draw(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float()

    def spread(width: float, *shape: int) -> np.ndarray:
        return rng.uniform(-width * strength, width * strength, (count, *shape))

    # Stains mix linearly in optical density, so more or less of each is one matrix an image.
    amounts = np.exp(spread(0.3, 1, 3) + spread(0.3, 1, 1))
    mixing = (hed_from_rgb * amounts) @ rgb_from_hed + spread(0.06, 3, 3)
    density = -images.clamp(min=1 / 255).log()
    density = torch.baddbmm(draw(spread(0.06, 3, 1)), draw(mixing).mT, density.flatten(2)).view(images.shape)
    images = adjust_gamma((-density).exp().clamp(max=1), draw(np.exp(spread(0.2))))
    # Moving towards a blurred copy defocuses, and moving away from it sharpens.
    kernel = get_gaussian_kernel1d(5, draw(rng.uniform(0.6, 1.5, (count, 1))))
    images = images.lerp(filter2d_separable(images, kernel, kernel), draw(spread(1.0, 1, 1, 1)).clamp(-0.7, 1))
    noise = torch.randn(images.shape[1:], generator=torch.Generator().manual_seed(int(rng.integers(2**62))))
    return images.addcmul(noise, draw(spread(0.025, 1, 1, 1))).clamp(0, 1)
