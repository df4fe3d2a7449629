"""The nuclei of a z-stack or a time series."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from uda.console import track
from uda.cores import ordered_map
from uda.errors import UserError
from uda.export.stacks import LabelStack
from uda.export.writers import WRITERS
from uda.imaging.images import Window
from uda.imaging.stacks import EACH, ArraySource, Stack
from uda.imaging.stain_kind import IN_WORDS
from uda.io.reading import check_size
from uda.measure.rows import Rows
from uda.measure.signals import signal_names
from uda.measure.volumes import Table, Volumes, summary_rows
from uda.objects.journal import Journal
from uda.objects.label_stacks import LabelPlanes
from uda.objects.nuclei import TileStore
from uda.objects.runs import Runs
from uda.objects.volumes import Sections
from uda.results.image import ImageSegmentation
from uda.results.options import Options
from uda.results.sections import VolumeFinder, labelled_sections
from uda.results.segmentation import Segmentation
from uda.segment.instances import InstancePredictor
from uda.segment.predictor import Predictor

TABLES, LABELS, PICTURES = ("csv", "parquet", "h5ad"), ("labels", "cells"), ("overlay", "check", "summary")
FLAT_OPTIONS = ("--cells", "--classes", "--positive", "--positive-in")


@dataclass(eq=False, repr=False)
class StackSegmentation(Segmentation):
    """Planes are read and segmented a few at a time."""

    predictor: Predictor
    stack: Stack
    options: Options
    name: str
    file: Path | None
    keeps: bool = True  # its nuclei, for later; if not, their outlines wait on disk until they are written

    def __post_init__(self) -> None:
        stack, options = self.stack, self.options
        self.is_volume = stack.depth > 1 and options.z != EACH
        self.z_spacing = options.z_spacing or stack.source.z_spacing
        if self.is_volume and (flat := [flag for flag in options.flags() if flag in FLAT_OPTIONS]):
            raise UserError(f"it is a z-stack, and {flat[0]} works in one plane. Give --z max or --z each.")
        self.regions, self._given = options.regions(), LabelPlanes(options.labels) if options.labels else None
        self._of_planes = replace(options, region=None, min_area=None) if self.is_volume else options
        self.shown = self._plane(0, 0, Runs.joined([]) if self.is_volume else None)  # in the end, the fullest plane
        self.raster = self.shown.raster
        if self._given:
            self._given.check(stack.frames * stack.depth, self.raster.shape, "its image")
        self._kept: list[Rows | Table] | None = None
        self._summary, self._count = list[dict[str, Any]](), 0
        self._totals: dict[str, tuple[float, int]] = {}

    def __len__(self) -> int:
        return self._count

    @property
    def warnings(self) -> list[str]:
        return self.shown.warnings_if(is_given=bool(self._given))

    def describe(self) -> str:
        sizes = {"frames": self.stack.frames, "planes": self.stack.depth}
        extent = " × ".join(f"{size} {name}" for name, size in sizes.items() if size > 1) or "its projection"
        kind = IN_WORDS[self.raster.calibration.stains.kind]
        return f"{len(self):,} nuclei{' in 3D' * self.is_volume}, over {extent}, in {kind}"

    def labels(self, window: Window | None = None) -> np.ndarray:
        """(T, Z, Y, X), less the axes that it lacks. Ids begin again in each frame."""
        return self._painted("labels", window)

    def cell_labels(self, window: Window | None = None) -> np.ndarray:
        self.shown.cell_labels((0, 0, 1, 1))  # which refuses if it has none
        return self._painted("cells", window)

    def overlay(self) -> np.ndarray:
        """Of the plane that nuclei cover most."""
        return self.shown.overlay()

    def colours(self) -> np.ndarray:
        kinds = [np.zeros(len(rows.ids), int) if self.is_volume else rows.kinds for rows in self._tiles()]
        return self.shown.scene.palette[np.concatenate([np.empty(0, int), *kinds])]

    def _pixels(self) -> np.ndarray:
        assert isinstance(self.stack.source, ArraySource)
        return self.stack.source.array

    def _painted(self, kind: str, window: Window | None) -> np.ndarray:
        stack, (top, left, bottom, right) = self._labels[kind], window or (0, 0, *self.raster.shape)
        check_size(
            bottom - top, right - left, 4 * (bottom - top) * (right - left) * self.stack.frames * self.stack.depth
        )
        planes = np.array([plane[top:bottom, left:right] for plane in stack.planes(np.int32)])
        return planes.reshape(*stack.shape[:-2], *planes.shape[1:])

    def write(self, paths: Mapping[str, Path]) -> None:
        if "coco" in paths:
            raise UserError("it is a stack, and COCO describes flat images. Give --format geojson or labels.")
        subject = self.shown.subject
        with ExitStack() as held:
            tables, outlines = (
                [held.enter_context(WRITERS[kind].open(paths[kind], each)) for kind in kinds if kind in paths]
                for kinds, each in ((TABLES, replace(subject, no_rows=self._no_rows)), (["geojson"], subject))
            )
            for rows in self._found(held) if self._kept is None else self._kept:
                for take in tables * self._is_tabled(rows) + outlines * isinstance(rows, Rows):
                    take(cast(Rows, rows))
            for kind in paths.keys() & self._labels.keys():
                self._labels[kind].write(paths[kind], self.raster.pixel_size, self.z_spacing)
        for kind in paths.keys() & PICTURES:
            with WRITERS[kind].open(paths[kind], replace(self.shown.subject, findings=self._findings)):
                pass

    @property
    def _no_rows(self) -> Any:
        if not self.is_volume:
            return self.shown.subject.no_rows
        return self._volumes(np.empty(0, np.int64), np.empty(0)).table(self._place(0), self.regions)

    def _tiles(self) -> Iterator[Any]:
        return filter(self._is_tabled, self._kept or [])

    def _is_tabled(self, rows: Rows | Table) -> bool:
        return isinstance(rows, Table) == self.is_volume

    def _rows(self) -> list[dict[str, Any]]:
        warning = " ".join(self.warnings)
        return [dict(self.options.parts.fields) | row | {"warning": warning} for row in self._summary]

    def _findings(self) -> dict[str, Any]:
        return self.shown.subject.findings() | {
            "settings": self._settings,
            "options": self.options.describe(self.predictor),
            "warning": " ".join(self.warnings),
            "rows": self._rows(),
            "totals": self._totals,
        }

    def _place(self, frame: int, z: int | None = None) -> dict[str, int]:
        return ({"frame": frame} if self.stack.frames > 1 else {}) | (
            {} if z is None or self.stack.depth == 1 else {"z": z}
        )

    def _plane(self, frame: int, z: int, given: Runs | None) -> ImageSegmentation:
        raster, place = self.stack.plane(frame, z), self._place(frame, z)
        return ImageSegmentation(
            self.predictor, raster, self._of_planes, self.name, self.file, place=place, given=given
        )

    def _found(self, held: ExitStack) -> Iterator[Rows | Table]:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))

        def store(name: str) -> TileStore:
            return {} if self.keeps else held.enter_context(closing(Journal(folder / name, name)))

        sizes = dict(zip("TZYX", (self.stack.frames, self.stack.depth, *self.raster.shape), strict=True))
        self._labels = {kind: LabelStack(store(kind), sizes) for kind in LABELS[: 1 + bool(self.options.cells)]}
        kept = []
        for rows in self._in_volumes(store("sections")) if self.is_volume else self._in_planes():
            kept += [rows.bare() if isinstance(rows, Rows) else rows] * self.keeps
            yield rows
        self._kept = kept

    def _measured(self, places: list[tuple[int, int]], given: Any) -> Iterator[tuple[ImageSegmentation, list[Rows]]]:
        """`given` makes the runs of a plane whose nuclei are known."""

        def measure(place: tuple[int, int]) -> tuple[ImageSegmentation, list[Rows]]:
            plane = self._plane(*place, given(*place) if given else None)
            return plane, list(plane._tiles())

        for place, (plane, tiles) in zip(places, ordered_map(measure, places, self.predictor.threaded), strict=True):
            for stack, mosaic in zip(self._labels.values(), (plane.mosaic, plane.cells), strict=False):
                assert mosaic
                stack.add(*place, mosaic.runs_in((0, 0, *mosaic.shape)))
            self.shown = max(plane, self.shown, key=lambda each: each.tally.totals.get("area_px", (0, 0)))
            yield plane, tiles

    def _in_planes(self) -> Iterator[Rows]:
        depth, labels = self.stack.depth, self._given
        places = [divmod(index, depth) for index in range(self.stack.frames * depth)]
        planes = self._measured(places, labels and (lambda frame, z: labels.runs(frame * depth + z)))
        for _, (plane, tiles) in zip(track(places, self.name), planes, strict=True):
            self._note([dict(plane.place) | row for row in plane.tally.rows()], plane.tally.totals)
            yield from tiles

    def _in_volumes(self, store: TileStore) -> Iterator[Rows | Table]:
        stain = {"stain": self.raster.calibration.stains.kind}
        for frame in range(self.stack.frames):
            sections, owners = self._sections(frame, store)
            owners, volumes = self._kept_volumes(sections, owners)
            places = [(frame, z) for z in range(self.stack.depth)]
            for _, tiles in self._measured(places, lambda _, z, it=sections, ids=owners: it.runs(z, ids)):
                for rows in tiles:
                    volumes.add(rows)
                    yield rows
            table = volumes.table(self._place(frame), self.regions)
            amounts = [name for name in table.columns if name.startswith("volume") or name in volumes.signals]
            totals = {name: (float(table.columns[name].sum()), len(table.ids)) for name in amounts}
            self._note([self._place(frame) | row | stain for row in summary_rows(table, self.regions)], totals)
            yield from [table] * bool(len(table.ids))

    def _sections(self, frame: int, store: TileStore) -> tuple[Sections, np.ndarray]:
        """And each one's nucleus."""
        depth, (height, width), predictor = self.stack.depth, self.raster.shape, self.predictor
        if self._given:
            volume, tops = self._given.volume(frame * depth, depth), range(0, depth * height, height)
            planes = (volume.within((top, 0, top + height, width)).shifted(-top, 0) for top in tops)
            return labelled_sections(store, planes)
        assert isinstance(predictor, InstancePredictor)
        least = predictor.card.score_threshold if self.options.min_score is None else self.options.min_score
        return VolumeFinder(predictor, self.stack, frame, self.shown.scale, self.z_spacing, least, self.name).find(
            store
        )

    def _kept_volumes(self, sections: Sections, owners: np.ndarray) -> tuple[np.ndarray, Volumes]:
        """Those that are centred in a region, and whose widest section is large enough."""
        table, (ids, index) = sections.table(), np.unique(np.r_[0, owners], return_inverse=True)
        index, widest = index[1:], np.zeros(len(ids))
        np.maximum.at(widest, index, table.area)
        voxels = np.bincount(index, table.area, len(ids)).clip(1)
        y, x, score = (
            np.bincount(index, table.area * each, len(ids)) / voxels for each in (table.y, table.x, table.score)
        )
        kept = (ids > 0) & (widest >= self.options.least_area(self.raster.pixel_size))
        kept &= self.regions.contain(y, x) if self.regions else True
        ids = ids if self._given else kept.cumsum()
        return (ids * kept)[index], self._volumes(ids[kept], score[kept])

    def _volumes(self, ids: np.ndarray, scores: np.ndarray) -> Volumes:
        spacing = (self.raster.pixel_size, self.z_spacing)
        return Volumes(ids, None if self._given else scores, signal_names(self.raster), self.stack.depth, spacing)

    def _note(self, rows: list[dict[str, Any]], totals: Mapping[str, tuple[float, int]]) -> None:
        self._summary += rows
        self._count += rows[0]["nuclei"]
        for name, (total, count) in totals.items():
            before = self._totals.get(name, (0.0, 0))
            self._totals[name] = before[0] + total, before[1] + count
