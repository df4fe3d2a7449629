"""A cell round each nucleus, with its border where the image shows it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from uda.errors import UserError, unknown_name
from uda.imaging.channels import named_channel
from uda.imaging.images import Window
from uda.imaging.light import LEAST_CONTRAST
from uda.imaging.rasters import Raster
from uda.imaging.tissue import section_mask
from uda.measure.cell_signal import CellSignal
from uda.measure.signals import stain_amounts
from uda.objects.cells import attached, by_first_pixel, cheapest, distances, nearest, rims, small_dtype
from uda.objects.masks import grow
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs

MEMBRANE_WIDTH, THIN_CYTOPLASM = 0.5, 1.0  # µm
FILTER_MARGIN = 4  # px, for blurs and gradients
# What a step costs: anywhere; more where there is no signal, for each factor of e in the signal, and for DAB.
STEP, OFF_SIGNAL, PER_CHANGE, PER_DAB = 4, 8, 200, 30
EDGE_SHARE = 0.15  # of the signal beside its nucleus, at which a cell ends
BLUR_FALL = 3  # beside a membrane, within 2 px
# A brown membrane is sought in each direction. It has at least so much DAB, and ends at this share of its peak.
SECTORS, LEAST_RIDGE, RIDGE_SHARE = 24, 0.1, 0.9
OWN_SPREAD, SHARED_WIDTH, WIDEST_NUCLEUS = 1.15, 1.5, 20  # how uneven a cell's own membrane is; µm; µm
_LOGARITHMS = np.round(PER_CHANGE * np.log(np.maximum(np.arange(2**16), 1))).astype(np.int16)


class CellGrower:
    """Its cells are the same whichever nuclei are asked for together."""

    def __init__(
        self, raster: Raster, reach: float, pixel_size: float, channels: Sequence[str], follows_dab: bool
    ) -> None:
        """`reach` is in pixels, and `pixel_size` may be a guess."""
        self.raster, self.reach, self.pixel_size, self.follows_dab = raster, reach, pixel_size, follows_dab
        self.membrane_width = max(1, round(MEMBRANE_WIDTH / pixel_size))
        self.margin = 2 * math.ceil(reach) + FILTER_MARGIN  # a rival may be as far beyond a pixel as its owner is
        self.margin += follows_dab * math.ceil(2 * reach + WIDEST_NUCLEUS / pixel_size)  # and then all of it counts
        self.signal = CellSignal(raster.planes.windows, _indices(raster, channels)) if channels else None
        self.interior = None  # of the section, reduced
        if not raster.calibration.light.fluorescent:
            self.interior = cv2.erode(section_mask(raster, pixel_size).view(np.uint8), np.ones((3, 3), np.uint8))

    def cells_of(self, nuclei: Nuclei, mosaic: Mosaic) -> Nuclei:
        """Numbered as the nuclei are, which the mosaic must hold with all that lie within `margin`."""
        top, left, bottom, right = window = self.raster.around(nuclei.runs.bounds(), self.margin)
        shape, own = (bottom - top, right - left), nuclei.runs.shifted(-top, -left)
        seeds = by_first_pixel(mosaic.runs_in(window))
        if self.signal:
            owners = self._along_signal(seeds, shape, self.signal.read(window), self.signal.least)
        elif self.follows_dab:
            dab = stain_amounts(self.raster, self.raster.planes.read(window))["dab"]
            owners = self._up_to_membranes(
                seeds, shape, cv2.GaussianBlur(cv2.convertScaleAbs(dab, alpha=100), (3, 3), 0)
            )
        else:
            owners = nearest(seeds, shape, self.reach)
        for allowed in (self._tissue(window), self._specimen(window)):
            if allowed is not None:
                allowed.ravel()[own.pixels(shape[1])] = True
                owners *= allowed
        numbers = np.zeros(seeds.value.max() + 1, np.int64)
        numbers[owners[own.row, own.column].astype(np.intp)] = own.value
        cells = Runs.of(owners)
        cells = attached(cells.with_values(numbers[cells.value.astype(np.intp)]), own)
        return Nuclei(cells.shifted(top, left), nuclei.score, nuclei.are_connected)

    def _specimen(self, window: Window) -> np.ndarray | None:
        """None where all is. Ink, a margin or a scale bar would pass for a cell's darkest stain."""
        y, x = np.ogrid[window[0] : window[2], window[1] : window[3]]
        return ~self.raster.is_excluded(y, x, with_fringe=True) if self.raster.has_excluded else None

    def _tissue(self, window: Window) -> np.ndarray | None:
        """None where all is. Clear cytoplasm is as pale as glass, so pixels decide only at the section's edge."""
        if self.interior is None:
            return None
        rows, columns = (
            np.arange(window[axis], window[axis + 2]) * self.interior.shape[axis] // self.raster.shape[axis]
            for axis in (0, 1)
        )
        if self.interior[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].all():
            return None
        pixels = cv2.blur(self.raster.calibration.light.scale(self.raster.planes.read(window)), (3, 3))
        glass = cv2.inRange(pixels, (255 - LEAST_CONTRAST,) * 3, (255,) * 3)
        return (glass == 0) | self.interior[rows].take(columns, axis=1).view(bool)

    def _along_signal(self, seeds: Runs, shape: tuple[int, int], signal: np.ndarray, least: float) -> np.ndarray:
        """Neighbours meet where the signal changes, be that a dark gap or a bright membrane."""
        nuclei = seeds.paint(shape, small_dtype(seeds.value.max()))
        logs = _LOGARITHMS.take(np.maximum(signal, int(least)))
        change = cv2.morphologyEx(logs, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) // 2
        owners = cheapest(nuclei, np.minimum(STEP + change + (signal < least) * np.int16(OFF_SIGNAL), 255), self.reach)
        index, distance = owners.astype(np.intp), distances(nuclei)
        beside = (distance > 0) & (distance <= max(2, THIN_CYTOPLASM / self.pixel_size))
        totals, areas = (np.bincount(index[beside], each, seeds.value.max() + 1) for each in (signal[beside], None))
        level = totals / np.maximum(areas, 1)
        inside = signal >= np.maximum(EDGE_SHARE * level, least).astype(np.uint16).take(index)
        # With no signal by its nucleus to go by, a cell ends where that of its membrane falls away.
        inside &= (level >= least).take(index) | (signal >= cv2.dilate(signal, np.ones((5, 5), np.uint8)) // BLUR_FALL)
        inside |= nuclei > 0
        # What is dark belongs to a cell if it is a small hole, or lies round the nucleus and is shut in by signal.
        dark, rim = Runs.of(index * ~inside), rims(owners, 1)
        piece, sums = dark.pieces(), map(dark.sums, (rim, rim & ~grow(inside, 1), beside))
        size, on_rim, opening, contact = (np.bincount(piece, each)[piece] for each in (dark.length, *sums))
        ring = areas[dark.value]
        is_kept = ((on_rim == 0) & (size < ring)) | ((2 * contact > ring) & (opening**2 < size))
        inside.ravel()[dark[is_kept].pixels(shape[1])] = True
        # A cell that lacks these markers still has others to be measured.
        inside[beside] |= (level < least)[index[beside]]
        return owners * inside

    def _up_to_membranes(self, seeds: Runs, shape: tuple[int, int], dab: np.ndarray) -> np.ndarray:
        """`dab` is in hundredths. Neighbours meet on its ridges, and no cell goes beyond its own."""
        count = seeds.value.max()
        nuclei = seeds.paint(shape, small_dtype(count))
        owners = cheapest(nuclei, cv2.convertScaleAbs(dab, alpha=PER_DAB / 100, beta=STEP), self.reach)
        places = np.flatnonzero((owners > 0) & (nuclei == 0))
        index, (y, x) = owners.ravel()[places].astype(np.intp) - 1, np.divmod(places, shape[1])
        centre_y, centre_x = (np.floor(each + 1e-6) for each in Nuclei(seeds, np.ones(count)).centre)
        turn = np.arctan2(y - centre_y[index], x - centre_x[index], dtype=np.float32) / (2 * np.pi)
        sector = (turn * SECTORS + SECTORS + 0.37).astype(np.intp) % SECTORS  # no border lies along the pixel grid
        ray, depth = index * SECTORS + sector, int(self.reach) + 3
        step = np.minimum(distances(nuclei).ravel()[places].round().astype(np.intp), depth - 2)
        sums, areas = (
            np.bincount(ray * depth + step, each, count * SECTORS * depth).reshape(-1, depth)
            for each in (dab.ravel()[places], None)
        )
        profile = sums / np.maximum(areas, 1)
        peak = profile.max(axis=1, keepdims=True)
        beyond = (np.arange(depth) > profile.argmax(axis=1, keepdims=True)) & (profile < RIDGE_SHARE * peak)
        ends = np.where(peak[:, 0] >= 100 * LEAST_RIDGE, beyond.argmax(axis=1), depth)
        # A few directions that disagree with those beside them have met a speck, or another cell's membrane.
        ends = np.sort([np.roll(ends.reshape(count, SECTORS), shift, axis=1) for shift in range(-2, 3)], axis=0)[2]
        owners.ravel()[places[step >= ends.ravel()[ray]]] = 0
        # The line between two cells is the darker one's, and a cell is as dark as most of the way round it.
        peaks = np.sort(peak.reshape(count, SECTORS), axis=1)[:, SECTORS // 4]
        levels = np.r_[0, peaks].astype(np.uint8).take(owners.astype(np.intp))
        most = cv2.convertScaleAbs(levels, alpha=OWN_SPREAD, beta=100 * LEAST_RIDGE / 2)
        beside = np.ones((2 * round(SHARED_WIDTH / self.pixel_size) + 1,) * 2, np.uint8)
        return owners * ~((dab > most) & (cv2.dilate(levels, beside) > most) & (nuclei == 0))


def _indices(raster: Raster, channels: Sequence[str]) -> list[int]:
    names = raster.planes.windows.channels
    if not raster.calibration.light.fluorescent or len(names) == 1:
        raise UserError("--cell-channels is for fluorescence of several channels. Leave it out, or give --channel.")
    indices = []
    for channel in channels:
        if (index := named_channel(names, channel)) is None:
            raise unknown_name("channel in --cell-channels", channel, names)
        indices.append(index)
    return indices
