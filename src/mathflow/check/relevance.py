"""Telling, without parsing it, whether a file can hold anything to check.

The mypy plugin imports this for every project, so it imports nothing of the checker.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import TypeVar

_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|.*)", re.MULTILINE
)
# The packages that make a file worth reading, for each value of the setting `scope`.
PACKAGES = {"models": ("mathflow",), "all": ("mathflow", "tensorflow", "keras", "keras_core")}
_Module = TypeVar("_Module", bound=Hashable)


def reaches(
    start: _Module,
    uses_package: Callable[[_Module], bool],
    imports_of: Callable[[_Module], set[_Module]],
    known: dict[_Module, bool],
) -> bool:
    """Tell whether a module uses a package, itself or through its imports.

    `known` holds earlier answers, and gains all that this search settles.
    """
    # Each module with the one whose import led to it.
    seen: dict[_Module, _Module | None] = {start: None}
    pending = [start]
    while pending:
        module = pending.pop()
        if known.get(module) is False:
            continue
        if known.get(module) or uses_package(module):
            link: _Module | None = module
            while link:
                known[link] = True
                link = seen[link]
            return True
        new = imports_of(module) - seen.keys()
        seen |= dict.fromkeys(new, module)
        pending += new
    known |= dict.fromkeys(seen, False)
    return False


class Relevance:
    """Tells whether a file uses one of some packages, itself or through what it imports."""

    def __init__(
        self,
        packages: tuple[str, ...],
        text_of: Callable[[Path], str],
        locate: Callable[[str, int, str], Path | None],
    ) -> None:
        self._packages = packages
        self._mention = re.compile(rf"\b(?:{'|'.join(packages)})\b")
        self._text_of, self._locate = text_of, locate
        self._known: dict[Path, bool] = {}
        self._mentions: dict[Path, bool] = {}
        self._imports: dict[Path, set[Path]] = {}

    def __call__(self, path: Path) -> bool:
        if (known := self._known.get(path)) is not None:
            return known
        return reaches(path, self.is_named_in, self.imported_files, self._known)

    def refresh(self, file: Path) -> None:
        """Learn that a file's text has changed. Most edits leave its imports as they were."""
        known, self._known = self._known, {}
        named, imported = self._mentions.pop(file, None), self._imports.pop(file, None)
        if (named is None or named == self.is_named_in(file)) and (
            imported is None or imported == self.imported_files(file)
        ):
            self._known = known

    def is_named_in(self, file: Path) -> bool:
        if file not in self._mentions:
            text = self._text_of(file)
            # A plain search is many times quicker, and settles most files.
            is_there = any(package in text for package in self._packages)
            self._mentions[file] = is_there and bool(self._mention.search(text))
        return self._mentions[file]

    def imported_files(self, file: Path) -> set[Path]:
        if file not in self._imports:
            self._imports[file] = set(self._located_imports(file, self._text_of(file)))
        return self._imports[file]

    def _located_imports(self, file: Path, text: str) -> Iterator[Path]:
        for dots, module, imported in _IMPORT.findall(text):
            members = re.findall(r"[\w.]*\w", imported)
            for name in [module, *(f"{module}.{name}".strip(".") for name in members)]:
                if (name or dots) and (found := self._locate(name, len(dots), str(file))):
                    yield found
