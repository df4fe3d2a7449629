"""The shapes of what people put on or round a picture: scale bars, text and margins."""

import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from uda.data.patches import log_uniform, pick

STROKE_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)
FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral", "STIXGeneralBol", "cmss10")
LETTERS = list(3 * string.ascii_lowercase + string.ascii_uppercase + string.digits + " " * 20 + "().:-")


def caption(rng: np.random.Generator, size: int, heights: tuple[float, float]) -> np.ndarray:
    """The cover of a scale bar and its text, from 0 to 1."""
    cover, height = np.zeros((size, size), np.uint8), log_uniform(rng, heights)
    x, y = rng.integers(-size // 8, size * 3 // 4), rng.integers(size // 8, size)
    text = (
        f"{pick(rng, [5, 10, 20, 25, 50, 100, 200, 500])} {pick(rng, ['um', 'um', 'mm', 'DAPI', 'Ki67', '40x', 'B'])}"
    )
    font, weight = pick(rng, STROKE_FONTS), max(1, round(height * rng.uniform(0.05, 0.16)))
    cv2.putText(cover, text, (int(x), int(y)), font, height / 22, 255 * (rng.random() < 0.8), weight, cv2.LINE_AA)
    top = int(y + height * rng.uniform(0.3, 0.8))
    corner = (int(x + height * rng.uniform(3, 9)), top + int(height * rng.uniform(0.1, 0.6)))
    return cv2.rectangle(cover, (int(x), top), corner, 255, cv2.FILLED) / np.float32(255)


def margin(rng: np.random.Generator, size: int) -> np.ndarray:
    """What lies outside a picture that was pasted, turned or scanned in blocks, or outside a round field of view."""
    inside, form = np.zeros((size, size), np.uint8), rng.random()
    if form < 0.15:
        centre = rng.uniform(0.2 * size, 0.8 * size, 2).astype(int).tolist()
        cv2.circle(inside, centre, int(size * rng.uniform(0.4, 0.8)), 1, cv2.FILLED)
    for _ in range((form >= 0.15) + 2 * (form > 0.85)):
        box = (rng.uniform(0.1, 0.9, 2) * size).tolist(), (rng.uniform(0.5, 1.6, 2) * size).tolist()
        cv2.fillPoly(inside, [cv2.boxPoints((*box, rng.uniform(0, 90) * (form < 0.3))).astype(np.int32)], 1)
    return inside == 0


def small_print(rng: np.random.Generator, side: int, sizes: tuple[float, float]) -> np.ndarray:
    """The cover of a line or two. They are drawn at those sizes, and then halved."""
    picture, font = Image.new("L", (2 * side,) * 2), _font(pick(rng, FONTS), round(log_uniform(rng, sizes)))
    lines = ("".join(rng.choice(LETTERS, rng.integers(4, 40))) for _ in range(pick(rng, [1, 1, 2])))
    corner = rng.uniform(-0.5, 1) * side, rng.uniform(0, 1.7) * side
    ImageDraw.Draw(picture).text(corner, "\n".join(lines), fill=255, font=font)
    return np.asarray(picture.reduce(2)) / np.float32(255)


@cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf" / f"{name}.ttf", size)
