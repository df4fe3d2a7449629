"""Train on the phantom, predict an array and score it. Run: python examples/use_from_python.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

import uda
from uda.datasets.phantom import stained_phantom, write_phantom

folder = Path(sys.argv[1])
write_phantom(folder)
uda.train(folder / "run", config="pdam/demo", source=folder / "source", target=folder / "target", schedule=0.02)

image, truth = stained_phantom(np.random.default_rng(1))
labels = uda.load(folder / "run").predict(image)
print(f"{labels.max()} nuclei after a trial schedule; scores: {uda.evaluate(truth, labels)}")
