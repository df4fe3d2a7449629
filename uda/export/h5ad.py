"""The rows of many images as one AnnData, for scanpy and squidpy."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uda.io.atomic import atomic_path
from uda.measure.scoring import CELL, COMPARTMENTS, NUCLEUS
from uda.measure.signals import MARKER

if TYPE_CHECKING:
    import pandas as pd

STAINS = ("intensity", "haematoxylin", "eosin", "dab")


def write_h5ad(path: Path, tables: Mapping[str, Path]) -> None:
    """From each input's Parquet file, by its name. What one of them lacks is NaN."""
    import anndata
    import pandas as pd

    parts = [pd.read_parquet(file).assign(image=name) for name, file in tables.items()]
    obs = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    obs.index = pd.Index([name for part in parts for name in _names(part)], dtype=object)
    markers = [name for name in obs if name.startswith(MARKER)] or [name for name in STAINS if name in obs]
    columns = {part: [name if part == NUCLEUS else f"{part}_{name}" for name in markers] for part in COMPARTMENTS}
    layers = {part: obs[names].to_numpy(np.float32) for part, names in columns.items() if names[0] in obs}
    compartment = CELL if CELL in layers and obs["cell_area_px"].notna().all() else NUCLEUS
    unit = "um" if "x_um" in obs and obs["x_um"].notna().all() else "px"
    axes = [f"x_{unit}", f"y_{unit}"] + ["z_um"] * bool("z_um" in obs and obs["z_um"].notna().all())
    data = anndata.AnnData(
        layers[compartment],
        _as_obs(obs.drop(columns=[name for part in layers for name in columns[part]])),
        pd.DataFrame(index=pd.Index([name.removeprefix(MARKER) for name in markers], dtype=object)),
        {"uda": {"compartment": compartment, "spatial_unit": unit}},
        obsm={"spatial": obs[axes].to_numpy()},
        layers={part: values for part, values in layers.items() if part != compartment},
    )
    # Plain strings, which releases of anndata before 0.11 can read too.
    with atomic_path(path) as partial, anndata.settings.override(allow_write_nullable_strings=False):
        data.write_h5ad(partial)


def _names(rows: "pd.DataFrame") -> "pd.Series":
    """Ids begin again in each frame, and in each plane unless they are of volumes."""
    names = rows["image"].astype(str)
    for column, letter in (("frame", "t"), ("z", "z"))[: 1 if "volume" in rows else 2]:
        names += f"_{letter}" + rows[column].astype(str) if column in rows else ""
    return names + "_" + rows["id"].astype(str)


def _as_obs(table: "pd.DataFrame") -> "pd.DataFrame":
    if "sample" not in table:
        table.insert(0, "sample", table["image"])
    texts = table.select_dtypes(exclude=["number", "bool"]).columns
    return table.astype({name: "boolean" if name == "positive" else "category" for name in texts})
