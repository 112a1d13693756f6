"""The code of the files in a folder, for searches by name that parse none of it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

from mathflow import limits
from mathflow.check.syntax.notebook import read_cells
from mathflow.check.syntax.source import Unreadable, read_bytes

_Digest = TypeVar("_Digest")
# Gives the code that an editor holds for a real path, or None if the file on disk counts.
Unsaved: TypeAlias = Callable[[str], str | None]


class Neighbours(Generic[_Digest]):
    """Keeps what a search needs of each script and notebook, and not their texts."""

    def __init__(self, digest: Callable[[str], _Digest], unsaved: Unsaved) -> None:
        self._digest, self._unsaved = digest, unsaved
        # By the real path of the folder, and the name of the file.
        self._folders: dict[str, dict[str, _Digest]] = {}
        self._real_path: Callable[[Path], str] = cache(os.path.realpath)

    def within(self, folder: Path) -> dict[str, _Digest]:
        if (real := self._real_path(folder)) not in self._folders:
            files = filter(Path.is_file, chain(folder.glob("*.py"), folder.glob("*.ipynb")))
            self._folders[real] = {f.name: self._read(os.path.join(real, f.name)) for f in files}
        return self._folders[real]

    def refresh(self, file: str) -> bool:
        """Read a file again, if it has been read, and tell whether that makes a difference."""
        folder, name = os.path.split(file)
        if name not in (known := self._folders.get(folder, {})):
            return False
        before, known[name] = known[name], self._read(file)
        return known[name] != before

    def _read(self, file: str) -> _Digest:
        code = self._unsaved(file)
        return self._digest(_saved_code(Path(file)) if code is None else code)


def _saved_code(path: Path) -> str:
    """A file that cannot be read is passed over."""
    try:
        if path.suffix == ".ipynb":
            return "\n".join(read_cells(path).values())
        return read_bytes(path, limits.FILE_BYTES).decode("utf-8", "replace")
    except Unreadable:
        return ""


def folders_under(top: Path) -> Iterator[Path]:
    """Yield a project's folders, the nearest first, and leave out environments and hidden ones."""
    pending = deque([top])
    for _ in range(limits.SEARCHED_FOLDERS):
        if not pending:
            return
        yield (folder := pending.popleft())
        inner = sorted(folder.glob("[!._]*/"))
        pending += (path for path in inner if not os.path.exists(path / "pyvenv.cfg"))
