"""`uda study`: rows × targets × seeds, each an ordinary run."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from detectron2.config import CfgNode

from uda.console import say
from uda.errors import UserError, raise_problems, unknown_name
from uda.io.atomic import write_text
from uda.io.reading import reading
from uda.report.study_tables import RunId, write_tables
from uda.workflow.config import as_plain, find_file, load_config, override, read_yaml
from uda.workflow.validation import check_config

STUDY_KEYS = ("config", "settings", "seeds", "targets", "rows", "reference")
TARGET_PLACEHOLDER = "$target"


def plan_study(path: Path, data_root: Path | None, schedule: float) -> tuple[dict[RunId, CfgNode], str | None]:
    """Every run's config, checked before the first one starts, and the row to compare against."""
    study, plan = read_yaml(path), {}
    with reading(path):
        for key in study.keys() - set(STUDY_KEYS):
            raise unknown_name("study key", str(key), STUDY_KEYS)
        rows, targets = study.get("rows"), study.get("targets") or {"default": {}}
        if not isinstance(rows, dict) or not rows or not isinstance(targets, dict):
            raise UserError("`rows` and `targets` must map names to settings. See docs/studies.md.")
        reference = study.get("reference")
        if reference and reference not in rows:
            raise unknown_name("reference row", str(reference), map(str, rows))
        for target, target_settings in targets.items():
            target_settings = dict(target_settings or {})
            target_seeds = _seeds(target_settings.pop("seeds", study.get("seeds", [0])))
            for row, settings in rows.items():
                settings = {"config": settings} if isinstance(settings, str) else dict(settings or {})
                name, seeds = settings.pop("config", study.get("config")), _seeds(settings.pop("seeds", target_seeds))
                cfg = load_config(name and str(find_file(name, beside=path.parent)))
                _apply(cfg, [study.get("settings") or {}, target_settings], settings)
                override(cfg, {"SCHEDULE": cfg.SCHEDULE * schedule})
                cfg.DATA.ROOT = str(data_root.absolute()) if data_root else cfg.DATA.ROOT
                if not cfg.DATA.TEST:
                    raise UserError(f"the row {row} has no DATA.TEST to be scored on.")
                for seed in seeds:
                    seeded = plan[str(target), str(row), seed] = cfg.clone()
                    override(seeded, {"SEED": seed})
                    check_config(seeded)
    return plan, reference and str(reference)


def _seeds(given: object) -> list[int]:
    seeds = list(range(given)) if type(given) is int else given
    if not isinstance(seeds, list) or not seeds or any(type(seed) is not int for seed in seeds):
        raise UserError(f"`seeds` cannot be {given!r}. Give a count, or a list such as [0, 1].")
    return seeds


def _apply(cfg: CfgNode, common: list[Mapping], row: Mapping) -> None:
    for settings in common:
        override(cfg, settings)
    override(cfg, row)
    if cfg.DATA.SOURCE == TARGET_PLACEHOLDER:  # a target-supervised row
        cfg.DATA.SOURCE = cfg.DATA.TARGET


def run_study(name: str, output: Path, data_root: Path | None, schedule: float, jobs: int) -> None:
    plan, reference = plan_study(find_file(name, "studies"), data_root, schedule)
    folders = {run: output / _slug(run[0]) / _slug(run[1]) / f"seed{run[2]}" for run in plan}
    if len(set(folders.values())) < len(folders):
        raise UserError("Two rows or targets differ only in punctuation or case. Rename one.")
    cores = max(1, (os.cpu_count() or 1) // jobs)
    threads = {"OMP_NUM_THREADS": str(cores), "OPENCV_FOR_THREADS_NUM": str(cores)} if jobs > 1 else {}

    def launch(run: RunId) -> str | None:
        folder, title = folders[run], f"{run[0]}, {run[1]}, seed {run[2]}"
        request, log = folder / "request.yaml", folder / "log.txt"
        write_text(request, yaml.safe_dump(as_plain(plan[run])))
        say(f"{'Checking' if (folder / 'scores.json').exists() else 'Running'} {title}")
        # `--resume` knows what is finished and what is stale; a process of its own keeps a crash to one run.
        command = [sys.executable, "-m", "uda", "train", "--resume", f"--config={request}", f"--output={folder}"]
        with log.open("a") as file:
            done = subprocess.run(
                [*command, f"--shared-stages={output / 'stages'}"], stdout=file, stderr=file, env=os.environ | threads
            )
        return f"{title}: {log.read_text().strip().splitlines()[-1]} (see {log})" if done.returncode else None

    # Row by row, so that runs side by side differ in seed or target, and seldom wait for one shared stage.
    rows = list(dict.fromkeys(row for _, row, _ in plan))
    order, pool = sorted(plan, key=lambda run: rows.index(run[1])), ThreadPoolExecutor(jobs)
    try:
        failures = dict(zip(order, pool.map(launch, order), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    finished = {run: folder for run, folder in folders.items() if not failures[run]}
    if finished:
        say("\n" + write_tables(finished, reference, output))
        say(f"The tables and the plot are in {output}")
    raise_problems("These runs failed, and are not in the table", [text for text in failures.values() if text])


def _slug(name: str) -> str:
    return re.sub(r"[^\w+]+", "-", name.lower()).strip("-") or "-"
