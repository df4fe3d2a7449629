"""`model.onnx`: the dense network and its card in one file, run by ONNX Runtime."""

import hashlib
import threading
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from uda.cores import available_cores
from uda.errors import UserError
from uda.inference.card import CHECKSUM, ModelCard, check_format, check_intact
from uda.io.reading import reading

INPUT, OUTPUT = "pixels", "maps"
# The key by which an ONNX tensor names another file as its content. Our own files never hold this word.
EXTERNAL_DATA_KEY = "location"
BLANK_CHECKSUM = "?" * 64  # stands in the checksum's place while the file is hashed


def with_checksum(content: bytes) -> bytes:
    before, _, after = content.rpartition(BLANK_CHECKSUM.encode())
    return before + hashlib.sha256(content).hexdigest().encode() + after


class OnnxNetwork:
    threaded = True

    def __init__(self, path: Path) -> None:
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}
        self._lock = threading.Lock()
        with reading(path):
            self.content = path.read_bytes()
            if EXTERNAL_DATA_KEY.encode() in self.content:
                raise UserError("it refers to other files, so it is not a uda model.")
            header = self._session(1).get_modelmeta().custom_metadata_map
            check_format(header)
            self.card = ModelCard.from_json(header["card"])
            if CHECKSUM in header:
                blanked = self.content.replace(header[CHECKSUM].encode(), BLANK_CHECKSUM.encode())
                check_intact(header[CHECKSUM], hashlib.sha256(blanked).hexdigest())

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        rgba = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)  # the fast 8-bit kernels take channels in fours
        return self._session(available_cores()).run([OUTPUT], {INPUT: rgba[None]})[0][0]

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        """Tiles that go side by side have a thread each, and a lone tile has them all."""
        with self._lock:
            if threads not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = threads, 4
                options.enable_mem_pattern = False  # it would plan memory anew for each size of tile
                options.add_session_config_entry("session.load_model_format", "ONNX")
                options.add_session_config_entry("session.force_spinning_stop", "1")
                self._sessions[threads] = onnxruntime.InferenceSession(
                    self.content, options, ["CPUExecutionProvider"], enable_fallback=False
                )
            return self._sessions[threads]
