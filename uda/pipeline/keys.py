"""Each stage's key: a hash of the data and the settings that it depends on, and of no other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fvcore.common.config import CfgNode

from uda.config.effects import decisive_settings, is_under
from uda.pipeline import format1
from uda.provenance.digests import fingerprint

SAMPLING = ("SEED", "SCHEDULE", "DATA", "INPUT", "MODEL.PRECISION", "SYNTHESIS")
ONLY_FOR_BATCHES = tuple(
    f"INPUT.{name}"
    for name in ("SIZE", "SIZE_FACTORS", "AUGMENTATION", "RESTAINING", "ARTEFACTS", "RECOLOURING", "OPTICS")
)


class Key(tuple[str, ...]):
    """The hash that is written, then any that an earlier format gave the same stage."""

    def then(self, *parts: Any) -> "Key":
        return Key(fingerprint(each, *parts) for each in self)


class StageKeys(NamedTuple):
    synthesizer: Key
    patches: Key
    training: Key


def stage_keys(cfg: CfgNode, digests: Mapping[str, str]) -> StageKeys:
    settings, images = decisive_settings(cfg), [digests.get(role) for role in ("source", "target")]

    def sampling_but(*left_out: str) -> dict:
        unused = (*ONLY_FOR_BATCHES, "SYNTHESIS.INPAINT", "SYNTHESIS.INPAINT_WIDTH", *left_out)
        return {key: value for key, value in settings.items() if is_under(key, SAMPLING) and not is_under(key, unused)}

    current = (
        fingerprint(images, sampling_but("SYNTHESIS.PATCHES", "SYNTHESIS.SIZE")),
        fingerprint(images, sampling_but()),
        fingerprint(images, digests.get("init"), settings),
    )
    formats = [current, format1.stage_keys(cfg, digests)] if format1.covers(settings) else [current]
    keys = StageKeys(*map(Key, zip(*formats, strict=True)))
    given = [digests[role] for role in ("labelled", "dotted") if role in digests]
    return keys._replace(training=keys.training.then(*given)) if given else keys
