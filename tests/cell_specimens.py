"""Drawn cells whose borders, markers and grades are known."""

import cv2
import numpy as np
from helpers import save
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries
from slide_writer import DAB, HAEMATOXYLIN

DAB_OF_GRADES = np.array([0, 0.3, 0.5, 0.85])
LAMPS = {"bright": (250, 250, 250), "dim and warm": (190, 170, 140), "cool": (200, 220, 245)}


def sheet(seed, shape, pitch=44, reach=40):
    """Nuclei, the cells in which they lie off centre, and those cells' centres as (y, x)."""
    rng = np.random.default_rng(seed)
    grid = (np.argwhere(np.ones(np.array(shape) // pitch)) + 0.5) * pitch
    centres = grid + rng.uniform(-0.1, 0.1, grid.shape) * pitch
    distance, index = KDTree(centres).query(np.argwhere(np.ones(shape)), distance_upper_bound=reach)
    cells, nuclei = np.where(np.isfinite(distance), index + 1, 0).reshape(shape), np.zeros(shape, np.uint16)
    for value, (y, x) in enumerate(centres + rng.uniform(-0.07, 0.07, grid.shape) * pitch, 1):
        axes = np.round(rng.uniform(0.19, 0.25, 2) * pitch).astype(int).tolist()
        cv2.ellipse(nuclei, (round(x), round(y)), axes, rng.uniform(0, 180), 0, 360, value, cv2.FILLED)
    return nuclei, cells, centres


def membranes(cells, width=2):
    return cv2.dilate(np.uint8(find_boundaries(cells, mode="inner")), np.ones((2 * width - 1,) * 2)) * (cells > 0)


def stained(haematoxylin, dab, lamp=LAMPS["bright"]):
    density = cv2.GaussianBlur(np.float32(np.dstack([haematoxylin, dab])), (0, 0), 0.8)
    grain = np.random.default_rng(0).standard_normal(dab.shape, np.float32)
    density *= 1 + 0.4 * cv2.GaussianBlur(grain, (0, 0), 1.5)[..., None]
    light = 10 ** -(density @ np.float32([HAEMATOXYLIN, DAB]))
    return np.uint8(np.clip(light * np.float32(lamp) + grain[..., None], 0, 255))


def graded(nuclei, cells, grades, compartment, width=3):
    """The haematoxylin and DAB of tissue whose cells have those grades. Thinner membranes blur to lower ones."""
    amounts = np.r_[0, DAB_OF_GRADES[grades]]
    dab = amounts[nuclei] if compartment == "nucleus" else amounts[cells] * membranes(cells, width)
    return 0.06 * (cells > 0) + np.where(dab > 0, 0.15, 0.5) * (nuclei > 0), dab


def glowing(*planes):
    """(C, H, W) as a camera would store them."""
    rng = np.random.default_rng(0)
    return np.uint16([rng.normal(100 + cv2.GaussianBlur(np.float32(each), (0, 0), 1), 8) for each in planes])


def save_plex(path, planes, names, pixel_size=0.5, **options):
    about = {"axes": "CYX", "Channel": {"Name": names}, "PhysicalSizeX": pixel_size, "PhysicalSizeY": pixel_size}
    return save(path, planes, metadata=about, photometric="minisblack", **options)


def culture(seed, side=384, count=45):
    """The nuclei, cells and glow of flat cells with arms, which fade towards their edges and differ in brightness."""
    rng = np.random.default_rng(seed)
    nuclei, cells = np.zeros((2, side, side), np.uint16)
    glow, value = np.zeros((side, side), np.float32), 0
    for centre in rng.integers(0, side, (4 * count, 2)):
        radius, body = rng.uniform(10, 21), np.zeros((side, side), np.uint8)
        core = cv2.circle(body.copy(), centre.tolist(), 7, 1, cv2.FILLED) > 0
        if value == count or cells[cv2.dilate(np.uint8(core), np.ones((7, 7))) > 0].any():
            continue
        angles = np.sort(rng.uniform(0, 2 * np.pi, 14))
        lengths = radius * rng.choice([0.9, 1, 1.2, 2.2], 14)
        cv2.fillPoly(body, [np.int32(centre + lengths[:, None] * np.c_[np.cos(angles), np.sin(angles)])], 1)
        cv2.circle(body, centre.tolist(), round(0.8 * radius), 1, cv2.FILLED)
        body *= cells == 0
        nuclei[core] = cells[body > 0] = value = value + 1
        thickness = np.sqrt(cv2.distanceTransform(body, cv2.DIST_L2, 3) / radius)
        glow += rng.lognormal(6.5, 0.5) * thickness * np.where(core, 0.7, 1)
    fibres = np.exp(cv2.GaussianBlur(rng.standard_normal(glow.shape, np.float32), (0, 0), 1.5))
    return nuclei, cells, glow * fibres + 0.15 * cv2.GaussianBlur(glow, (0, 0), 6)
