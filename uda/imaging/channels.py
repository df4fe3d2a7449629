"""Which of an image's channels show its nuclei."""

import re

import cv2
import numpy as np

from uda.errors import UserError
from uda.imaging.images import RGB

UNNAMED = re.compile(r"(c|ch|channel)?[\s:_-]*(image)?[\d:]*", re.IGNORECASE)
SECOND_MARKER = 0.12  # of the first one's spread; JPEG and noise leave less


def colour_order(channels: tuple[str, ...]) -> list[int] | None:
    """Where red, green and blue would be. Converters often write them as three grey channels."""
    initials = [name[0] if name in (*RGB, "r", "g", "b") else "" for name in map(str.lower, channels)]
    if sorted(initials) == ["b", "g", "r"]:
        return [initials.index(initial) for initial in "rgb"]
    return [0, 1, 2] if len(channels) == 3 and all(map(UNNAMED.fullmatch, channels)) else None


def named_channel(channels: tuple[str, ...], channel: str | None) -> int | None:
    names = [name.lower() for name in channels]
    if channel is not None and channel.lower() in names:
        return names.index(channel.lower())
    return int(channel) if channel and channel.isdecimal() and int(channel) < len(names) else None


def lone_marker(overview: np.ndarray, usable: np.ndarray | slice) -> int | None:
    """The strongest channel, if all the others only repeat it, as in grey or one false colour."""
    values = cv2.blur(overview.astype(np.float32), (3, 3))[usable].reshape(-1, overview.shape[2])
    covariance = np.atleast_2d(np.cov(values.T, bias=True))
    *others, first = np.linalg.eigvalsh(covariance)
    noise = np.var(overview[usable].reshape(values.shape) - values, axis=0).min()
    strongest, slack = int(covariance.diagonal().argmax()), SECOND_MARKER**2 * first + noise
    return strongest if max(*others, *-covariance[strongest]) <= slack else None


def no_such_channel(channels: tuple[str, ...], channel: str | None) -> UserError:
    listing = ", ".join(f"{index} ({name})" for index, name in enumerate(channels))
    fault = "it has several channels" if channel is None else f"it has no channel '{channel}'"
    return UserError(f"{fault}. Choose the nuclear one with --channel: {listing}.")
