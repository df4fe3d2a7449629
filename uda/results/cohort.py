"""`summary.csv` and `summary.html`: every input that has been predicted into a folder, or has failed."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from uda.errors import UserError
from uda.io.atomic import write_json, write_text
from uda.io.readers import locate
from uda.io.reading import read_json
from uda.io.records import FILE_NAMES, RECORDS, Record
from uda.io.tables import NUMBER, as_cell
from uda.results.tally import COLUMNS, IHC_COLUMNS

KINDS = ("table", "page")
FEWEST_TO_COMPARE, MOST_SPREADS = 4, 3.5
# As log ratios, so that slides are not singled out from a cohort that hardly differs.
LEAST_SPREAD, LEAST_SPREAD_OF_SCORES = 0.12, 0.02


class Entry(TypedDict):
    image: str  # as the table calls it
    path: str  # empty for an array
    error: str


class Cohort:
    def __init__(self, folder: Path, settings: str, overwrite: bool) -> None:
        self.folder, self.settings, self.overwrite = folder, settings, overwrite
        self.register = folder / RECORDS / ".inputs"

    def _record(self) -> Record:
        return Record(self.folder, ".summary", "cohort", str(time.time_ns()), self.overwrite)

    @property
    def is_as_written(self) -> bool:
        return self._record().is_intact("table")

    def check(self) -> None:
        self._record().to_make(KINDS)

    def write(self, entries: Mapping[str, Entry]) -> None:
        """These inputs, by name, join those of earlier commands whose files are still there."""
        earlier = read_json(self.register) if self.register.exists() else {}
        paths = {entry["path"] for entry in entries.values()} - {""}
        kept = {
            name: entry
            for name, entry in earlier.items()
            if entry["path"] not in paths and locate(Path(entry["path"]))[0].exists()
        }
        everyone = dict(sorted((kept | dict(entries)).items(), key=lambda item: item[1]["image"]))
        write_json(self.register, everyone)
        inputs = [self._input(name, entry) for name, entry in everyone.items()]
        rows = [{"image": each["image"], **row} for each in inputs for row in each["rows"]]
        columns = COLUMNS + IHC_COLUMNS * any("positive" in row for row in rows)
        with self._record().replacing(KINDS) as files:
            write_text(files["table"], _csv(rows, columns + ["error"] * any("error" in row for row in rows)))
            write_text(files["page"], _page(inputs, columns[1:]))

    def _input(self, name: str, entry: Entry) -> dict[str, Any]:
        found = {}
        with suppress(UserError):
            found = read_json(self.folder / FILE_NAMES["summary"].format(name))
        error = entry["error"] or ("" if found else "not finished")
        if not error and found["settings"] != self.settings:
            error = "made with another model or other options. Predict it again."
        if error:
            return {"image": entry["image"], "error": error, "rows": [{"error": error}], "traits": {}}
        return found | {"image": entry["image"], "picture": FILE_NAMES["check"].format(name)}


def _csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    def cell(value: object) -> str:
        return "" if value is None else NUMBER % value if isinstance(value, float) else as_cell(str(value))

    return "".join(",".join(map(cell, line)) + "\n" for line in [columns, *(map(row.get, columns) for row in rows)])


def oddities(inputs: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """For each input, how it is unlike the rest: by its stain, or by a trait far from their median."""
    found: list[list[str]] = [[] if each["traits"] or "error" in each else ["no nuclei"] for each in inputs]
    stains = Counter(each["stain"] for each in inputs if each["traits"])
    for each, remarks in zip(inputs, found, strict=True):
        if each["traits"] and 3 * stains[each["stain"]] <= stains.most_common(1)[0][1]:
            remarks.append(f"its stain is {each['stain']}")
    for trait in dict.fromkeys(trait for each in inputs for trait in each["traits"]):
        having = [index for index, each in enumerate(inputs) if trait in each["traits"]]
        logs = np.log(np.maximum([inputs[index]["traits"][trait] for index in having], 1e-9))
        logs -= np.median(logs)
        spread = max(1.4826 * np.median(np.abs(logs)), LEAST_SPREAD_OF_SCORES if trait == "score" else LEAST_SPREAD)
        for index, log in zip(having, logs, strict=True):
            if len(having) >= FEWEST_TO_COMPARE and abs(log) > MOST_SPREADS * spread:
                found[index].append(f"{trait} is {np.exp(log):.2g}× the usual")
    return found


def _page(inputs: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    import jinja2

    marked = [{**each, "oddities": remarks} for each, remarks in zip(inputs, oddities(inputs), strict=True)]
    templates = jinja2.Environment(loader=jinja2.PackageLoader("uda", "results"), autoescape=True, trim_blocks=True)
    return templates.get_template("summary.html").render(inputs=marked, columns=columns)
