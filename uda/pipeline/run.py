"""The whole job: synthesize, inpaint, train, evaluate, report."""

import platform
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import cast

import yaml
from fvcore.common.config import CfgNode
from torch import nn

import uda
from uda.config.effects import decisive_settings, is_under, stored_settings
from uda.config.files import load_config
from uda.console import console, say, warn
from uda.datasets.samples import Dataset
from uda.engine.processes import local_rank, on_first, world_size
from uda.engine.trainer import Trainer
from uda.errors import UserError
from uda.evaluation.health import describe_health
from uda.evaluation.summary import score_table
from uda.io.atomic import write_bytes, write_json, write_text
from uda.io.listing import list_files
from uda.io.locks import sole_use
from uda.io.reading import read_json
from uda.loading import load_predictor, model_file
from uda.modeling.precision import choose_device, choose_dtype
from uda.pipeline.comparison import (
    area_ratio,
    compare_on_corrections,
    draw_tiles,
    find_in,
    harms,
    kept_by_kind,
    new_mistakes,
    tiles_of,
)
from uda.pipeline.diagnostics import check_health, embed_domains
from uda.pipeline.inputs import TrainingData, prepare
from uda.pipeline.keys import Key, stage_keys
from uda.pipeline.recipes import CONFIG_FILE
from uda.pipeline.scoring import score_test_set
from uda.pipeline.segmenter import adopt_encoder_statistics, finished, initial_model, segmentation_job
from uda.pipeline.stages import RECORD, SUPERSEDED, Stages, is_finished, read_record
from uda.pipeline.synthesis import Synthesis
from uda.pipeline.validation import check_config
from uda.report.page import write_report
from uda.segment.card import FORMAT_VERSION, ONNX_FILE, WEIGHTS_FILE
from uda.segment.instances import InstancePredictor
from uda.trained.kinds import kind_of
from uda.trained.model_file import save_model
from uda.trained.predictors import card_of, export_onnx, saved_predictor

MADE_FROM_THE_MODEL = (ONNX_FILE, "health.json", "scores.json", "report.html", "predictions")
RUN_FILES = (CONFIG_FILE, WEIGHTS_FILE, "manifest.json", "training", *MADE_FROM_THE_MODEL)
WIDENINGS = (0.4, 0.2, 0.1, 0.05)  # logits, for a bisection; a tenth adds about 1% to a nucleus's area
LEAST_DRIFT = 0.004  # of that area
RECORDED_PACKAGES = ("torch", "detectron2", "timm", "numpy")


def train(cfg: CfgNode, output: Path, resume: bool = False, shared_stages: Path | None = None) -> dict | None:
    """Make the run folder `output`. Returns the scores if there is a test set."""
    check_config(cfg, has_begun=resume and (output / "manifest.json").exists())
    if not resume and on_first(lambda: any((output / name).exists() for name in RUN_FILES)):
        raise UserError(f"{output} already holds a run. Go on with it with --resume, or choose another --output.")
    data, test = prepare(cfg, _manifest_if_asked_alike(output, cfg) if resume else None)
    key = stage_keys(data.cfg, data.digests).training
    adopt_encoder_statistics(data.cfg)
    with _sole_use(output):
        is_trained = on_first(lambda: _is_trained(output, key, data.cfg))
        on_first(lambda: write_text(output / CONFIG_FILE, yaml.safe_dump(stored_settings(cfg))))
        stages = Stages(output, shared_stages)
        if is_trained:
            say(f"Reusing {output / WEIGHTS_FILE}")
        else:
            on_first(lambda: _clear_earlier_model(output))
            on_first(lambda: _write_manifest(output, data))
            _train_model(data, stages, key)
        if kind_of(cfg).exports and not on_first((output / ONNX_FILE).exists):
            on_first(lambda: export_onnx(output / WEIGHTS_FILE, output / ONNX_FILE))
        scores = _evaluate(data, test, stages, key)
        on_first(lambda: write_report([output], output / "report.html"))
    say(f"The model is {model_file(output)}; the report is {output / 'report.html'}")
    return scores


def synthesize(cfg: CfgNode, output: Path, resume: bool = False) -> None:
    """Write a dataset folder of synthetic patches, with the contact sheet beside them."""
    cfg = cfg.clone()
    cfg.DATA.TEST = ""
    check_config(cfg)
    work = output / ".stages"
    if on_first(lambda: (output / "images").exists() and not (resume and work.exists())):
        raise UserError(f"{output} already holds images. Choose another --output.")
    data, _ = prepare(cfg)
    with _sole_use(output):
        synthesis = Synthesis(data, Stages(work), output / "synthesis.png")
        folder = synthesis.write_patches()
        on_first(lambda: _publish(folder, output))
    say(f"The dataset is {output}; look at {output / 'synthesis.png'}")


def _manifest_if_asked_alike(output: Path, cfg: CfgNode) -> dict | None:
    if not (output / "manifest.json").exists():
        return None
    before, now = (
        {key: value for key, value in decisive_settings(each).items() if is_under(key, ("DATA", "TEST.DIAMETER"))}
        for each in (load_config(str(output / CONFIG_FILE)), cfg)
    )
    return read_json(output / "manifest.json") if before == now else None


def _publish(stage: Path, output: Path) -> None:
    for part in ("images", "masks"):
        for earlier in (output / part).glob("[0-9]" * 6 + ".*"):
            earlier.unlink()
        (output / part).mkdir(exist_ok=True)
        for path in list_files(stage / part, (".png", ".tif")):
            write_bytes(output / part / path.name, path.read_bytes())


@contextmanager
def _sole_use(output: Path) -> Iterator[None]:
    with ExitStack() as held:
        on_first(lambda: held.enter_context(sole_use(output)))
        yield


def _is_trained(output: Path, key: Key, cfg: CfgNode) -> bool:
    training = output / "training"
    if not (output / WEIGHTS_FILE).exists():
        if is_finished(training, key):
            (training / RECORD).unlink()
        return False
    if read_record(training).get("key") not in key:
        manifest, now = output / "manifest.json", decisive_settings(cfg)
        earlier = decisive_settings(load_config(None, read_json(manifest)["config"])) if manifest.exists() else now
        changed = [name for name in now | earlier if earlier.get(name) != now.get(name)]
        difference = f"another {', '.join(changed)}" if changed else "other data"
        raise UserError(
            f"{output} holds a finished model, trained with {difference}. It is left as it is; choose another --output."
        )
    return is_finished(training, key)


def _clear_earlier_model(output: Path) -> None:
    """What was made from a model that has since been deleted must not stand beside the new one."""
    left = [path for name in MADE_FROM_THE_MODEL if (path := output / name).exists()]
    aside = output / SUPERSEDED / f"model-{time.time_ns()}"
    for path in left:
        aside.mkdir(parents=True, exist_ok=True)
        path.rename(aside / path.name)


def _write_manifest(output: Path, data: TrainingData) -> None:
    device = choose_device(data.cfg.MODEL.DEVICE)
    packages = {name: version(name) for name in RECORDED_PACKAGES if name in sys.modules}
    manifest = {
        "format_version": FORMAT_VERSION,
        "versions": {"uda": uda.__version__, "python": platform.python_version(), **packages},
        "seed": data.cfg.SEED,
        "device": device.type,
        "precision": str(choose_dtype(data.cfg.MODEL.PRECISION, device)),
        "processes": world_size(),
        "data_hashes": data.digests,
        "config": stored_settings(data.cfg),
    }
    write_json(output / "manifest.json", manifest)


def _train_model(data: TrainingData, stages: Stages, key: Key) -> None:
    # Built first, so that a failed download costs no hours of synthesis.
    model = initial_model(data.cfg)
    labelled = Synthesis(data, stages, stages.root / "synthesis.png").labelled_patches()
    source, target = data.crops(data.source), data.crops(data.target)
    domains = (source if data.source else labelled, target)

    def fit(folder: Path) -> dict:
        views = {}
        if data.target:
            views["before"] = embed_domains(model, *domains)
        trainer = Trainer(segmentation_job(data, model, labelled, folder))
        trained = trainer.run()
        if data.target:
            views["after"] = embed_domains(trained, *domains)
        on_first(lambda: write_json(folder / "features.json", views))
        findings = on_first(lambda: _keep(*finished(trained, data, labelled), data, folder))
        return {"steps": trainer.step, "seconds": round(trainer.seconds), **findings}

    stages.run("training", key, fit, shareable=False)


def _keep(model: nn.Module, cfg: CfgNode, data: TrainingData, folder: Path) -> dict:
    """Save the trained model or, if adapting did harm, the one that it started from."""
    if not data.target or data.task.whole_images:
        save_model(folder.parent / WEIGHTS_FILE, model, cfg)
        return {}
    tiles, start = tiles_of(data.target), initial_model(data.cfg) if cfg.MODEL.INIT else None
    card = replace(card_of(cfg), views=1)

    def predictor(weights: nn.Module) -> InstancePredictor:
        return cast(InstancePredictor, saved_predictor(weights, cfg, card, next(weights.parameters()).device))

    before, after = find_in(predictor(start), tiles) if start else [], find_in(predictor(model), tiles)
    # Outlines drift in self-training, and unlabelled images cannot say that they should be wider or narrower.
    for step in WIDENINGS if start and cfg.TEACHER.ROUNDS and not (data.labelled or data.source) else ():
        drift = area_ratio(before, after) - 1
        if abs(drift) < LEAST_DRIFT or not kind_of(cfg).widen(model, -step if drift > 0 else step):
            break
        after = find_in(predictor(model), tiles)
    models = [predictor(each) for each in (start, model) if each] if data.labelled else []
    draw_tiles(folder / "tiles", tiles, before, after)
    kept, mistakes = (each(tiles, before, after) if start else {} for each in (kept_by_kind, new_mistakes))
    corrected = compare_on_corrections(folder / "tiles", data.labelled, models) if models else []
    # Corrections may rightly unteach what the starting model took for nuclei.
    if start and not corrected and (harm := " and ".join(harms(kept, mistakes))):
        save_model(folder / f"rejected.{WEIGHTS_FILE}", model, cfg)
        warn(f"Adapting {harm}, so this run keeps the model that it started from.")
        model = start
    save_model(folder.parent / WEIGHTS_FILE, model, cfg)
    findings = {"target": data.found, "kept": kept, "mistakes": mistakes, "corrected": corrected}
    return findings | {"rejected": model is start, "has_before": bool(start)}


def _evaluate(data: TrainingData, test: Dataset | None, stages: Stages, key: Key) -> dict | None:
    output = stages.root
    load = partial(load_predictor, output, data.cfg.MODEL.DEVICE, device_index=local_rank())
    if data.target_files and not on_first((output / "health.json").exists):
        health = check_health(load(views=1), data.task, data.target)
        on_first(lambda: write_json(output / "health.json", health))
        say(f"Health check, with no labels: {describe_health(health)}")
    if test is None:
        return None
    test_key = key.then(data.digests["test"], [sample.name for sample in test.samples])
    scores = stages.run(
        "predictions", test_key, lambda folder: score_test_set(load(), data.task, test, folder), shareable=False
    )
    on_first(lambda: write_json(output / "scores.json", scores))
    say(f"Scores on {test.name}:")
    console.print(score_table(scores, with_images=False))
    return scores
