"""Messages and progress bars. Of several processes, only the first speaks."""

import os
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")
LOG_EVERY_SECONDS = 30

# Markup is off because messages quote users' file names.
console = Console(markup=False, highlight=False, emoji=False, quiet=os.environ.get("RANK", "0") != "0")


def _printable(text: str) -> str:
    """A file's name need not be UTF-8, and redirected output on Windows has only its code page's letters."""
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)


def say(message: str) -> None:
    console.print(_printable(message), soft_wrap=True)


def warn(message: str) -> None:
    console.print(f"Warning: {_printable(message)}", style="yellow", soft_wrap=True)


def track(items: Sequence[T], title: str) -> Iterator[T]:
    """Yield `items` under a progress bar or, when output goes to a file, with a line now and then."""
    if console.is_terminal:
        title_column = TextColumn("{task.description}", markup=False)
        columns = (title_column, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True) as progress:
            yield from progress.track(items, description=_printable(title))
        return
    started = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - reported > LOG_EVERY_SECONDS:
            left = timedelta(seconds=round((now - started) / done * (len(items) - done)))
            say(f"{title}: {done}/{len(items)}, {left} left")
            reported = now
