"""The whole job: synthesize, inpaint, train, evaluate, report."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import yaml
from detectron2.config import CfgNode
from filelock import FileLock, Timeout

import uda
from uda.console import console, say
from uda.datasets.samples import Dataset
from uda.engine.processes import local_rank, on_first, world_size
from uda.engine.trainer import Trainer
from uda.errors import UserError
from uda.evaluation.health import describe_health
from uda.evaluation.summary import score_table
from uda.inference.loading import is_semantic, load_predictor
from uda.inference.model_file import MODEL_FILE, save_model
from uda.io.atomic import write_bytes, write_json, write_text
from uda.io.listing import list_files
from uda.io.reading import read_json
from uda.modeling.precision import choose_device, choose_dtype
from uda.report.page import write_report
from uda.workflow.config import as_plain, flatten
from uda.workflow.diagnostics import check_health, embed_domains
from uda.workflow.inputs import TrainingData, prepare
from uda.workflow.scoring import score_test_set
from uda.workflow.segmenter import initial_model, pruned, segmentation_job
from uda.workflow.stages import RECORD, Stages, fingerprint, is_finished, read_record
from uda.workflow.synthesis import Synthesis
from uda.workflow.validation import check_config

CONFIG_FILE = "config.yaml"
RUN_FORMAT_VERSION = 1
# Where data lie and how fast they load changes no weight; the data themselves count through their hashes.
INCIDENTAL = ("DATA.ROOT", "DATA.SOURCE", "DATA.TARGET", "DATA.TEST", "DATA.WORKERS", "MODEL.INIT", "MODEL.DEVICE")
RUN_FILES = (CONFIG_FILE, MODEL_FILE, "manifest.json", "scores.json", "report.html", "training", "predictions")


def train(cfg: CfgNode, output: Path, resume: bool = False, shared_stages: Path | None = None) -> dict | None:
    """Make the run folder `output`. Returns the scores if there is a test set."""
    check_config(cfg)
    if not resume and on_first(lambda: any((output / name).exists() for name in RUN_FILES)):
        raise UserError(f"{output} already holds a run. Go on with it with --resume, or choose another --output.")
    data, test = prepare(cfg)
    settings = {key: value for key, value in flatten(as_plain(data.cfg)) if key not in INCIDENTAL}
    key = fingerprint(settings, {role: digest for role, digest in data.digests.items() if role != "test"})
    with _sole_use(output):
        finished = on_first(lambda: _is_trained(output, key, settings))
        on_first(lambda: write_text(output / CONFIG_FILE, yaml.safe_dump(as_plain(cfg))))
        stages = Stages(output, shared_stages)
        if finished:
            say(f"Reusing {output / MODEL_FILE}")
        else:
            on_first(lambda: _write_manifest(output, data))
            _train_model(data, stages, key)
        scores = _evaluate(data, test, stages, key)
        on_first(lambda: write_report([output], output / "report.html"))
    say(f"The model is {output / MODEL_FILE}; the report is {output / 'report.html'}")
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


def _publish(stage: Path, output: Path) -> None:
    for part in ("images", "masks"):
        for earlier in (output / part).glob("[0-9]" * 6 + ".*"):
            earlier.unlink()
        (output / part).mkdir(exist_ok=True)
        for path in list_files(stage / part, (".png", ".tif")):
            write_bytes(output / part / path.name, path.read_bytes())


@contextmanager
def _sole_use(output: Path) -> Iterator[None]:
    lock = FileLock(output / ".lock", timeout=0)

    def acquire() -> None:
        try:
            output.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise UserError(f"Another uda is working in {output}. Wait for it, or choose another --output.") from error
        except OSError as error:
            raise UserError(f"Cannot write in {output}: {error.strerror}. Choose another --output.") from error

    on_first(acquire)
    try:
        yield
    finally:
        lock.release()


def _is_trained(output: Path, key: str, settings: dict) -> bool:
    training = output / "training"
    if not (output / MODEL_FILE).exists():
        if is_finished(training, key):
            (training / RECORD).unlink()
        return False
    if read_record(training).get("key") != key:
        manifest = output / "manifest.json"
        earlier = dict(flatten(read_json(manifest)["config"])) if manifest.exists() else {}
        changed = [name for name, value in settings.items() if earlier.get(name, value) != value]
        difference = f"another {', '.join(changed)}" if changed else "other data"
        raise UserError(
            f"{output} holds a finished model, trained with {difference}. It is left as it is; choose another --output."
        )
    return is_finished(training, key)


def _write_manifest(output: Path, data: TrainingData) -> None:
    device = choose_device(data.cfg.MODEL.DEVICE)
    packages = {name: version(name) for name in ("torch", "detectron2", "timm", "kornia", "numpy")}
    manifest = {
        "format_version": RUN_FORMAT_VERSION,
        "versions": {"uda": uda.__version__, "python": platform.python_version(), **packages},
        "seed": data.cfg.SEED,
        "device": device.type,
        "precision": str(choose_dtype(data.cfg.MODEL.PRECISION, device)),
        "processes": world_size(),
        "data_hashes": data.digests,
        "config": as_plain(data.cfg),
    }
    write_json(output / "manifest.json", manifest)


def _train_model(data: TrainingData, stages: Stages, key: str) -> None:
    # Built first, so that a failed download costs no hours of synthesis.
    model = initial_model(data.cfg)
    labelled = Synthesis(data, stages, stages.root / "synthesis.png").labelled_patches()

    def fit(folder: Path) -> dict:
        views = {}
        if data.target:
            views["before"] = embed_domains(model, data.source, data.target, is_semantic(data.cfg))
        trainer = Trainer(segmentation_job(data, model, labelled, folder))
        trained = trainer.run()
        if data.target:
            views["after"] = embed_domains(trained, data.source, data.target, is_semantic(data.cfg))
        on_first(lambda: write_json(folder / "features.json", views))
        on_first(lambda: save_model(stages.root / MODEL_FILE, *pruned(trained, data)))
        return {"steps": trainer.step, "seconds": round(trainer.seconds)}

    stages.run("training", key, fit, shareable=False)


def _evaluate(data: TrainingData, test: Dataset | None, stages: Stages, key: str) -> dict | None:
    output = stages.root
    predictor = load_predictor(output, data.cfg.MODEL.DEVICE, device_index=local_rank())
    if data.target_files and not on_first((output / "health.json").exists):
        health = check_health(predictor, data.target)
        on_first(lambda: write_json(output / "health.json", health))
        say(f"Health check, with no labels: {describe_health(health)}")
    if test is None:
        return None
    test_key = fingerprint(key, data.digests["test"], [sample.name for sample in test.samples])
    scores = stages.run(
        "predictions", test_key, lambda folder: score_test_set(predictor, test, folder), shareable=False
    )
    on_first(lambda: write_json(output / "scores.json", scores))
    say(f"Scores on {test.name}:")
    console.print(score_table(scores, with_images=False))
    return scores
