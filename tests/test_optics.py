"""Poor optics cost few nuclei, or are told."""

import cv2
import numpy as np
import pytest
from label_writers import box, feature, text
from specimens import ihc_phantom, well_phantom

from uda.data.optics import FAULTS, through_other_optics
from uda.data.patches import Patch
from uda.datasets.phantom import stained_phantom
from uda.imaging.images import resize
from uda.measure.doubts import BLURRED
from uda.measure.focus import SIDE, STEP, _edge_width


@pytest.fixture(scope="module", params=["he", "ihc", "fluorescence"])
def pixels(request):
    if request.param == "fluorescence":
        return np.uint16(100 + 1000 * well_phantom(1)[0])
    return stained_phantom(np.random.default_rng(5), 448)[0] if request.param == "he" else ihc_phantom(1, side=448)[0]


def defocused(pixels, sigma):
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


@pytest.mark.parametrize("contrast", [90, 250])
@pytest.mark.parametrize("sigma", [1.5, 2, 3])
def test_an_edge_is_as_wide_as_the_gaussian_that_blurred_it(sigma, contrast):
    edge = defocused(np.float32(np.indices((SIDE, SIDE))[1] > SIDE // 2), sigma)
    assert _edge_width(np.dstack([np.uint8(255 - contrast * edge)] * 3)) == pytest.approx(sigma * STEP, rel=0.15)


def test_an_image_that_is_out_of_focus_says_so_and_a_sharp_or_coarse_one_does_not(nuclei, pixels):
    assert BLURRED in nuclei.segment(defocused(pixels, 6), 0.25).warnings
    assert BLURRED not in nuclei.segment(defocused(pixels, 2), 0.25).warnings
    assert BLURRED not in nuclei.segment(resize(pixels, 112, 112), 1.0).warnings


def test_a_region_settles_the_doubt_about_focus(nuclei, tmp_path):
    pixels = stained_phantom(np.random.default_rng(5), 640)[0]
    pixels[240:] = defocused(pixels, 6)[240:]
    assert nuclei.segment(pixels, 0.25).warnings == [BLURRED]
    region = text(tmp_path / "sharp.geojson", [feature(box(0, 0, 640, 200), "annotation")])
    assert not nuclei.segment(pixels, 0.25, region=region).warnings


@pytest.mark.parametrize("fault", [fault for fault, _ in FAULTS])
def test_drawn_optics_change_a_patch_but_leave_its_nuclei_under_their_labels(fault, monkeypatch):
    monkeypatch.setattr("uda.data.optics.FAULTS", [(fault, 1)])
    disc = cv2.circle(np.zeros((64, 64), np.uint8), (25, 40), 11, 1, cv2.FILLED) > 0
    patch = Patch(np.uint8(np.where(disc[..., None], (90, 50, 140), (230, 190, 220))), np.int32(disc))
    for seed in range(8):
        seen = through_other_optics(np.random.default_rng(seed), patch)
        dark = seen.pixels[..., 1] < 120
        assert not np.array_equal(seen.pixels, patch.pixels)
        assert np.argwhere(dark).mean(axis=0) == pytest.approx((40, 25), abs=0.5)
        assert np.sum(dark & (seen.labels > 0)) > 0.85 * np.sum(dark | disc)
