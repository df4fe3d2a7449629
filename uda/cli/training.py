"""Commands that train or make training data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from uda import api
from uda.cli.options import (
    Channel,
    Config,
    DataRoot,
    Imports,
    Output,
    PixelSize,
    Resume,
    Schedule,
    Seed,
    Settings,
    Source,
    Stain,
    Target,
    as_pairs,
)
from uda.errors import require_training


def demo(output: Output = Path("runs/demo"), schedule: Schedule = None) -> None:
    """Run the whole pipeline on synthetic data, with no download."""
    require_training()
    from uda.pipeline.demo import run_demo

    run_demo(output, schedule or 1.0)


def train(
    output: Output,
    settings: Settings = None,
    config: Config = None,
    data_root: DataRoot = None,
    source: Source = None,
    target: Target = None,
    labelled: Annotated[
        str | None, Option(metavar="DIR", help="Images of the target with corrected labels, if only in some regions.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="DIR", help="Images with classified points, detections or regions, to learn classes from."),
    ] = None,
    test: Annotated[str | None, Option(metavar="DIR", help="Labelled images to score the finished model on.")] = None,
    source_pixel_size: PixelSize = None,
    target_pixel_size: PixelSize = None,
    channel: Channel = None,
    stain: Stain = None,
    init: Annotated[
        str | None, Option(metavar="MODEL|none", help="What to start from; else `nuclei`, or for classes `he`.")
    ] = None,
    seed: Seed = None,
    schedule: Schedule = None,
    resume: Resume = False,
    imports: Imports = None,
    shared_stages: Annotated[Path | None, Option(hidden=True)] = None,
) -> None:
    """Train a model for the target, which needs no labels; or, with --classes, a classifier of nuclei."""
    options: dict[str, Any] = locals() | {"settings": as_pairs(settings)}
    api.train(**options)


def synthesize(
    output: Output,
    settings: Settings = None,
    config: Config = None,
    data_root: DataRoot = None,
    source: Source = None,
    target: Target = None,
    source_pixel_size: PixelSize = None,
    target_pixel_size: PixelSize = None,
    channel: Channel = None,
    seed: Seed = None,
    schedule: Schedule = None,
    resume: Resume = False,
    imports: Imports = None,
) -> None:
    """Write labelled patches that look like the target, as a dataset folder."""
    require_training()
    from uda.engine.processes import process_group
    from uda.pipeline import run
    from uda.pipeline.recipes import TrainOptions, choose_config

    options = TrainOptions(
        config=config,
        data_root=data_root,
        source=source,
        target=target,
        test="",
        init="none",
        source_pixel_size=source_pixel_size,
        target_pixel_size=target_pixel_size,
        channel=channel,
        seed=seed,
        schedule=schedule,
        settings=as_pairs(settings),
        imports=imports or (),
    )
    cfg = choose_config(options)
    with process_group(cfg.MODEL.DEVICE):
        run.synthesize(cfg, output, resume)


def inpaint(dataset: str, output: Output, data_root: DataRoot = None) -> None:
    """Erase the nuclei that have no label from a dataset of stained images."""
    from uda.pipeline.inpainting import inpaint_dataset

    inpaint_dataset(dataset, output, data_root)


def study(
    file: Annotated[str, Argument(help="A study file, or a name such as pdam/ablation.")],
    output: Output,
    data_root: DataRoot = None,
    schedule: Schedule = None,
    jobs: Annotated[int, Option(min=1, help="How many runs go side by side.")] = 1,
) -> None:
    """Run configs × targets × seeds and write their table."""
    api.study(file, output, data_root=data_root, schedule=schedule or 1.0, jobs=jobs)
