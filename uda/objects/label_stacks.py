"""Label images of z-stacks and time series, from any tool."""

from pathlib import Path

import numpy as np
import scipy

from uda.errors import UserError
from uda.imaging.readers import TIFF_SUFFIXES, open_source
from uda.io.reading import reading
from uda.objects.masks import as_integers
from uda.objects.runs import Runs


class LabelPlanes:
    """Planes that the file does not name are taken in the order of the stack that they label."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = (
            path,
            open_source(path, as_mask=True, allow_stack=True, axes="ZYX" if _is_unnamed(path) else None),
        )
        self.count, self.shape = self.source.frames * self.source.depth, self.source.levels[0]

    def check(self, count: int, shape: tuple[int, int], other: str) -> None:
        if (self.count, self.shape) != (count, shape):
            sizes = (
                f"{planes} planes of {size[1]}×{size[0]} px"
                for planes, size in ((self.count, self.shape), (count, shape))
            )
            raise UserError(f"{self.path} has {next(sizes)}, but {other} has {next(sizes)}.")

    def runs(self, index: int) -> Runs:
        with reading(self.path):
            runs = Runs.of(as_integers(self.source.plane(*divmod(index, self.source.depth)).whole().pixels))
        return runs.with_values(runs.value.astype(np.int64))

    def volume(self, first: int, depth: int) -> Runs:
        """Those planes one below another."""
        runs = Runs.joined([self.runs(first + z).shifted(z * self.shape[0], 0) for z in range(depth)])
        return _as_objects(runs, (depth, *self.shape))


def volume_runs(labels: np.ndarray) -> Runs:
    """Of (Z, Y, X), with its planes one below another."""
    return _as_objects(Runs.of(as_integers(labels.reshape(-1, labels.shape[2]))), labels.shape)


def _as_objects(runs: Runs, shape: tuple[int, ...]) -> Runs:
    """In a binary mask, each connected region is one."""
    if not len(runs) or not runs.value.min() == runs.value.max() in (1, 255):
        return runs
    inside = runs.paint((shape[0] * shape[1], shape[2]), np.uint8).reshape(shape)
    return Runs.of(scipy.ndimage.label(inside)[0].reshape(-1, shape[2]))


def _is_unnamed(path: Path) -> bool:
    source = open_source(path, as_mask=True, allow_stack=True)
    return source.unnamed_planes and not source.is_stack


def is_label_stack(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    source = open_source(path, as_mask=True, allow_stack=True)
    return source.is_stack
