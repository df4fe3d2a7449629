"""`uda demo`: CyC-PDAM on the phantom, beside a model that never saw the target."""

from pathlib import Path

from rich.table import Table

from uda.console import console, say
from uda.datasets.phantom import write_phantom
from uda.io.images import read_stored, write_picture
from uda.io.labels import read_labels
from uda.io.overlays import outlined
from uda.io.rasters import open_raster, read_whole
from uda.report.sheets import contact_sheet
from uda.workflow.pipeline import train
from uda.workflow.recipes import TrainOptions, choose_config

RUNS = {"before": "pdam/demo_source_only", "after": "pdam/demo"}


def run_demo(output: Path, schedule: float = 1.0) -> None:
    data = output / "data"
    write_phantom(data)
    table = Table("adaptation", box=None, pad_edge=False)
    for name, config in RUNS.items():
        say(f"\n{name.capitalize()} adaptation ({config})")
        options = TrainOptions(
            config=config, source=data / "source", target=data / "target", test=data / "test", schedule=schedule
        )
        scores = train(choose_config(options), output / name, resume=True)
        assert scores
        for key in list(scores["mean"])[len(table.columns) - 1 :]:
            table.add_column(key)
        table.add_row(name, *(f"{value:.3f}" for value in scores["mean"].values()))
    _draw(output)
    say("\nThe data are synthetic, so these scores show that the pipeline works, not how well it does on tissue.")
    console.print(table)
    say("Before is the same network taught by the fluorescence as it is, bright on dark.")
    say(f"Pictures: {output / 'demo.png'}, {output / 'after' / 'synthesis.png'}, {output / 'after' / 'report.html'}")


def _draw(output: Path) -> None:
    sources = sorted((output / "data/source/images").glob("*.png"))[:2]
    tests = sorted((output / "data/test/images").glob("*.png"))[:2]
    labelled = [
        outlined(read_whole(open_raster(path)), read_labels(path.parents[1] / "masks" / path.name)) for path in sources
    ]
    stained = [read_stored(path).pixels for path in tests]
    columns = {"labelled source": labelled, "unlabelled target": stained}
    for name in RUNS:
        found = [read_labels(output / name / "predictions" / f"{path.stem}.tif") for path in tests]
        columns[f"{name} adaptation"] = [
            outlined(pixels, labels) for pixels, labels in zip(stained, found, strict=True)
        ]
    write_picture(output / "demo.png", contact_sheet(columns, side=192))
