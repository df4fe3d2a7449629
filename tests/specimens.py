"""Drawn specimens whose nuclei and stains are known."""

import cv2
import numpy as np

from uda.datasets.phantom import fluorescence_phantom, phantom_labels

BLUE, BROWN, PINK = np.array([(0.65, 0.6, 0.29), (0.27, 0.57, 0.78), (0.07, 0.99, 0.11)])


def grain(shape, sigma, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape), (0, 0), sigma)
    return noise / noise.std()


def blurred(amount, sigma=1):
    return cv2.GaussianBlur(np.float64(amount), (0, 0), sigma)


def light(density, white=245):
    noise = np.random.default_rng(0).normal(0, 1.5, density.shape)
    return np.clip(white * np.exp(-density) + noise, 0, 255).astype("u1")


def ihc_phantom(seed, membranes=False, dab=BROWN, counterstain=0.8, strength=2.0, side=320, blue=BLUE):
    """Its pixels, its labels, and where its brown nuclei are."""
    labels = phantom_labels(np.random.default_rng(seed), side, 11, side**2 // 1700)
    brown = (labels % 4 == 1) & (not membranes)
    inside, texture = labels > 0, np.exp(0.15 * grain(labels.shape, 1.5))
    rings = cv2.morphologyEx(cv2.dilate(np.uint8(inside), np.ones((11, 11))), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    blue_amount = counterstain * (0.125 + (inside & ~brown))
    brown_amount = strength * (brown | (membranes & (rings > 0) & ~inside))
    amounts = (blurred(amount * texture)[..., None] for amount in (blue_amount, brown_amount))
    return light(next(amounts) * blue + next(amounts) * dab), labels, brown


def well_phantom(corner):
    """Its glow from 0 to 1, and its labels. So many columns of its lowest 70 rows are empty."""
    glow, labels = fluorescence_phantom(np.random.default_rng(3), 448)
    glow[-70:, -corner:], labels[-70:, -corner:] = glow.min() + 50, 0
    return (glow - glow.min()) / np.ptp(glow), labels


def found_share(labels, found):
    return np.mean([(found[labels == value] > 0).mean() > 0.6 for value in np.unique(labels[labels > 0])])
