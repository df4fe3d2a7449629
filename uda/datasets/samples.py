"""The files of a dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uda.objects.annotations.fields import Field

LabelReader = Callable[[Path, tuple[int, int], str], np.ndarray]  # takes a mask, and its image's size and `known_as`


@dataclass(frozen=True)
class Sample:
    name: str
    image: Path | None  # absent in a bare folder of masks
    mask: Path | None
    patient: str = ""
    group: str = ""
    folders: tuple[str, ...] = ()  # between the dataset's and its own
    field: Field | None = None  # if it is only that part of its image

    @property
    def known_as(self) -> str:
        """What a file that labels many images may call it: its path, without the suffix."""
        return (self.image.absolute().parent / Path(self.name).name).as_posix() if self.image else self.name


@dataclass(frozen=True)
class Dataset:
    name: str
    samples: list[Sample]
    pixel_size: float | None = None
    problems: list[str] = field(default_factory=list)  # faults of pairing, which matter only with labels
    left_out: list[Path] = field(default_factory=list)  # files under its folder that are not used, and are no litter
    parts: tuple["Dataset", ...] = ()  # if it joins several

    def unlabelled(self) -> "ImageSet":
        return ImageSet(
            self.name,
            [sample.image for sample in self.samples if sample.image],
            self.pixel_size,
            tuple(part.unlabelled() for part in self.parts),
        )


@dataclass(frozen=True)
class ImageSet:
    """What training is told about the target. It has no place for labels."""

    name: str
    images: list[Path]
    pixel_size: float | None = None
    parts: tuple["ImageSet", ...] = ()  # each gets an equal share of the pixels that training may hold


def evenly_spaced(length: int, most: int) -> list[int]:
    """Up to `most` indices, from the first to the last."""
    return np.unique(np.linspace(0, length - 1, most).astype(int)).tolist()
