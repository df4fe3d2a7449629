"""The target's own tiles under the starting model and the trained one, for judging a run with no labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uda.appearance import is_brown
from uda.appearance.stains import optical_density
from uda.data.patches import Patch
from uda.datasets.samples import evenly_spaced
from uda.evaluation.instances import instance_scores
from uda.inference.instances import InstancePredictor
from uda.io.images import write_picture
from uda.io.masks import DOUBTFUL
from uda.io.nuclei import Nuclei
from uda.io.overlays import outlined
from uda.io.rasters import ArrayRaster
from uda.io.runs import Runs

TILE, TILES, SHOWN = 384, 24, 4
FEWEST_OF_A_KIND, LEAST_KEPT = 15, 0.6


def tiles_of(target: Sequence[Patch]) -> list[np.ndarray]:
    tiles = [
        image.pixels[top : top + TILE, left : left + TILE]
        for image in target
        for top in range(0, max(len(image.pixels) - TILE, 0) + 1, TILE)
        for left in range(0, max(image.pixels.shape[1] - TILE, 0) + 1, TILE)
    ]
    return [np.ascontiguousarray(tiles[index]) for index in evenly_spaced(len(tiles), TILES)]


def find_in(predictor: InstancePredictor, tiles: Sequence[np.ndarray]) -> list[Nuclei]:
    mosaics = (predictor.find_nuclei(ArrayRaster(tile), zoom=1.0) for tile in tiles)
    return [Nuclei(mosaic.runs_in((0, 0, *mosaic.shape)), mosaic.scores()) for mosaic in mosaics]


def kept_by_kind(tiles: Sequence[np.ndarray], before: Sequence[Nuclei], after: Sequence[Nuclei]) -> dict[str, float]:
    """Of the surer half of each kind of nucleus that the starting model found, the share that is still covered."""
    rows = []
    for tile, old, new in zip(tiles, before, after, strict=True):
        planes = np.moveaxis(optical_density(tile), 2, 0)
        density = [old.runs.totals(old.runs.sums(plane), len(old)) / old.area for plane in planes]
        lost: Runs = old.runs.without(new.runs)
        rows.append(np.column_stack([old.score, old.area, lost.totals(lost.length, len(old)) < old.area / 2, *density]))
    table = np.concatenate(rows)
    if not len(table):
        return {}
    score, area, kept, brown, darkness = *table[:, :3].T, is_brown(table[:, 3:]), table[:, 3:].sum(axis=1)
    kinds = {"brown": brown, "not brown": ~brown}
    for values, (low, high) in ((area, ("small", "large")), (darkness, ("pale", "dark"))):
        kinds |= {low: values <= np.quantile(values, 1 / 3), high: values >= np.quantile(values, 2 / 3)}
    return {
        name: float(kept[members & (score >= np.median(score[members]))].mean())
        for name, members in kinds.items()
        if members.sum() >= FEWEST_OF_A_KIND
    }


def lost_kinds(kept: dict[str, float]) -> list[str]:
    return [name for name, share in kept.items() if share < LEAST_KEPT]


def draw_tiles(folder: Path, tiles: Sequence[np.ndarray], before: Sequence[Nuclei], after: Sequence[Nuclei]) -> None:
    """Some tiles from all over the target, and those whose nuclei have the lowest scores."""
    doubt = [1 - np.average(each.score, weights=each.area) if len(each) else 0 for each in after]
    chosen = {"typical": evenly_spaced(len(tiles), SHOWN), "uncertain": np.argsort(doubt)[::-1][:SHOWN].tolist()}
    for group, indices in chosen.items():
        for place, index in enumerate(indices):
            tile = tiles[index]
            found = [each[index].runs.paint(tile.shape[:2]) for each in (before, after) if each]
            _draw(folder / f"{group}_{place}.png", tile, found)


def compare_on_corrections(
    folder: Path, corrected: Sequence[Patch], predictors: Sequence[InstancePredictor]
) -> list[float]:
    """Each model's AJI against the user's labels, with pictures of some. The last model was trained on them."""
    scores, shown = [], evenly_spaced(len(corrected), SHOWN)
    for index in sorted({*shown, *evenly_spaced(len(corrected), TILES)}):
        pixels, labels = corrected[index].pixels, corrected[index].labels
        assert labels is not None
        found = [each.find_nuclei(ArrayRaster(pixels), zoom=1.0).labels() for each in predictors]
        scores.append([instance_scores(labels, each)["aji"] for each in found])
        if index in shown:
            part = np.s_[:TILE, :TILE]
            given = np.where((labels == DOUBTFUL)[..., None], pixels // 2, pixels)[part]
            _draw(
                folder / f"corrected_{index}.png",
                outlined(given, labels[part].clip(0), bold=True),
                [each[part] for each in found],
                pixels[part],
            )
    return np.mean(scores, axis=0).tolist()


def _draw(path: Path, first: np.ndarray, found: Sequence[np.ndarray], pixels: np.ndarray | None = None) -> None:
    pictures = [first, *(outlined(first if pixels is None else pixels, labels, bold=True) for labels in found)]
    write_picture(path, np.hstack([np.pad(each, ((0, 0), (0, 4), (0, 0)), constant_values=255) for each in pictures]))
