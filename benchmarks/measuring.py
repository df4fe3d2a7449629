"""From a multiplex image and its nuclei, as files, to a table of cells."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from scipy.spatial import KDTree
from skimage.measure import regionprops_table
from skimage.segmentation import expand_labels, find_boundaries

import uda
from benchmarks.harness import Work
from benchmarks.inputs import kumar_image

CHANNELS, PIXEL_SIZE, REACH = 10, 0.5, 5
SHAPES = ["area", "centroid", "perimeter", "axis_major_length", "axis_minor_length", "eccentricity", "solidity", "bbox"]


def _files(step: int) -> tempfile.TemporaryDirectory:
    """The nuclei of Kumar's sixteen training images side by side, reduced by `step` and repeated to fill 4000² px."""
    scratch, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    parts = [kumar_image(index)[1][::step, ::step] for index in range(16)] * step**2
    before = np.cumsum([0, *(part.max() for part in parts)])
    parts = [np.where(part > 0, part + first, 0) for part, first in zip(parts, before, strict=False)]
    labels = np.block([parts[first : first + 4 * step] for first in range(0, len(parts), 4 * step)]).astype(np.uint16)
    planes = [
        cv2.blur((rng.integers(800, 3000, labels.max() + 1, np.uint16)[labels] * (labels > 0)), (3, 3))
        + rng.integers(100, 160, labels.shape, np.uint16)
        for _ in range(CHANNELS)
    ]
    about = {"axes": "CYX", "PhysicalSizeX": PIXEL_SIZE, "PhysicalSizeY": PIXEL_SIZE}
    tifffile.imwrite(f"{scratch.name}/image.ome.tif", np.array(planes), metadata=about)
    tifffile.imwrite(f"{scratch.name}/labels.tif", labels)
    return scratch


def scikit_image(step: int) -> Work:
    scratch = _files(step)

    def work() -> object:
        folder = Path(scratch.name)
        image, nuclei = (
            np.moveaxis(tifffile.imread(folder / "image.ome.tif"), 0, 2),
            tifffile.imread(folder / "labels.tif"),
        )
        cells = expand_labels(nuclei, REACH / PIXEL_SIZE)
        cytoplasm = cells * (nuclei == 0)
        compartments = {
            "": (nuclei, SHAPES),
            "cell_": (cells, ["area"]),
            "cytoplasm_": (cytoplasm, []),
            "membrane_": (cytoplasm * find_boundaries(cells, mode="inner"), []),
        }
        tables = [
            pd.DataFrame(regionprops_table(labels, image, ["label", *shapes, "intensity_mean"]))
            .set_index("label")
            .add_prefix(prefix)
            for prefix, (labels, shapes) in compartments.items()
        ]
        table = pd.concat(tables, axis=1)
        tree = KDTree(table[["centroid-0", "centroid-1"]])
        table["nearest"] = tree.query(tree.data, 2)[0][:, 1]
        table["neighbours"] = tree.query_ball_point(tree.data, 50 / PIXEL_SIZE, return_length=True) - 1
        table.to_parquet(folder / "table.parquet")
        return lambda: f"{len(table):,} cells"

    return work


def ours(step: int) -> Work:
    scratch = _files(step)

    def work() -> None:
        folder, output = Path(scratch.name), tempfile.mkdtemp(dir=scratch.name)
        uda.measure_labels(folder / "image.ome.tif", folder / "labels.tif", output, "parquet", channel=0, cells=REACH)

    return work
