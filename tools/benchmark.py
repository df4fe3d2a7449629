"""Time each row beside its baseline. It needs Linux, the `benchmark` extra and the datasets under $UDA_DATA."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import measuring, peers, scaling, using
from benchmarks.harness import Row, measure
from uda.console import console
from uda.loading import model_file

ONE_CORE = (1, 1)


def using_rows(model: str) -> dict[str, Row]:
    array, scoring = partial(using.array, model), using.scoring
    images, slide = partial(using.images_command, model), partial(using.slide_command, model)
    stack = partial(using.stack_command, model)
    return {
        "instanseg": Row("InstanSeg's network, then 1000² px to labels", peers.instanseg, array, cores=ONE_CORE),
        "stardist": Row("StarDist's network, then 1000² px to labels", peers.stardist, array, cores=ONE_CORE),
        "no-scale": Row(
            "InstanSeg's network, then the same with no pixel size",
            peers.instanseg,
            partial(array, 1, 1, None),
            cores=ONE_CORE,
        ),
        "predict-10x": Row("1000² px to labels, then ten times as many", array, partial(array, 5, 2), cores=ONE_CORE),
        "slide": Row(
            "InstanSeg's network on a 64th of it, then an 8000² slide to its summary, GeoJSON and CSV",
            peers.instanseg,
            partial(slide, 8000),
            3,
            cores=ONE_CORE,
            repeats=64,
        ),
        "slide-cores": Row(
            "That slide on one core, then on two", partial(slide, 8000), partial(slide, 8000), 3, cores=(1, 2)
        ),
        "slide-50k": Row("That slide, then one of 50,000² px", partial(slide, 8000), partial(slide, 50_000), 1, 1, 0),
        "slide-cells": Row(
            "That slide, then with --cells 5",
            partial(slide, 8000),
            partial(slide, 8000, "--cells", "5"),
            3,
            cores=ONE_CORE,
        ),
        "slide-classes": Row(
            "That slide, then with --classes he",
            partial(slide, 8000),
            partial(slide, 8000, "--classes", "he"),
            5,
            cores=ONE_CORE,
        ),
        **{
            name: Row(
                f"100 planes as files, then as one {kind}",
                partial(stack, 100, None, gain),
                partial(stack, 100, axes, gain),
                3,
                cores=ONE_CORE,
            )
            for name, kind, axes, gain in (
                ("stack", "z-stack", "ZYX", 1),
                ("grainy-stack", "z-stack with shot noise", "ZYX", 50),
                ("film", "time series", "TYX", 1),
            )
        },
        "stack-10x": Row(
            "A z-stack of 100 planes, then of 1,000", partial(stack, 100, "ZYX"), partial(stack, 1000, "ZYX"), 1, 1, 0
        ),
        "slide-cells-50k": Row(
            "That slide with --cells 5, then one of 50,000² px",
            partial(slide, 8000, "--cells", "5"),
            partial(slide, 50_000, "--cells", "5"),
            1,
            1,
            0,
        ),
        **{
            name: Row(
                f"Cells and their table for 4000² px of 10 channels, at {power}×: scikit-image, then `uda measure`",
                partial(measuring.scikit_image, 40 // power),
                partial(measuring.ours, 40 // power),
                3,
                cores=ONE_CORE,
            )
            for name, power in (("measure-20x", 20), ("measure-40x", 40))
        },
        "start": Row("Importing torch, then `uda predict` of 512² px", using.importing_torch, partial(images, 1)),
        "batch-10x": Row(
            "Summary, GeoJSON and CSV of 100 images, then of 1,000",
            partial(images, 100, "summary,geojson,csv"),
            partial(images, 1000, "summary,geojson,csv"),
            1,
            1,
            0,
        ),
        "score": Row(
            "The scores alone, then `uda.evaluate`", partial(scoring, False), partial(scoring, True), calls=20
        ),
        "score-10x": Row(
            "`uda.evaluate`, then of ten times the area", partial(scoring, True), partial(scoring, True, 5, 2)
        ),
        "score-100k": Row(
            "`uda.evaluate`, then of 100,000 objects", partial(scoring, True), partial(scoring, True, 16, 16), 3
        ),
    }


def scaling_rows() -> dict[str, Row]:
    rows = {
        name: Row(
            f"`uda {words}`: 16 images, then 160",
            partial(scaling.command, name, 16),
            partial(scaling.command, name, 160),
            1,
            1,
            0,
        )
        for name, words in scaling.COMMANDS.items()
    }
    for kind in ("geojson", "rle", "region"):
        usual = partial(scaling.reading, kind, 20)
        rows[f"{kind}-objects"] = Row("1,000 objects, then 10,000", usual, partial(scaling.reading, kind, 200), 3)
        rows[f"{kind}-vertices"] = Row("30 vertices each, then 300", usual, partial(usual, 300), 3)
    return rows


def detectron2_rows(model: str) -> dict[str, Row]:
    from benchmarks import mask_rcnn, training

    table = {}
    for size, config, images, calls in (("small", "pdam/tnbc_cpu", 4, 5), ("paper", "pdam/tnbc_paper", 2, 1)):
        all_labelled = {"SOLVER.SOURCE_IMAGES": images}
        table[f"train-{size}"] = Row(
            f"A step on {images} images: stock Mask R-CNN, then ours",
            partial(training.stock_step, config, training.MASK_RCNN | all_labelled),
            partial(training.our_step, config, training.MASK_RCNN | all_labelled),
            calls=calls,
        )
        table[f"pdam-{size}"] = Row(
            f"A step on {images} images: adaptation off, then full PDAM",
            partial(training.our_step, config, training.ADAPTATION_OFF | all_labelled),
            partial(
                training.our_step, config, {"SOLVER.SOURCE_IMAGES": images // 2, "SOLVER.TARGET_IMAGES": images // 2}
            ),
            calls=calls,
        )
    return table | {
        "predict": Row(
            "A Kumar image to labels: stock, then ours",
            partial(mask_rcnn.stock_prediction, Path(model)),
            partial(mask_rcnn.our_prediction, Path(model)),
            5,
        ),
        "deform": Row(
            "Deformable convolution, forward and backward: torchvision, then ours",
            partial(training.deformable_step, False),
            partial(training.deformable_step, True),
        ),
        "convnext": Row(
            "ConvNeXt-Atto, forward and backward: timm's, then with our depthwise gradients",
            partial(training.convnext_step, False),
            partial(training.convnext_step, True),
            calls=3,
        ),
    }


def main(
    model: Annotated[
        str, typer.Argument(help="`nuclei`, a run or a model file. One of Mask R-CNN adds Detectron2's rows.")
    ],
    only: Annotated[list[str] | None, typer.Argument(help="The rows to run; else all.")] = None,
    against: Annotated[Path | None, typer.Option(help="Another checkout of uda, for the row `slide-against`.")] = None,
) -> None:
    table = using_rows(model) | scaling_rows() | ({} if model_file(model).suffix == ".onnx" else detectron2_rows(model))
    if against:
        slide = partial(using.slide_command, model, 8000)
        table["slide-against"] = Row(
            "The slide in that checkout, then in this", partial(slide, checkout=against), slide, 5, cores=ONE_CORE
        )
    for name in only or table:
        baseline, ours = measure(table[name])
        ratio = ours.median / baseline.median / table[name].repeats
        print(
            f"{name}: {table[name].title}\n  {baseline}\n  {ours}\n  {ratio:.2f}× the time, {1 / ratio:.2f}× the speed",
            flush=True,
        )


console.quiet = True  # here, so that the measured processes are quiet too

if __name__ == "__main__":
    typer.run(main)
