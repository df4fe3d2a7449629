"""What every reader shares: size limits, and errors that name the file."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from uda.errors import UserError

MAX_IMAGE_PIXELS = 16_384**2
MAX_IMAGE_BYTES = 4 * 2**30
MAX_SLIDE_SIDE = 500_000


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in any fault. Decoders raise all kinds of exception on damaged bytes."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    except Exception as error:
        cause = str(error)[:200] or type(error).__name__
        if _is_the_installations(error):
            raise UserError(
                f"{path}: a library that reads it is missing or broken ({cause}). The fault is the installation's, "
                'not the file\'s. Run `pip install --upgrade --upgrade-strategy eager ".[formats]"` in a clone of uda.'
            ) from error
        if isinstance(error, FileNotFoundError):
            raise UserError(f"{path}: no such file.") from error
        raise UserError(f"{path}: cannot be read ({cause}). Copy or export it again.") from error


def _is_the_installations(error: Exception) -> bool:
    """A library that does not fit its neighbours may raise anything while it is imported."""
    importing = any(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_tb(error.__traceback__))
    return importing or isinstance(error, ImportError) or isinstance(error.__cause__, ImportError)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def check_size(height: int, width: int, byte_count: int = 0) -> None:
    if min(height, width) < 0 or height * width > MAX_IMAGE_PIXELS or byte_count > MAX_IMAGE_BYTES:
        raise UserError(
            f"{width}×{height} pixels is past the limit of {MAX_IMAGE_PIXELS:,} pixels or "
            f"{MAX_IMAGE_BYTES // 2**30} GiB for an image read whole. Save it as a tiled, pyramidal TIFF."
        )
