"""Telling, without parsing it, whether a file can hold anything to check."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|.*)", re.MULTILINE
)
# The packages that make a file worth reading, for each value of the setting `scope`.
PACKAGES = {"models": ("mathflow",), "all": ("mathflow", "tensorflow", "keras", "keras_core")}


class Relevance:
    """Tells whether a file uses one of some packages, itself or through what it imports."""

    def __init__(
        self,
        packages: tuple[str, ...],
        text_of: Callable[[Path], str],
        locate: Callable[[str, int, str], Path | None],
    ) -> None:
        self._mention = re.compile(rf"\b(?:{'|'.join(packages)})\b")
        self._text_of, self._locate = text_of, locate
        self._known: dict[Path, bool] = {}
        self._imports: dict[Path, set[Path]] = {}

    def __call__(self, path: Path) -> bool:
        # Each file with the one whose import led to it.
        seen: dict[Path, Path | None] = {path: None}
        pending = [path]
        while pending:
            file = pending.pop()
            if self._known.get(file) is False:
                continue
            if self._known.get(file) or self._mention.search(text := self._text_of(file)):
                link: Path | None = file
                while link:
                    self._known[link] = True
                    link = seen[link]
                return True
            new = self.imported_files(file, text) - seen.keys()
            seen |= dict.fromkeys(new, file)
            pending += new
        self._known |= dict.fromkeys(seen, False)
        return False

    def forget(self, path: Path) -> None:
        """Learn that the text has changed of a file that no other imports."""
        self._known.pop(path, None)
        self._imports.pop(path, None)

    def imported_files(self, file: Path, text: str) -> set[Path]:
        if file not in self._imports:
            self._imports[file] = set(self._located_imports(file, text))
        return self._imports[file]

    def _located_imports(self, file: Path, text: str) -> Iterator[Path]:
        for dots, module, imported in _IMPORT.findall(text):
            members = re.findall(r"[\w.]*\w", imported)
            for name in [module, *(f"{module}.{name}".strip(".") for name in members)]:
                if (name or dots) and (found := self._locate(name, len(dots), str(file))):
                    yield found
