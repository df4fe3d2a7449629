"""The command line. Each command imports what it needs, so that `--help` and `evaluate` start without torch."""

import io
import os
import sys
from collections.abc import Sequence

import typer

from uda import __version__
from uda.cli import data, results, training
from uda.errors import UserError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    training.demo,
    training.train,
    training.synthesize,
    training.inpaint,
    results.predict,
    results.measure,
    results.evaluate,
    results.export,
    training.study,
    results.report,
):
    app.command()(command)
app.add_typer(data.app, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"uda {__version__}")
        raise typer.Exit


@app.callback()
def _options(version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True)) -> None:
    """Outline the nuclei of unlabelled images and slides."""


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):  # help and tables too may hold letters that a code page lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="uda")
    except (UserError, OSError) as error:
        if os.environ.get("RANK", "0") == "0" or isinstance(error, OSError):
            print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
