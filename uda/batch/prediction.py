"""Predicting a batch of files: one bad file stops no other, and finished ones are not done twice."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uda.batch.inputs import Input, find_inputs, with_regions
from uda.console import say
from uda.cores import available_cores, ordered_map
from uda.errors import UserError, raise_problems
from uda.inference.instances import InstancePredictor
from uda.inference.predictor import Predictor
from uda.io.digests import fingerprint, quick_digest
from uda.io.readers import open_source
from uda.io.records import Record
from uda.results.cohort import Entry
from uda.results.folder import OutputFolder
from uda.results.options import Options
from uda.tasks import find_task
from uda.tasks.base import Request

LARGEST_SIDE_BY_SIDE = 2048**2  # larger inputs go one at a time, with their tiles side by side
LONG_JOB, TRIAL_SIDE = 300e6, 768  # pixels
WHOLE_OVER_NETWORK = 1.8  # reading, decoding, measuring and writing


class Outcome(NamedTuple):
    message: str
    failed: bool = False


@dataclass(frozen=True)
class Batch:
    """All that a process needs, beside the model, to do any of the files."""

    output: OutputFolder
    options: Options
    protected: frozenset[Path] = field(repr=False)

    def attempt(self, predictor: Predictor, file: Input) -> Outcome:
        try:
            return Outcome(self._process(predictor, file))
        except (UserError, OSError) as error:
            return Outcome(str(error) if str(file.path) in str(error) else f"{file.path}: {error}", failed=True)

    def record(self, file: Input) -> tuple[Record, Options]:
        if self.options.region and len(file.regions) != 1:
            found = f"several ({', '.join(path.name for path in file.regions)})" if file.regions else "none"
            raise UserError(f"it needs one region file, such as {file.name}.geojson, but --region has {found}.")
        options = replace(self.options, region=file.regions[0] if file.regions else None)
        return self.output.record(file.name, quick_digest(file.path), options, self.protected, file.pixel_size), options

    def _process(self, predictor: Predictor, file: Input) -> str:
        record, options = self.record(file)
        if not (kinds := record.to_make(self.output.kinds)):
            return "done before"
        raster = options.open(file.path, predictor)
        raster.pixel_size = raster.pixel_size or file.pixel_size
        journal = record.path.with_suffix(".tiles")
        with record.replacing(kinds) as paths:
            request = Request(file.name, file.path, paths, options, journal, fingerprint(record.key, record.source))
            found = find_task(predictor.card.task).write(predictor, raster, request)
        journal.unlink(missing_ok=True)
        return found


# Does a batch's files somewhere, and gives each with its outcome, in any order.
Runner = Callable[[Batch, Predictor, Sequence[Input]], Iterable[tuple[Input, Outcome]]]


def run_here(batch: Batch, predictor: Predictor, files: Sequence[Input]) -> Iterator[tuple[Input, Outcome]]:
    sizes = {file: _size(file) for file in files}
    if isinstance(predictor, InstancePredictor) and sum(size.pixels for size in sizes.values()) > LONG_JOB:
        _estimate(batch, predictor, sizes)
    for small, group in groupby(files, lambda file: sizes[file].is_small):
        alike = list(group)
        outcomes = ordered_map(lambda file: batch.attempt(predictor, file), alike, small and predictor.threaded)
        yield from zip(alike, outcomes, strict=True)


def predict_files(
    predictor: Predictor,
    specs: Sequence[str],
    output: OutputFolder,
    options: Options,
    data_root: Path | None = None,
    run: Runner = run_here,
) -> None:
    task = find_task(predictor.card.task)
    output.check(task.formats, task.name)
    if task.whole_images and (options.region or (options.positive, options.min_score) != (None, None)):
        raise UserError("--region, --positive and --min-score are for instance models, and this one is semantic.")
    files, problems = find_inputs(specs, data_root)
    if options.region and not options.region.is_dir():
        options.regions()  # a faulty file would fail every input
    files = with_regions(files, options.region) if options.region else files
    protected = frozenset(path.resolve() for file in files for path in (file.path, *file.regions))
    entries = {file.name: Entry(image=file.image, path=str(file.path.absolute()), error="") for file in files}
    entries |= {spec: _entry(Path(spec).name, Path(spec), text, output.path) for spec, text in problems.items()}
    cohort, failures = output.cohort if os.environ.get("RANK", "0") == "0" else None, []
    if cohort and len(files) > 1:
        cohort.write(entries)  # so that a batch which is killed leaves no table that looks whole
    try:
        for file, outcome in run(Batch(output, options, protected), predictor, files):
            if outcome.failed:
                failures.append(outcome.message)
                entries[file.name] = _entry(file.image, file.path, outcome.message, output.path, *file.regions)
            else:
                say(f"{file.name}: {outcome.message}")
    finally:
        if cohort:
            cohort.write(entries)
    say(f"{len(files) - len(failures)} of {len(files) + len(problems)} inputs are in {output.path}")
    if cohort:
        say(f"The table is {output.path / 'summary.csv'}; check it with {output.path / 'summary.html'}")
    raise_problems("These inputs failed", [*problems.values(), *failures])


def _entry(image: str, path: Path, error: str, *others: Path) -> Entry:
    """The table is passed around, so its messages lose their folders."""
    error = error.removeprefix(f"{path}: ")
    for each in (path, *others):
        for folder in (each.absolute().parent, each.parent):
            error = error.replace(f"{folder}{os.sep}", "") if folder.name else error
    return Entry(image=image, path=str(path.absolute()), error=error)


class _Size(NamedTuple):
    pixels: int = 0
    pixel_size: float | None = None
    is_small: bool = True


def _size(file: Input) -> _Size:
    with suppress(UserError):  # its turn will name the fault
        source = open_source(file.path)
        pixels = math.prod(source.levels[0])
        return _Size(
            pixels, source.pixel_size or file.pixel_size, not source.streams and pixels <= LARGEST_SIDE_BY_SIDE
        )
    return _Size()


def _estimate(batch: Batch, predictor: InstancePredictor, sizes: dict[Input, _Size]) -> None:
    """From the network's speed on one tile."""
    left = []
    for file, size in sizes.items():
        with suppress(UserError):
            if batch.record(file)[0].to_make(batch.output.kinds):
                left.append(size.pixels * predictor.zoom_for(batch.options.pixel_size or size.pixel_size) ** 2)
    if not left:
        return
    tile = np.full((TRIAL_SIDE, TRIAL_SIDE, 3), 200, np.uint8)

    def timed(_: int) -> float:
        start = time.perf_counter()
        predictor.backend.find(tile, tile.shape[:2])
        return time.perf_counter() - start

    cores = available_cores() if predictor.threaded else 1
    rate = WHOLE_OVER_NETWORK * min(ordered_map(timed, range(2 * cores), predictor.threaded)) / TRIAL_SIDE**2 / cores
    duration = timedelta(seconds=round(rate * sum(left)))
    say(f"{len(left):,} inputs to do. That takes about {duration} if they are all tissue; glass costs next to nothing.")
