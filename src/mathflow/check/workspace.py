"""The files of an editor's session, which are checked again and again as they are edited."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from mathflow.check.analysis import Analysis, check_file
from mathflow.check.project import Project
from mathflow.check.syntax.notebook import Notebook
from mathflow.check.syntax.source import Source

# A file's text, or a notebook's code cells by their position among all its cells, from 1.
Buffer: TypeAlias = str | Mapping[int, str]


class Cancelled(BaseException):
    """An analysis was given up. Like `KeyboardInterrupt`, it passes the handlers of faults."""


class Workspace:
    """Checks files as an editor has them. It is for one thread at a time."""

    def __init__(self, roots: Iterable[Path] = (), scope: str = "all") -> None:
        self._roots, self._scope = list(roots), scope
        self._buffers: dict[str, Buffer] = {}
        # For each file that was analysed, the real paths of the others that were read for it.
        self._read_for: dict[Path, set[str]] = {}

    def set_text(self, path: Path, text: Buffer) -> None:
        """Use a buffer in the place of the file on disk, also for the files that import it."""
        self._buffers[os.path.realpath(path)] = text if isinstance(text, str) else dict(text)

    def close(self, path: Path) -> None:
        """Go back to the file on disk, and forget its analysis."""
        self._buffers.pop(os.path.realpath(path), None)
        self._read_for.pop(path, None)

    def changed_on_disk(self, path: Path) -> None:
        """Learn that a file was written, made or deleted."""

    def dependents(self, path: Path) -> list[Path]:
        """Return the other files analysed, and not closed since, that a change may concern."""
        key = os.path.realpath(path)
        return [file for file, read in self._read_for.items() if key in read]

    def analyse(self, path: Path, cancelled: Callable[[], bool] = bool) -> Analysis:
        """Check a file. `cancelled` is asked often, and once it is true `Cancelled` is raised."""
        project = _EditedProject(self._roots, self._scope, self._buffers, cancelled)
        analysis = check_file(project, path)
        self._read_for[path] = project.files_read - {os.path.realpath(path)}
        return analysis


class _EditedProject(Project):
    def __init__(
        self,
        roots: list[Path],
        scope: str,
        buffers: Mapping[str, Buffer],
        cancelled: Callable[[], bool],
    ) -> None:
        super().__init__(roots, scope)
        self._buffers, self._cancelled = buffers, cancelled
        self.files_read: set[str] = set()

    def poll(self) -> None:
        if self._cancelled():
            raise Cancelled

    def read(self, path: Path) -> Source:
        self.poll()
        self.files_read.add(key := os.path.realpath(path))
        if (buffer := self._buffers.get(key)) is None:
            return super().read(path)
        if isinstance(buffer, str):
            return Source(str(path), buffer)
        return Notebook(str(path), dict(buffer))
