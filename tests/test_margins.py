"""What lies round or on a picture, and is no part of the specimen, changes none of its figures."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from specimens import blurred, ihc_phantom, light, well_phantom

import uda
from uda.datasets.phantom import stained_phantom
from uda.imaging.calibration import Given
from uda.imaging.rasters import array_raster
from uda.imaging.tissue import section_mask

SIDE, RADIUS = 448, 210
DISTANCE = np.hypot(*np.indices((SIDE, SIDE)) - (SIDE - 1) / 2)


@pytest.fixture(scope="module")
def well():
    return well_phantom(220)[0]


def covered(pixels, cover, shade):
    return np.uint8(np.rint(pixels + (shade - np.float32(pixels)) * cover[..., None]).clip(0, 255))


def cut_round(pixels):
    return covered(pixels, DISTANCE > RADIUS, 0)


def through_an_eyepiece(pixels):
    return covered(pixels, blurred(DISTANCE > RADIUS, 6), np.random.default_rng(0).normal(12, 2, pixels.shape))


def with_text(pixels, words, size, shade):
    cover = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(cover).text((SIDE - 210, SIDE - 50), words, fill=255, font=ImageFont.load_default(size))
    return covered(pixels, np.asarray(cover) / 255, np.array(shade))


@pytest.mark.parametrize("view", [cut_round, through_an_eyepiece])
def test_a_round_field_of_he_keeps_its_stain_its_nuclei_and_its_area(nuclei, view):
    pixels = stained_phantom(np.random.default_rng(5), SIDE)[0]
    plain, result = nuclei.predict(pixels, 0.25), nuclei.segment(view(pixels), 0.25)
    row, inside = result.summary().iloc[0], DISTANCE < RADIUS - 15
    assert (row["stain"], row["warning"]) == ("he", "")
    assert row["tissue_mm2"] == pytest.approx(np.pi * RADIUS**2 / 16e6, rel=0.07)
    assert uda.evaluate(plain * inside, result.labels() * inside)["aji"] > 0.85
    assert not result.labels()[DISTANCE > RADIUS + 8].any()


@pytest.mark.parametrize("view", [cut_round, through_an_eyepiece])
def test_the_dark_round_a_field_is_not_brown(nuclei, view):
    pixels, labels, brown = ihc_phantom(1, side=SIDE)
    table = (result := nuclei.segment(view(pixels), 0.25)).table()
    assert not result.warnings
    assert table["positive"].sum() <= len(set(labels[brown & (DISTANCE < RADIUS)]))
    pixels = ihc_phantom(1, side=SIDE, strength=0)[0]
    assert not nuclei.segment(view(pixels), 0.25, cells=5, positive_in="cytoplasm").table()["positive"].any()


@pytest.mark.parametrize("shade", [0, 70, 255])
def test_a_narrow_margin_is_no_tissue(nuclei, shade):
    pixels = np.pad(stained_phantom(np.random.default_rng(5), 384)[0], [(48,), (48,), (0,)], constant_values=shade)
    assert nuclei.segment(pixels, 0.25).summary()["tissue_mm2"][0] == pytest.approx(384**2 / 16e6, rel=0.04)


@pytest.mark.parametrize("loss", [0.15, 0.35])
@pytest.mark.parametrize("form", [(DISTANCE / DISTANCE.max()) ** 2, np.linspace(1, 0, SIDE)], ids=["vignette", "ramp"])
def test_glass_where_the_lamp_is_dimmer_is_no_tissue(nuclei, form, loss):
    pixels = stained_phantom(np.random.default_rng(5), SIDE)[0]
    pixels[:, :192] = light(np.zeros((SIDE, 192, 3)))
    row = nuclei.segment(np.uint8(pixels * (1 - loss * form[..., None])), 0.25).summary().iloc[0]
    assert row["tissue_mm2"] == pytest.approx(SIDE * (SIDE - 192) / 16e6, rel=0.04)


def test_pale_tissue_that_an_overview_has_made_smooth_is_no_glass():
    pixels = light(np.pad(np.ones((200, 200, 3)), [(50,), (50,), (0,)]) * (0.1, 0.09, 0.07))
    assert section_mask(array_raster(pixels, Given(stain="ihc")), 8).mean() == pytest.approx(4 / 9, abs=0.02)


@pytest.mark.parametrize("shade", [(255, 255, 255), (255, 255, 0)])
@pytest.mark.parametrize(("words", "size"), [("50 um", 28), ("Copyright 2020, all rights reserved", 13)])
def test_a_caption_on_blue_dapi_is_no_second_marker_and_no_nucleus(nuclei, well, words, size, shade):
    pixels = np.uint8(220 * well[..., None] * (0, 0, 1))
    plain, found = nuclei.predict(pixels), nuclei.predict(with_text(pixels, words, size, shade))
    assert not found[-60:, -215:].any()
    assert uda.evaluate(plain, found)["object_f1"] > 0.95


def test_cells_reach_dark_padding_and_keep_off_a_bright_bar(nuclei, well):
    plane, padding = np.uint8(30 + 200 * well), 64
    plane[-40:-30, -150:-50] = 255
    result = nuclei.segment(np.pad(plane, [(0, 0), (padding, 0)]), cells="40px")
    cells = result.cell_labels() > 0
    assert result.raster.is_excluded(np.array(200), np.array(20))
    assert cells[:, padding + 3].mean() > 0.9
    assert not cells[:, : padding - 4].any()
    assert not cells[-42:-28, -152:-48].any()


def test_haze_on_one_side_is_not_taken_for_cytoplasm(nuclei, well):
    result = nuclei.segment(np.uint16(100 + 1000 * (well + np.linspace(0, 0.8, SIDE))))
    assert not result.warnings
    assert len(result) == pytest.approx(nuclei.predict(np.uint16(100 + 1000 * well)).max(), rel=0.05)


def test_a_bright_blot_sets_neither_the_scale_nor_the_range(nuclei, well):
    blot = blurred(cv2.circle(np.zeros((SIDE, SIDE)), (110, 110), 45, 1, cv2.FILLED), 10)
    plain, found = (nuclei.predict(np.uint16(100 + 1000 * (well + times * blot))) for times in (0, 6))
    assert uda.evaluate(plain * (blot < 0.01), found * (blot < 0.01))["aji"] > 0.85
    assert not found[blot > 0.5].any()


def test_nuclei_of_a_few_counted_photons_are_no_empty_well(nuclei, well):
    found = nuclei.predict(np.uint8(np.random.default_rng(0).poisson(0.1 + 4 * well)))
    assert uda.evaluate(nuclei.predict(np.uint8(220 * well)), found)["object_f1"] > 0.8
