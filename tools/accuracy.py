"""Score a model as it is and after adapting to each test set's images, with default settings. It reads $UDA_DATA."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

sys.path.insert(0, str(Path(__file__).parents[1]))

import uda
from tools.invariance import print_invariance
from tools.optics import print_optics
from uda.console import console
from uda.datasets.folders import write_sample
from uda.datasets.named import find_dataset, root_folder
from uda.evaluation.instances import instance_scores, overlaps
from uda.imaging.images import resize, resize_labels
from uda.imaging.readers import read_stored
from uda.objects.labels import read_labels
from uda.objects.runs import Runs
from uda.results.corrections import write_corrections

CORRECTED_IMAGES, CORRECTED_SIDE, CORRECTED_CORNERS = 4, 256, (128, 600)
Change = Callable[[np.ndarray], np.ndarray]
COPIES: dict[str, Change] = {
    "kumar": lambda pixels: pixels,
    "halved": lambda pixels: resize(pixels, len(pixels) // 2, pixels.shape[1] // 2),
    "grey": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY),
}
FOLDERS = {name: name for name in ("cryonuseg", "epcam", "cytology")} | {"ihc": "ihc/labelled"}
FOLDERS |= {name: f"{name}/test" for name in ("consep", "nuinsseg", "dapi")}
ONE_CROP = 96


def prepared(name: str, output: Path) -> Path:
    """A plain folder, which states no pixel size."""
    if name in FOLDERS:
        return root_folder(FOLDERS[name], None)
    for sample in find_dataset("kumar:test").samples:
        assert sample.image and sample.mask
        pixels = COPIES[name](read_stored(sample.image).pixels)
        write_sample(output / "data", sample.name, pixels, resize_labels(read_labels(sample.mask), *pixels.shape[:2]))
    return output / "data"


def aji(model: str | Path, data: str | Path, output: Path, pixel_size: float | None = None) -> float:
    uda.predict(model, data, output, pixel_size=pixel_size)
    return round(uda.evaluate(data, output)["mean"]["aji"], 4)


def ihc_shares(model: str | Path, data: Path) -> dict[str, float]:
    """Of the labelled nuclei of each colour, those found with an IoU above 0.4; and of those, the rightly classed."""
    rows = []
    for name, *positive in map(str.split, (data / "positive.txt").read_text("utf-8").splitlines()):
        result, truth = uda.load(model).segment(data / f"images/{name}.png"), read_stored(data / f"masks/{name}.png")
        table = overlaps(Runs.of(truth.pixels[..., 0].astype(np.int32)), Runs.of(result.labels()))
        close, classes = table.iou > 0.4, result.table().set_index("id")["positive"]
        partner = dict(zip(table.true_ids[table.true[close]], table.pred_ids[table.pred[close]], strict=True))
        rows += [
            (str(each) in positive, each in partner, classes.get(partner.get(each), False)) for each in table.true_ids
        ]
    brown, found, called_brown = np.array(rows).T
    shares = {"brown": found[brown], "blue": found[~brown], "class": (brown == called_brown)[found]}
    return {name: round(float(flags.mean()), 3) for name, flags in shares.items()}


def largest_found(data: Path, predictions: Path) -> float:
    """The share of the largest tenth of the true nuclei that is found with an IoU above 0.4."""
    rows = []
    for sample in find_dataset(str(data)).samples:
        assert sample.mask
        truth = read_labels(sample.mask)
        table = overlaps(Runs.of(truth), Runs.of(read_labels(predictions / f"{sample.name}.tif")))
        found = np.isin(table.true_ids, table.true_ids[table.true[table.iou > 0.4]])
        rows.append(np.column_stack([np.bincount(truth.ravel())[table.true_ids], found]))
    area, is_found = np.concatenate(rows).T
    return round(float(is_found[area >= np.quantile(area, 0.9)].mean()), 3)


def corrections(model: str, output: Path) -> None:
    """Adapt to Kumar's training images, without and with true labels in two regions of each of the worst four."""
    uda.train(output / "before", resume=True, init=model, target="kumar:train")
    aji(output / "before", "kumar:train", output / "train")
    scores = uda.evaluate("kumar:train", output / "train")["images"]
    worst = sorted(find_dataset("kumar:train").samples, key=lambda each: scores[each.name]["aji"])[:CORRECTED_IMAGES]
    square, rests = CORRECTED_SIDE * np.array([(0, 0), (1, 0), (1, 1), (0, 1)]), []
    for sample in worst:
        assert sample.image and sample.mask
        pixels, labels = read_stored(sample.image).pixels, read_labels(sample.mask)
        regions = [square + corner for corner in CORRECTED_CORNERS]
        write_corrections(output / "corrected", sample.name, pixels, labels, regions, 0.25, overwrite=True)
        for corner in CORRECTED_CORNERS:
            labels[corner : corner + CORRECTED_SIDE, corner : corner + CORRECTED_SIDE] = -1
        rests.append((pixels, labels))
    uda.train(output / "after", resume=True, init=model, target="kumar:train", labelled=output / "corrected")
    for run in ("before", "after"):
        predictor = uda.load(output / run)
        rest = np.mean([instance_scores(labels, predictor.predict(pixels, 0.25))["aji"] for pixels, labels in rests])
        print(
            f"corrections, {run}: rest {rest:.4f}, test {aji(output / run, 'kumar:test', output / 'test')}", flush=True
        )


def one_crop(model: str, output: Path) -> None:
    """Adapting to far too little must do no harm."""
    image = find_dataset("kumar:train").samples[0].image
    assert image
    write_sample(output / "data", "crop", read_stored(image).pixels[:ONE_CROP, :ONE_CROP], None)
    uda.train(output / "run", resume=True, init=model, target=output / "data")
    print(f"one crop: {aji(output / 'run', prepared('kumar', output / 'kumar'), output / 'test')}", flush=True)


def volumes(model: str, output: Path) -> None:
    data = root_folder("embryo", None)
    uda.predict(model, data, output)
    scores = uda.evaluate(data, output)
    print(
        f"embryo: {scores['mean']['aji']:.3f}; " + ", ".join(f"{each['aji']:.3f}" for each in scores["images"].values())
    )


OTHERS = {
    "corrections": corrections,
    "one-crop": one_crop,
    "embryo": volumes,
    "invariance": lambda model, _: print_invariance(model),
    "optics": lambda model, _: print_optics(model),
}


def main(
    model: str,
    output: Path,
    only: Annotated[list[str] | None, typer.Argument(help="The sets to score; else all.")] = None,
    adapt: bool = True,
) -> None:
    for name in only or [*COPIES, *FOLDERS, "embryo", "invariance", "optics", *["corrections", "one-crop"] * adapt]:
        folder = output / name
        if name in OTHERS:
            OTHERS[name](model, folder)
            continue
        data, models = prepared(name, folder), {"as it is": model}
        if adapt and name != "halved":
            uda.train(folder / "run", resume=True, init=model, target=data)
            models["adapted"] = str(folder / "run")
        for title, each in models.items():
            score = ihc_shares(each, data) if name == "ihc" else aji(each, data, folder / title)
            size = {"kumar": 0.25, "halved": 0.5}.get(name)
            told = f", {aji(each, data, folder / 'told', size)} with its pixel size" if size else ""
            told += f", {largest_found(data, folder / title)} of the largest tenth found" if name == "consep" else ""
            print(f"{name}, {title}: {score}{told}", flush=True)


if __name__ == "__main__":
    console.quiet = True
    typer.run(main)
