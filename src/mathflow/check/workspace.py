"""The files of an editor's session, which are checked again and again as they are edited.

Each analysed file has a project of its own. An edit of that file has it evaluated again, and keeps
what was worked out for the modules that it imports. An edit of one of those has them evaluated
again, and keeps their syntax trees and all that is known of who imports whom. Only a change on disk
discards the project. Any other change leaves the verdict.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias
from weakref import WeakValueDictionary

from mathflow.check.analysis import Analysis, check_file
from mathflow.check.evaluator import Evaluator
from mathflow.check.project import Project
from mathflow.check.state.values import Function
from mathflow.check.syntax.notebook import Notebook
from mathflow.check.syntax.source import Source

# A file's text, or a notebook's code cells by their position among all its cells, from 1.
Buffer: TypeAlias = str | Mapping[int, str]
# When a file on disk was written, and its size. None for a buffer, and for a file that is missing.
_Stamp: TypeAlias = tuple[int, int] | None


class Cancelled(BaseException):
    """An analysis was given up. Like `KeyboardInterrupt`, it passes the handlers of faults."""


class Workspace:
    """Checks files as an editor has them. It is for one thread at a time."""

    def __init__(self, roots: Iterable[Path] = (), scope: str = "all") -> None:
        self._roots, self._scope = list(roots), scope
        self._texts = _Texts()
        self._projects: dict[Path, _FileProject] = {}

    def set_text(self, path: Path, text: Buffer) -> None:
        """Use a buffer in the place of the file on disk, also for the files that import it."""
        buffer = text if isinstance(text, str) else dict(text)
        if self._texts.buffers.get(file := os.path.realpath(path)) != buffer:
            self._texts.buffers[file] = buffer
            self._text_changed(file)

    def close(self, path: Path) -> None:
        """Go back to the file on disk, and forget its analysis."""
        self._projects.pop(path, None)
        if self._texts.buffers.pop(file := os.path.realpath(path), None) is not None:
            self._text_changed(file)

    def changed_on_disk(self, path: Path) -> None:
        """Learn that a file or a folder was written, made or deleted."""
        self._texts.forget(file := os.path.realpath(path))
        # A file that nobody has read may hide one that was, or set a switch beside it.
        for project in self._projects.values():
            if file != project.file or file not in self._texts.buffers:
                project.is_outdated = True

    def dependents(self, path: Path) -> list[Path]:
        """Return the other files analysed, and not closed since, that a change may concern."""
        file = os.path.realpath(path)
        module = path.parent.name if path.stem == "__init__" else path.stem
        return [
            analysed
            for analysed, project in self._projects.items()
            if file != project.file and (file in project.read_files or module in project.missing)
        ]

    def analyse(self, path: Path, cancelled: Callable[[], bool] = bool) -> Analysis:
        """Check a file. `cancelled` is asked often, and once it is true `Cancelled` is raised."""
        # Not every editor tells of changes on disk.
        last = self._projects.get(path)
        if last and not last.is_outdated:
            for file, stamp in last.read_files.items():
                if file not in last.changed and stamp != self._texts.stamp(file):
                    last.is_outdated = True
        if last and not last.is_outdated:
            return last.verdict or last.analyse(cancelled)
        # The last project is let go only now, so that the sources which it holds can be used again.
        project = _FileProject(self._roots, self._scope, self._texts, path, reuses_proofs=True)
        analysis = project.analyse(cancelled)
        self._projects[path] = project
        return analysis

    def analyse_for_the_compiler(self, path: Path) -> Analysis:
        """Check a file afresh, following each call, so that its models can be lowered."""
        project = _FileProject(self._roots, self._scope, self._texts, path, reuses_proofs=False)
        return project.analyse(cancelled=bool)

    def _text_changed(self, file: str) -> None:
        self._texts.forget(file)
        for project in self._projects.values():
            project.note_change(file)


class _Texts:
    """The editor's buffers, and each source that some project holds, so that it is parsed once."""

    def __init__(self) -> None:
        self.buffers: dict[str, Buffer] = {}
        # By the real path, its stamp, and the path as messages spell it.
        self._sources = WeakValueDictionary[tuple[str, _Stamp, Path], Source]()

    def stamp(self, file: str) -> _Stamp:
        if file in self.buffers:
            return None
        try:
            status = os.stat(file)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def source(self, file: str, path: Path, from_disk: Callable[[Path], Source]) -> Source:
        if (source := self._sources.get(key := (file, self.stamp(file), path))) is None:
            if (buffer := self.buffers.get(file)) is None:
                source = from_disk(path)
            elif isinstance(buffer, str):
                source = Source(str(path), buffer)
            else:
                source = Notebook(str(path), dict(buffer))
            self._sources[key] = source
        return source

    def forget(self, place: str) -> None:
        """Forget the source of a file, or those of all the files in a folder."""
        inside = place + os.sep
        for key in [key for key in self._sources if key[0] == place or key[0].startswith(inside)]:
            self._sources.pop(key, None)


class _FileProject(Project):
    """A project in which one file is checked many times."""

    def __init__(
        self, roots: list[Path], scope: str, texts: _Texts, path: Path, reuses_proofs: bool
    ) -> None:
        super().__init__(roots, scope, reuses_proofs)
        self._texts, self._path = texts, path
        self._cancelled: Callable[[], bool] = bool
        self.file = os.path.realpath(path)
        self.read_files: dict[str, _Stamp] = {}
        # The parts of the names of the modules that were not found.
        self.missing: set[str] = set()
        # The last analysis, while it holds.
        self.verdict: Analysis | None = None
        # The files whose buffers have changed since then.
        self.changed: set[str] = set()
        # The disk has changed, so that nothing holds of where modules lie and what they say.
        self.is_outdated = False
        # It holds nothing of the other modules, or not what a first check would work out.
        self._is_spoilt = True
        self._is_in_a_cycle = False

    def note_change(self, file: str) -> None:
        may_start_otherwise = self._ambient.refresh(file)
        self._is_spoilt |= may_start_otherwise
        if file in self.read_files:
            self.changed.add(file)
        if self.overrides.neighbours.refresh(file) or may_start_otherwise or self.changed:
            self.verdict = None

    def analyse(self, cancelled: Callable[[], bool]) -> Analysis:
        is_clean = not (self._is_spoilt or self._is_in_a_cycle) and self.changed <= {self.file}
        if is_clean and len(self._files) > 1:
            analysis = self._check(cancelled, keep_modules=True)
            # If the edit now has a part in those modules, what was kept of them has ignored it.
            if not (self._is_spoilt or self._is_in_a_cycle):
                self.verdict = analysis
        self.verdict = self.verdict or self._check(cancelled, keep_modules=False)
        return self.verdict

    def _check(self, cancelled: Callable[[], bool], keep_modules: bool) -> Analysis:
        self.start_over(self.changed, keep_modules)
        self.changed, self._is_spoilt, self._cancelled = set(), False, cancelled
        try:
            self.poll()
            analysis = check_file(self, self._path)
        except BaseException:
            self._is_spoilt = True
            raise
        finally:
            # An analysis works out some of its parts when they are asked for.
            self._cancelled = bool
        self._is_spoilt |= self.has_left_traces()
        return analysis

    def poll(self) -> None:
        if self._cancelled():
            raise Cancelled

    def read(self, path: Path) -> Source:
        self.poll()
        file = self._real_path(path)
        self.read_files[file] = self._texts.stamp(file)
        return self._texts.source(file, path, super().read)

    def unsaved(self, file: str) -> str | None:
        buffer = self._texts.buffers.get(file)
        return "\n".join(buffer.values()) if isinstance(buffer, Mapping) else buffer

    def locate(self, name: str, level: int, importer: str) -> Path | None:
        if (found := super().locate(name, level, importer)) is None:
            self.missing.update(name.split("."))
        elif importer != str(self._path) and self._real_path(found) == self.file:
            self._is_in_a_cycle = True
        return found

    def defined(self, function: Function, ev: Evaluator, promoted: bool = False) -> None:
        # `mf.model(imported)` changes a function of another module.
        self._is_spoilt |= promoted and function.source is not ev.frames[0].source
        super().defined(function, ev, promoted)
