"""A batch's files dealt among processes: those of torchrun, or the workers of a Dask cluster."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from uda.batch.inputs import Input
from uda.batch.prediction import Batch, Outcome, run_here
from uda.console import say
from uda.errors import UserError, require_extra
from uda.loading import load_predictor
from uda.results.given_labels import NoModel
from uda.segment.predictor import Predictor

CONNECT_SECONDS = 20


def run_under_torchrun(batch: Batch, predictor: Predictor, files: Sequence[Input]) -> list[tuple[Input, Outcome]]:
    from uda.engine.processes import on_all, on_first, process_group

    with process_group("cpu"):  # only messages travel
        # The others wait here until the first is the folder's writer, and take the batch as it has found it.
        batch, files = on_first(lambda: (batch, files))
        mine = files[int(os.environ["RANK"]) :: int(os.environ["WORLD_SIZE"])]
        return [done for part in on_all(lambda: list(run_here(batch, predictor, mine))) for done in part]


def run_on_dask(
    address: str, model: dict[str, Any], batch: Batch, predictor: Predictor, files: Sequence[Input]
) -> Iterator[tuple[Input, Outcome]]:
    """A task for each file. One whose worker dies goes to another, and a slide goes on from its last tile there."""
    require_extra("--scheduler", ["distributed"], "cluster")
    from distributed import Client, as_completed

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {error}") from error
    # Workers have other working directories.
    options = replace(
        batch.options, stain_vectors=batch.options.stain_vectors and batch.options.stain_vectors.absolute()
    )
    batch = replace(batch, output=replace(batch.output, path=batch.output.path.absolute()), options=options)
    with client:
        say(f"{len(files):,} inputs go to {address}, which has {len(client.nthreads())} workers now")
        shared = client.submit(tuple, (batch, model), pure=False)
        futures = client.map(_attempt, list(map(_absolute, files)), shared=shared, pure=False)
        names = dict(zip(futures, files, strict=True))
        for future in as_completed(futures, loop=client.loop):
            try:
                yield names[future], future.result()
            except Exception as error:  # such as a file that has killed several workers
                yield names[future], Outcome(f"{names[future].path}: {error}", failed=True)


def _absolute(file: Input) -> Input:
    regions, labels = (tuple(path.absolute() for path in paths) for paths in (file.regions, file.labels))
    parts = file.parts._replace(channel_files=tuple((name, path.absolute()) for name, path in file.parts.channel_files))
    return replace(file, path=file.path.absolute(), regions=regions, labels=labels, parts=parts)


def _attempt(file: Input, shared: tuple[Batch, dict[str, Any]]) -> Outcome:
    batch, model = shared
    predictor = _load(threading.get_ident(), batch.output.settings, **model)
    if batch.options.settings_key(predictor) != batch.output.settings:
        return Outcome(f"{file.path}: a worker has another uda, or another model of that name. Use one of each.", True)
    return batch.attempt(predictor, file)


@lru_cache(maxsize=64)
def _load(thread: int, settings: str, model: str | Path | None, **options: Any) -> Predictor:
    """Once for each thread, since not every model can be shared."""
    return NoModel(**options) if model is None else load_predictor(model, **options)
