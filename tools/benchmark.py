"""Time each row beside its baseline. It needs Linux, and the datasets under $UDA_DATA."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import prediction, training
from benchmarks.harness import Row, measure
from uda.console import console


def rows(model: Path) -> dict[str, Row]:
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
    mosaic, scoring, slide = (
        partial(prediction.mosaic_prediction, model),
        prediction.scoring,
        partial(prediction.slide_prediction, model),
    )
    return table | {
        "predict": Row(
            "A Kumar image to labels: stock, then ours",
            partial(prediction.stock_prediction, model),
            partial(prediction.our_prediction, model),
            5,
        ),
        "predict-10x": Row(
            "Prediction: one image, then a mosaic of ten", partial(mosaic, 1, 1), partial(mosaic, 5, 2), 3
        ),
        "score": Row(
            "np.bincount of both images, then all six scores",
            prediction.bincount_pass,
            partial(scoring, 1, 1),
            calls=10,
        ),
        "score-10x": Row(
            "Scoring: one pair, then a mosaic of ten", partial(scoring, 1, 1), partial(scoring, 5, 2), calls=5
        ),
        "score-100k": Row(
            "Scoring: one pair, then 100,000 objects", partial(scoring, 1, 1), partial(scoring, 16, 16), 3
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
        "slide": Row(
            "4096 px of tissue: as an image, then as a slide",
            partial(slide, 0, 4096),
            partial(slide, 4096, 4096),
            2,
            warm_ups=0,
        ),
        "slide-30k": Row(
            "Tissue as an image, then 12,288 px of it on a 30,000 px slide",
            partial(slide, 0, 2048),
            partial(slide, 30_000, 12_288),
            1,
            warm_ups=0,
        ),
    }


def main(
    model: Annotated[Path, typer.Argument(help="A trained nuclei run or model file.")],
    only: Annotated[list[str] | None, typer.Argument(help="The rows to run; else all.")] = None,
) -> None:
    table = rows(model)
    for name in only or table:
        baseline, ours = measure(table[name])
        ratio = ours.median / baseline.median
        print(
            f"{name}: {table[name].title}\n  {baseline}\n  {ours}\n  {ratio:.2f}× the time, {1 / ratio:.2f}× the speed",
            flush=True,
        )


console.quiet = True  # here, so that the measured processes are quiet too

if __name__ == "__main__":
    typer.run(main)
