"""`model.onnx`: the dense network and its card in one file, run by ONNX Runtime."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

from uda.cores import available_cores
from uda.errors import UserError
from uda.imaging.network import OnnxNetwork
from uda.io.reading import reading
from uda.segment.card import CHECKSUM, ModelCard, check_format, check_intact

# The key by which an ONNX tensor names another file as its content. Our own files never hold this word.
EXTERNAL_DATA_KEY = "location"
BLANK_CHECKSUM = "?" * 64  # stands in the checksum's place while the file is hashed


def with_checksum(content: bytes) -> bytes:
    before, _, after = content.rpartition(BLANK_CHECKSUM.encode())
    return before + hashlib.sha256(content).hexdigest().encode() + after


def open_network(path: Path) -> OnnxNetwork:
    content = path.read_bytes()
    if EXTERNAL_DATA_KEY.encode() in content:
        raise UserError("it refers to other files, so it is not a uda model.")
    network = OnnxNetwork(content)
    check_format(header := network.header)
    if CHECKSUM in header:
        blanked = content.replace(header[CHECKSUM].encode(), BLANK_CHECKSUM.encode())
        check_intact(header[CHECKSUM], hashlib.sha256(blanked).hexdigest())
    return network


class OnnxModel:
    threaded = True

    def __init__(self, path: Path) -> None:
        with reading(path):
            self._network = open_network(path)
            if "card" not in self._network.header:
                raise UserError("it does not outline nuclei. If it gives them classes, pass it as --classes.")
            self.content, self.card = self._network.content, ModelCard.from_json(self._network.header["card"])

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self._network.channels == 4:  # as in format 2
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        # Tiles that go side by side have a thread each, and a lone tile has them all.
        return self._network.run(pixels[None], available_cores())[0]
