"""The fluorescence that shows cells' bodies or membranes, on one scale for a whole image."""

from collections.abc import Sequence

import cv2
import numpy as np

from uda.imaging.images import Window
from uda.imaging.windows import Size, Windows, span_at, spread_over
from uda.measure.shading import shading_of

BRIGHT = 2**10  # the level of bright cells; whole numbers make every window agree to the last bit
SAMPLES, SAMPLE_SIDE = 6, 256
BACKGROUND_QUANTILE, BRIGHT_QUANTILE = 0.01, 0.99
# The least that counts as signal, above the darkest background: in spreads of smoothed noise, and of BRIGHT.
NOISE_SPREADS, LEAST_SIGNAL = 5.0, 0.03
DARK_SHARE, DARK_BINS = 0.2, 16  # of the range, in which the background is sought
BLUR, BLUR_SIZE = 0.8, (5, 5)
SMOOTHED_NOISE = 0.37  # what that blur leaves of the median step between neighbours


def _spans(side: int) -> list[range]:
    """The rows, or the columns, of blocks all over an image."""
    middles = spread_over(side, min(SAMPLES, -(-side // SAMPLE_SIDE)))
    return [span_at(side, middle, SAMPLE_SIDE) for middle in middles]


class CellSignal:
    """The sum of some channels, each from its background up to its bright cells."""

    def __init__(self, windows: Windows, channels: Sequence[int]) -> None:
        self.windows, self.channels = windows, list(channels)
        tops, lefts = map(_spans, windows.shape)
        sample = np.vstack(
            [np.hstack([windows.read((y[0], x[0], y[-1] + 1, x[-1] + 1), channels) for x in lefts]) for y in tops]
        ).astype(np.float32)
        rows, columns = (np.concatenate(each)[::2] for each in (tops, lefts))
        self.backgrounds, self.gains, noises = [], [], []
        self.shading = [np.zeros(side, np.float32) for side in windows.shape]  # of the sum, by row and by column
        for plane in cv2.split(sample):
            smooth = cv2.GaussianBlur(plane, BLUR_SIZE, BLUR)[::2, ::2]
            steps = np.abs(np.diff(plane, append=plane[:, -1:]))[::2, ::2]
            # Unscanned parts of a slide, and the fill round a stitched one, are exactly 0 and have no noise.
            scanned = (smooth != 0) | (np.median(smooth[smooth != 0]) < 16 if smooth.any() else True)
            shading = shading_of(smooth, rows, columns, windows.shape)
            smooth -= shading[0][rows, None] + shading[1][columns]
            smooth, steps = smooth[scanned], steps[scanned]
            low, dim, high = np.quantile(smooth, (BACKGROUND_QUANTILE, 0.25, BRIGHT_QUANTILE)).tolist()
            noise = SMOOTHED_NOISE * float(steps[smooth <= dim].mean())
            # A background that shows is the commonest dark value, and reaches as far above that as below.
            counts, edges = np.histogram(smooth, DARK_BINS, (low, low + max(DARK_SHARE * (high - low), 1e-9)))
            usual = float(edges[counts.argmax()]) if 2 * counts.argmax() < DARK_BINS else low
            floor = max(NOISE_SPREADS * noise, 2 * (usual - low))
            self.backgrounds.append(low)
            self.gains.append(BRIGHT / max(high - low, 4 * floor, 1e-9))
            noises.append(floor * self.gains[-1])
            for total, part in zip(self.shading, shading, strict=True):
                total += part * self.gains[-1]
        # Half of each floor is its background, and these add up. The other half is noise, which adds in squares.
        self.least = max((sum(noises) + float(np.linalg.norm(noises))) / 2, LEAST_SIGNAL * BRIGHT)

    def read(self, window: Window, size: Size | None = None) -> np.ndarray:
        """With a `size`, from the coarsest level that has so many pixels."""
        stored = self.windows.read(window, self.channels, size)
        sides = zip(window[:2], window[2:], stored.shape[:2], strict=True)
        rows, columns = (first + np.arange(count) * (past - first) // count for first, past, count in sides)
        total = -self.shading[0][rows, None] - self.shading[1][columns]
        for index, (background, gain) in enumerate(zip(self.backgrounds, self.gains, strict=True)):
            total += (stored[..., index] - np.float32(background)) * np.float32(gain)
        return cv2.GaussianBlur(total.clip(0, 2**16 - 1).astype(np.uint16), BLUR_SIZE, BLUR)
