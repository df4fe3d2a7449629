"""Faults that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec

MOST_PROBLEMS_SHOWN = 50
TRAINING_MODULES = ("torch", "cloudpickle", "fvcore", "kornia", "safetensors", "tensorboard", "onnx", "yaml")
DETECTRON_MODULES = ("timm", "torchvision", "transformers")


class UserError(Exception):
    """Its message names the file or key at fault, and the cure."""


def raise_problems(heading: str, problems: Sequence[str]) -> None:
    """Report all problems at once, so that one round of mending is enough."""
    if not problems:
        return
    lines = [f"  - {problem}" for problem in problems[:MOST_PROBLEMS_SHOWN]]
    if len(problems) > MOST_PROBLEMS_SHOWN:
        lines.append(f"  … and {len(problems) - MOST_PROBLEMS_SHOWN} more")
    raise UserError("\n".join([f"{heading}:", *lines]))


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    names = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.6 if len(names) < 40 else 0)
    cure = f"Did you mean {names[nearest[0]]}?" if nearest else f"Choose from: {', '.join(names.values())}."
    return UserError(f"Unknown {kind} '{name}'. {cure}")


def require_extra(what: str, modules: Sequence[str], extra: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(f'{what} needs {", ".join(missing)}. Run `pip install ".[{extra}]"` in a clone of uda.')


def require_training(what: str = "This command", modules: Sequence[str] = TRAINING_MODULES) -> None:
    require_extra(what, modules, "train")


def require_detectron2(what: str) -> None:
    if find_spec("detectron2") is None:
        raise UserError(
            f"{what} needs Detectron2, which is not on PyPI. Run `make env` in a clone of uda and use "
            '.conda/bin/uda, or run `conda install -c conda-forge detectron2` and `pip install ".[detectron]"`.'
        )
    require_extra(what, DETECTRON_MODULES, "detectron")
