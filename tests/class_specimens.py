"""Drawn tissue whose nuclei are small and dark, or large and pale."""

import json

import cv2
import numpy as np
from specimens import BLUE, PINK, blurred, grain, light

NAMES = ("large", "small")


def two_kinds(seed, side=352):
    """Its pixels and labels; and each nucleus's centre as (x, y) and index in NAMES."""
    rng, labels = np.random.default_rng(seed), np.zeros((side, side), np.uint16)
    centres = (np.argwhere(np.ones((side // 44,) * 2)) * 44 + 22) + rng.integers(-5, 6, ((side // 44) ** 2, 2))
    kinds = rng.integers(2, size=len(centres))
    for value, (centre, kind) in enumerate(zip(centres.tolist(), kinds, strict=True), 1):
        cv2.circle(labels, centre, 9 if kind else 14, value, cv2.FILLED)
    blue = np.r_[0.1, np.where(kinds, 1.8, 1.0)][labels] * np.exp(0.15 * grain(labels.shape, 1.5, seed))
    pink = (0.5 + 0.15 * grain(labels.shape, 6, seed)).clip(0) * (labels == 0)
    return light(blurred(blue)[..., None] * BLUE + blurred(pink)[..., None] * PINK), labels, centres + 0.5, kinds


def feature(kind, coordinates, name, object_type="annotation"):
    properties = {"objectType": object_type, "classification": name and {"name": name}}
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def square(x, y, half):
    return [
        [[x - half, y - half], [x + half, y - half], [x + half, y + half], [x - half, y + half], [x - half, y - half]]
    ]


def write_features(path, features):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_dots(path, centres, names):
    groups = (feature("MultiPoint", centres[np.array(names) == name].tolist(), name) for name in dict.fromkeys(names))
    return write_features(path, list(groups))
