"""The target's own tiles under the starting model and the trained one, for judging a run with no labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uda.data.patches import Patch
from uda.datasets.samples import evenly_spaced
from uda.evaluation.instances import instance_scores, overlaps
from uda.imaging.evidence import blobs
from uda.imaging.images import write_picture
from uda.imaging.rasters import prepared
from uda.imaging.stains import is_brown, optical_density
from uda.objects.masks import IGNORE
from uda.objects.nuclei import Nuclei
from uda.objects.overlays import outlined
from uda.objects.runs import Runs
from uda.segment.instances import InstancePredictor

TILE, TILES, SHOWN = 384, 24, 4
FEWEST_OF_A_KIND, LEAST_KEPT, MOST_MISTAKES = 15, 0.6, 0.25


def tiles_of(target: Sequence[Patch]) -> list[Patch]:
    tiles = [
        (image.pixels[top : top + TILE, left : left + TILE], image.stains)
        for image in target
        for top in range(0, max(len(image.pixels) - TILE, 0) + 1, TILE)
        for left in range(0, max(image.pixels.shape[1] - TILE, 0) + 1, TILE)
    ]
    return [
        Patch(np.ascontiguousarray(pixels), None, stains)
        for pixels, stains in map(tiles.__getitem__, evenly_spaced(len(tiles), TILES))
    ]


def find_in(predictor: InstancePredictor, tiles: Sequence[Patch]) -> list[Nuclei]:
    mosaics = (predictor.find_nuclei(prepared(tile.pixels), zoom=1.0) for tile in tiles)
    return [mosaic.whole() for mosaic in mosaics]


def kept_by_kind(tiles: Sequence[Patch], before: Sequence[Nuclei], after: Sequence[Nuclei]) -> dict[str, float]:
    """Of the surer half of each kind of nucleus that the starting model found, the share that is still covered."""
    rows = []
    for tile, old, new in zip(tiles, before, after, strict=True):
        planes = np.moveaxis(optical_density(tile.pixels), 2, 0)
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


def new_mistakes(tiles: Sequence[Patch], before: Sequence[Nuclei], after: Sequence[Nuclei]) -> dict[str, float]:
    """The share of the nuclei that are new and lie on no stain; and of the earlier ones, that now share an outline."""
    false = merged = 0
    for tile, old, new in zip(tiles, before, after, strict=True):
        if not len(new):
            continue
        explained = np.logical_or(*blobs(tile.pixels, tile.stains)) | (old.runs.paint(tile.pixels.shape[:2]) > 0)
        false += int(np.sum(new.runs.totals(new.runs.sums(explained), len(new)) < new.area / 4))
        owners = new.runs.paint(explained.shape)[tuple(each.astype(int) for each in old.centre)]
        merged += int(np.sum((np.bincount(owners)[owners] > 1) & (owners > 0)))
    counts = (max(FEWEST_OF_A_KIND, sum(map(len, each))) for each in (after, before))
    return {"false": false / next(counts), "merged": merged / next(counts)}


def area_ratio(before: Sequence[Nuclei], after: Sequence[Nuclei]) -> float:
    """The new area of the nuclei that both found, over the old."""
    tables = (overlaps(old.runs, new.runs) for old, new in zip(before, after, strict=True))
    old, new = np.concatenate(
        [np.c_[each.true_areas[each.true], each.pred_areas[each.pred]][each.iou > 0.7] for each in tables]
    ).T
    return float(new.sum() / old.sum()) if len(old) >= FEWEST_OF_A_KIND else 1.0


def harms(kept: dict[str, float], mistakes: dict[str, float]) -> list[str]:
    """What adapting did that no gain would make up for, in words."""
    lost = [name for name, share in kept.items() if share < LEAST_KEPT]
    words = {"false": "outlined what holds no stain", "merged": "merged nuclei"}
    made = [words[name] for name, share in mistakes.items() if share > MOST_MISTAKES]
    return [f"lost nuclei that are {' or '.join(lost)}"] * bool(lost) + made


def draw_tiles(folder: Path, tiles: Sequence[Patch], before: Sequence[Nuclei], after: Sequence[Nuclei]) -> None:
    """Some tiles from all over the target, and those whose nuclei have the lowest scores."""
    doubt = [1 - np.average(each.score, weights=each.area) if len(each) else 0 for each in after]
    chosen = {"typical": evenly_spaced(len(tiles), SHOWN), "uncertain": np.argsort(doubt)[::-1][:SHOWN].tolist()}
    for group, indices in chosen.items():
        for place, index in enumerate(indices):
            tile = tiles[index].pixels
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
        found = [each.find_nuclei(prepared(pixels), zoom=1.0).labels() for each in predictors]
        scores.append([instance_scores(labels, each)["aji"] for each in found])
        if index in shown:
            part = np.s_[:TILE, :TILE]
            given = np.where((labels == IGNORE)[..., None], pixels // 2, pixels)[part]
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
