"""`uda data check`."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from uda.console import say
from uda.datasets.checks import Inventory, inventory
from uda.datasets.fields import in_fields, labels_of, raster_in
from uda.datasets.named import find_dataset
from uda.datasets.samples import Dataset, evenly_spaced
from uda.errors import UserError, raise_problems
from uda.evaluation.omissions import omissions
from uda.imaging.calibration import Given
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, resize_labels, write_picture
from uda.imaging.stacks import open_planes
from uda.imaging.stains import BRIGHTFIELD
from uda.objects.overlays import outlined
from uda.report.sheets import contact_sheet
from uda.tasks.base import Task

SHEET_COLUMNS, SHEET_ROWS, SIDE = 4, 3, 384


def inspect_dataset(
    spec: str, sheet: Path, channel: str | None, task: Task, data_root: Path | None, model: Callable[[], Any]
) -> None:
    """`model` opens the one that looks for nuclei which labelled regions leave out."""
    dataset = find_dataset(spec, data_root, "all" if spec.lower() != "polyp" else "train")
    pairs = sum(sample.mask is not None for sample in dataset.samples)
    labelled = pairs > 0 or len(dataset.problems) > len(dataset.samples)
    images, dataset = (
        len(dataset.samples),
        dataset if task.whole_images else in_fields(dataset, LARGEST_UNSTREAMED_PIXELS),
    )
    given = Given(
        modality=BRIGHTFIELD if task.whole_images else "auto", channel=channel, is_balanced=not task.whole_images
    )
    found = inventory(dataset, task.read_labels if labelled else None, given)
    say(f"{spec}: {images} images, " + (f"{pairs} paired with a mask" if labelled else "no masks: it can be a target"))
    if found.shapes:
        _describe(dataset, found)
        _draw(dataset, given, task, sheet)
    raise_problems("Problems", found.problems)
    if regions := [] if task.whole_images else [each for each in in_fields(dataset).samples if each.field]:
        raise_problems("Problems", omissions(regions, model(), given))
    say("No problems.")


def _counted(counts: Counter[str]) -> str:
    shown = [f"{name} ({count})" for name, count in counts.most_common(5)]
    return ", ".join(shown + ["…"] * (len(counts) > 5))


def _describe(dataset: Dataset, found: Inventory) -> None:
    pixel_size = dataset.pixel_size or found.pixel_size
    say(f"Sizes: {_counted(Counter(f'{width}×{height}' for height, width in found.shapes))}")
    say(f"Pixels: {_counted(found.formats)}; {_counted(found.modalities)}")
    say(f"Pixel size: {f'{pixel_size:.4g} µm' if pixel_size else 'unknown'}")
    if len(found.diameters):
        counts, areas = [len(areas) for areas in found.areas], np.concatenate(found.areas)
        say(f"Objects: {sum(counts)}, from {min(counts)} to {max(counts)} an image; {counts.count(0)} empty masks")
        say(f"Object area: median {np.median(areas):.0f} px, from {areas.min()} to {areas.max()}")


def _draw(dataset: Dataset, given: Given, task: Task, path: Path) -> None:
    columns: dict[str, list[np.ndarray]] = {}
    for index in evenly_spaced(len(dataset.samples), SHEET_COLUMNS * SHEET_ROWS):
        sample = dataset.samples[index]
        assert sample.image
        with suppress(UserError):  # it is among the problems already
            raster = raster_in(sample, open_planes(sample.image, given, 1)[0])
            picture = raster.thumbnail(2 * SIDE)
            if sample.mask and not raster.streams:
                labels = labels_of(sample, raster.shape, task.read_labels)
                picture = outlined(picture, resize_labels(labels.astype(np.int32), *picture.shape[:2]))
            columns[f"{index + 1}: {sample.name[:40]}"] = [picture]
    if not columns:
        return
    titles = list(columns)
    rows = [
        contact_sheet({t: columns[t] for t in titles[i : i + SHEET_COLUMNS]}, SIDE)
        for i in range(0, len(titles), SHEET_COLUMNS)
    ]
    width = rows[0].shape[1]
    write_picture(
        path, np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0)), constant_values=255) for row in rows])
    )
    say(f"Contact sheet: {path}")
