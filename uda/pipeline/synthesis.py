"""The synthesis and inpainting stages."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from uda.config.files import scaled
from uda.console import say, warn
from uda.data.domains import LabelledImages, Reading
from uda.data.patches import Crops, Patch, PatchSource
from uda.datasets.folders import has_sample, write_sample
from uda.datasets.layouts import read_folder
from uda.datasets.samples import Sample
from uda.engine.processes import loader_workers, local_rank, on_first, shared_map
from uda.engine.trainer import Job, Trainer
from uda.errors import UserError
from uda.imaging.calibration import AS_STORED
from uda.imaging.images import write_picture
from uda.modeling.precision import autocast, choose_device, choose_dtype
from uda.objects.labels import read_labels
from uda.objects.overlays import outlined
from uda.pipeline.inpainting import inpaint_sample
from uda.pipeline.inputs import TrainingData
from uda.pipeline.keys import stage_keys
from uda.pipeline.stages import Stages
from uda.report.sheets import contact_sheet
from uda.synthesis.builtin import find_synthesizer
from uda.synthesis.contrast import nuclear_contrast
from uda.synthesis.synthesizer import Course, Synthesizer
from uda.trained.model_file import save_weights

GENERATOR_FILE = "generator.safetensors"
SHEET_ROWS = 6
PATCHES_MEASURED = 48
CLEAR_CONTRAST = 0.15
FEWEST_STEPS_TO_JUDGE = 300


def judge_contrast(contrast: float, barely_trained: bool) -> None:
    if contrast < -CLEAR_CONTRAST and not barely_trained:
        raise UserError(
            f"Synthesis painted nuclei as background (nuclear contrast {contrast:.2f}), so every label would be "
            "wrong. Look at synthesis.png. Keep INPUT.INVERT_FLUORESCENCE on and "
            "SYNTHESIS.CYCLEGAN.POLARITY_WEIGHT above 0, and check DATA.SOURCE_MODALITY."
        )
    if contrast < CLEAR_CONTRAST:
        warn(f"Synthetic nuclei hardly stand out (contrast {contrast:.2f}). Use a longer --schedule.")


def stored_patches(folder: Path) -> LabelledImages:
    return LabelledImages(read_folder(folder), Reading(AS_STORED, invert=False), read_labels)


class Synthesis:
    """Runs the stages before training."""

    def __init__(self, data: TrainingData, stages: Stages, sheet: Path) -> None:
        self.data, self.cfg, self.stages, self.sheet = data, data.cfg, stages, sheet
        self.device = choose_device(self.cfg.MODEL.DEVICE, local_rank())
        self.dtype = choose_dtype(self.cfg.MODEL.PRECISION, self.device)
        self.keys, self.barely_trained = stage_keys(self.cfg, data.digests), False

    @cached_property
    def synthesizer(self) -> Synthesizer:
        torch.manual_seed(self.cfg.SEED)
        synthesizer = find_synthesizer(self.cfg.SYNTHESIS.NAME)(self.cfg, self.data.source, self.data.target)
        synthesizer.fit(self._train)
        return synthesizer

    def labelled_patches(self) -> PatchSource:
        """Run the stages, and return what the segmenter learns from."""
        settings, root = self.cfg.SYNTHESIS, self.stages.root
        if not settings.NAME:
            return self.data.crops(self.data.source, self.cfg.INPUT.SOURCE_SCALES, self.cfg.INPUT.SOURCE_STRETCH)
        stored = self.synthesizer.stored or settings.INPAINT
        folder = self.write_patches(None if stored else PATCHES_MEASURED)
        if settings.INPAINT:
            key = self.keys.patches.then(settings.INPAINT_WIDTH or True)
            self.stages.run("inpainted", key, lambda output: self._inpaint(folder, output))
            on_first(lambda: self._draw_sheet(root / "synthesis", root / "inpainted"))
            folder = root / "inpainted"
        return Crops(stored_patches(folder), self.cfg.INPUT.SCALES) if stored else self.synthesizer

    def write_patches(self, count: int | None = None) -> Path:
        """Make the synthetic dataset, draw its contact sheet and check its contrast."""
        count = count or scaled(self.cfg, self.cfg.SYNTHESIS.PATCHES, least=16)
        folder, _ = self.stages.root / "synthesis", self.synthesizer  # its own stage comes first
        result = self.stages.run("synthesis", self.keys.patches.then(count), lambda to: self._write(to, count))
        on_first(lambda: self._draw_sheet(folder, None))
        say(f"Nuclear contrast of the synthetic images: {result['contrast']:.2f} (below 0 would be swapped)")
        judge_contrast(result["contrast"], self.barely_trained)
        return folder

    def _train(self, course: Course) -> None:
        name, steps = course.title.lower(), scaled(self.cfg, course.steps)
        course.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        def work(folder: Path) -> dict:
            job = Job(
                title=course.title,
                folder=folder,
                model=course.model,
                optimizer=course.optimizer(),
                schedule=course.schedule,
                batches=course.batches,
                steps=steps,
                seed=self.cfg.SEED,
                dtype=self.dtype,
                workers=loader_workers(self.cfg.DATA.WORKERS, self.device),
                replayed_inputs=course.replayed_inputs,
            )
            Trainer(job).run()
            on_first(lambda: save_weights(folder / GENERATOR_FILE, course.generator.state_dict()))
            return {"steps": steps}

        self.stages.run(name, self.keys.synthesizer, work)
        course.generator.load_state_dict(safetensors.torch.load_file(self.stages.root / name / GENERATOR_FILE))
        self.barely_trained = steps < FEWEST_STEPS_TO_JUDGE

    def _synthesize(self, index: int) -> tuple[np.ndarray, Patch]:
        with autocast(self.device, self.dtype):
            return self.synthesizer.synthesize(np.random.default_rng([self.cfg.SEED, index]), self.cfg.SYNTHESIS.SIZE)

    def _write(self, folder: Path, count: int) -> dict:
        def write(index: int) -> None:
            if not has_sample(folder, f"{index:06d}"):
                patch = self._synthesize(index)[1]
                write_sample(folder, f"{index:06d}", patch.pixels, patch.labels)

        shared_map(write, range(count), "Synthesis")
        patches = stored_patches(folder)
        return {"patches": count, "contrast": nuclear_contrast(patches[i] for i in range(min(count, PATCHES_MEASURED)))}

    def _inpaint(self, source: Path, folder: Path) -> dict:
        def inpaint(sample: Sample) -> None:
            if not has_sample(folder, sample.name):
                inpaint_sample(sample, folder, self.cfg.SYNTHESIS.INPAINT_WIDTH)

        return {"patches": len(shared_map(inpaint, read_folder(source).samples, "Inpainting"))}

    def _draw_sheet(self, synthetic: Path, inpainted: Path | None) -> None:
        patches, rng = stored_patches(synthetic), np.random.default_rng(self.cfg.SEED)
        rows = range(min(SHEET_ROWS, len(patches)))
        columns: dict[str, Sequence[np.ndarray]] = {
            "made from": [self._synthesize(row)[0] for row in rows],
            "synthetic": [patches[row].pixels for row in rows],
        }
        if inpainted:
            patches = stored_patches(inpainted)
            columns["inpainted"] = [patches[row].pixels for row in rows]
        columns["labels"] = [outlined(patches[row].pixels, patches[row].labels) for row in rows]
        if self.data.target:
            columns["real target"] = [self.synthesizer.target.draw(rng, self.cfg.SYNTHESIS.SIZE).pixels for _ in rows]
        write_picture(self.sheet, contact_sheet(columns))
