"""Slides whose nuclei, stains and tissue are known."""

import cv2
import numpy as np
import shapely
import tifffile

HAEMATOXYLIN, EOSIN, DAB = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])


def write_slide(path, seed=0, side=2000, brown_share=0.3, stroma=(0.05, 0.0), pixel_size=0.25):
    """A disc of tissue on glass. Returns its outline, and each nucleus's x, y and whether it is brown."""
    rng, radius = np.random.default_rng(seed), 0.42 * side
    disc = shapely.Point(side / 2, side / 2).buffer(radius, 64)
    grid = np.indices((side // 44,) * 2).reshape(2, -1).T * 44 + 22
    centres = grid + rng.integers(-7, 8, grid.shape)
    centres = centres[np.hypot(*(centres - side / 2).T) < radius - 20]
    brown, amounts = rng.random(len(centres)) < brown_share, np.zeros((side, side, 3), np.float32)
    cv2.circle(amounts, (side // 2, side // 2), round(radius), (*stroma, 0), cv2.FILLED)
    for centre, is_brown in zip(centres.tolist(), brown, strict=True):
        axes, stains = rng.integers(9, 14, 2).tolist(), (0.15, 0, 0.7) if is_brown else (0.55, 0, 0)
        cv2.ellipse(amounts, centre, axes, rng.uniform(0, 180), 0, 360, stains, cv2.FILLED)
    grain = cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), 1.5)
    density = (cv2.GaussianBlur(amounts, (0, 0), 1) * (1 + 0.5 * grain)[..., None]) @ [HAEMATOXYLIN, EOSIN, DAB]
    pixels = np.uint8(244 * 10**-density + rng.integers(0, 3, (side, side, 1)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for step in (1, 4):
            level = cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
            about = "Aperio Image Library" + f"\n|MPP = {pixel_size}" * bool(pixel_size)
            tiff.write(level, tile=(256, 256), compression="jpeg", description=about, metadata=None)
    return disc, *(centres + 0.5).T, brown
