"""Trying edits to files in memory, and checking what they do before any is saved."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from mathflow.check.analysis import Analysis, check_file
from mathflow.check.project import Project
from mathflow.check.syntax.source import Unreadable
from mathflow.check.workspace import Workspace
from mathflow.diagnostics import Diagnostic
from mathflow.rewrite.drafts import Draft, NotEditable
from mathflow.rewrite.edits import Edit

# What tells a report from others, whatever an edit does to its words: its code, cell and line.
_Key: TypeAlias = tuple[str, int | None, int]


@dataclass(frozen=True)
class Version:
    """One file with some edits, and how that file and those that import it then check."""

    path: Path
    draft: Draft
    analysis: Analysis
    of_importers: tuple[Analysis, ...]

    @property
    def analyses(self) -> tuple[Analysis, ...]:
        return (self.analysis, *self.of_importers)

    def key(self, report: Diagnostic) -> _Key:
        """Identify one of the file's reports by the line that it has in the saved file."""
        line = report.line
        for edits in reversed(self.draft.rounds):
            line = _line_before(line, [edit for edit in edits if edit.cell == report.cell])
        return report.code, report.cell, line

    @property
    def reports(self) -> Counter[tuple[int, _Key]]:
        """All that is found in the file and its importers, including what comments silence."""
        found = Counter((0, self.key(report)) for report in _all_reports(self.analysis))
        for index, analysis in enumerate(self.of_importers, 1):
            found.update((index, (d.code, d.cell, d.line)) for d in _all_reports(analysis))
        return found


def _all_reports(analysis: Analysis) -> list[Diagnostic]:
    source = analysis.source
    return [*analysis.diagnostics, *(map(source.as_reported, analysis.silenced) if source else ())]


def _line_before(line: int, edits: list[Edit]) -> int:
    for span, text, _ in sorted(edits, key=lambda edit: edit.span):
        added = text.count("\n")
        if line < span.line + added:
            return min(line, span.line)
        line -= added - (span.end_line - span.line)
    return line


class Revision:
    """The edits to some files that are accepted so far."""

    def __init__(self, scope: str) -> None:
        self.drafts: dict[Path, Draft] = {}
        # The files that are left as they are, each with the reason.
        self.refused: dict[Path, str] = {}
        self._scope = scope
        self._workspace = Workspace(scope=scope)
        # For each file of the survey, the real paths of those that it depends on.
        self._dependencies: dict[Path, set[str]] = {}

    def survey(
        self, files: Iterable[tuple[Path, bool]], is_of_interest: Callable[[Analysis], bool]
    ) -> list[Path]:
        """Check files, each marked with whether the user named it. Return those of interest."""
        project, chosen = Project(scope=self._scope), []
        for path, is_named in files:
            if path.exists() and not path.is_file():
                # Reading a pipe would leave nothing for the check that follows.
                self.refused[path] = "it is not a regular file"
                continue
            analysis = check_file(project, path, always_parse=is_named)
            self._dependencies[path] = set(map(os.path.realpath, analysis.dependencies))
            if is_of_interest(analysis):
                chosen.append(path)
        return chosen

    def importers(self, path: Path) -> list[Path]:
        real_path = os.path.realpath(path)
        return [
            file for file, used in self._dependencies.items() if real_path in used and file != path
        ]

    def open(self, path: Path) -> Version | None:
        try:
            return self.version(path, self.drafts.get(path) or Draft.read(path))
        except (NotEditable, Unreadable, ValueError, SyntaxError) as error:
            self.refused[path] = str(error)
            return None

    def version(self, path: Path, draft: Draft, *, alone: bool = False) -> Version:
        """Check a draft without accepting it: `alone`, or with the files that import it."""
        files = [path] if alone else [path, *self.importers(path)]
        self._workspace.set_text(path, draft.buffer)
        own, *others = map(self._workspace.analyse, files)
        for file in files:
            if file in self.drafts:
                self._workspace.set_text(file, self.drafts[file].buffer)
            else:
                self._workspace.close(file)
        return Version(path, draft, own, tuple(others))

    def edited(self, version: Version, edits: Sequence[Edit]) -> Version:
        return self.version(version.path, version.draft.edited(edits))

    def accept(self, version: Version) -> None:
        self.drafts[version.path] = version.draft
        self._workspace.set_text(version.path, version.draft.buffer)
