"""Plots as PNG bytes."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

PANELS = {
    "Task losses": r"loss_(?!domain/)",
    "Domain losses": "loss_domain/",
    "α": "alpha/",
    "Discriminator accuracy": "accuracy/",
}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def plot_curves(rows: Sequence[Mapping[str, float]]) -> bytes:
    table = pd.DataFrame(rows).set_index("step")
    table = table.rolling(max(1, len(table) // 40), min_periods=1).mean()
    panels = {title: part for title, start in PANELS.items() if not (part := table.filter(regex=f"^{start}")).empty}
    figure = Figure((3.4 * len(panels) + 0.6, 3), layout="constrained")
    for axes, (title, part) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for name, values in part.items():
            axes.plot(
                values, label=str(name).rpartition("/")[2].removeprefix("loss_"), marker="." if len(table) < 5 else ""
            )
        axes.set(title=title, xlabel="step", yscale="log" if title == "Task losses" else "linear")
        axes.legend(fontsize=8, frameon=False)
    return _png(figure)


def plot_domains(views: Mapping[str, Mapping[str, list]]) -> bytes:
    figure = Figure((7, 3.2), layout="constrained")
    for axes, (when, domains) in zip(figure.subplots(1, len(views), squeeze=False)[0], views.items(), strict=True):
        for domain, points in domains.items():
            axes.scatter(*np.array(points).T, s=14, label=domain)
        axes.set(title=f"{when.capitalize()} training", xticks=[], yticks=[])
        axes.legend(fontsize=8)
    return _png(figure)


def plot_rows(runs: pd.DataFrame, key: str) -> bytes:
    """A study: a bar for each row's mean and a dot for each seed, in a panel for each target."""
    rows, targets = list(runs["row"].unique()), runs.groupby("target", sort=False)
    with matplotlib.rc_context({"text.parse_math": False}):  # a $ in a row's name is just a $
        figure = Figure((2.5 + 3 * len(targets), 1 + 0.35 * len(rows)), layout="constrained")
        for axes, (target, part) in zip(
            figure.subplots(1, len(targets), squeeze=False, sharey=True)[0], targets, strict=True
        ):
            axes.barh(range(len(rows)), part.groupby("row")[key].mean().reindex(rows), color="#b9c7e4")
            axes.scatter(part[key], part["row"].map(rows.index), color="#1d2d50", s=14)
            axes.set(title=target, xlabel=key, yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.4, -0.6))
        return _png(figure)
