"""The fields in file names, such as a plate's well, site and channel."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from string import Formatter
from typing import NamedTuple

from uda.datasets.pairing import as_text, stem_of
from uda.errors import UserError
from uda.imaging.joined import ChannelFiles
from uda.imaging.readers import RASTER_SUFFIXES

CHANNEL = "channel"
COLUMN_NAMES = re.compile(
    r"images?|id|folder|region|class|nuclei|positive|grade|score|stain|warning|options|error|allred|h_score"
    r"|intensity|haematoxylin|eosin|dab|eccentricity|circularity|solidity|on_edge|mean_.*|.*_(px|um|um2|mm2)"
)
EXAMPLE = "'{well}_s{site}_w{channel}'"


class Parts(NamedTuple):
    """What a pattern says of one input."""

    fields: tuple[tuple[str, str], ...] = ()  # each name with its text
    channel_files: ChannelFiles = ()


class Gathered(NamedTuple):
    path: Path  # its first file
    stem: str
    parts: Parts
    fault: str = ""


class Pattern:
    """In the syntax of `parse`. It covers a name without its suffix, and a folder for each / in it."""

    def __init__(self, text: str) -> None:
        import parse

        self.text = re.sub(rf"(\.ome)?({'|'.join(map(re.escape, RASTER_SUFFIXES))})$", "", text, flags=re.IGNORECASE)
        try:
            self._pieces = [(literal, name) for literal, name, _, _ in Formatter().parse(self.text)]
            self._parser = parse.compile(self.text)
            self._parser.parse("")
        except (ValueError, KeyError, NotImplementedError) as error:
            raise UserError(f"--pattern cannot be read: {error}. Give one such as {EXAMPLE}.") from error
        self.names = list(dict.fromkeys(name for _, name in self._pieces if name))
        if not self.names or not all(name.isidentifier() for name in self.names):
            raise UserError(f"--pattern needs fields that are named by plain words, as in {EXAMPLE}.")
        if taken := list(filter(COLUMN_NAMES.fullmatch, self.names)):
            raise UserError(f"--pattern has a field {{{taken[0]}}}, which is the name of a column. Call it otherwise.")

    def gather(self, paths: Sequence[Path]) -> list[Gathered]:
        """Files that differ only in {channel}, or in fields with no name, are one input."""
        depth, inputs, groups = self.text.count("/"), [], defaultdict(list)
        for path in paths:
            folders = path.absolute().parent.parts
            above = len(folders) - depth
            name = "/".join([*map(as_text, folders[above:]), stem_of(path)])
            if not (found := self._parser.parse(name)):
                inputs.append(Gathered(path, stem_of(path), Parts(), f"its name does not fit --pattern {self.text}."))
                continue
            fields = {key: name[slice(*found.spans[key])] for key in self.names}  # as written: 01 is not 1
            if (channel := fields.pop(CHANNEL, None)) is None:
                inputs.append(Gathered(path, stem_of(path), Parts(tuple(fields.items()))))
            else:
                groups[folders[:above], tuple(fields.items())].append((channel, path))
        in_folder = defaultdict[tuple[str, ...], set[str]](set)
        for (folder, _), files in groups.items():
            in_folder[folder] |= {channel for channel, _ in files}
        for (folder, key), files in groups.items():
            files.sort(key=lambda file: (file[0].zfill(8) if file[0].isdecimal() else file[0], file[1]))
            parts = Parts(key, tuple(files))
            inputs.append(Gathered(files[0][1], self._stem(dict(key)), parts, _fault(parts, in_folder[folder])))
        return inputs

    def input_of(self, file: Path) -> Gathered:
        """The one that a file is, or is a channel of."""
        file, depth = file.absolute(), self.text.count("/")
        beside = file.parents[min(depth, len(file.parents) - 1)].glob("[!.]*/" * depth + f"[!.]*{file.suffix}")
        inputs = self.gather(sorted({file, *beside}))
        found = next(each for each in inputs if file in (each.path, *(path for _, path in each.parts.channel_files)))
        if found.fault:
            raise UserError(f"{file}: {found.fault}")
        return found

    def _stem(self, fields: dict[str, str]) -> str:
        """`A01_s1`, of `A01_s1_w2`."""
        kept = (
            literal + fields[name] if name in fields else re.sub(r"[\W_]*[^\W\d_]*$", "", literal) if name else literal
            for literal, name in self._pieces
        )
        return re.sub(r"([_-])[_-]+", r"\1", "".join(kept).replace("/", "_")).strip("_-. ") or "image"


def _fault(parts: Parts, all_channels: set[str]) -> str:
    """A channel that is lacking would let another take its index."""
    channels = [channel for channel, _ in parts.channel_files]
    if twice := [path.name for channel, path in parts.channel_files if channels.count(channel) > 1]:
        return f"{' and '.join(twice)} are one channel of one field by --pattern. Name the field in which they differ."
    if lacking := sorted(all_channels - set(channels)):
        return f"its field has no file for channel {', '.join(lacking)}, which others have. Add it, or remove these."
    return ""
