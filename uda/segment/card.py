"""The few facts about a model that prediction needs, and nothing private."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from uda.errors import UserError
from uda.imaging.stains import modality_for
from uda.segment.decoding import MAPS

FORMAT_VERSION = 3  # of model files and run folders
SHIPPED_NAME, SHIPPED_FOLDER = "nuclei", Path(__file__).parents[1] / "shipped"
CHECKSUM = "sha256"  # its key in a header. Files from before it have none, and releases from before it pass it over
ONNX_FILE, WEIGHTS_FILE = "model.onnx", "model.safetensors"
RANGES = {
    "pixel_size": (0, 8),
    "zoom": (0.01, 8),
    "diameter": (0, 128),
    "input_size": (64, 2048),
    "tile": (128, 8192),
    "tile_margin": (0, 512),
    "views": (1, 8),
    "score_threshold": (0, 1),
    "mask_threshold": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    task: str  # "instance" or "semantic"
    outputs: Sequence[str] = MAPS  # what its network gives, in order
    modality: str  # "auto", or what images are or usually are
    stain: str  # "auto", or what they are stained with
    channel: str
    invert_fluorescence: bool
    is_balanced: bool = False  # whether it learnt from images that were divided by their white, as all do from format 3
    pixel_size: float  # µm, of the training target; 0 if unknown
    zoom: float  # how much the training target was enlarged
    diameter: float  # px, of the nuclei that it sees best; with 0, images of unknown scale are taken as the target was
    input_size: int  # a semantic model sees each whole image at this size
    tile: int
    tile_margin: int
    views: int
    score_threshold: float
    mask_threshold: float

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise UserError(f"{name} is {getattr(self, name)}, but must be from {low} to {high}.")

    def with_options(self, tile: int | None, views: int | None, stain: str | None = None) -> "ModelCard":
        card = replace(self, stain=stain, modality=modality_for(stain)) if stain else self
        return replace(card, tile=self.tile if tile is None else tile, views=self.views if views is None else views)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "ModelCard":
        return cls(**json.loads(text))


def check_format(header: dict[str, str]) -> None:
    if "format_version" not in header:
        raise UserError("it is not a uda model. Give a run folder, or its model.onnx or model.safetensors.")
    if int(header["format_version"]) > FORMAT_VERSION:
        raise UserError(f"it has format {header['format_version']}, which needs a newer uda.")


def check_intact(stored: str, found: str) -> None:
    if stored != found:
        raise UserError("it is damaged: its checksum does not match. Copy it again.")


def model_place(model: str | Path) -> Path:
    """`./nuclei`, or any Path, is a path."""
    return SHIPPED_FOLDER if model == SHIPPED_NAME else Path(model)
