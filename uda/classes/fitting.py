"""A classifier fitted to some fields."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uda.classes.batches import ClassBatches, ClassTeacher, Pool, predictor_of
from uda.classes.fields import UNMARKED, Field
from uda.classes.network import ClassNetwork, Learner, fit_signals
from uda.data.augmentation import on_device
from uda.data.patches import Patch
from uda.data.recolouring import Palette, palettes_of
from uda.engine.muon import muon_for
from uda.engine.schedules import one_cycle
from uda.engine.trainer import Job, Trainer
from uda.errors import UserError, unknown_name
from uda.imaging.stains import HE
from uda.layers.unet import record_peaks
from uda.measure.classifier import ClassCard
from uda.modeling.precision import choose_device, choose_dtype

WEIGHT_DECAY = 0.05
TEACHER_ROUNDS = (0.12, 0.28, 0.44, 0.6, 0.76)  # of the steps
MOST_TARGET_PIXELS = 8_000_000  # as the classifier sees them, since each round is a pass over them all


@dataclass(frozen=True)
class Recipe:
    """The settings that `uda train --classes` takes as KEY VALUE, in capitals."""

    steps: int = 700
    images: int = 12  # patches a step; with a target these are its, and half as many again are marked ones
    rate: float = 4e-3
    augmentation: float = 0.6  # of stain, focus and noise
    balance: float = 0.25  # a class's weight in the loss is its share to the power of minus this
    recolouring: bool = False  # H&E takes on the colours of other images, which are the target's if there is one
    reversal: float = 0.0  # the strength of the discriminator's reversed gradient
    teacher: bool = True  # whether the target's surest nuclei are taught
    # Of the target's patches, at most. The teacher sees them as they are, so a class spreads to its long nuclei.
    stretch: float = 2.0
    device: str = "auto"
    about: str = ""  # a note for its card
    seed: int = 0

    def changed(self, settings: Mapping[str, Any]) -> "Recipe":
        known, changes = asdict(self), dict[str, Any]()
        for key, value in settings.items():
            if (name := key.lower()) not in known:
                raise unknown_name("setting of a classifier", key, map(str.upper, known))
            kind = type(known[name])
            try:
                changes[name] = {"true": True, "false": False}[str(value).lower()] if kind is bool else kind(value)
                if kind in (int, float) and not (name in ("steps", "images")) <= changes[name] < np.inf:
                    raise ValueError(value)
            except (KeyError, ValueError) as error:
                raise UserError(f"{key} cannot be {value}. Its default is {known[name]}.") from error
        return replace(self, **changes)


def fit(
    network: ClassNetwork,
    card: ClassCard,
    source: Sequence[Field],
    target: Sequence[Field],
    recipe: Recipe,
    folder: Path,
) -> tuple[Learner, ClassCard]:
    """It goes on from any checkpoint in `folder`."""
    classes, device = np.concatenate([field.classes for field in source]), choose_device(recipe.device)
    marked, count = classes != UNMARKED, len(card.names)
    if card.signals:
        signals = np.concatenate([field.signals for field in source])
        card = replace(card, weights=fit_signals(signals[marked], classes[marked], count))
    # The many nuclei round a few dots serve as a target.
    if is_sparse := not target and recipe.teacher and marked.mean() < 0.5:
        target = [field.only(np.False_) for field in source if (field.classes != UNMARKED).any()]
        target = target[:: 1 + sum(field.pixels[..., 0].size for field in target) // MOST_TARGET_PIXELS]
    torch.manual_seed(recipe.seed)
    weights = (np.bincount(classes[marked], minlength=count) + 1.0) ** -recipe.balance
    model = Learner(network, weights / weights.mean(), recipe.reversal * bool(target))
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    palettes = _palettes(target or source) if recipe.recolouring and set(card.stains) == {HE} else []
    counts = (recipe.images, -(-recipe.images // 2))[:: -1 if target and not is_sparse else 1]
    pools = Pool(source, counts[0], palettes), Pool(target, counts[1], stretch=recipe.stretch) if target else None
    batches = ClassBatches(*pools, card, recipe.augmentation)
    rounds = sorted({max(1, round(share * recipe.steps)) for share in TEACHER_ROUNDS})
    job = Job(
        title="Training",
        folder=folder,
        model=model.train(),
        optimizer=muon_for(model, recipe.rate, 3 * recipe.rate, WEIGHT_DECAY),
        schedule=one_cycle(0.05),
        batches=batches,
        steps=recipe.steps,
        seed=recipe.seed,
        dtype=choose_dtype("auto", device),
        gradient_clip=5,
        average_over=0.1,
        teacher=ClassTeacher(batches, rounds) if target and recipe.teacher else None,
    )
    trained = Trainer(job).run().cpu()
    assert isinstance(trained, Learner)
    if is_sparse:
        odds = np.concatenate(list(map(predictor_of(trained, card), target)))
        trained.network.get_parameter("head.0.bias").data += torch.from_numpy(prevalence_logits(odds)).float()
    samples = (on_device(batches(np.random.default_rng(seed), 1), torch.device("cpu")) for seed in range(4))
    record_peaks(trained, torch.cat([each["images"] for each in samples]))
    return trained, card


def prevalence_logits(odds: np.ndarray) -> np.ndarray:
    """People dot about as many of each class, however rare. This finds the true shares (Saerens et al., 2002)."""
    gains = np.ones(odds.shape[1])
    for _ in range(20):
        gains = len(gains) * (odds * gains / (odds @ gains)[:, None]).mean(axis=0)
    return np.log(gains + 0.02)  # so that no class is ruled out


def _palettes(fields: Sequence[Field]) -> list[Palette]:
    return palettes_of(
        [Patch(np.ascontiguousarray(field.pixels[..., :3])) for field in fields[:: 1 + len(fields) // 100]]
    )
