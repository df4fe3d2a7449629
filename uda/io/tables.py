"""CSV files whose text cannot run as a spreadsheet formula."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uda.io.atomic import atomic_path

if TYPE_CHECKING:
    import pandas as pd

FORMULA_START = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")
NUMBER = "%.8g"


def distinct(names: Sequence[str]) -> list[str]:
    """A name that comes again gets a number."""
    taken, tries, found = set(names), Counter[str](), []
    for name in names:
        tries[name] += 1
        while tries[name] > 1 and f"{name} ({tries[name]})" in taken:
            tries[name] += 1
        found.append(f"{name} ({tries[name]})" if tries[name] > 1 else name)
    return found


def as_cell(text: str) -> str:
    text = FORMULA_START.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def write_csv(path: Path, table: pd.DataFrame) -> None:
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].astype(str).replace(FORMULA_START, "'", regex=True) for name in texts})
    with atomic_path(path) as partial:
        safe.to_csv(partial, index=False, float_format=NUMBER)
