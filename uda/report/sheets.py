"""Contact sheets."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from uda.imaging.images import resize

CAPTION_HEIGHT, GAP = 22, 4


def contact_sheet(columns: Mapping[str, Sequence[np.ndarray]], side: int = 256) -> np.ndarray:
    """One titled column of RGB pictures for each entry, each picture fitted into a square."""
    rows = max(map(len, columns.values()))
    sheet = np.full((CAPTION_HEIGHT + rows * (side + GAP), len(columns) * (side + GAP) - GAP, 3), 255, np.uint8)
    for column, (title, pictures) in enumerate(columns.items()):
        left = column * (side + GAP)
        cv2.putText(sheet, title, (left + 2, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (30, 30, 30), 1, cv2.LINE_AA)
        for row, picture in enumerate(pictures):
            top = CAPTION_HEIGHT + row * (side + GAP)
            height, width = (max(1, length * side // max(picture.shape[:2])) for length in picture.shape[:2])
            sheet[top : top + height, left : left + width] = resize(picture, height, width)
    return sheet
