"""Random patches of images and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

import cv2
import numpy as np

from uda.imaging.images import Window
from uda.imaging.stains import Stains
from uda.objects.masks import IGNORE
from uda.objects.runs import Runs

T = TypeVar("T")
SMALLEST_OBJECT = 8
MOST_TRIES = 20


@dataclass(frozen=True)
class Patch:
    pixels: np.ndarray  # (H, W, 3) uint8
    labels: np.ndarray | None = None  # (H, W) int32
    stains: Stains = field(default_factory=Stains)
    place: tuple[Path, Window] | None = None  # the file that it was read from, and where in it


class PatchSource(Protocol):
    def draw(self, rng: np.random.Generator, size: int) -> Patch:
        """A square patch, which depends on `rng` alone."""


def pick(rng: np.random.Generator, items: Sequence[T]) -> T:
    return items[int(rng.integers(len(items)))]


def by_area(items: Sequence[T], pixels: Sequence[np.ndarray]) -> list[T]:
    """Larger images repeated, so that picking one evenly picks every pixel about as often."""
    unit = max(min((each.size for each in pixels), default=1), 3 * 256**2)
    counts = [max(1, round(each.size / unit)) for each in pixels]
    return [item for item, count in zip(items, counts, strict=True) for _ in range(count)]


def log_uniform(rng: np.random.Generator, bounds: Sequence[float]) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def random_stretch(rng: np.random.Generator, most: float) -> np.ndarray:
    """A 2×2 map that keeps areas, and stretches one axis up to so many times against the other."""
    aspect = log_uniform(rng, (1 / most, most)) ** 0.5
    return np.diag([aspect, 1 / aspect])


def random_window(
    rng: np.random.Generator, shape: Sequence[int], size: int, scale: float, stretch: float
) -> np.ndarray:
    """The 2×3 map from a patch to a turned, flipped and scaled window, inside the image where one fits."""
    spread = random_stretch(rng, stretch) * np.array([rng.choice([-1, 1]), 1]) / scale
    room = np.array([shape[1], shape[0]]) - 1
    linear = rotation(rng.uniform(0, 2 * np.pi)) @ spread @ rotation(rng.uniform(0, 2 * np.pi))
    if (np.abs(linear).sum(axis=1) * (size - 1) > room).any():
        linear = rotation(rng.integers(4) * np.pi / 2) @ spread
    reach = np.minimum(np.abs(linear).sum(axis=1) * (size - 1), room) / 2
    # Drawing past the limits and then clipping gives the image's edges their fair share.
    centre = np.clip(rng.uniform(reach / 2, room - reach / 2), reach, room - reach)
    return np.c_[linear, centre - linear.sum(axis=1) * (size - 1) / 2]


def cut(image: np.ndarray, window: np.ndarray, size: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, window, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)


def tidy(labels: np.ndarray) -> np.ndarray:
    """Number a patch's connected objects 1…n. Slivers left by the cut become doubtful."""
    runs = Runs.of(labels)
    regions = runs.pieces(diagonal=True)
    large = np.bincount(regions, runs.length * (runs.value > 0), minlength=1) >= SMALLEST_OBJECT
    return runs.with_values(np.where(large, large.cumsum(), IGNORE)[regions]).paint(labels.shape)


@dataclass(frozen=True)
class Crops:
    """Patches from a set of images, each turned, flipped, scaled and stretched at random."""

    images: Sequence[Patch]
    scales: Sequence[float]
    stretch: float = 1.0
    fewest_objects: int = 0
    whole: bool = False  # a scale of 1 then fits the whole image into the patch

    def draw(self, rng: np.random.Generator, size: int) -> Patch:
        for _ in range(MOST_TRIES):
            image = pick(rng, self.images)
            scale = log_uniform(rng, self.scales) * (size / len(image.pixels) if self.whole else 1)
            window = random_window(rng, image.pixels.shape, size, scale, self.stretch)
            labels = None if image.labels is None else tidy(cut(image.labels, window, size, cv2.INTER_NEAREST))
            if labels is None or labels.max(initial=0) >= self.fewest_objects:
                break
        return Patch(cut(image.pixels, window, size), labels)
