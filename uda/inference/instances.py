"""From an image of any size to its nuclei."""

from collections.abc import Sequence

import cv2
import numpy as np
from detectron2.config import CfgNode
from torch import nn

from uda.console import say, track
from uda.errors import UserError
from uda.inference.journal import Journal
from uda.inference.pasting import paste_masks
from uda.inference.predictor import Predictor
from uda.inference.tiling import Tile, plan_tiles
from uda.io.images import resize
from uda.io.nuclei import Nuclei, Nucleus
from uda.io.polygons import Shape, bounds_of, fill
from uda.io.rasters import Raster, Slide, Window
from uda.io.stains import GLASS, haematoxylin, tissue
from uda.modeling.detection import Detections, DetectionSettings, detect
from uda.modeling.precision import autocast
from uda.modeling.views import VIEWS

LARGEST_RESCALING = 8
GLIMPSE = 128
# Two tiles may place one nucleus on different sides of their seam, so both look this far across it.
SEAM_SLACK = 6


class InstancePredictor(Predictor):
    def __init__(self, model: nn.Module, cfg: CfgNode) -> None:
        super().__init__(model, cfg)
        test = cfg.TEST
        threshold = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST
        self.settings = DetectionSettings(VIEWS[: test.VIEWS], threshold, test.OBJECTNESS_FLOOR)
        self.grid = self.model.backbone.size_divisibility

    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        return self.find_nuclei(self.raster(image, pixel_size)).labels()

    def zoom_for(self, pixel_size: float | None) -> float:
        """How much an image is enlarged before the model sees it."""
        ratio = pixel_size / self.pixel_size if pixel_size and self.pixel_size else 1.0
        if not 1 / LARGEST_RESCALING <= ratio <= LARGEST_RESCALING:
            raise UserError(
                f"{pixel_size:g} µm a pixel is over {LARGEST_RESCALING} times off the model's "
                f"{self.pixel_size:g}. Give the right value with --pixel-size."
            )
        return (1.0 if abs(ratio - 1) < 0.05 else ratio) * (self.cfg.DATA.TARGET_ZOOM or 1.0)

    def find_nuclei(
        self,
        raster: Raster,
        regions: Sequence[Shape] = (),
        zoom: float | None = None,
        title: str = "",
        journal: Journal | None = None,
    ) -> Nuclei:
        """Nuclei in the raster's own coordinates, only those centred in `regions` if any are given."""
        zoom = zoom or self.zoom_for(raster.pixel_size)
        height, width = (max(1, round(side * zoom)) for side in raster.shape)
        tiles = plan_tiles((height, width), self.cfg.TEST.TILE, self.cfg.TEST.TILE_MARGIN, self.grid)
        to_native = np.tile(np.divide(raster.shape, (height, width)), 2)
        nuclei = Nuclei(raster.shape, raster.pixel_size)
        bounds = np.array([bounds_of(region) for region in regions]).reshape(-1, 4)
        remaining = range(journal.replay(nuclei) if journal else 0, len(tiles))
        if remaining.start:
            say(f"{title}: going on after tile {remaining.start:,} of {len(tiles):,}")
        for index in track(remaining, title) if title and len(tiles) > 4 else remaining:
            tile, earlier = tiles[index], len(nuclei)
            top, left, bottom, right = (np.array(tile.window) * to_native).round().astype(int).tolist()
            near = np.flatnonzero(((bounds[:, :2] < (bottom, right)) & (bounds[:, 2:] > (top, left))).all(1))
            if len(near) or not regions:
                self._add_tile(nuclei, raster, tile, (top, left, bottom, right), [regions[i] for i in near.tolist()])
            if journal and len(nuclei) > earlier:
                journal.record(index, nuclei.items[earlier:])
        return nuclei

    def _add_tile(self, nuclei: Nuclei, raster: Raster, tile: Tile, window: Window, regions: list[Shape]) -> None:
        top, left, bottom, right = window
        native_size = (bottom - top, right - left)
        # A slide's pyramid shows bare glass for a fraction of the cost of decoding it.
        if isinstance(raster, Slide) and raster.read(window, (GLIMPSE, GLIMPSE)).min() >= GLASS:
            return
        pixels = raster.read(window, (tile.window[2] - tile.window[0], tile.window[3] - tile.window[1]))
        allowed = tissue(255 - pixels if raster.fluorescent else pixels, raster.fluorescent)
        if not allowed.any():
            return
        found = self._detect(self._as_trained(pixels, raster.fluorescent), tile)
        boxes = found.boxes.cpu().numpy() * np.tile(np.divide(native_size, allowed.shape)[::-1], 2)
        allowed = cv2.resize(allowed.view(np.uint8), native_size[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
        inside = np.logical_or.reduce([fill(region, window) for region in regions]) if regions else None
        stain = resize(pixels[..., 0] / np.float32(255) if raster.fluorescent else haematoxylin(pixels), *native_size)
        scores, taken = found.scores.tolist(), nuclei.labels(window) > 0
        for index, y, x, mask in paste_masks(boxes, found.masks.cpu().numpy(), taken, self.cfg.TEST.MASK_THRESHOLD):
            height, width = mask.shape
            box = np.s_[y : y + height, x : x + width]
            on_tissue = 2 * np.count_nonzero(allowed[box] & mask) > np.count_nonzero(mask)
            if on_tissue and (inside is None or inside[y + height // 2, x + width // 2]):
                intensity = cv2.mean(stain[box], mask.view(np.uint8))[0]
                nuclei.add(Nucleus.from_mask(top + y, left + x, mask, scores[index], intensity))

    def _detect(self, pixels: np.ndarray, tile: Tile) -> Detections:
        height, width = pixels.shape[:2]
        padded = cv2.copyMakeBorder(pixels, 0, -height % self.grid, 0, -width % self.grid, cv2.BORDER_REPLICATE)
        top, left, bottom, right = np.subtract(tile.core, tile.window[:2] * 2).tolist()
        core = (left - SEAM_SLACK, top - SEAM_SLACK, right + SEAM_SLACK, bottom + SEAM_SLACK)
        with autocast(self.device, self.dtype):
            return detect(self.model, self._to_tensor(padded), self.settings, core)
