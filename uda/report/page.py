"""`report.html`: one self-contained page for a run, or for several side by side."""

import base64
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2

from uda.errors import UserError
from uda.evaluation.health import describe_health, read_health
from uda.io.atomic import write_text
from uda.io.reading import read_json
from uda.report.mistakes import COLOURS
from uda.report.plots import plot_curves, plot_domains


def embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def templates() -> jinja2.Environment:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("uda", "report"), autoescape=True, trim_blocks=True)
    pages.filters["last_name"] = lambda spec: PureWindowsPath(spec).name  # a report is passed around
    return pages


def _gather(run: Path) -> dict[str, Any]:
    if not (run / "manifest.json").exists():
        raise UserError(f"{run} is not a run folder: it has no manifest.json.")

    def content(name: str) -> Any:
        return read_json(run / name) if (run / name).exists() else None

    def picture(name: str) -> str | None:
        return embedded((run / name).read_bytes()) if (run / name).exists() else None

    curves = {
        title: content(f"{stage}/curves.json") for title, stage in (("Segmenter", "training"), ("CycleGAN", "cyclegan"))
    }
    features, health = content("training/features.json"), read_health(run)
    return {
        "manifest": content("manifest.json"),
        "scores": content("scores.json"),
        "health": health,
        "health_text": health and describe_health(health),
        "contrast": (content("synthesis/stage.json") or {}).get("result", {}).get("contrast"),
        "training": (content("training/stage.json") or {}).get("result", {}),
        "tiles": {
            group: [embedded(path.read_bytes()) for path in sorted(run.glob(f"training/tiles/{group}_*.png"))]
            for group in ("typical", "uncertain", "corrected")
        },
        "sheet": picture("synthesis.png"),
        "curves": {title: embedded(plot_curves(rows)) for title, rows in curves.items() if rows},
        "features": features and embedded(plot_domains(features)),
        "extremes": {which: picture(f"predictions/pictures/{which}.png") for which in ("best", "worst")},
    }


def write_report(folders: Sequence[Path], path: Path) -> None:
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    runs: list[dict[str, Any]] = [_gather(folder) | {"name": name} for folder, name in zip(folders, names, strict=True)]
    keys = list(dict.fromkeys(key for run in runs if run["scores"] for key in run["scores"]["mean"]))
    write_text(path, templates().get_template("page.html").render(runs=runs, keys=keys, colours=COLOURS))
