"""Predicting a batch of files: one bad file stops no other, and finished ones are not done twice."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uda.batch.inputs import Input, find_inputs, with_labels, with_regions
from uda.batch.names import with_earlier_names
from uda.console import say, warn
from uda.cores import available_cores, ordered_map
from uda.errors import UserError, raise_problems
from uda.imaging.readers import open_source
from uda.provenance.digests import fingerprint
from uda.provenance.records import FILE_NAMES, Record
from uda.results.cohort import warn_of_mixture
from uda.results.folder import OutputFolder
from uda.results.options import Options
from uda.results.unfinished import NOT_FINISHED, Unfinished, update_unfinished, without_folders
from uda.segment.instances import InstancePredictor
from uda.segment.predictor import Predictor
from uda.tasks import find_task
from uda.tasks.base import Found, Request

LARGEST_SIDE_BY_SIDE = 2048**2  # larger inputs go one at a time, with their tiles side by side
LONG_JOB, TRIAL_SIDE = 300e6, 768  # pixels
WHOLE_OVER_NETWORK = 1.8  # reading, decoding, measuring and writing
FAILED = "These inputs failed"


class Outcome(NamedTuple):
    message: str
    failed: bool = False
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Batch:
    """All that a process needs, beside the model, to do any of the files."""

    output: OutputFolder
    options: Options
    protected: frozenset[Path] = field(repr=False)

    def attempt(self, predictor: Predictor, file: Input) -> Outcome:
        try:
            with self.output.working_on(file.name):
                found = self._process(predictor, file)
            return Outcome(found.description, warnings=found.warnings)
        except (UserError, OSError) as error:
            return Outcome(str(error) if str(file.path) in str(error) else f"{file.path}: {error}", failed=True)

    def record(self, file: Input) -> tuple[Record, Options]:
        if file.fault:
            raise UserError(file.fault)
        options = replace(self.options, parts=file.parts)
        if options.region:
            options = replace(options, region=_only(file.regions, "region", f"{file.name}.geojson", "--region"))
        if options.labels:
            options = replace(options, labels=_only(file.labels, "label", f"{file.name}.tif", "--labels"))
        return self.output.record(file.name, file.image, file.digest, options, self.protected, file.pixel_size), options

    def _process(self, predictor: Predictor, file: Input) -> Found:
        record, options = self.record(file)
        if not (kinds := record.to_make(self.output.kinds(options))):
            record.note_image()
            return Found("done before", record.warnings)
        raster = options.open(file.path, predictor, file.pixel_size)
        journal = record.path.with_suffix(".tiles")
        with record.replacing(kinds) as paths:
            request = Request(file.name, file.path, paths, options, journal, fingerprint(record.key, record.source))
            found = find_task(predictor.card.task).write(predictor, raster, request)
            record.warnings = list(dict.fromkeys([*record.warnings, *found.warnings]))
        journal.unlink(missing_ok=True)
        return found._replace(warnings=record.warnings)


def _only(paths: Sequence[Path], kind: str, example: str, flag: str) -> Path:
    if len(paths) != 1:
        found = f"several ({', '.join(path.name for path in paths)})" if paths else "none"
        raise UserError(f"it needs one {kind} file, such as {example}, but {flag} has {found}.")
    return paths[0]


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
    output.check_formats(task.formats, task.name)
    if unheeded := [flag for flag in options.flags() if flag in task.foreign_flags]:
        raise UserError(f"{' and '.join(unheeded)}: only for instance models, and this one is {task.name}.")
    files, problems = find_inputs(specs, data_root, options.pattern)
    if options.region and not options.region.is_dir():
        options.regions()  # a faulty file would fail every input
    options.given(predictor)  # and so would one of stain vectors
    options.classifier()
    files = with_regions(files, options.region) if options.region else files
    files = with_labels(files, options.labels) if options.labels else files
    protected = frozenset(path.resolve() for file in files for path in file.files)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and os.environ["RANK"] != "0":
        # The first process is the folder's writer, and deals out the batch.
        outcomes = run(Batch(output, options, protected), predictor, files)
        raise_problems(FAILED, [*problems.values(), *(outcome.message for _, outcome in outcomes if outcome.failed)])
        return
    with output.writing(task.formats) as output:
        files = with_earlier_names(files, output.path)
        _run_and_report(partial(run, Batch(output, options, protected), predictor), files, problems, output)


def _run_and_report(
    run: Callable[[Sequence[Input]], Iterable[tuple[Input, Outcome]]],
    files: Sequence[Input],
    problems: dict[str, str],
    output: OutputFolder,
) -> None:
    unfinished = {file.path: Unfinished(name=file.name, image=file.image, error=NOT_FINISHED) for file in files}
    for spec, problem in problems.items():
        error = without_folders(problem, Path(spec), [output.path])
        unfinished[Path(spec)] = Unfinished(name="", image=Path(spec).name, error=error)
    done, failures = list[Path](), list(problems.values())

    def write_table() -> list[dict]:
        return output.cohort.write(update_unfinished(output.path, unfinished, done))

    def finish_table() -> None:
        warn_of_mixture(write_table())
        say(f"The table is {output.path / 'summary.csv'}; check it with {output.path / 'summary.html'}")

    def finish_anndata() -> None:
        output.anndata.write()
        if output.anndata.is_as_written:
            say(f"The AnnData is {output.path / FILE_NAMES['anndata']}")

    if output.has_table and len(files) > 1:
        with suppress(UserError):  # a table that is open in Excel may be closed by the end
            write_table()  # so that a batch which is killed leaves no table that looks whole
    try:
        for file, outcome in run(files):
            if outcome.failed:
                failures.append(outcome.message)
                folders = [output.path, *file.files]
                unfinished[file.path]["error"] = without_folders(outcome.message, file.path, folders)
            else:
                done.append(file.path)
                say(f"{file.name}: {outcome.message}")
                for warning in outcome.warnings:
                    warn(f"{file.name}: {warning}")
        say(f"{len(done)} of {len(files) + len(problems)} inputs are in {output.path}")
    finally:
        for gather in [finish_table] * output.has_table + [finish_anndata] * output.has_anndata:
            try:
                gather()
            except UserError as error:
                if not failures:
                    raise
                failures.append(str(error))
    raise_problems(FAILED, failures)


class _Size(NamedTuple):
    pixels: int = 0
    pixel_size: float | None = None
    is_small: bool = True


def _size(file: Input) -> _Size:
    with suppress(UserError):  # its turn will name the fault
        source = open_source(file.path, allow_stack=True)
        pixels = math.prod(source.levels[0]) * source.frames * source.depth
        return _Size(
            pixels, source.pixel_size or file.pixel_size, not source.streams and pixels <= LARGEST_SIDE_BY_SIDE
        )
    return _Size()


def _estimate(batch: Batch, predictor: InstancePredictor, sizes: dict[Input, _Size]) -> None:
    """From the network's speed on one tile."""
    left = []
    for file, size in sizes.items():
        with suppress(UserError):
            if batch.record(file)[0].to_make(batch.output.kinds(batch.options)):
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
