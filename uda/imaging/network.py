"""An ONNX graph from bytes to maps, run by ONNX Runtime."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

INPUT, OUTPUT = "pixels", "maps"


def padded(pixels: np.ndarray, grid: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    return cv2.copyMakeBorder(pixels, 0, -height % grid, 0, -width % grid, cv2.BORDER_REPLICATE)


class OnnxNetwork:
    def __init__(self, content: bytes) -> None:
        self.content, self._lock = content, threading.Lock()
        self._sessions: dict[int, InferenceSession] = {}

    @property
    def header(self) -> dict[str, str]:
        return self._session(1).get_modelmeta().custom_metadata_map

    @cached_property
    def channels(self) -> int:
        return self._session(1).get_inputs()[0].shape[3]

    def run(self, images: np.ndarray, threads: int) -> np.ndarray:
        """(B, H, W, channels) uint8 → (B, maps, h, w) float32."""
        return self._session(threads).run([OUTPUT], {INPUT: images})[0]

    def _session(self, threads: int) -> "InferenceSession":
        import onnxruntime  # commands that run no network start without it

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
