"""Feed damaged files to uda's readers. Each must be read, or refused briefly by name, within limits of time and memory.

Run: python tools/fuzz.py FOLDER_OF_GOOD_FILES --seconds 120     (Linux)
"""

import re
import resource
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

from uda.errors import UserError
from uda.imaging.calibration import Given
from uda.imaging.rasters import open_raster
from uda.imaging.readers import RASTER_SUFFIXES
from uda.objects.annotations.regions import Regions
from uda.objects.labels import OUTLINE_SUFFIXES
from uda.tasks import INSTANCE

ODD_VALUES = [b"-1", b"0", b"1e308", b"NaN", b"null", b'"x"', b"[]", b"{}", b"[[]]", b"99999999999999999999", b"9999"]
MOST_BYTES, MOST_SECONDS, LONGEST_MESSAGE = 8 * 2**30, 20, 600


class TooSlow(BaseException):
    pass


def damaged(content: bytes, rng: np.random.Generator) -> bytes:
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        values = [each.span() for each in re.finditer(rb'-?\d+\.?\d*|"[^"]{0,20}"|\[[^][]*\]', data[:20_000])]
        at = int(rng.integers(min(len(data), 400) if rng.random() < 0.6 else len(data))) if data else 0
        if (choice := rng.random()) < 0.5 and values and content.isascii():
            data[slice(*values[rng.integers(len(values))])] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        elif choice < 0.9:
            data[at : at + 1] = rng.bytes(1)
        else:
            del data[at : at + int(rng.geometric(0.01))]
    return bytes(data)


def readers_of(path: Path) -> list[Callable[[], object]]:
    readers: list[Callable[[], object]] = [lambda: INSTANCE.read_labels(path, (128, 128), "a")]
    if path.suffix in RASTER_SUFFIXES:
        readers.append(lambda: open_raster(path, Given(channel="0")).thumbnail(64))
    if path.suffix in OUTLINE_SUFFIXES:
        readers.append(lambda: Regions(path).contain(np.ones(1), np.ones(1)))
    return readers


def fault_of(path: Path) -> str | None:
    for read in readers_of(path):
        try:
            read()
        except UserError as error:
            if str(path) not in str(error) or len(str(error)) > LONGEST_MESSAGE or type(error.__cause__) is MemoryError:
                return str(error)[:LONGEST_MESSAGE]
        except (Exception, TooSlow) as error:
            return repr(error)
    return None


def main(folder: Path, seconds: float = 120, seed: int = 0) -> None:
    def too_slow(*_: object) -> None:
        raise TooSlow

    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    files, scratch = [path for path in folder.rglob("*.*") if path.is_file()], Path(tempfile.mkdtemp())
    rng, stop, tries, faults = np.random.default_rng(seed), time.monotonic() + seconds, 0, 0
    while time.monotonic() < stop:
        good, tries = files[tries % len(files)], tries + 1
        path = scratch / f"{tries}{''.join(good.suffixes)}"
        path.write_bytes(damaged(good.read_bytes(), rng))
        signal.alarm(MOST_SECONDS)
        if fault := fault_of(path):
            faults += 1
            print(f"{path}, from {good}: {fault}", flush=True)
        else:
            path.unlink()
    print(f"{faults} faults in {tries} damaged files")
    raise typer.Exit(bool(faults))


if __name__ == "__main__":
    typer.run(main)
