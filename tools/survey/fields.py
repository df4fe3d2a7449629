"""Fields whose stain and nuclear diameter are known: real ones, restained ones and drawn ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import cv2
import numpy as np

import uda
from uda.config.files import load_config
from uda.console import track
from uda.data.patches import Crops, Patch, log_uniform, pick
from uda.datasets.named import PIXEL_SIZE_AT_40X, find_dataset, is_named, root_folder
from uda.datasets.phantom import phantom_labels
from uda.imaging.images import resize, resize_labels
from uda.imaging.light import Light, fluorescent_light, white_of
from uda.imaging.rasters import prepared
from uda.imaging.readers import read_stored
from uda.imaging.stains import BRIGHTFIELD, FLUORESCENCE, HE, IHC, from_optical_density, haematoxylin, optical_density
from uda.objects.labels import read_labels
from uda.objects.masks import median_diameter, soft
from uda.segment.instances import InstancePredictor
from uda.synthesis.artefacts import IN_TISSUE, with_artefact
from uda.synthesis.renderer import StainRenderer
from uda.synthesis.restaining import in_stain
from uda.synthesis.smears import drawn_smear
from uda.synthesis.textures import noise_field

VIOLET = (HE, BRIGHTFIELD)  # sets of mixed or other stains that may rightly pass for H&E
# Each set's kinds of stain, its share of the real fields, and its µm a pixel if the shipped model must outline it.
SETS = {
    "tnbc:train": ((HE,), 14, None),
    "nuinsseg:train": ((HE,), 14, None),
    "bbbc038:stained": (VIOLET, 6, None),
    "m2c:train": ((HE,), 20, 0.5),
    "unlabelled:brecahad": ((HE,), 16, 0.25),
    "unlabelled:pas": (VIOLET, 4, 0.5),
    "formats/cmu-1-small-region.svs": ((HE,), 2, 0.5),
    "skimage": ((IHC,), 2, 0.5),
    "bbbc038:fluorescence": ((FLUORESCENCE,), 14, None),
    "bbbc039:train": ((FLUORESCENCE,), 6, None),
    "dapi:train": ((FLUORESCENCE,), 12, None),
}
SIDE, DRAWN, SURE_SCORE = 288, 4000, 0.85


@dataclass(frozen=True)
class Field:
    pixels: np.ndarray  # RGB, dark on white
    labels: np.ndarray
    diameter: float
    kinds: tuple[str, ...]  # any of which is right

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        """The pixels with the nuclei's cover as a fourth channel, halved again and again."""
        levels = [np.dstack([self.pixels, (self.labels > 0) * np.uint8(255)])]
        while min(levels[-1].shape[:2]) >= 16:
            levels.append(resize(levels[-1], *(side // 2 for side in levels[-1].shape[:2])))
        return levels


def all_fields(data_root: Path | None) -> list[Field]:
    """To be drawn from evenly: a third are real, and the rest are made from them or from nothing."""
    rng, real = np.random.default_rng(0), list[Field]()
    for name, (kinds, share, pixel_size) in SETS.items():
        fields = [each for each in _read(name, data_root, kinds, pixel_size) if each.diameter]
        real += [fields[index] for index in np.resize(rng.permutation(len(fields)), share * DRAWN // 140)]
    rendered = list(_rendered(rng, real))
    made = (_made(rng, real + rendered) for _ in track(range(DRAWN), "Drawing fields"))
    return real + rendered + [field for field in made if field.diameter]


def _rendered(rng: np.random.Generator, real: list[Field]) -> Iterator[Field]:
    """Large, sharp and vesicular nuclei, which the real sets lack: enlarged ones are always blurred."""
    tissues = [each for each in real if each.kinds == (HE,) and min(each.labels.shape) > SIDE]
    shapes, cfg = [Patch(each.pixels, each.labels) for each in tissues[::20]], load_config("stainteacher/nuclei")
    cfg.SYNTHESIS.RENDERER.update(SOURCE_SHARE=0, SMEARS=0, DARKNESS=(0.5, 1.5), COVERAGE=(0.08, 0.5))
    renderer = StainRenderer(cfg, shapes, [Patch(each.pixels[:512, :512].copy()) for each in tissues[::8]])
    for _ in track(range(DRAWN // 4), "Rendering fields"):
        diameter = log_uniform(rng, (18, 50))
        cfg.SYNTHESIS.RENDERER.DIAMETERS = (0.8 * diameter, 1.2 * diameter)
        patch = renderer.draw(rng, SIDE)
        assert patch.labels is not None
        if patch.labels.max() > 0:
            yield Field(patch.pixels, patch.labels.clip(0), median_diameter(patch.labels), (HE,))


def _read(name: str, data_root: Path | None, kinds: tuple[str, ...], pixel_size: float | None) -> Iterator[Field]:
    """Balanced by measurement alone, so that an earlier survey network has no part in the next."""
    predictor = cast(InstancePredictor, uda.load("nuclei"))
    dataset = find_dataset(
        name if is_named(name) else str(root_folder(name, data_root)), data_root, "train", not pixel_size
    )
    for sample in track(dataset.samples, f"Reading {name}"):
        assert sample.image
        stored = read_stored(sample.image).pixels
        if FLUORESCENCE in kinds:
            stored = np.ascontiguousarray(stored[..., :1])
            light = fluorescent_light(stored[..., 0], np.ones(stored.shape[:2], bool), is_empty=False)
        else:
            light = Light(tuple(white_of(stored.reshape(-1, 3)).tolist()))
        pixels = light.apply(stored)
        if pixel_size:
            mosaic = predictor.find_nuclei(prepared(pixels), pixel_size / PIXEL_SIZE_AT_40X)
            labels = mosaic.labels()
            sure = (
                labels * np.r_[False, mosaic.scores() > SURE_SCORE][labels]
            )  # since fragments would make it too small
        else:
            assert sample.mask
            labels = sure = read_labels(sample.mask)
        yield Field(pixels, labels, median_diameter(sure), kinds)


def _made(rng: np.random.Generator, real: list[Field]) -> Field:
    way = rng.choice(7, p=[0.36, 0.12, 0.1, 0.1, 0.12, 0.1, 0.1])
    if way == 4:
        smear = drawn_smear(rng, 2 * SIDE, log_uniform(rng, (10, 22)))
        assert smear.labels is not None
        return Field(smear.pixels, smear.labels, median_diameter(smear.labels), (BRIGHTFIELD,))
    base = _plain(rng) if rng.random() < 0.12 else pick(rng, real)
    while IHC in base.kinds or (way == 3 and HE not in base.kinds) or (way == 5 and FLUORESCENCE not in base.kinds):
        base = pick(rng, real)
    zoom = log_uniform(rng, (15, 28)) / base.diameter
    size = [round(side * zoom) for side in base.labels.shape]
    patch = Crops([Patch(resize(base.pixels, *size), resize_labels(base.labels, *size))], (1, 1)).draw(rng, SIDE)
    kinds = [(IHC,), (HE,), VIOLET, base.kinds, (), base.kinds, (FLUORESCENCE,)][way]
    if way < 3:
        patch = in_stain(rng, patch, kinds[-1])
    if way == 2:  # a blue dye cannot be told from haematoxylin, and a red one can
        red, green, blue = cv2.mean(optical_density(patch.pixels))[:3]
        kinds = (HE, IHC, BRIGHTFIELD) if red > blue else (BRIGHTFIELD,) if red < green / 2 else VIOLET
    if way in (3, 5) or rng.random() < 0.15 * (way == 1):
        patch = with_artefact(rng, patch, IN_TISSUE if way < 5 else IN_TISSUE[-1:])
    if way == 6:  # a section's haematoxylin, as if it were DAPI
        glow = haematoxylin(patch.pixels) ** rng.uniform(1, 2)
        patch = replace(
            patch, pixels=cv2.merge([~cv2.convertScaleAbs(glow, alpha=255 / max(np.quantile(glow, 0.998), 0.01))] * 3)
        )
    assert patch.labels is not None
    return Field(patch.pixels, patch.labels, base.diameter * zoom, kinds)


def _plain(rng: np.random.Generator) -> Field:
    """Even ellipses on an even ground, from a few to a crowd, as beads and very clean cultures look."""
    labels = phantom_labels(rng, SIDE, 11, round(log_uniform(rng, (2, 110))))
    depth = soft(np.r_[0, rng.uniform(0.5, 1.5, labels.max())][labels], rng.uniform(0.2, 1.5))
    depth = depth * (1 + rng.uniform(0, 0.25) * noise_field(rng, SIDE, (2, 5), 1))
    return Field(cv2.merge([from_optical_density(depth)] * 3), labels, median_diameter(labels), (FLUORESCENCE,))
