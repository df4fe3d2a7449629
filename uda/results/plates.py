"""A plate's table by well, and its maps."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np

from uda.measure.signals import MARKER

WELL, WITHIN_A_WELL = "well", ("site", "field", "fov", "tile", "position")
PLATES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
UNMAPPED = re.compile(r"(cytoplasm|membrane)_|mean_(cytoplasm|membrane|total)_|.*_um2$|images$")
_COLOURS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]

Plate = tuple[tuple[str, str], ...]  # the fields that tell it from others
Wells = dict[Plate, dict[str, dict[str, float]]]  # each well's figures


def wells_of(inputs: Sequence[Mapping[str, Any]]) -> Wells:
    """Each mean is over all the nuclei of a well's sites. Plates in different folders are kept apart."""
    placed = [each for each in inputs if WELL in each.get("fields", ())]
    folders = [str(PurePosixPath(each["image"]).parent) for each in placed]
    sites: dict[Plate, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for each, folder in zip(placed, folders, strict=True):
        plate = {name: text for name, text in each["fields"].items() if name.lower() not in (WELL, *WITHIN_A_WELL)}
        # A folder that is named for its well is no plate.
        folder = "/".join(part for part in folder.split("/") if part != "." and each["fields"][WELL] not in part)
        sites[tuple((({"folder": folder} if folder else {}) | plate).items())][each["fields"][WELL]].append(each)
    return {plate: {well: _figures(wells[well]) for well in sorted(wells)} for plate, wells in sites.items()}


def _figures(sites: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    sums, counts, wholes = (
        defaultdict[str, float](float),
        Counter[str](),
        [row for each in sites for row in each["rows"] if not row["region"]],
    )
    for each in sites:
        for name, (total, count) in each["totals"].items():
            sums[name] += total
            counts[name] += count
    figures = {"images": len(sites), "nuclei": sum(row["nuclei"] for row in wholes)}
    if figures["nuclei"] and all(row.get("positive") is not None for row in wholes if row["nuclei"]):
        figures["percent_positive"] = 100 * sum(row.get("positive") or 0 for row in wholes) / figures["nuclei"]
    return figures | {name if MARKER in name else MARKER + name: sums[name] / counts[name] for name in +counts}


def well_rows(wells: Wells) -> list[dict[str, Any]]:
    return [dict(plate) | {WELL: well} | figures for plate in wells for well, figures in wells[plate].items()]


def place_of(well: str) -> tuple[int, int] | None:
    """The row and column, from 0, of `B03` or `r02c03`."""
    if found := re.fullmatch(r"r(\d+)[-_]?c(\d+)", well, re.IGNORECASE):
        row = int(found[1])
    elif found := re.fullmatch(r"(A?[A-Z])[-_ ]*(\d+)", well.upper()):
        row = 26 * (len(found[1]) - 1) + ord(found[1][-1]) - ord("@")
    else:
        return None
    return (row - 1, int(found[2]) - 1) if 0 < row <= PLATES[-1][0] and 0 < int(found[2]) <= PLATES[-1][1] else None


def plate_maps(wells: Wells) -> list[dict[str, Any]]:
    """For the page: each plate's size, and for each figure its range and its wells' colours."""
    plates = []
    for plate, figures in wells.items():
        if not (places := {well: place for well in figures if (place := place_of(well))}):
            continue
        size = next(size for size in PLATES if (np.max(list(places.values()), axis=0) < size).all())
        maps = []
        for name in dict.fromkeys(name for well in places for name in figures[well] if not UNMAPPED.match(name)):
            values = {well: figures[well][name] for well in places if name in figures[well]}
            low, high = min(values.values()), max(values.values())
            shades = {well: _COLOURS[round(255 * (value - low) / (high - low or 1))] for well, value in values.items()}
            marks = {places[well]: (well, values[well], shades[well].tobytes().hex()) for well in values}
            maps.append({"name": name, "low": low, "high": high, "wells": marks})
        letters = ["A" * (row // 26) + chr(ord("A") + row % 26) for row in range(size[0])]
        title = ", ".join(f"{name} {text}" for name, text in plate)
        plates.append({"title": title, "letters": letters, "columns": size[1], "maps": maps})
    return plates
