"""Score the shipped classes, classes that are taught on CoNSeP, and adapting them. It reads $UDA_DATA."""

import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

sys.path.insert(0, str(Path(__file__).parents[1]))

import uda
from uda.batch.class_scoring import marked_predictions, match_marks, true_marks
from uda.batch.marks import Marks
from uda.console import console
from uda.datasets.named import PIXEL_SIZE_AT_40X, find_dataset
from uda.io.tables import write_csv

SEEDS, DOTS_A_CLASS = range(3), 50
AS_IN_M2C = {"epithelial": "tumour", "inflammatory": "lymphocyte", "spindle": "stromal"}
CONTROL = {"RECOLOURING": False, "REVERSAL": 0, "TEACHER": False, "STRETCH": 1}
PARTS = {
    "control": CONTROL,
    "recolouring": CONTROL | {"RECOLOURING": True},
    "discriminator": CONTROL | {"REVERSAL": 0.3},
    "teacher": CONTROL | {"TEACHER": True},
    "stretched control": CONTROL | {"STRETCH": 2},
    "stretched teacher": CONTROL | {"STRETCH": 2, "TEACHER": True},
}


def scored(classes: str | Path, data: str, output: Path, renamed: Mapping[str, str] | None = None) -> dict[str, Any]:
    """With `renamed`, true nuclei of any other class are left out."""
    uda.predict("nuclei", data, output, "csv", classes=classes)
    dataset = find_dataset(data)
    truth, found = true_marks(dataset.samples), marked_predictions(dataset.samples, output)
    if renamed:
        truth = [Marks(each.points, [renamed.get(name, "") for name in each.names]) for each in truth]
    return match_marks(
        dataset.samples, truth, [each for each in found if each], dataset.pixel_size or PIXEL_SIZE_AT_40X, None
    ).pooled


def show(title: str, runs: Sequence[Mapping[str, Any]]) -> None:
    table = pd.json_normalize(
        [{key: run[key] for key in ("accuracy", "detection_f1", "mean_f1", "f1", "hover_f1")} for run in runs]
    )
    spread = f" ± {table['accuracy'].std():.3f}" * (len(runs) > 1)
    figures = ", ".join(f"{key} {value:.3f}" for key, value in table.mean().iloc[1:].items())
    print(f"{title}: accuracy {table['accuracy'].mean():.3f}{spread}; {figures}", flush=True)


def shipped(output: Path, split: str) -> None:
    show("he on m2c:test", [scored("he", "m2c:test", output / "m2c")])
    show(f"he on consep:{split}", [scored("he", f"consep:{split}", output / split, AS_IN_M2C)])


def every_nucleus(output: Path, split: str) -> None:
    started = time.monotonic()
    uda.train(output / "run", resume=True, classes="consep:train")
    show(
        f"all of consep:train, in {time.monotonic() - started:.0f} s",
        [scored(output / "run", f"consep:{split}", output / split)],
    )


def few_dots(output: Path, split: str) -> None:
    samples, runs = find_dataset("consep:train").samples, []
    dots = pd.concat(
        pd.DataFrame(marks.places, columns=["x", "y"]).assign(**{"class": marks.names, "image": sample.image})
        for sample, marks in zip(samples, true_marks(samples), strict=True)
    )
    for seed in SEEDS:
        folder = output / str(seed)
        for image, rows in dots.groupby("class").sample(DOTS_A_CLASS, random_state=seed).groupby("image"):
            write_csv(folder / f"in/{image.stem}.csv", rows.drop(columns="image"))
            (folder / "in" / image.name).write_bytes(image.read_bytes())
        uda.train(folder / "run", resume=True, classes=folder / "in", source_pixel_size=PIXEL_SIZE_AT_40X, seed=seed)
        runs.append(scored(folder / "run", f"consep:{split}", folder / split))
    show(f"{DOTS_A_CLASS} dots a class", runs)


def adapting(output: Path, split: str) -> None:
    """The control sees the target's patches in the same batches, so its batch norm does too."""
    for title, settings in {"no target": {}, **PARTS}.items():
        runs, target = [], "consep:train" if title in PARTS else None
        for seed in SEEDS:
            folder = output / title / str(seed)
            uda.train(folder / "run", resume=True, classes="m2c:train", target=target, seed=seed, settings=settings)
            runs.append(scored(folder / "run", f"consep:{split}", folder / split, AS_IN_M2C))
        show(title, runs)


STUDIES = {"shipped": shipped, "all": every_nucleus, "dots": few_dots, "adapting": adapting}


def main(
    output: Path,
    only: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(STUDIES)}; else all.")] = None,
    split: Annotated[
        str, typer.Option(help="Of CoNSeP, to score on. Take `train` to compare ways of adapting.")
    ] = "test",
) -> None:
    for name in only or STUDIES:
        STUDIES[name](output / name, split)


if __name__ == "__main__":
    console.quiet = True
    typer.run(main)
