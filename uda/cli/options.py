"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from uda.errors import UserError

Output = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
DataRoot = Annotated[Path | None, Option(metavar="DIR", help="Where named datasets lie; else $UDA_DATA.")]
Channel = Annotated[
    str | None, Option(metavar="C", help="The nuclear channel of multi-channel images: its name, or its index from 0.")
]
Config = Annotated[str | None, Option(metavar="NAME|FILE", help="Such as pdam/tnbc_cpu; else the default recipe.")]
Source = Annotated[
    str | None, Option(metavar="DIR", help="Labelled images, if you have any: a folder, or a name such as bbbc039.")
]
Target = Annotated[str | None, Option(metavar="DIR", help="Unlabelled images or slides to adapt to.")]
PixelSize = Annotated[
    float | None, Option(metavar="UM", min=0.01, max=8, help="µm a pixel, in place of what the files say.")
]
Stain = Annotated[
    Literal["auto", "he", "ihc", "brightfield", "fluorescence"] | None,
    Option(help="In place of what the images look like."),
]
Seed = Annotated[int | None, Option(metavar="N")]
Schedule = Annotated[
    float | None, Option(metavar="X", help="Multiplies the length of every stage: 0.02 to try a set-up.")
]
Resume = Annotated[bool, Option("--resume", help="Go on from where this output stopped.")]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="A module or .py file that registers parts of your own."),
]
Settings = Annotated[list[str] | None, Argument(metavar="[KEY VALUE]...", help="Config keys to set.")]


def as_pairs(words: list[str] | None) -> dict[str, str]:
    words = words or []
    if len(words) % 2:
        raise UserError(f"Settings come as KEY VALUE pairs, but these do not pair up: {' '.join(words)}")
    return dict(zip(words[::2], words[1::2], strict=True))
