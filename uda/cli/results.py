"""Commands that use a model or its predictions."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from uda import api
from uda.cli.options import Channel, DataRoot, Output, PixelSize, Stain


def predict(
    model: Annotated[str, Argument(help="`nuclei`, which comes with uda, a run folder or a model file.")],
    inputs: Annotated[list[str], Argument(help="Images, slides, folders or named datasets.")],
    output: Output,
    formats: Annotated[
        str, Option("--format", help="Any of labels,geojson,csv,parquet,summary,coco,overlay,probability.")
    ] = "labels",
    pixel_size: PixelSize = None,
    diameter: Annotated[
        float | None, Option(metavar="PX", min=3, max=400, help="The width of a typical nucleus.")
    ] = None,
    stain: Stain = None,
    tile: Annotated[int | None, Option(metavar="PX", help="The side of a tile.")] = None,
    views: Annotated[int | None, Option(min=1, max=8, help="How many flips and turns to average.")] = None,
    channel: Channel = None,
    white: Annotated[
        str | None, Option(metavar="R,G,B", help="The stored values of bare glass, in place of what is measured.")
    ] = None,
    stain_vectors: Annotated[
        Path | None, Option(metavar="FILE", help="QuPath's JSON of the stains' colours, in place of what is measured.")
    ] = None,
    region: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="Keep to these outlines: a GeoJSON file, or one for each input.")
    ] = None,
    positive: Annotated[
        float | None, Option(metavar="OD", help="The least mean DAB of a positive nucleus; else 0.2.")
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="X", help="The least score of a nucleus; else the model's own.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the batch on this Dask cluster.")] = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    data_root: DataRoot = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Also replace outputs that were edited or are foreign.")
    ] = False,
) -> None:
    """Segment images or whole slides. Run it again to go on with a batch."""
    api.predict(
        model,
        inputs,
        output,
        formats,
        pixel_size=pixel_size,
        diameter=diameter,
        stain=stain,
        tile=tile,
        views=views,
        channel=channel,
        white=white,
        stain_vectors=stain_vectors,
        region=region,
        positive=positive,
        min_score=min_score,
        scheduler=scheduler,
        device=device,
        data_root=data_root,
        overwrite=overwrite,
    )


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
