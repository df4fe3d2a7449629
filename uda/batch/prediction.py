"""Predicting a batch of files: one bad file stops no other, and finished ones are not done twice."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from uda.console import say
from uda.cores import ordered_map
from uda.datasets.named import find_dataset
from uda.errors import UserError, raise_problems, unknown_name
from uda.inference.predictor import Predictor
from uda.io.digests import file_digest, fingerprint, quick_digest
from uda.io.rasters import open_raster
from uda.io.readers import open_source
from uda.io.records import Record
from uda.tasks import find_task
from uda.tasks.base import Request

LARGEST_SIDE_BY_SIDE = 2048**2  # larger inputs go one at a time, with their tiles side by side

Gather = Callable[[Callable[[], list[str]]], list[list[str]]]


@dataclass(frozen=True)
class PredictOptions:
    formats: Sequence[str] = ("labels",)
    pixel_size: float | None = None
    channel: str | None = None
    region: Path | None = None
    data_root: Path | None = None
    overwrite: bool = False
    diameter: float | None = None


@dataclass(frozen=True)
class _Input:
    name: str
    path: Path
    pixel_size: float | None


class _Outcome(NamedTuple):
    message: str
    failed: bool = False


def predict_files(
    predictor: Predictor,
    model: Path,
    inputs: Sequence[str],
    output: Path,
    options: PredictOptions,
    gather: Gather | None = None,
) -> None:
    """With `gather`, this is one of torchrun's processes: it takes its share, and learns the others' failures."""
    batch = _Batch(predictor, model, output, options)
    files, problems = _find_inputs(inputs, options)
    batch.inputs = {path.resolve() for path in [*(file.path for file in files), options.region] if path}
    if gather:
        mine = files[int(os.environ["RANK"]) :: int(os.environ["WORLD_SIZE"])]
        failures = [failure for part in gather(lambda: batch.run(mine)) for failure in part]
    else:
        failures = batch.run(files)
    say(f"{len(files) - len(failures)} of {len(files) + len(problems)} inputs are in {output}")
    raise_problems("These inputs failed", problems + failures)


def _find_inputs(inputs: Sequence[str], options: PredictOptions) -> tuple[list[_Input], list[str]]:
    files, problems = {}, []
    for spec in inputs:
        try:
            dataset = find_dataset(spec, options.data_root, "test", with_masks=False)
        except UserError as error:
            problems.append(str(error))
            continue
        for sample in dataset.samples:
            assert sample.image
            files[sample.name, sample.image.resolve()] = _Input(sample.name, sample.image, dataset.pixel_size)
    # Folded, since the file systems of macOS and Windows would let A.tif replace a.tif.
    counts = Counter(file.name.casefold() for file in files.values())
    clashes = [str(file.path) for file in files.values() if counts[file.name.casefold()] > 1]
    raise_problems("These inputs would write to the same file. Rename them or predict them apart", clashes)
    return list(files.values()), problems


def _is_small(file: _Input) -> bool:
    with suppress(UserError):  # its turn will name the fault
        source = open_source(file.path)
        return not source.streams and math.prod(source.levels[0]) <= LARGEST_SIDE_BY_SIDE
    return True


class _Batch:
    def __init__(self, predictor: Predictor, model: Path, output: Path, options: PredictOptions) -> None:
        self.predictor, self.output, self.options = predictor, output, options
        self.task, card = find_task(predictor.card.task), predictor.card
        if not options.formats:
            raise UserError(f"--format is empty. Choose from: {', '.join(self.task.formats)}.")
        for name in set(options.formats) - set(self.task.formats):
            raise unknown_name(f"format for this {self.task.name} model", name, self.task.formats)
        if self.task.whole_images and options.region:
            raise UserError("--region is for instance models; a semantic model sees the whole image.")
        self.regions, self.inputs = None, set[Path]()
        if options.region:
            from uda.io.annotations.regions import Regions

            self.regions = Regions(options.region)
        digests = [file_digest(path).hex() for path in filter(None, (model, options.region))]
        self.key = fingerprint(
            digests, card.tile, card.views, card.modality, card.stain, options.channel, options.diameter
        )

    def run(self, files: Sequence[_Input]) -> list[str]:
        """What went wrong."""
        failures = []
        for small, group in groupby(files, _is_small):
            alike = list(group)
            outcomes = ordered_map(self._attempt, alike, small and self.predictor.threaded)
            for file, outcome in zip(alike, outcomes, strict=True):
                if outcome.failed:
                    failures.append(outcome.message)
                else:
                    say(f"{file.name}: {outcome.message}")
        return failures

    def _attempt(self, file: _Input) -> _Outcome:
        try:
            return self._process(file)
        except (UserError, OSError) as error:
            return _Outcome(str(error) if str(file.path) in str(error) else f"{file.path}: {error}", failed=True)

    def _process(self, file: _Input) -> _Outcome:
        options, card = self.options, self.predictor.card
        key = fingerprint(self.key, options.pixel_size or file.pixel_size)
        record = Record(self.output, file.name, quick_digest(file.path), key, options.overwrite)
        for kind in options.formats:
            if record.places[kind].resolve() in self.inputs:
                raise UserError(f"{record.places[kind]} exists, and is an input. Choose another --output.")
        if not (kinds := record.to_make(options.formats)):
            return _Outcome("done before")
        raster = open_raster(file.path, card.modality, options.channel or card.channel or None)
        raster.pixel_size = options.pixel_size or raster.pixel_size or file.pixel_size
        journal = record.path.with_suffix(".tiles")
        with record.replacing(kinds) as paths:
            request = Request(
                file.name,
                file.path,
                paths,
                self.regions,
                card.stain,
                options.diameter,
                journal,
                fingerprint(key, record.source),
            )
            found = self.task.write(self.predictor, raster, request)
        journal.unlink(missing_ok=True)
        return _Outcome(found)
