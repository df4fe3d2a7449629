"""One picture by which to check an input: its tissue, maps of density and positivity, and tiles with outlines."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from uda.export.colours import NEGATIVE, POSITIVE, Kind, kinds_for
from uda.export.pictures import Scene
from uda.imaging.images import resize, resize_labels
from uda.imaging.windows import window_at
from uda.measure.hot_spots import CELLS
from uda.measure.tally import DAB_BIN, Tally
from uda.objects.overlays import outlined

SIDE, GAP = 320, 6
CROWDING = (0.2, 0.6, 1.0)  # quantiles of the density at which tiles are shown
TISSUE_COLOUR, REGION_COLOUR = (0, 150, 255), (255, 190, 0)
SHARE_COLOURS = np.array([NEGATIVE.colour, (255, 235, 170), POSITIVE.colour])  # at none, half and all


def check_picture(scene: Scene) -> np.ndarray:
    tally = scene.tally
    raster, density = tally.raster, tally.density
    height, width = (max(1, round(side * SIDE / max(raster.shape))) for side in raster.shape)
    tissue = resize(tally.tissue.view(np.uint8) * 255, height, width) > 127
    view = outlined(
        resize(raster.calibration.light.as_seen(raster.overview), height, width), tissue, TISSUE_COLOUR, bold=True
    )
    if tally.regions:
        from uda.objects.annotations.regions import rings_of

        factors = np.divide((width, height), raster.shape[::-1])
        polygons = [polygon for shape in tally.regions.shapes for polygon in rings_of(shape, factors)]
        cv2.polylines(view, [ring.astype(np.int32) for rings in polygons for ring in rings], True, REGION_COLOUR, 2)
    levels = (density * 255 / max(density.max(), 1)).astype(np.uint8)
    covered = (max(1, round(bins * tally.bin * SIDE / max(raster.shape))) for bins in density.shape)
    heat = cv2.applyColorMap(resize_labels(levels, *covered)[:height, :width], cv2.COLORMAP_INFERNO)[..., ::-1]
    order = np.argsort(density, axis=None, kind="stable")[-max(1, int(np.count_nonzero(density))) :]
    bins = (np.unravel_index(order[round(share * (len(order) - 1))], density.shape) for share in CROWDING)
    places = [(int((row + 0.5) * tally.bin), int((column + 0.5) * tally.bin)) for row, column in bins]
    maps = [view, heat]
    if tally.scoring:
        maps.append(_positivity(tally, height, width))
        if (spot := tally.hot_spots[0]) and spot.percent_positive and tally.count > CELLS:
            x, y, radius = (round(each * SIDE / max(raster.shape)) for each in (spot.x, spot.y, spot.radius))
            for picture in (view, maps[-1]):
                cv2.circle(picture, (x, y), max(radius, 4), (0, 0, 0), 2, cv2.LINE_AA)
            places[-1] = (int(spot.y), int(spot.x))
    windows = dict.fromkeys(window_at(raster.shape, place, (SIDE, SIDE)) for place in places)
    sheet = np.full((SIDE, (len(maps) + len(CROWDING)) * (SIDE + GAP) - GAP, 3), 255, np.uint8)
    for index, picture in enumerate([*maps, *map(scene.tile, windows)]):
        sheet[: len(picture), index * (SIDE + GAP) :][:, : picture.shape[1]] = picture
    return sheet


def _positivity(tally: Tally, height: int, width: int) -> np.ndarray:
    """The share of positive nuclei round each place, which is white where there are none."""
    (centres, positive), zoom = tally.positives(), np.divide((height, width), tally.raster.shape)
    places = np.ravel_multi_index(tuple((centres * zoom).astype(int).T), (height, width), mode="clip")
    blur = max(1.5, 1.5 * (tally.diameter or 0) * zoom[0])
    every, brown = (
        cv2.GaussianBlur(np.bincount(each, minlength=height * width).reshape(height, width).astype("f4"), (0, 0), blur)
        for each in (places, places[positive])
    )
    colours = np.dstack([np.interp(brown / np.maximum(every, 1e-9), (0, 0.5, 1), each) for each in SHARE_COLOURS.T])
    opacity = np.minimum(every * 4 * np.pi * blur**2, 1)[..., None]  # full over the middle of a lone nucleus
    return (255 + opacity * (colours - 255)).astype(np.uint8)


def legend_of(tally: Tally) -> list[dict[str, str]]:
    """For the page: what the outlines' colours mean, if they show classes."""
    return _named(kinds_for(tally.scoring, tally.class_names)) if tally.class_names else []


def _named(kinds: Iterable[Kind]) -> list[dict[str, str]]:
    return [{"name": kind.name, "colour": bytes(kind.colour).hex()} for kind in kinds]


def histogram_of(tally: Tally) -> dict[str, Any] | None:
    """For the page: how many nuclei have each amount of DAB, coloured by grade, and the thresholds."""
    if not (scoring := tally.scoring):
        return None
    return {
        "column": scoring.column,
        "bin": DAB_BIN,
        "counts": tally.histogram.tolist(),
        "grades": scoring.grades((np.arange(len(tally.histogram)) + 0.5) * DAB_BIN).tolist(),
        "thresholds": scoring.thresholds,
        "kinds": _named(kinds_for(scoring)),
    }
