"""Lengths, as files state them."""

import re
import unicodedata

# µm in each unit, by all the spellings that ImageJ and OME keep.
UNITS = {
    r"(u|μ|\\u00b5|\\u03bc)m|micro(n|meter|metre)s?": 1.0,
    r"nm|nanomet(er|re)s?": 1e-3,
    r"mm|millimet(er|re)s?": 1e3,
    r"cm|centimet(er|re)s?": 1e4,
    r"m|met(er|re)s?": 1e6,
    r"in|inch(es)?": 25_400.0,
}


def microns_in(unit: str) -> float:
    """0 for what is no length, such as "pixel"."""
    spelling = unicodedata.normalize("NFKC", unit).strip().lower()
    return next((length for pattern, length in UNITS.items() if re.fullmatch(pattern, spelling)), 0.0)
