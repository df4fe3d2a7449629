"""Hashes of files and of settings."""

import hashlib
import json
from pathlib import Path
from typing import Any

from uda.imaging.joined import ChannelFiles
from uda.imaging.readers import locate, open_source
from uda.io.listing import is_folder, list_files
from uda.io.reading import reading
from uda.objects.labels import LABEL_SUFFIXES

LARGEST_HASHED_WHOLE, SAMPLES, SAMPLE_BYTES = 2**26, 256, 2**16


def file_digest(path: Path) -> bytes:
    """Of the file that holds an image, or of a folder of masks."""
    file = locate(path)[0]
    if is_folder(file):
        return b"".join(map(file_digest, list_files(file, LABEL_SUFFIXES)))
    if file.is_dir():
        return quick_digest(file).encode()
    with reading(file), file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def quick_digest(path: Path) -> str:
    """Tells one input from another wherever it lies. Of a slide it takes the size, and samples from all through it."""
    (file, index), digest = locate(path), hashlib.sha256()
    with reading(file):
        if file.is_dir():
            parts = sorted(part for part in file.rglob("*") if part.is_file())
            return fingerprint(len(parts), index, [quick_digest(part) for part in parts[:: -(-len(parts) // SAMPLES)]])
        size = file.stat().st_size
        if size <= LARGEST_HASHED_WHOLE:
            return fingerprint(file_digest(file).hex(), index)
        with file.open("rb") as content:
            for sample in range(SAMPLES + 1):
                content.seek((size - SAMPLE_BYTES) * sample // SAMPLES)
                digest.update(content.read(SAMPLE_BYTES))
    return fingerprint(digest.hexdigest(), size, index)


def input_digest(path: Path, channel_files: ChannelFiles) -> str:
    """Of one file, or of all that are joined into an image."""
    digests = [(name, quick_digest(file)) for name, file in channel_files]
    return fingerprint(digests) if digests else quick_digest(path)


def pixel_digest(path: Path) -> str:
    """The same for an image in any lossless format. A slide or a stack is known only by its file."""
    source = open_source(path, allow_stack=True)
    if source.streams or source.is_stack:
        return quick_digest(path)
    with reading(path):
        pixels = source.whole().pixels
    return fingerprint(hashlib.sha256(pixels.tobytes()).hexdigest(), pixels.shape)


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
