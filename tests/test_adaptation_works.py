"""Fluorescence labels alone leave a gap to the stained phantom. The discriminators and the teacher each narrow it."""

import json

import numpy as np
import pytest

import uda
from uda.datasets.folders import write_sample
from uda.datasets.named import find_dataset
from uda.datasets.phantom import fluorescence_phantom, write_phantom
from uda.imaging.readers import read_stored
from uda.objects.labels import read_labels

SOURCE_ONLY = {
    "SYNTHESIS.NAME": "",
    "INPUT": {"SIZE": 64, "SOURCE_DIAMETER": 18, "SOURCE_SCALES": [0.8, 1.2]},
    "INPUT.AUGMENTATION": 0.0,
    "TEACHER.ROUNDS": 0,
    "TEACHER.EARLIEST_STEP": 0,
    "MODEL.PRECISION": "fp32",
    "SOLVER": {"MAX_ITER": 600},
    "TEST.SCORE_THRESHOLD": 0.5,
}


@pytest.fixture
def train(tmp_path):
    write_phantom(tmp_path, count=6, size=192)
    data = {role: tmp_path / role for role in ("source", "target", "test")}

    def run(seed, settings, **others):
        """The target's AJI, and how far apart the domains' features lie, in units of their spread."""
        output, settings = tmp_path / f"run{len(list(tmp_path.iterdir()))}", SOURCE_ONLY | settings
        scores = uda.train(output, init="none", target_pixel_size=0.25, seed=seed, settings=settings, **data | others)
        source, target = map(np.array, json.loads((output / "training/features.json").read_text())["after"].values())
        spread = np.sqrt(source.var(axis=0).sum() + target.var(axis=0).sum())
        return scores["mean"]["aji"], np.linalg.norm(source.mean(axis=0) - target.mean(axis=0)) / spread

    return run


def test_discriminators_bring_the_domains_closer_and_beat_a_control_with_the_same_batches(train, tmp_path):
    # Nuclei that absorb only red are a wide gap for a model that has seen grey. Muon drives the domains further apart
    # than AdamW does, so the discriminators need some 600 steps; halfway there they have not yet helped.
    rng = np.random.default_rng(1)
    for index, role in enumerate(["target"] * 6 + ["test"] * 2):
        glow, labels = fluorescence_phantom(rng)
        pixels = np.uint8(245 * np.exp(glow[..., None] / -2300 * (0.9, 0.1, 0.1)))
        write_sample(tmp_path / f"cyan/{role}", str(index), pixels, labels if role == "test" else None)
    cyan = {role: tmp_path / f"cyan/{role}" for role in ("target", "test")} | {"stain": "brightfield"}
    small = {"MODEL.DENSE.WIDTHS": [8, 16, 16, 16]}

    def over_seeds(reversal):
        settings = {"LEVELS": ["ImageLevel", "SemanticLevel"], "REWEIGHT": False, "REVERSAL_SCALE": reversal}
        return np.mean([train(seed, small | {"MODEL.ADAPTATION": settings}, **cyan) for seed in range(2)], axis=0)

    (control, apart), (adapted, closer) = over_seeds(0), over_seeds(0.1)
    assert adapted > control + 0.25
    assert closer < 0.5 * apart


def test_the_teacher_beats_training_without_it(train):
    jitter = {"INPUT.AUGMENTATION": 1.0, "SOLVER": {"MAX_ITER": 300}}
    teacher = {"TEACHER.ROUNDS": 3, "TEACHER.START": 0.5, "TEACHER.KEEP_SCORES": [0.5, 0.6]}
    assert train(0, jitter | teacher)[0] > train(0, jitter)[0] + 0.1


def test_default_adapting_beats_the_shipped_model_on_real_tissue(real_data, tmp_path):
    """It gains 0.04. With `TEACHER.ROUNDS 0` it loses 0.01, and this fails."""
    for sample in find_dataset("consep:train").samples[:9:2]:
        crops = (each[:384, :384] for each in (read_stored(sample.image).pixels, read_labels(sample.mask)))
        write_sample(tmp_path / "crops", sample.name, *crops)
    uda.predict("nuclei", tmp_path / "crops", tmp_path / "before")
    after = uda.train(tmp_path / "run", target=tmp_path / "crops", test=tmp_path / "crops")["mean"]["aji"]
    assert after > uda.evaluate(tmp_path / "crops", tmp_path / "before")["mean"]["aji"] + 0.02
