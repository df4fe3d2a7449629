"""The Python interface. Torch is imported only by the calls that need it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from uda.errors import require_training

if TYPE_CHECKING:
    import numpy as np

    from uda.inference.predictor import Predictor


def load(
    path: str | Path,
    *,
    device: str = "auto",
    tile: int | None = None,
    views: int | None = None,
    stain: str | None = None,
) -> Predictor:
    """Open "nuclei", which comes with uda, a run folder or a model file.

    `views`, from 1 to 8, is how many flips and turns are averaged. `stain` overrules what images look like.
    """
    from uda.loading import load_predictor

    return load_predictor(path, device, tile, views, stain)


def evaluate(
    truth: np.ndarray | str | Path, pred: np.ndarray | str | Path, task: Literal["instance", "semantic"] = "instance"
) -> dict[str, Any]:
    """Score two arrays, giving `{key: score}`, or two folders, giving what `scores.json` holds.

    Arrays are read as mask files are: ids, a colouring or binary. A semantic `pred` may be probabilities.
    """
    import numpy as np

    from uda.tasks import find_task

    if isinstance(truth, str | Path) and isinstance(pred, str | Path):
        from uda.batch.scoring import evaluate_files

        return evaluate_files(str(truth), Path(pred), find_task(task))
    return find_task(task).score_masks(np.asarray(truth), np.asarray(pred))


def train(output: str | Path, *, resume: bool = False, **options: Any) -> dict | None:
    """`uda train`. Options have the names of its flags, and `settings` maps config keys to values.

    Returns the scores if there is a test set.
    """
    require_training()
    from uda.engine.processes import process_group
    from uda.pipeline import run
    from uda.pipeline.recipes import TrainOptions, choose_config

    with process_group():
        cfg = choose_config(TrainOptions(**options), Path(output) if resume else None)
        return run.train(cfg, Path(output), resume)
