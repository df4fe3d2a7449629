"""The Python interface. Torch is imported only by the calls that need it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from uda.errors import UserError, require_extra, require_training

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from uda.results.models import Model
    from uda.results.options import Options
    from uda.segment.predictor import Predictor


def load(
    path: str | Path,
    *,
    device: str = "auto",
    tile: int | None = None,
    views: int | None = None,
    stain: str | None = None,
) -> Model:
    """Open a model, whose `segment` and `predict` find nuclei.

    Args:
        path: "nuclei", which comes with uda, a run folder, a `model.onnx` or a `model.safetensors`.
        device: "cpu", "cuda", or "auto": the CPU for a model.onnx, and otherwise a GPU if torch has one.
        tile: The side of a tile, in pixels; else the model's own.
        views: How many flips and turns are averaged, from 1 to 8; else the model's own.
        stain: "he", "ihc", "brightfield" or "fluorescence", in place of what images look like.
    """
    from uda.loading import load_predictor

    return load_predictor(path, device, tile, views, stain)


def predict(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    formats: str | Sequence[str] = "labels",
    *,
    device: str = "auto",
    tile: int | None = None,
    views: int | None = None,
    stain: str | None = None,
    data_root: str | Path | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    **options: Any,
) -> None:
    """`uda predict`: segment many files into a folder. If any fails, the others are done before UserError is raised.

    Args:
        model: As `load` takes it, with its `device`, `tile`, `views` and `stain`.
        inputs: Images, slides, folders or named datasets.
        output: The folder to write.
        formats: Any of labels, geojson, csv, parquet, h5ad, summary, coco, overlay and probability.
        data_root: Where named datasets lie; else $UDA_DATA.
        overwrite: Also replace outputs that were edited or are foreign.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        **options: As a model's `segment` takes them: `pixel_size`, `diameter`, `channel`, `white`, `stain_vectors`,
            `positive`, `positive_in`, `cells`, `cell_channels`, `classes`, `min_area`, `min_score`, `z`, `axes`,
            `z_spacing`, `pattern` and `region`, which may also be a folder with a GeoJSON file named after each input.
    """
    from uda.loading import load_predictor
    from uda.results.options import Options
    from uda.segment.card import SHIPPED_NAME

    asked = Options.of(labels=None, **options)
    predictor = load_predictor(
        model, "cpu" if scheduler else device, tile, views, stain, int(os.environ.get("LOCAL_RANK", 0))
    )
    place = model if model == SHIPPED_NAME else predictor.file
    for_workers = dict(model=place, device=device, tile=tile, views=views, stain=stain)
    _run_batch(predictor, for_workers, asked, inputs, output, formats, data_root, overwrite, scheduler)


def measure_labels(
    inputs: str | Path | Sequence[str | Path],
    labels: str | Path,
    output: str | Path,
    formats: str | Sequence[str] = "summary,csv",
    *,
    stain: str | None = None,
    data_root: str | Path | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    **options: Any,
) -> None:
    """`uda measure`: all that `predict` does after it has found the nuclei, for labels from any tool.

    Args:
        labels: A folder with a label file named after each input, such as one that `predict` wrote; or one file.
        inputs, output, formats, stain, data_root, overwrite, scheduler, **options: As `predict` takes them, but for
            `min_score`.
    """
    from uda.results.given_labels import NoModel
    from uda.results.options import Options

    asked, for_workers = Options.of(labels=Path(labels), min_score=None, **options), dict(model=None, stain=stain)
    _run_batch(NoModel(stain), for_workers, asked, inputs, output, formats, data_root, overwrite, scheduler)


def _run_batch(
    predictor: Predictor,
    for_workers: dict[str, Any],
    options: Options,
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    formats: str | Sequence[str],
    data_root: str | Path | None,
    overwrite: bool,
    scheduler: str | None,
) -> None:
    from uda import cluster
    from uda.batch.prediction import Runner, predict_files, run_here
    from uda.results.folder import OutputFolder, format_list

    run: Runner = cluster.run_under_torchrun if int(os.environ.get("WORLD_SIZE", 1)) > 1 else run_here
    if scheduler:
        run = partial(cluster.run_on_dask, scheduler, for_workers)
    specs = [str(inputs)] if isinstance(inputs, str | Path) else list(map(str, inputs))
    folder = OutputFolder(Path(output), format_list(formats), options.settings_key(predictor), overwrite)
    predict_files(predictor, specs, folder, options, Path(data_root) if data_root else None, run)


def export_model(model: str | Path, output: str | Path, *, overwrite: bool = False) -> None:
    """`uda export`: write a dense model as a bioimage.io package, for other programs.

    Args:
        model: "nuclei", a run folder or its `model.onnx`.
        output: The .zip file to write.
        overwrite: Replace that file if it exists.
    """
    require_extra("Exporting", ["onnx", "yaml"], "bioimageio")
    from uda.export.bioimageio import export_package
    from uda.loading import model_file

    export_package(model_file(model), Path(output), overwrite)


def evaluate(
    truth: np.ndarray | str | Path,
    pred: np.ndarray | str | Path,
    task: Literal["instance", "semantic"] = "instance",
    *,
    within: float | None = None,
) -> dict[str, Any]:
    """Score two arrays, giving `{key: score}`, or two folders, giving what `scores.json` holds.

    Args:
        truth: Labels, read as mask files are, in 2D or as (Z, Y, X); or a dataset or folder of masks.
        pred: The same of the prediction. A semantic one may be probabilities.
        task: "instance" for nuclei, or "semantic" for one foreground class.
        within: For dots and classes, how many pixels apart two centres may lie; else 3 µm.
    """
    import numpy as np

    from uda.tasks import find_task

    if isinstance(truth, str | Path) and isinstance(pred, str | Path):
        from uda.batch.scoring import evaluate_files

        return evaluate_files(str(truth), Path(pred), find_task(task), within=within)
    return find_task(task).score_masks(np.asarray(truth), np.asarray(pred))


def train(output: str | Path, *, resume: bool = False, **options: Any) -> dict | None:
    """`uda train`. Returns the scores if there is a test set or, of `classes`, on the held-out images.

    Args:
        output: The run folder to write.
        resume: Go on from where that folder stopped.
        **options: Its flags by name, such as `target`, `labelled`, `classes`, `test`, `config`, `init` and `seed`.
            `settings` maps config keys to values, and `imports` lists modules that register parts of your own.
    """
    require_training()
    given = {name: value for name, value in options.items() if value not in (None, (), {})}
    if "classes" in given:
        from uda.classes.run import train_classes

        if foreign := sorted(given.keys() - signature(train_classes).parameters.keys()):
            raise UserError(f"--{foreign[0].replace('_', '-')} does not go with --classes. Leave it out.")
        return train_classes(Path(output), resume=resume, **given)

    from uda.engine.processes import process_group
    from uda.pipeline import run
    from uda.pipeline.recipes import TrainOptions, choose_config

    shared_stages = given.pop("shared_stages", None)
    cfg = choose_config(TrainOptions(**given), Path(output) if resume else None)
    with process_group(cfg.MODEL.DEVICE):
        return run.train(cfg, Path(output), resume, shared_stages)


def study(
    file: str | Path, output: str | Path, *, data_root: str | Path | None = None, schedule: float = 1.0, jobs: int = 1
) -> pd.DataFrame:
    """`uda study`. Returns a row for each run, with its scores.

    Args:
        file: A study file, or a name such as "pdam/ablation".
        output: The folder for its runs and tables. Finished runs in it are kept.
        data_root: Where named datasets lie; else $UDA_DATA.
        schedule: Multiplies the length of every stage.
        jobs: How many runs go side by side.
    """
    require_training()
    from uda.studies.running import run_study

    return run_study(str(file), Path(output), Path(data_root) if data_root else None, schedule, jobs)
