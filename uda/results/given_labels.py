"""What stands in a model's place in `uda measure`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uda.errors import UserError
from uda.measure.stage import Arrival
from uda.objects.given import Group, read_groups
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs
from uda.segment.card import ModelCard
from uda.segment.predictor import Predictor

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions


class NoModel(Predictor):
    """It expects nothing of images but the stain that it is told."""

    def __init__(self, stain: str | None = None) -> None:
        card = ModelCard(
            task="instance",
            modality="auto",
            stain="auto",
            channel="",
            invert_fluorescence=True,
            pixel_size=0,
            zoom=1,
            diameter=0,
            input_size=1024,
            tile=1024,
            tile_margin=0,
            views=1,
            score_threshold=0,
            mask_threshold=0,
        )
        super().__init__(card.with_options(None, None, stain), threaded=True)

    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        raise UserError("Finding nuclei needs a model. Load one, such as `nuclei`.")


def fill_from(labels: Path, image: str, mosaic: Mosaic, regions: "Regions | None") -> Iterator[Arrival]:
    """`image` is what a file that labels many images may call this one."""
    return _fill(read_groups(labels, mosaic.shape, image), mosaic, regions)


def fill_with(runs: Runs, mosaic: Mosaic, regions: "Regions | None") -> Iterator[Arrival]:
    """Their values are ids."""
    runs, ids = runs.renumbered()
    nuclei = Nuclei(runs, np.ones(len(ids)), are_connected=False)
    return _fill([Group(nuclei, ids, np.inf)], mosaic, regions)


def _fill(groups: Iterable[Group], mosaic: Mosaic, regions: "Regions | None") -> Iterator[Arrival]:
    for tile, (nuclei, ids, frontier) in enumerate(groups):
        if regions:
            kept = regions.contain(*nuclei.centre)
            nuclei, ids = nuclei.only(kept), ids[kept]
        mosaic.add(tile, nuclei, ids)
        yield nuclei, frontier
