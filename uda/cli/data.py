"""`uda data …`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from uda import api
from uda.cli.options import Channel, DataRoot

app = Typer(no_args_is_help=True, help="Check or fetch a dataset.")


@app.command()
def check(
    dataset: str,
    sheet: Annotated[Path, Option(metavar="FILE", help="Where to draw the contact sheet.")] = Path("data-check.png"),
    task: Literal["instance", "semantic"] = "instance",
    channel: Channel = None,
    data_root: DataRoot = None,
) -> None:
    """Say what a dataset holds and what is wrong with it, and draw a contact sheet."""
    from uda.batch.inspection import inspect_dataset
    from uda.tasks import find_task

    inspect_dataset(dataset, sheet, channel, find_task(task), data_root, lambda: api.load("nuclei"))


@app.command()
def download(name: str, data_root: DataRoot = None) -> None:
    """Fetch bbbc039 or tnbc, or say where kumar and polyp can be had."""
    from uda.datasets.download import download_dataset

    download_dataset(name, data_root)
