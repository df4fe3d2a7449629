"""The Python interface. Torch is imported only by the calls that need it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from uda.errors import UserError, require_detectron2

if TYPE_CHECKING:
    import numpy as np

    from uda.inference.predictor import Predictor


def load(path: str | Path, *, device: str = "auto", tile: int | None = None, views: int | None = None) -> Predictor:
    """Open a run folder or a model file. `views`, from 1 to 8, is how many flips and turns are averaged."""
    require_detectron2()
    from uda.inference.loading import load_predictor
    from uda.workflow.validation import check_settings

    predictor = load_predictor(Path(path), device, tile, views)
    check_settings(predictor.cfg, "TEST.")
    return predictor


def evaluate(
    truth: np.ndarray | str | Path, pred: np.ndarray | str | Path, task: Literal["instance", "semantic"] = "instance"
) -> dict[str, Any]:
    """Score two arrays, giving `{key: score}`, or two folders, giving what `scores.json` holds.

    Arrays are read as mask files are: ids, a colouring or binary. A semantic `pred` may be probabilities.
    """
    import numpy as np

    from uda.evaluation.folders import evaluate_files
    from uda.evaluation.instances import instance_scores
    from uda.evaluation.semantic import semantic_scores
    from uda.io.masks import objects_in

    if task not in ("instance", "semantic"):
        raise UserError(f"task must be instance or semantic, not {task!r}.")
    if isinstance(truth, str | Path) and isinstance(pred, str | Path):
        return evaluate_files(str(truth), Path(pred), task == "semantic")
    if task == "semantic":
        return semantic_scores(np.asarray(truth), np.asarray(pred))
    return instance_scores(objects_in(np.asarray(truth)), objects_in(np.asarray(pred)))


def train(output: str | Path, *, resume: bool = False, **options: Any) -> dict | None:
    """`uda train`. Options have the names of its flags, and `settings` maps config keys to values.

    Returns the scores if there is a test set.
    """
    require_detectron2()
    from uda.engine.processes import process_group
    from uda.workflow import pipeline
    from uda.workflow.recipes import TrainOptions, choose_config

    with process_group():
        cfg = choose_config(TrainOptions(**options), Path(output) if resume else None)
        return pipeline.train(cfg, Path(output), resume)
