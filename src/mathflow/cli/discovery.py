"""Finding the files to check."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mathflow.settings import Settings, settings_for

_SUFFIXES = (".py", ".ipynb")
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Found(NamedTuple):
    path: Path
    settings: Settings
    # The user named it, and not only a folder above it.
    named: bool


def discover(paths: Iterable[Path]) -> list[Found]:
    """Return each file once, in the order given and by name within a folder."""
    found: dict[str, Found] = {}
    for path in paths:
        settings, named = settings_for(path), not os.path.isdir(path)
        for file in [path] if named else _walk(path, settings):
            key = os.path.realpath(file)
            if not settings.excludes(file) and (named or key not in found):
                found[key] = Found(file, settings, named)
    return list(found.values())


def _walk(top: Path, settings: Settings) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(top, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if _holds_source(Path(parent, name), settings))
        sources = (name for name in files if name.lower().endswith(_SUFFIXES) and name[0] != ".")
        yield from (Path(parent, name) for name in sorted(sources))
    # Reading these fails again, and is then reported as it is for a file.
    yield from (Path(error.filename) for error in unreadable)


def _holds_source(folder: Path, settings: Settings) -> bool:
    return not (
        folder.name.startswith(".")
        or folder.name in _NOT_SOURCE
        or any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
        or settings.excludes(folder)
    )
