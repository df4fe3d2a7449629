"""A study file, as the config of each of its runs."""

from pathlib import Path
from typing import NamedTuple

from fvcore.common.config import CfgNode

from uda.config.files import find_file, override, read_yaml
from uda.config.plugins import import_modules
from uda.errors import UserError, unknown_name
from uda.io.reading import reading
from uda.pipeline.recipes import layered_config
from uda.pipeline.validation import check_config
from uda.studies.tables import RunId

STUDY_KEYS = ("imports", "config", "settings", "seeds", "targets", "rows", "reference")
TARGET_PLACEHOLDER = "$target"


class Plan(NamedTuple):
    configs: dict[RunId, CfgNode]
    reference: str | None  # the row to compare against
    imports: list[str]


def plan_study(path: Path, data_root: Path | None, schedule: float) -> Plan:
    """Every run's config is checked before the first one starts."""
    study, plan = read_yaml(path), {}
    names = study.get("imports") or []
    imports = import_modules(names if isinstance(names, list) else [names], path.parent)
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
                config = name and str(find_file(name, beside=path.parent))
                cfg = layered_config(config, [study.get("settings") or {}, target_settings, settings])
                if cfg.DATA.SOURCE == TARGET_PLACEHOLDER:  # a target-supervised row
                    cfg.DATA.SOURCE = cfg.DATA.TARGET
                override(cfg, {"SCHEDULE": cfg.SCHEDULE * schedule})
                cfg.DATA.ROOT = str(data_root.absolute()) if data_root else cfg.DATA.ROOT
                if not cfg.DATA.TEST:
                    raise UserError(f"the row {row} has no DATA.TEST to be scored on.")
                for seed in seeds:
                    seeded = plan[str(target), str(row), seed] = cfg.clone()
                    override(seeded, {"SEED": seed})
                    check_config(seeded)
    return Plan(plan, reference and str(reference), imports)


def _seeds(given: object) -> list[int]:
    seeds = list(range(given)) if type(given) is int else given
    if not isinstance(seeds, list) or not seeds or any(type(seed) is not int for seed in seeds):
        raise UserError(f"`seeds` cannot be {given!r}. Give a count, or a list such as [0, 1].")
    return seeds
