"""Corrected labels, saved as `--labelled` reads them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from uda.errors import UserError
from uda.io.atomic import atomic_path, write_json
from uda.objects.labels import numbered
from uda.objects.outlines import trace
from uda.objects.runs import Runs

COLOURS = {"Region*": (0, 0, 180), "Nucleus": (0, 230, 60)}  # QuPath's importer needs one for each class


def write_corrections(
    folder: Path,
    name: str,
    pixels: np.ndarray,
    labels: np.ndarray,
    regions: Sequence[np.ndarray] | None,
    pixel_size: float | None,
    overwrite: bool,
) -> None:
    """`regions` are rings of (x, y). With None, the whole image counts as labelled."""
    stem = re.sub(r"[^\w -]", "_", name)
    image, mask = folder / "images" / f"{stem}.tif", folder / "masks" / f"{stem}.geojson"
    if labels.shape != pixels.shape[:2]:
        raise UserError("The labels and the image differ in size. Choose the image that the labels were made from.")
    if regions is not None and min(map(len, regions), default=0) < 3:
        raise UserError("Draw a rectangle or a polygon round each corrected place, and no lines.")
    if not overwrite and (image.exists() or mask.exists()):
        raise UserError(f"{folder} already holds {stem}. Rename the layer, or choose to overwrite.")
    outlines = trace(Runs.of(numbered(labels.astype(np.int32))).largest_pieces()).rings() if labels.any() else []
    features = [_feature(np.vstack([ring, ring[:1]]), "annotation", "Region*") for ring in regions or ()]
    features += [_feature(ring, "detection", "Nucleus") for ring in outlines]
    size = {f"PhysicalSize{axis}": pixel_size for axis in "XY" if pixel_size}
    with atomic_path(image) as partial:
        tifffile.imwrite(partial, pixels, ome=True, metadata=size, compression="zlib")
    write_json(mask, {"type": "FeatureCollection", "features": features})


def _feature(ring: np.ndarray, kind: str, name: str) -> dict:
    properties = {"objectType": kind, "classification": {"name": name, "color": COLOURS[name]}}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
        "properties": properties,
    }
