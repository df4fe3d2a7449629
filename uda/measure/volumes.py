"""A row for each nucleus of a z-stack, summed up from its sections."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.measure.rows import Rows
from uda.measure.shapes import on_edge

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions


@dataclass(frozen=True)
class Table:
    """What the writers of tables ask of `Rows`."""

    ids: np.ndarray
    columns: dict[str, np.ndarray]


class Volumes:
    def __init__(
        self,
        ids: np.ndarray,
        scores: np.ndarray | None,
        signals: Sequence[str],
        depth: int,
        spacing: tuple[float | None, float | None],
    ) -> None:
        """`ids` rise, and `spacing` is that of pixels and of planes in µm."""
        self.ids, self.scores, self.signals, self.depth, (self.pixel_size, self.z_spacing) = (
            ids,
            scores,
            signals,
            depth,
            spacing,
        )
        self.sums = defaultdict[str, np.ndarray](lambda: np.zeros(len(ids)))
        self.widest = np.zeros(len(ids))

    def add(self, rows: Rows) -> None:
        nuclei, index, z = rows.nuclei, np.searchsorted(self.ids, rows.ids), rows.place["z"]
        is_cut = on_edge(nuclei, rows.shape) | (z in (0, self.depth - 1))
        means = {"1": 1, "edge": is_cut, "z": z + 0.5, **dict(zip("yx", nuclei.centre, strict=True)), **rows.signals}
        for name, values in means.items():
            self.sums[name][index] += nuclei.area * values
        self.widest[index] = np.maximum(self.widest[index], nuclei.area)

    def table(self, place: Mapping[str, int], regions: "Regions | None") -> Table:
        """`z` counts planes as `x_px` does pixels, with the first one's middle at 0.5."""
        voxels, size, step = self.sums["1"], self.pixel_size, self.z_spacing
        x, y, z = (self.sums[axis] / voxels for axis in "xyz")
        columns = {"id": self.ids, **{name: np.full(len(x), index) for name, index in place.items()}}
        columns |= {"x_px": x, "y_px": y, "z": z, "volume": voxels, "area_px": self.widest}
        if size:
            columns |= {"x_um": x * size, "y_um": y * size, "area_um2": self.widest * size**2}
        if size and step:
            columns |= {"z_um": z * step, "volume_um3": voxels * size**2 * step}
        for name in self.signals:
            columns |= {name: self.sums[name] / voxels} | (
                {"total_intensity": self.sums[name]} if name == "intensity" else {}
            )
        names = np.full(len(x), "", object)
        if regions:
            nucleus, region = regions.members(y, x)
            names[nucleus] = [regions.names[index] for index in region.tolist()]
        score = {} if self.scores is None else {"score": self.scores}
        return Table(self.ids, columns | score | {"on_edge": self.sums["edge"] > 0, "region": names})


def summary_rows(table: Table, regions: "Regions | None") -> list[dict[str, Any]]:
    """The whole first, then each region. A density by area would mean nothing here."""
    columns, everyone = table.columns, np.arange(len(table.ids))
    groups = [("", "", everyone)]
    if regions:
        nucleus, region = regions.members(columns["y_px"], columns["x_px"])
        groups += [
            (*titles, nucleus[region == index])
            for index, titles in enumerate(zip(regions.names, regions.classes, strict=True))
        ]

    def median(values: np.ndarray) -> float | None:
        return float(np.median(values)) if len(values) else None

    widths = np.round(2 * np.sqrt(columns["area_px"] / np.pi), 1)
    return [
        {"region": name, "class": kind, "tissue_mm2": None, "nuclei": len(members), "nuclei_per_mm2": None}
        | {f"median_{key}": median(columns[key][members]) for key in ("volume", "volume_um3") if key in columns}
        | {"diameter_px": median(widths)}
        for name, kind, members in groups
    ]
