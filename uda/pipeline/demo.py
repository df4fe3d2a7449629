"""`uda demo`: the default recipe on the phantom, beside a model that never saw the target."""

from pathlib import Path

from rich.table import Table

from uda.console import console, say
from uda.datasets.phantom import write_phantom
from uda.imaging.images import write_picture
from uda.imaging.readers import read_stored
from uda.objects.labels import read_labels
from uda.objects.overlays import outlined
from uda.pipeline.recipes import CONFIG_FILE, TrainOptions, choose_config
from uda.pipeline.run import train
from uda.report.sheets import contact_sheet

RUNS = {"before": ("stainteacher/demo_source_only", "source"), "after": ("stainteacher/demo", "target")}


def run_demo(output: Path, schedule: float = 1.0) -> None:
    data = output / "data"
    write_phantom(data)
    table = Table("adaptation", box=None, pad_edge=False)
    for name, (config, role) in RUNS.items():
        say(f"\n{name.capitalize()} adaptation")
        begun = (output / name / CONFIG_FILE).exists()
        folders = {f"DATA.{each.upper()}": (data / each).absolute() for each in (role, "test")}
        options = TrainOptions(config=None if begun else config, schedule=schedule, settings=folders)
        scores = train(choose_config(options, output / name), output / name, resume=True)
        assert scores
        for key in list(scores["mean"])[len(table.columns) - 1 :]:
            table.add_column(key)
        table.add_row(name, *(f"{value:.3f}" for value in scores["mean"].values()))
    _draw(output)
    say("\nThe data are synthetic, so these scores show that the pipeline works, not how well it does on tissue.")
    console.print(table)
    say("Before is the same network taught by labelled fluorescence. After has seen only unlabelled stained images.")
    say(f"Pictures: {output / 'demo.png'}, {output / 'after' / 'synthesis.png'}, {output / 'after' / 'report.html'}")


def _draw(output: Path) -> None:
    tests = sorted((output / "data/test/images").glob("*.png"))[:2]
    stained = [read_stored(path).pixels for path in tests]
    columns = {"unlabelled target": stained}
    for name in RUNS:
        found = [read_labels(output / name / "predictions" / f"{path.stem}.tif") for path in tests]
        columns[f"{name} adaptation"] = [
            outlined(pixels, labels) for pixels, labels in zip(stained, found, strict=True)
        ]
    write_picture(output / "demo.png", contact_sheet(columns, side=192))
