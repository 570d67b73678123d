"""The files of the one renderer, which the server serves and a report embeds."""

from importlib.resources import files
from importlib.resources.abc import Traversable


def page_files(folder: Traversable | None = None, prefix: str = "") -> dict[str, Traversable]:
    """By their paths within `page/`."""
    found: dict[str, Traversable] = {}
    for one in sorted((folder or files(__package__) / "page").iterdir(), key=lambda one: one.name):
        found |= page_files(one, f"{prefix}{one.name}/") if one.is_dir() else {prefix + one.name: one}
    return found
