"""A study's runs as one table, in CSV, Markdown and LaTeX, and one plot."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from safetensors import safe_open

from uda.evaluation.bootstrap import paired_interval
from uda.evaluation.health import read_health
from uda.io.atomic import write_bytes, write_text
from uda.io.reading import read_json, reading
from uda.io.tables import write_csv
from uda.report.plots import plot_rows

RunId = tuple[str, str, int]  # target, row, seed
COST_DECIMALS = {"minutes": 1, "M weights": 3}


def write_tables(runs: Mapping[RunId, Path], reference: str | None, output: Path) -> tuple[pd.DataFrame, str]:
    """Returns a row for each run, and the Markdown."""
    records, images, keys = [], [], []
    for (target, row, seed), folder in runs.items():
        scores = read_json(folder / "scores.json")
        keys += [key for key in scores["mean"] if key not in keys]
        main = keys[0]
        health = {"health": check["score"]} if (check := read_health(folder)) else {}
        groups = {f"{main} {group}": means[main] for group, means in scores.get("groups", {}).items()}
        records.append({"target": target, "row": row, "seed": seed} | scores["mean"] | groups | health | _cost(folder))
        images += [
            (target, row, name, scores["patients"].get(name, name), values[main])
            for name, values in scores["images"].items()
        ]
    by_run = pd.DataFrame(records)
    by_run = by_run[sorted(by_run.columns, key=lambda name: name in ("health", *COST_DECIMALS))]
    grouped = by_run.drop(columns="seed").groupby(["target", "row"], sort=False)
    table = grouped.size().to_frame("seeds").join(grouped.mean()).join(grouped.std().add_suffix(" sd"))
    if reference:
        table = table.join(
            _against(pd.DataFrame(images, columns=["target", "row", "image", "patient", "score"]), reference)
        )
    score_names = [name for name in by_run if name not in ("target", "row", "seed", *COST_DECIMALS)]
    shown = _as_text(table, score_names, f"Δ {keys[0]} [95%]")
    notes = [f"Δ is against {reference}, with a paired bootstrap interval over patients."] if reference else []
    for target, part in by_run.groupby("target", sort=False):
        if "health" in part and part["health"].nunique() > 2 and part[keys[0]].nunique() > 1:
            rank = part["health"].corr(part[keys[0]], method="spearman")
            notes.append(
                f"Health against {keys[0]} on {target}: Spearman {rank:.2f} over {part['health'].count()} runs."
            )
    markdown = "\n\n".join([_markdown(shown), *map(_escaped, notes)]) + "\n"
    write_csv(output / "runs.csv", by_run)
    write_csv(output / "table.csv", table.reset_index())
    write_text(output / "table.md", markdown)
    latex = shown.to_latex(index=False, escape=True)
    write_text(output / "table.tex", latex.replace("±", r"$\pm$").replace("Δ", r"$\Delta$"))
    write_bytes(output / "plot.png", plot_rows(by_run, keys[0]))
    return by_run, markdown


def _cost(run: Path) -> dict[str, float]:
    """The segmenter's training time, and the size of the saved model."""
    with reading(run / "model.safetensors"), safe_open(run / "model.safetensors", "np") as file:
        weights = sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    return {"minutes": read_json(run / "training/stage.json")["result"]["seconds"] / 60, "M weights": weights / 1e6}


def _against(images: pd.DataFrame, reference: str) -> pd.DataFrame:
    over_seeds = images.groupby(["target", "row", "image", "patient"], as_index=False)["score"].mean()
    paired = over_seeds.merge(
        over_seeds[over_seeds["row"] == reference], on=["target", "image", "patient"], suffixes=("", "_reference")
    )
    paired["difference"] = paired["score"] - paired["score_reference"]
    rows = [
        (target, row, part["difference"].mean(), *paired_interval(part["difference"], part["patient"]))
        for (target, row), part in paired[paired["row"] != reference].groupby(["target", "row"])
    ]
    return pd.DataFrame(rows, columns=["target", "row", "difference", "low", "high"]).set_index(["target", "row"])


def _as_text(table: pd.DataFrame, keys: list[str], difference_title: str) -> pd.DataFrame:
    def cell(mean: float, sd: float) -> str:
        return "" if pd.isna(mean) else f"{mean:.3f}" + ("" if pd.isna(sd) else f" ± {sd:.3f}")

    def difference(value: float, low: float, high: float) -> str:
        return "" if pd.isna(value) else f"{value:+.3f}" + ("" if pd.isna(low) else f" [{low:+.3f}, {high:+.3f}]")

    shown = table[["seeds"]].assign(**{key: list(map(cell, table[key], table[f"{key} sd"])) for key in keys})
    shown = shown.assign(**{key: table[key].map(f"{{:.{n}f}}".format) for key, n in COST_DECIMALS.items()})
    if "difference" in table:
        shown.insert(2, difference_title, list(map(difference, table["difference"], table["low"], table["high"])))
    return shown.reset_index()


def _escaped(text: object) -> str:
    return re.sub(r"[\\|<>*`&]|\](?=\()", r"\\\g<0>", " ".join(str(text).split()))


def _markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(_escaped, row)) + " |" for row in rows)
