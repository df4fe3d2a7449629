"""Predicting a batch of files: one bad file stops no other, and finished ones are not done twice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from uda.console import say
from uda.datasets.checks import file_digest
from uda.datasets.named import find_dataset
from uda.datasets.pairing import stem_of
from uda.engine.processes import local_rank, shared_map
from uda.errors import UserError, raise_problems, unknown_name
from uda.inference.export import write_coco, write_geojson, write_label_tiff, write_overlay
from uda.inference.instances import InstancePredictor
from uda.inference.journal import Journal
from uda.inference.loading import load_predictor
from uda.inference.measurements import measure
from uda.inference.model_file import model_path
from uda.inference.semantic import SemanticPredictor
from uda.io.atomic import atomic_path, write_json
from uda.io.images import write_picture
from uda.io.labels import write_labels
from uda.io.overlays import outlined
from uda.io.polygons import bounds_of, read_geojson_regions
from uda.io.rasters import Raster, Slide, open_raster, read_whole
from uda.io.reading import read_json, reading
from uda.io.tables import write_csv
from uda.workflow.stages import fingerprint
from uda.workflow.validation import check_settings

FILE_NAMES = {
    "labels": "{}.tif",
    "geojson": "{}.geojson",
    "csv": "{}.csv",
    "coco": "{}.json",
    "overlay": "overlays/{}.png",
    "probability": "probabilities/{}.tif",
}
INSTANCE_FORMATS = ("labels", "geojson", "csv", "coco", "overlay")
SEMANTIC_FORMATS = ("labels", "probability", "overlay")


@dataclass(frozen=True)
class PredictOptions:
    formats: Sequence[str] = ("labels",)
    pixel_size: float | None = None
    tile: int | None = None
    views: int | None = None
    channel: str | None = None
    region: Path | None = None
    device: str = "auto"
    data_root: Path | None = None


@dataclass(frozen=True)
class _Input:
    name: str
    path: Path
    pixel_size: float | None


def predict_files(model: Path, inputs: Sequence[str], output: Path, options: PredictOptions) -> None:
    batch = _Batch(model, output, options)
    files, problems = _find_inputs(inputs, options)
    outcomes = shared_map(batch.process, files, "Predicting", bar=False)
    failures = [outcome for outcome in outcomes if outcome]
    say(f"{len(files) - len(failures)} of {len(files) + len(problems)} inputs are in {output}")
    raise_problems("These inputs failed", problems + failures)


def _find_inputs(inputs: Sequence[str], options: PredictOptions) -> tuple[list[_Input], list[str]]:
    files, problems = {}, []
    for spec in inputs:
        try:
            dataset = find_dataset(spec, options.data_root, "test", with_masks=False)
        except UserError as error:
            problems.append(str(error))
            continue
        for sample in dataset.samples:
            assert sample.image
            files[sample.name, sample.image.resolve()] = _Input(sample.name, sample.image, dataset.pixel_size)
    # Folded, since the file systems of macOS and Windows would let A.tif replace a.tif.
    counts = Counter(file.name.casefold() for file in files.values())
    clashes = [str(file.path) for file in files.values() if counts[file.name.casefold()] > 1]
    raise_problems("These inputs would write to the same file. Rename them or predict them apart", clashes)
    return list(files.values()), problems


class _Batch:
    def __init__(self, model: Path, output: Path, options: PredictOptions) -> None:
        self.output, self.options = output, options
        self.predictor = load_predictor(model, options.device, options.tile, options.views, local_rank())
        check_settings(self.predictor.cfg, "TEST.")
        semantic = isinstance(self.predictor, SemanticPredictor)
        offered = SEMANTIC_FORMATS if semantic else INSTANCE_FORMATS
        for name in set(options.formats) - set(offered):
            raise unknown_name(f"format for {'a semantic' if semantic else 'an instance'} model", name, offered)
        if semantic and options.region:
            raise UserError("--region is for instance models; a semantic model sees the whole image.")
        self.regions = read_geojson_regions(options.region) if options.region else []
        digests = [file_digest(path).hex() for path in filter(None, (model_path(model), options.region))]
        self.key = fingerprint(digests, options.pixel_size, options.tile, options.views, options.channel)
        self.said_native_scale = False

    def process(self, file: _Input) -> str | None:
        """What went wrong, if anything."""
        try:
            with reading(file.path):
                status = file.path.stat()
            self._process(file, fingerprint(self.key, str(file.path.resolve()), status.st_size, status.st_mtime_ns))
        except UserError as error:
            return str(error) if str(file.path) in str(error) else f"{file.path}: {error}"
        return None

    def _process(self, file: _Input, key: str) -> None:
        record_path = self.output / ".uda" / f"{file.name}.json"
        record = read_json(record_path) if record_path.exists() else {}
        paths = {name: self.output / FILE_NAMES[name].format(file.name) for name in self.options.formats}
        for name, path in paths.items():
            if path.exists() and (name not in record or path.samefile(file.path)):
                raise UserError(f"{path} exists and is not a prediction of uda's. Choose another --output.")
        if all(path.exists() and record[name] == key for name, path in paths.items()):
            say(f"{file.name}: done before")
            return
        raster = open_raster(
            file.path,
            self.predictor.cfg.DATA.TARGET_MODALITY,
            self.options.channel or self.predictor.cfg.DATA.CHANNEL or None,
        )
        raster.pixel_size = self.options.pixel_size or raster.pixel_size or file.pixel_size
        write_json(record_path, record | dict.fromkeys(paths))
        journal = Journal(record_path.with_suffix(".tiles"), key)
        if isinstance(self.predictor, InstancePredictor):
            self._write_instances(self.predictor, raster, file, paths, journal if isinstance(raster, Slide) else None)
        elif isinstance(self.predictor, SemanticPredictor):
            _write_semantic(self.predictor, raster, paths)
        write_json(record_path, record | dict.fromkeys(paths, key))
        journal.path.unlink(missing_ok=True)

    def _write_instances(
        self,
        predictor: InstancePredictor,
        raster: Raster,
        file: _Input,
        paths: dict[str, Path],
        journal: Journal | None,
    ) -> None:
        if not (raster.pixel_size and predictor.pixel_size) and not self.said_native_scale:
            unknown = f"{file.name} is unknown (give --pixel-size)" if predictor.pixel_size else "the model is unknown"
            size = f" ({predictor.pixel_size:.3g} µm a pixel)" if predictor.pixel_size else ""
            say(f"The pixel size of {unknown}, so its native scale is taken to be the training target's{size}.")
            self.said_native_scale = True
        bounds = np.array([bounds_of(region) for region in self.regions]).reshape(-1, 4)
        if self.regions and not ((bounds[:, :2] < raster.shape) & (bounds[:, 2:] > 0)).all(axis=1).any():
            raise UserError(f"{self.options.region} lies outside it. Export the region from this image.")
        nuclei = predictor.find_nuclei(raster, self.regions, title=file.name, journal=journal)
        writers = {
            "labels": lambda path: write_label_tiff(path, nuclei, raster),
            "geojson": lambda path: write_geojson(path, nuclei),
            "csv": lambda path: write_csv(path, measure(nuclei, stem_of(file.path), raster.fluorescent)),
            "coco": lambda path: write_coco(path, nuclei, file.path.name),
            "overlay": lambda path: write_overlay(path, nuclei, raster),
        }
        for name, path in paths.items():
            writers[name](path)
        say(f"{file.name}: {len(nuclei):,} nuclei")


def _write_semantic(predictor: SemanticPredictor, raster: Raster, paths: dict[str, Path]) -> None:
    probability = predictor.probability(raster)
    mask = (probability > predictor.cfg.TEST.MASK_THRESHOLD).astype(np.uint8)
    if "labels" in paths:
        write_labels(paths["labels"], mask)
    if "overlay" in paths:
        write_picture(paths["overlay"], outlined(read_whole(raster), mask))
    if "probability" in paths:
        with atomic_path(paths["probability"]) as partial:
            tifffile.imwrite(partial, probability, compression="zlib")
