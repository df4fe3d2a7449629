"""Commands that use a model or its predictions."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from uda.cli.options import Channel, DataRoot, Output, PixelSize, Stain


def predict(
    model: Annotated[str, Argument(help="`nuclei`, which comes with uda, a run folder or a model file.")],
    inputs: Annotated[list[str], Argument(help="Images, slides, folders or named datasets.")],
    output: Output,
    formats: Annotated[str, Option("--format", help="Any of labels,geojson,csv,coco,overlay,probability.")] = "labels",
    pixel_size: PixelSize = None,
    diameter: Annotated[
        float | None, Option(metavar="PX", min=3, max=400, help="The width of a typical nucleus.")
    ] = None,
    stain: Stain = None,
    tile: Annotated[int | None, Option(metavar="PX", help="The side of a tile.")] = None,
    views: Annotated[int | None, Option(min=1, max=8, help="How many flips and turns to average.")] = None,
    channel: Channel = None,
    region: Annotated[Path | None, Option(metavar="GEOJSON", help="Keep to these outlines.")] = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    data_root: DataRoot = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Also replace outputs that were edited or are foreign.")
    ] = False,
) -> None:
    """Segment images or whole slides. Run it again to go on with a batch."""
    from uda.batch.prediction import PredictOptions, predict_files
    from uda.loading import load_predictor, model_file

    options = PredictOptions(
        formats.lower().replace(",", " ").split(), pixel_size, channel, region, data_root, overwrite, diameter
    )
    predictor = load_predictor(model, device, tile, views, stain, int(os.environ.get("LOCAL_RANK", 0)))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        predict_files(predictor, model_file(model), inputs, output, options)
        return
    from uda.engine.processes import on_all, process_group

    with process_group():
        predict_files(predictor, model_file(model), inputs, output, options, on_all)


def evaluate(
    truth: Annotated[str, Argument(help="A dataset, a folder of masks, or a name such as kumar:test.")],
    pred: Annotated[Path, Argument(help="The folder of predictions.")],
    task: Literal["instance", "semantic"] = "instance",
    json: Annotated[Path | None, Option(metavar="FILE", help="Also write the scores as JSON.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write a row for each image.")] = None,
    data_root: DataRoot = None,
) -> None:
    """Score predictions, by image and as mean ± sd."""
    from uda.batch.scoring import evaluate_files
    from uda.console import console
    from uda.evaluation.summary import by_image, score_table
    from uda.io.atomic import write_json
    from uda.io.tables import write_csv
    from uda.tasks import find_task

    scores = evaluate_files(truth, pred, find_task(task), data_root)
    if json:
        write_json(json, scores)
    if csv:
        write_csv(csv, by_image(scores))
    console.print(score_table(scores))


def report(
    runs: list[Path],
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Else RUN/report.html, or report.html for several.")
    ] = None,
) -> None:
    """Write the report of a run, or one that compares several."""
    from uda.console import say
    from uda.report.page import write_report

    path = output or (runs[0] if len(runs) == 1 else Path()) / "report.html"
    write_report(runs, path)
    say(f"The report is {path}")
