"""Commands that use a model or its predictions."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from uda import api
from uda.cli.options import Channel, DataRoot, Output, PixelSize, Stain

Inputs = Annotated[list[str], Argument(help="Images, slides, folders or named datasets.")]
Formats = Annotated[
    str, Option("--format", help="Any of labels, geojson, csv, parquet, h5ad, summary, coco, overlay and probability.")
]
Diameter = Annotated[float | None, Option(metavar="PX", min=3, max=400, help="The width of a typical nucleus.")]
White = Annotated[
    str | None, Option(metavar="R,G,B", help="The stored values of bare glass, in place of what is measured.")
]
StainVectors = Annotated[
    Path | None, Option(metavar="FILE", help="QuPath's JSON of the stains' colours, in place of what is measured.")
]
Region = Annotated[
    Path | None, Option(metavar="FILE|DIR", help="Keep to these outlines: a GeoJSON file, or one for each input.")
]
Positive = Annotated[
    str | None,
    Option(metavar="OD[,OD,OD]", help="The least mean DAB that is positive; else 0.2. Three give grades and H-scores."),
]
PositiveIn = Annotated[
    Literal["nucleus", "cytoplasm", "membrane", "cell"] | None, Option(help="Where DAB is scored; else in the nucleus.")
]
Cells = Annotated[
    str | None, Option(metavar="UM", help="Give each nucleus a cell that reaches at most so far: 5, or in pixels 12px.")
]
CellChannels = Annotated[
    str | None, Option(metavar="C,C", help="The fluorescent channels whose signal the cells' borders follow.")
]
Classes = Annotated[
    str | None, Option(metavar="he|RUN", help="Give each nucleus a class: `he` for H&E, or a run of `train --classes`.")
]
MinArea = Annotated[str | None, Option(metavar="UM2", help="The least area of a nucleus: 10, or in pixels 50px.")]
Pattern = Annotated[
    str | None, Option(metavar="TEXT", help="The fields of file names, as in '{well}_s{site}_w{channel}'.")
]
Z = Annotated[
    Literal["volume", "max", "each"] | None,
    Option("--z", help="For a z-stack: nuclei in 3D, which is the default; its projection; or each plane alone."),
]
Axes = Annotated[
    str | None, Option(metavar="ZYX", help="The axes of a TIFF that does not name them, or names them wrongly.")
]
ZSpacing = Annotated[float | None, Option(metavar="UM", help="µm between planes, in place of what the files say.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the batch on this Dask cluster.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace outputs that were edited or are foreign.")]


def predict(
    model: Annotated[str, Argument(help="`nuclei`, which comes with uda, a run folder or a model file.")],
    inputs: Inputs,
    output: Output,
    formats: Formats = "labels",
    pixel_size: PixelSize = None,
    diameter: Diameter = None,
    stain: Stain = None,
    tile: Annotated[int | None, Option(metavar="PX", help="The side of a tile.")] = None,
    views: Annotated[int | None, Option(min=1, max=8, help="How many flips and turns to average.")] = None,
    min_score: Annotated[
        float | None, Option(metavar="X", help="The least score of a nucleus; else the model's own.")
    ] = None,
    min_area: MinArea = None,
    channel: Channel = None,
    white: White = None,
    stain_vectors: StainVectors = None,
    region: Region = None,
    positive: Positive = None,
    positive_in: PositiveIn = None,
    cells: Cells = None,
    cell_channels: CellChannels = None,
    classes: Classes = None,
    z: Z = None,
    axes: Axes = None,
    z_spacing: ZSpacing = None,
    pattern: Pattern = None,
    scheduler: Scheduler = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    data_root: DataRoot = None,
    overwrite: Overwrite = False,
) -> None:
    """Segment images or whole slides. Run it again to go on with a batch."""
    api.predict(**locals())


def measure(
    inputs: Inputs,
    labels: Annotated[
        Path, Option(metavar="FILE|DIR", help="Their nuclei: label files from any tool, or what `predict` wrote.")
    ],
    output: Output,
    formats: Formats = "summary,csv",
    pixel_size: PixelSize = None,
    diameter: Diameter = None,
    stain: Stain = None,
    channel: Channel = None,
    white: White = None,
    stain_vectors: StainVectors = None,
    region: Region = None,
    min_area: MinArea = None,
    positive: Positive = None,
    positive_in: PositiveIn = None,
    cells: Cells = None,
    cell_channels: CellChannels = None,
    classes: Classes = None,
    z: Z = None,
    axes: Axes = None,
    z_spacing: ZSpacing = None,
    pattern: Pattern = None,
    scheduler: Scheduler = None,
    data_root: DataRoot = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure and score nuclei that are already outlined, with no new segmentation."""
    api.measure_labels(**locals())


def evaluate(
    truth: Annotated[str, Argument(help="A dataset, a folder of masks, or a name such as kumar:test.")],
    pred: Annotated[Path, Argument(help="The folder of predictions.")],
    task: Literal["instance", "semantic"] = "instance",
    within: Annotated[
        float | None,
        Option(metavar="PX", min=0.1, max=100, help="How far a centre may lie from its dot; else 3 µm."),
    ] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Also write the scores as JSON.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write a row for each image.")] = None,
    data_root: DataRoot = None,
) -> None:
    """Score predictions against outlines or dots, and any classes."""
    from uda.batch.scoring import evaluate_files
    from uda.console import console
    from uda.evaluation.summary import by_image, pooled_table, score_table
    from uda.io.atomic import write_json
    from uda.io.tables import write_csv
    from uda.tasks import find_task

    scores = evaluate_files(truth, pred, find_task(task), data_root, within)
    if json:
        write_json(json, scores)
    if csv:
        write_csv(csv, by_image(scores))
    console.print(score_table(scores))
    if "pooled" in scores:
        console.print(pooled_table(scores["pooled"]))


def export(
    model: Annotated[str, Argument(help="`nuclei`, a run folder or its model.onnx.")],
    output: Annotated[Path, Option(metavar="FILE", help="The .zip file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace it if it exists.")] = False,
) -> None:
    """Write a model as a bioimage.io package, for other programs."""
    from uda.console import say

    api.export_model(model, output, overwrite=overwrite)
    say(f"The package is {output}; its README.md says how to decode its maps")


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
