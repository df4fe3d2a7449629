"""The one check that labels, whatever their format, can be nuclei."""

import numpy as np

from uda.errors import UserError
from uda.objects.masks import SMALLEST_JUDGED
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs

LARGEST_NUCLEUS_AREA = 300**2


def check_plausible(labels: np.ndarray) -> None:
    check_plausible_runs(Runs.of(labels.clip(0)), labels.shape)


def check_plausible_runs(runs: Runs, shape: tuple[int, ...]) -> None:
    if (size := shape[0] * shape[1]) < SMALLEST_JUDGED or not len(runs):
        return
    nuclei = Nuclei(runs, np.zeros(runs.value.max()))
    areas, largest = nuclei.area, int(nuclei.area.argmax())
    share, times = areas[largest] / size, areas[largest] / np.quantile(areas, 0.5, method="lower")
    spans = all(extent[largest] >= 0.95 * side for extent, side in zip(runs.extents(), shape, strict=True))
    if (share > 0.3 and (spans or times > 20)) or (
        share > 0.05 and (times > 200 or areas.max() > LARGEST_NUCLEUS_AREA)
    ):
        raise UserError(
            f"one object covers {share:.0%} of the image, so it is no nucleus. Save the background as 0 and leave "
            "out tissue or field outlines, or give --task semantic if these are not nuclei."
        )
    if areas.sum() == size:
        raise UserError("it has no background. Save what is not nucleus as 0.")
    y, x = (coordinate.astype(int) for coordinate in nuclei.centre)
    hollow = (runs.at(y, x) != np.arange(1, len(areas) + 1)) & (areas >= 16)
    if hollow.sum() >= 3 and 3 * hollow.sum() > len(areas):
        raise UserError("many of its objects are rings, so it shows borders. Save filled nuclei, with no border class.")
    if len(areas) >= 5 and np.median(areas) <= 2 and areas.sum() < 0.01 * size:
        raise UserError("its objects are dots. Outline each nucleus whole.")
