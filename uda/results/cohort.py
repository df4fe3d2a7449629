"""`summary.csv`, `wells.csv` and `summary.html`: every input that has been predicted into a folder, or has failed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from uda.console import warn
from uda.io.atomic import write_text
from uda.io.tables import NUMBER, as_cell
from uda.measure.tally import COLUMNS
from uda.provenance.records import FILE_NAMES, Gathering, is_short_for, read_record, records_in
from uda.results.plates import plate_maps, well_rows, wells_of
from uda.results.unfinished import Unfinished

FEWEST_TO_COMPARE, MOST_SPREADS = 4, 3.5
# As log ratios, so that slides are not singled out from a cohort that hardly differs.
LEAST_SPREAD, LEAST_SPREAD_OF_SCORES = 0.12, 0.02
UNRECORDED_OPTIONS = "uda 0.3.0, which did not record the model and options"
MOST_NAMED = 5
ABOVE_THE_TABLE = ("image", "stain", "warning")  # on the page


def findings_of(folder: Path, name: str) -> dict[str, Any]:
    """An input's rows and what made them, or nothing if it has none."""
    found = read_record(folder / FILE_NAMES["summary"].format(name))
    return found and {"options": UNRECORDED_OPTIONS} | found


class Cohort(Gathering):
    name, kinds = ".summary", ("table", "page")

    def write(self, unfinished: Iterable[Unfinished]) -> list[dict[str, Any]]:
        """Returns the inputs, as the page shows them."""
        finished = self._finished()
        inputs = list(finished.values())
        for entry in unfinished:
            # A failure never takes the place of finished rows, nor stands beside them under their name.
            if not is_short_for(entry["image"], finished.get(entry["name"], {}).get("image", "")):
                inputs.append({**entry, "rows": [{}], "traits": {}})
        inputs.sort(key=lambda each: each["image"])
        for each in made_otherwise(inputs):
            each["made_otherwise"] = True
        columns = _columns((["image", *row] for each in inputs for row in each["rows"]), COLUMNS)
        notes = ["options"] + ["error"] * any("error" in each for each in inputs)
        rows = [{key: each.get(key) for key in ("image", *notes)} | row for each in inputs for row in each["rows"]]
        wells, record = wells_of(inputs), self.record()
        with record.replacing([*self.kinds, *["wells"] * (bool(wells) or "wells" in record.files)]) as files:
            write_text(files["table"], _csv(rows, columns + notes))
            shown = [name for name in columns if name not in ABOVE_THE_TABLE]
            write_text(files["page"], _page(inputs, shown, plate_maps(wells)))
            if by_well := well_rows(wells):
                write_text(files["wells"], _csv(by_well, _columns(by_well)))
        return inputs

    def _finished(self) -> dict[str, dict[str, Any]]:
        return {
            name: found | {"image": read_record(path).get("image", name), "picture": FILE_NAMES["check"].format(name)}
            for name, path in records_in(self.folder).items()
            if (found := findings_of(self.folder, name))
        }


def made_otherwise(inputs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those whose release, model or options are not the commonest."""
    finished = [each for each in inputs if "settings" in each]
    commonest = [settings for settings, _ in Counter(each["settings"] for each in finished).most_common(1)]
    return [each for each in finished if each["settings"] not in commonest]


def warn_of_mixture(inputs: Sequence[dict[str, Any]]) -> None:
    if odd := [f"{each['image']}: {each['options']}" for each in made_otherwise(inputs)]:
        lines = odd[:MOST_NAMED] + [f"and {len(odd) - MOST_NAMED} more"] * (len(odd) > MOST_NAMED)
        warn("\n  - ".join(["These rows were made with another model or other options than the rest:", *lines]))


def _columns(rows: Iterable[Iterable[str]], least: Sequence[str] = ()) -> list[str]:
    """All that any row has, each after the one that it follows there."""
    columns = ["", *least]
    for names in dict.fromkeys(map(tuple, rows)):
        for before, name in pairwise(["", *names]):
            if name not in columns:
                columns.insert(columns.index(before) + 1, name)
    return columns[1:]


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


def _page(inputs: Sequence[Mapping[str, Any]], columns: Sequence[str], plates: Sequence[Mapping[str, Any]]) -> str:
    import jinja2

    marked = [{**each, "oddities": remarks} for each, remarks in zip(inputs, oddities(inputs), strict=True)]
    templates = jinja2.Environment(loader=jinja2.PackageLoader("uda", "results"), autoescape=True, trim_blocks=True)
    return templates.get_template("summary.html").render(inputs=marked, columns=columns, plates=plates)
