"""CSV files whose text cannot run as a spreadsheet formula."""

from pathlib import Path

import pandas as pd

from uda.io.atomic import atomic_path

FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].astype(str).replace(FORMULA_START, "'", regex=True) for name in texts})
    with atomic_path(path) as partial:
        safe.to_csv(partial, index=False, float_format="%.8g")
