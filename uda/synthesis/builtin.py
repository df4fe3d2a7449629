"""Synthesizers by name, uda's own among them."""

from uda.errors import unknown_name
from uda.synthesis import renderer, translation  # noqa: F401  (they register themselves)
from uda.synthesis.synthesizer import SYNTHESIZER_REGISTRY, Synthesizer


def find_synthesizer(name: str) -> type[Synthesizer]:
    """With no name, the source is used as it is."""
    if name and name not in SYNTHESIZER_REGISTRY:
        raise unknown_name("SYNTHESIS.NAME", name, dict(SYNTHESIZER_REGISTRY))
    return SYNTHESIZER_REGISTRY.get(name) if name else Synthesizer
