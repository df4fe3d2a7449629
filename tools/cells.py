"""The figures of cells and IHC on real images. It needs the datasets `cells`, `ihc` and `epcam` under $UDA_DATA."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import uda
from uda.datasets.named import root_folder
from uda.imaging.readers import read_stored
from uda.measure.doubts import BROWN_OUTSIDE
from uda.objects.labels import read_labels
from uda.results.models import Model

REACH, BEST_EXPANSION = "50px", "8px"


def whole_cells(model: Model, folder: Path) -> None:
    for options in ({"cells": BEST_EXPANSION}, {"cells": REACH, "cell_channels": "green"}):
        scores = [
            uda.evaluate(
                read_labels(folder / "masks" / path.name),
                model.segment(path, channel="red", **options).cell_labels(),  # type: ignore[arg-type]
            )["aji"]
            for path in sorted((folder / "images").iterdir())
        ]
        print(f"cells, {options}: AJI {np.mean(scores):.3f}; by field {' '.join(f'{each:.2f}' for each in scores)}")


def split_brown_nuclei(model: Model, folder: Path) -> None:
    """A detection belongs to the labelled nucleus that holds most of it."""
    for name, *positive in map(str.split, (folder / "positive.txt").read_text().splitlines()):
        found = model.segment(folder / f"images/{name}.png").labels()
        truth = read_stored(folder / f"masks/{name}.png", as_mask=True).pixels[..., 0]
        owners = [np.bincount(truth[found == value]).argmax() for value in range(1, found.max() + 1)]
        counts = np.bincount(owners, minlength=truth.max() + 1)[list(map(int, positive))]
        print(
            f"ihc/labelled/{name}: {counts.mean():.2f} detections for each of {len(counts)} brown nuclei; "
            f"{np.sum(counts > 1)} are split, and {np.sum(counts == 0)} have none"
        )


def brown_outside(model: Model, folder: Path) -> None:
    results = {path.stem: model.segment(path) for path in sorted(folder.iterdir())}
    warned = [name for name, result in results.items() if BROWN_OUTSIDE in result.warnings]
    shares = {name: result.summary().get("percent_positive", [np.nan])[0] for name, result in results.items()}
    others = ", ".join(f"{name} {share:.0f}%" for name, share in shares.items() if name not in warned)
    name = folder.relative_to(root_folder("", None))
    print(f"{name}: {len(warned)} of {len(results)} warn of brown outside the nuclei; the others read {others}")


def main(model: Annotated[str, typer.Argument(help="`nuclei`, a run or a model file.")] = "nuclei") -> None:
    predictor, root = uda.load(model), root_folder("", None)
    whole_cells(predictor, root / "cells")
    split_brown_nuclei(predictor, root / "ihc/labelled")
    for folder in ("ihc/labelled/images", "ihc/unlabelled", "epcam/images"):
        brown_outside(predictor, root / folder)


if __name__ == "__main__":
    typer.run(main)
