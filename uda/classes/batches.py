"""Batches of patches round nuclei, and the teacher that gives the unmarked ones classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from uda.classes.fields import UNMARKED, Field
from uda.data.patches import Patch, log_uniform, pick, random_stretch, rotation
from uda.data.recolouring import Palette, recoloured
from uda.imaging.survey import softmax
from uda.measure.classifier import ClassCard, sampled
from uda.measure.lens import SHADE_A_DOUBLING

SIDE, BORDER = 128, 6  # px; a nucleus nearer to a patch's edge is cut
SCALES = (0.87, 1.15)
TAUGHT_SHARES = (0.5, 0.85)  # of the nuclei that the teacher gives each class, the surest; first and last


@dataclass(frozen=True)
class Pool:
    fields: Sequence[Field]
    count: int  # patches in each batch
    palettes: Sequence[Palette] = ()  # whose colours half of them take
    stretch: float = 1.0  # the most that one axis is stretched against the other

    @cached_property
    def anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each nucleus as its field's index and its own; and, summed up, its chance to be drawn."""
        nuclei = np.array(
            [(index, own) for index, field in enumerate(self.fields) for own in range(len(field.classes))]
        )
        classes = np.concatenate([field.classes for field in self.fields])
        # Rare classes are drawn more often, and unmarked nuclei only if there are no others.
        chances = np.bincount(classes + 1)[classes + 1] ** -0.5 * ((classes != UNMARKED) | (classes.max() == UNMARKED))
        return nuclei, np.cumsum(chances / chances.sum())

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, Field, np.ndarray, np.ndarray]:
        """A patch, its field, and the indices and places of the nuclei in it."""
        nuclei, chances = self.anchors
        index, nucleus = nuclei[min(int(np.searchsorted(chances, rng.random())), len(nuclei) - 1)]
        field, scale = self.fields[index], log_uniform(rng, SCALES)
        linear = scale * rotation(rng.uniform(0, 2 * np.pi)) * np.array([rng.choice([-1, 1]), 1])
        if self.stretch > 1:
            stretch = random_stretch(rng, self.stretch)
            linear = rotation(rng.uniform(0, 2 * np.pi)) @ stretch @ linear
        shift = SIDE * rng.uniform(0.3, 0.7, 2) - linear @ field.places[nucleus]
        to_patch = np.c_[linear, shift + linear.sum(axis=1) / 2 - 0.5]  # OpenCV counts from the middles of pixels
        pixels = cv2.warpAffine(field.pixels, to_patch, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
        sizes = pixels[..., 3]
        pixels[..., 3] = cv2.addWeighted(sizes, 1, np.minimum(sizes, 1), 2 * SHADE_A_DOUBLING * np.log2(scale), 0)
        if self.palettes and rng.random() < 0.5:
            colours = Patch(np.ascontiguousarray(pixels[..., :3]))
            pixels[..., :3] = recoloured(colours, pick(rng, self.palettes), rng.uniform(0.5, 1)).pixels
        places = field.places @ linear.T + shift
        inside = np.flatnonzero(((places > BORDER) & (places < SIDE - BORDER)).all(axis=1))
        return pixels, field, inside, places[inside]


@dataclass(frozen=True)
class ClassBatches:
    source: Pool
    target: Pool | None
    card: ClassCard
    augmentation: float

    def __call__(self, rng: np.random.Generator, progress: float) -> dict[str, Any]:
        drawn = [pool.draw(rng) for pool in (self.source, self.target) if pool for _ in range(pool.count)]
        shape = (len(drawn), max(1, *(len(inside) for _, _, inside, _ in drawn)))
        places, offsets = (np.zeros((*shape, depth), np.float32) for depth in (2, len(self.card.names)))
        classes, present = np.full(shape, UNMARKED), np.zeros(shape, np.float32)
        for row, (_, field, inside, at) in enumerate(drawn):
            filled = np.s_[row, : len(inside)]
            places[filled], classes[filled], present[filled] = at, field.classes[inside], 1
            offsets[filled] = self.card.signal_logits(field.signals[inside])
        arrays = {"places": places, "classes": classes, "offsets": offsets, "present": present}
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | {
            "images": torch.from_numpy(np.stack([pixels for pixels, *_ in drawn])).permute(0, 3, 1, 2),
            "source_count": self.source.count,
            "progress": progress,
            "augmentation": (self.augmentation, int(rng.integers(2**63))),
        }


def predictor_of(model: nn.Module, card: ClassCard) -> Callable[[Field], np.ndarray]:
    """From a field to its nuclei's probabilities."""

    @torch.no_grad()
    def predict(field: Field) -> np.ndarray:
        pixels = torch.from_numpy(field.pixels)[None].permute(0, 3, 1, 2).to(next(model.parameters()).device)
        maps = model.eval()(pixels)[0].cpu().numpy()
        return softmax(sampled(maps, field.places) + card.signal_logits(field.signals))

    return predict


@dataclass
class ClassTeacher:
    batches: ClassBatches
    round_starts: list[int]

    def teach(self, model: nn.Module, round_index: int) -> ClassBatches:
        """Each class keeps the same share of its nuclei, or the easy ones would crowd out the rest."""
        assert self.batches.target
        fields, predict = self.batches.target.fields, predictor_of(model, self.batches.card)
        odds = np.concatenate([predict(field) + predict(_mirrored(field)) for field in fields])
        classes, sureness = odds.argmax(axis=1), odds.max(axis=1)
        share = np.linspace(*TAUGHT_SHARES, len(self.round_starts))[round_index]
        for each in np.unique(classes):
            classes[(classes == each) & (sureness < np.quantile(sureness[classes == each], 1 - share))] = UNMARKED
        parts = np.split(classes, np.cumsum([len(field.classes) for field in fields])[:-1])
        taught = [replace(field, classes=part) for field, part in zip(fields, parts, strict=True)]
        return replace(self.batches, target=replace(self.batches.target, fields=taught))


def _mirrored(field: Field) -> Field:
    places = (field.pixels.shape[1::-1] - field.places)[:, ::-1]
    return replace(field, pixels=np.ascontiguousarray(field.pixels[::-1, ::-1].swapaxes(0, 1)), places=places)
