"""Scores by image, gathered into the `scores.json` form and into tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from rich.table import Column, Table
from rich.text import Text

from uda.datasets.samples import Sample
from uda.evaluation.semantic import weighted_dice


class Scored(NamedTuple):
    scores: Mapping[str, float]
    gains: Mapping[str, float]


def summarize(samples: Sequence[Sample], scored: Sequence[Scored]) -> dict:
    table = pd.DataFrame([each.scores for each in scored], index=[sample.name for sample in samples])
    summary = {
        "mean": table.mean().to_dict(),
        "sd": table.std().fillna(0).to_dict(),
        "images": table.to_dict("index"),
        "patients": {sample.name: sample.patient for sample in samples if sample.patient},
    }
    if gains := pd.DataFrame([each.gains for each in scored]).mean().to_dict():
        summary["aji_gains"] = gains
    groups = [sample.group for sample in samples]
    if len(set(groups)) > 1 and len(set(groups)) < len(groups):
        summary["groups"] = table.groupby(groups).mean().to_dict("index")
        if "dice" in table and (wdice := weighted_dice({name: row["dice"] for name, row in summary["groups"].items()})):
            summary["wdice"] = wdice
    return summary


def by_image(summary: Mapping) -> pd.DataFrame:
    return pd.DataFrame.from_dict(summary["images"], orient="index").rename_axis("image").reset_index()


def score_table(summary: Mapping, with_images: bool = True) -> Table:
    keys = list(summary["mean"])
    table = Table("", *keys, box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    rows = (summary["images"] if with_images else {}) | summary.get("groups", {})
    for name, scores in rows.items():
        table.add_row(Text(name), *(f"{scores[key]:.3f}" for key in keys))
    table.add_row(f"mean of {len(summary['images'])}", *(f"{summary['mean'][key]:.3f}" for key in keys), style="bold")
    table.add_row("± sd", *(f"{summary['sd'][key]:.3f}" for key in keys))
    if gains := summary.get("aji_gains"):
        parts = (f"{kind.replace('_', ' ')} {gain:+.3f}" for kind, gain in gains.items())
        table.caption = f"What AJI would gain without each kind of mistake: {', '.join(parts)}"
    if wdice := summary.get("wdice"):
        lacking = (
            f", without {', '.join(wdice['missing'])}: not comparable with published wDice" if wdice["missing"] else ""
        )
        table.caption = f"wDice {wdice['value']:.3f} over {len(wdice['sets'])} sets{lacking}"
    return table


def pooled_table(pooled: Mapping) -> Table:
    """Of the nuclei of all images together."""
    title = f"All nuclei together: detection F1 {pooled['detection_f1']:.3f}"
    if "f1" not in pooled:
        return Table(title, box=None, pad_edge=False)
    title += f", mean class F1 {pooled['mean_f1']:.3f}, accuracy on the matched ones {pooled['accuracy']:.3f}"
    called = (Column(Text(f"called {name}")) for name in pooled["names"])
    table = Table("class", "f1", "hover_f1", *called, "missed", "false", title=title, box=None, pad_edge=False)
    for name, counts, false in zip(pooled["names"], pooled["confusion"], pooled["confusion"][-1], strict=False):
        if name in pooled["f1"]:
            table.add_row(
                Text(name), *(f"{pooled[key][name]:.3f}" for key in ("f1", "hover_f1")), *map(str, [*counts, false])
            )
    return table
