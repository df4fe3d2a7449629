"""Segment, adapt and score on synthetic images. Run: python examples/use_from_python.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

import uda
from uda.datasets.phantom import stained_phantom, write_phantom

folder = Path(sys.argv[1])
image, truth = stained_phantom(np.random.default_rng(1))

result = uda.load("nuclei").segment(image, pixel_size=0.25)
print(result.summary())
result.save(folder / "results", "geojson,csv")

write_phantom(folder)
uda.train(folder / "run", target=folder / "target", schedule=0.02)
labels = uda.load(folder / "run").predict(image)
print(f"{labels.max()} of {truth.max()} nuclei, with an AJI of {uda.evaluate(truth, labels)['aji']:.3f}")
