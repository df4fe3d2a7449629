"""One picture by which to check an input: its tissue, the density of its nuclei, and tiles with their outlines."""

import cv2
import numpy as np

from uda.imaging.images import resize, resize_labels
from uda.imaging.windows import window_at
from uda.measure.tally import Tally
from uda.objects.nuclei import Mosaic
from uda.objects.overlays import outlined

SIDE, GAP = 320, 6
CROWDING = (0.2, 0.6, 1.0)  # quantiles of the density at which tiles are shown
TISSUE_COLOUR, REGION_COLOUR = (0, 150, 255), (255, 190, 0)


def check_picture(tally: Tally, mosaic: Mosaic) -> np.ndarray:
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
    windows = dict.fromkeys(window_at(raster.shape, place, (SIDE, SIDE)) for place in places)
    tiles = [outlined(raster.picture(window), mosaic.labels(window), bold=True) for window in windows]
    sheet = np.full((SIDE, (2 + len(CROWDING)) * (SIDE + GAP) - GAP, 3), 255, np.uint8)
    for index, picture in enumerate([view, heat, *tiles]):
        sheet[: len(picture), index * (SIDE + GAP) :][:, : picture.shape[1]] = picture
    return sheet
