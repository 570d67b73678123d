"""The names of YOLO's numbered classes, from the file that its tools leave in or above the folder."""

from pathlib import Path
from typing import NamedTuple

import yaml

from streameval.core.errors import Failure
from streameval.sources.files.content import read_text

_USUAL_FILES = ("classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names")
_LEVELS_ABOVE = 2
"""From `labels/val` or `valid/labels` up to the root of the data set."""


class Names(NamedTuple):
    origin: str
    by_number: dict[int, str]


def is_of_names(path: Path) -> bool:
    return path.name in _USUAL_FILES or path.suffix in (".yaml", ".yml", ".names")


def names_near(folder: Path, encoding: str) -> Names | None:
    folder = folder.absolute()
    files = (one / name for one in (folder, *folder.parents[:_LEVELS_ABOVE]) for name in _USUAL_FILES)
    return next(filter(None, (read_names(file, encoding) for file in files if file.is_file())), None)


def read_names(path: Path, encoding: str) -> Names | None:
    text = read_text(path, encoding)
    listed = _in_yaml(text, path) if path.suffix in (".yaml", ".yml") else dict(enumerate(text.strip().splitlines()))
    names = {number: name.strip() for number, name in listed.items()}
    if not all(names.values()):
        raise Failure(f"{path} has a class with no name, so it is unclear what number the later ones have; remove it")
    if len(set(names.values())) < len(names):  # two classes of one name must stay two
        every = list(names.values())
        names = {number: name if every.count(name) == 1 else f"{name} ({number})" for number, name in names.items()}
    return Names(str(path), names) if names else None


def _in_yaml(text: str, path: Path) -> dict[int, str]:
    try:
        document = yaml.load(text, yaml.BaseLoader)  # all text, so that a class `no` stays one
    except yaml.YAMLError as error:
        raise Failure(f"{path} is not valid YAML: {error}") from None
    names = document.get("names", []) if isinstance(document, dict) else []
    names = {str(at): name for at, name in enumerate(names)} if isinstance(names, list) else names
    if not (isinstance(names, dict) and all(key.isdecimal() and isinstance(one, str) for key, one in names.items())):
        raise Failure(f"{path}: `names` should be a list of classes, or map each number to its class")
    return {int(number): name for number, name in names.items()}
