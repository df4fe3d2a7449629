"""Hashes of files and of settings."""

import hashlib
import json
from pathlib import Path
from typing import Any

from uda.io.labels import LABEL_SUFFIXES
from uda.io.listing import list_files
from uda.io.reading import reading


def file_digest(path: Path) -> bytes:
    if path.is_dir():
        return b"".join(map(file_digest, list_files(path, LABEL_SUFFIXES)))
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
