"""What the formats share in how they name images, channels and axes."""

import re
from collections.abc import Mapping, Sequence

from uda.errors import UserError
from uda.imaging.images import GREY, RGB

BESIDE_A_SLIDE = re.compile(r"(label|macro|thumbnail|overview|map)( image)?", re.IGNORECASE)


def channels_named(names: Sequence[str | None], in_colour: bool = False) -> tuple[str, ...]:
    """A channel with no name goes by its index. Each channel of a colour camera is three."""
    if len(names) == 1:
        return RGB if in_colour else GREY
    known = [str(name or index) for index, name in enumerate(names)]
    return tuple(f"{name} {colour}" for name in known for colour in RGB) if in_colour else tuple(known)


def checked_axes(axes: str) -> str:
    letters = axes.strip().upper()
    if len(set(letters)) < len(letters) or not {"Y", "X"} <= set(letters) <= set("TZCYX") or "YX" not in letters:
        raise UserError(
            f"axes is {axes}, but must be YX with any of T, Z and C, in the order of the array: as ZYX or TCYX."
        )
    return letters


def refuse_other_axes(sizes: Mapping[str, int], understood: str) -> None:
    if others := [axis for axis, size in sizes.items() if size > 1 and axis not in set(understood)]:
        raise UserError(
            f"it is a stack along an axis that is not channel, z or time ({', '.join(others)}). "
            "Save one plane or a projection."
        )
