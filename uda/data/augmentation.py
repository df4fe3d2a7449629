"""Changes of colour, focus and noise."""

import cv2
import numpy as np

from uda.imaging.stains import HED_FROM_RGB, RGB_FROM_HED, optical_density


def augment(images: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """(B, H, W, 3) uint8 → float32 from 0 to 255. At `strength` 1 it spans the stains of different labs."""
    if not strength:
        return images.astype(np.float32)
    count = len(images)

    def spread(width: float, *shape: int) -> np.ndarray:
        return rng.uniform(-width * strength, width * strength, (count, *shape))

    # Stains mix linearly in optical density, and gamma scales it, so all of that is one matrix an image.
    amounts = np.exp(spread(0.3, 1, 3) + spread(0.3, 1, 1))
    mixing = (HED_FROM_RGB * amounts) @ RGB_FROM_HED + spread(0.06, 3, 3)
    to_log = -np.concatenate([mixing.mT, spread(0.06, 3, 1)], axis=2) * np.exp(spread(0.2, 1, 1))
    # Moving towards a blurred copy defocuses, and moving away from it sharpens.
    sigmas, blurs = rng.uniform(0.6, 1.5, count), spread(1.0).clip(-0.7, 1)
    noise, loudness = rng.standard_normal(images.shape[1:], np.float32), spread(0.025 * 255)
    changed = np.empty(images.shape, np.float32)
    for index, image in enumerate(images):
        light = np.exp(np.minimum(cv2.transform(optical_density(image), to_log[index]), 0))
        blurred = cv2.GaussianBlur(light, (5, 5), sigmas[index])
        light = cv2.addWeighted(light, 255 * (1 - blurs[index]), blurred, 255 * blurs[index], 0)
        cv2.addWeighted(noise, loudness[index], light, 1, 0, changed[index])
    return changed.clip(0, 255, out=changed)
