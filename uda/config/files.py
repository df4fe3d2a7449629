"""Finding, reading and overriding configs. YAML is only ever read as data."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from fvcore.common.config import CfgNode

from uda.defaults import KEPT_FROM_DETECTRON2, default_config
from uda.errors import UserError, require_detectron2, unknown_name
from uda.io.reading import reading

PACKAGE = Path(__file__).parents[1]
# A wheel carries the projects inside the package; a clone keeps them beside it.
PROJECTS = PACKAGE / "projects" if (PACKAGE / "projects").is_dir() else PACKAGE.parent / "projects"
DEEPEST_BASE = 20
MOST_VALUES = 100_000


def named_files(kind: str) -> dict[str, Path]:
    """The shipped `configs` or `studies`, by `<project>/<file stem>`."""
    paths = sorted(PROJECTS.glob(f"*/{kind}/*.yaml"))
    return {f"{path.parents[1].name}/{path.stem}".lower(): path for path in paths}


def find_file(name: str, kind: str = "configs", beside: Path = Path()) -> Path:
    if (beside / name).is_file():
        return beside / name
    if name.lower().endswith((".yaml", ".yml")):
        raise UserError(f"{beside / name}: no such file.")
    named = named_files(kind)
    if name.lower() not in named:
        raise unknown_name("config" if kind == "configs" else "study", name, named)
    return named[name.lower()]


def read_yaml(path: Path) -> dict:
    with reading(path):
        try:
            text = path.read_bytes()
            _check_keys(yaml.compose(text, yaml.SafeLoader))
            content = yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise UserError(f"it must be plain YAML, with no Python tags. {error}") from error
        if not isinstance(content, dict):
            raise UserError("it must hold `KEY: value` lines.")
    return content


def _check_keys(root: yaml.Node | None) -> None:
    """YAML keeps the last of a key given twice, and a few aliases can stand for billions of values."""
    waiting = [root]
    for _ in range(MOST_VALUES):
        if not waiting:
            return
        node = waiting.pop()
        if isinstance(node, yaml.MappingNode):
            _refuse_repeats(str(key.value) for key, _ in node.value if key.value != "<<")
            waiting += [value for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
        if len(waiting) > MOST_VALUES:
            break
    raise UserError(f"it holds over {MOST_VALUES:,} values.")


def _refuse_repeats(keys: Iterable[str]) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise UserError(f"{key} is given twice. Keep one.")


def flatten(settings: Mapping, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nested(settings: Mapping[str, Any]) -> dict:
    tree: dict = {}
    for key, value in settings.items():
        *parents, leaf = key.split(".")
        reduce(lambda node, parent: node.setdefault(parent, {}), parents, tree)[leaf] = value
    return tree


def load_config(name: str | None, overrides: Mapping[str, Any] | None = None, over: CfgNode | None = None) -> CfgNode:
    """`over` stands in place of the defaults."""
    cfg = over.clone() if over else default_config()
    if name:
        _merge_file(cfg, find_file(name), depth=0)
    override(cfg, overrides or {})
    return cfg


def _merge_file(cfg: CfgNode, path: Path, depth: int) -> None:
    if depth > DEEPEST_BASE:
        raise UserError(f"{path}: its _BASE_ files form a loop.")
    settings = read_yaml(path)
    bases = settings.pop("_BASE_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        _merge_file(cfg, find_file(str(base), beside=path.parent), depth + 1)
    with reading(path):
        override(cfg, settings)


def override(cfg: CfgNode, settings: Mapping[str, Any]) -> None:
    """Set nested or dotted keys. Values may be text, as a command line gives them."""
    known = dict(flatten(cfg))
    _refuse_repeats(key for key, _ in flatten(settings))
    for key, value in flatten(settings):
        if value is None and any(name.startswith(f"{key}.") for name in known):
            continue  # a section whose lines are all commented out
        if key not in known:
            if key.startswith(tuple(f"MODEL.{name}" for name in KEPT_FROM_DETECTRON2)):
                require_detectron2(key)
            raise unknown_name("config key", key, known)
        *parents, leaf = key.split(".")
        node = cfg
        for parent in parents:
            node = node[parent]
        try:
            node[leaf] = _like(known[key], value)
        except (ValueError, TypeError, OverflowError, yaml.YAMLError) as error:
            raise UserError(f"{key} cannot be {value!r}. Give a value like {known[key]!r}.") from error


def _like(example: Any, value: Any) -> Any:
    if isinstance(example, str):
        return "" if value is None else str(value)
    if isinstance(value, str):
        value = yaml.safe_load(value.replace("(", "[").replace(")", "]"))
    if isinstance(example, list | tuple):
        if not isinstance(value, list | tuple):
            raise TypeError
        return [_like(example[0], item) if example else item for item in value]
    if isinstance(example, bool) != isinstance(value, bool):
        raise TypeError
    if isinstance(example, int) and float(value) != int(float(value)):
        raise ValueError
    return int(float(value)) if type(example) is int else type(example)(value)


def as_plain(cfg: Mapping) -> dict:
    """Nested dicts and lists, as YAML and JSON give them back."""
    return json.loads(json.dumps(cfg))


def scaled(cfg: CfgNode, length: int, least: int = 1) -> int:
    """The length of a stage under --schedule."""
    return max(min(least, length), round(length * cfg.SCHEDULE))
