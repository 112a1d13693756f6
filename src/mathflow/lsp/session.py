"""Checking the open documents. All of it runs on one thread, which alone touches the checker."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from lsprotocol import types
from pygls.uris import from_fs_path

from mathflow import collector, diagnostics, limits
from mathflow.check.analysis import Analysis
from mathflow.check.syntax.source import Source, Unreadable, unreadable
from mathflow.check.workspace import Workspace
from mathflow.lsp import actions, generated, reports
from mathflow.lsp.checked import Checked
from mathflow.lsp.documents import Document, Page
from mathflow.lsp.hints import Hints
from mathflow.lsp.text import Text
from mathflow.settings import BadSettings, Settings, settings_for
from mathflow.shapes.origin import Span


class Editor(Protocol):
    """What a session tells the editor without being asked."""

    def publish(self, report: types.PublishDiagnosticsParams) -> None: ...
    def warn(self, message: str) -> None: ...
    def refresh_hints(self) -> None: ...


@dataclass
class _Open:
    document: Document
    # None while it waits to be checked.
    checked: Checked | None = None
    hints: Hints | None = None
    # What the editor was last told of each page.
    published: dict[str, types.PublishDiagnosticsParams] = field(default_factory=dict)
    # An editor asks again for the hints of a page that is edited, but not for those of others.
    needs_refresh: bool = False


class Session:
    def __init__(self, editor: Editor, encoding: str, folders: Iterable[Path]) -> None:
        self._editor, self._encoding = editor, encoding
        # By URI. The one that was edited last comes last, and is checked first.
        self._open: dict[str, _Open] = {}
        self._warned: set[str] = set()
        self.set_folders(folders)

    def set_folders(self, folders: Iterable[Path]) -> None:
        self._roots = [root for folder in folders for root in (folder, folder / "src")]
        # One for each value of the setting `scope`.
        self._workspaces: dict[str, Workspace] = {}
        self._mark_stale(self._open.values())

    def update(self, document: Document) -> None:
        """Take a document that was opened or edited."""
        entry = self._open.pop(document.uri, _Open(document))
        self._open[document.uri] = entry
        entry.needs_refresh |= document.has_page_per_cell
        entry.document, entry.checked = document, None
        for workspace in self._workspaces.values():
            workspace.set_text(document.path, document.buffer)
        self._mark_stale(self._dependents(document.path))

    def close(self, document: Document) -> None:
        self._clear(self._open.pop(document.uri).published)
        for workspace in self._workspaces.values():
            workspace.close(document.path)
        self._mark_stale(self._dependents(document.path))

    def changed_on_disk(self, path: Path, is_new: bool = False) -> None:
        for workspace in self._workspaces.values():
            workspace.changed_on_disk(path)
        # A new file may be the one that an import did not find.
        concerns_all = is_new or path.name == "pyproject.toml"
        self._mark_stale(self._open.values() if concerns_all else self._dependents(path))

    def check_next(self, cancelled: Callable[[], bool]) -> bool:
        """Check one document that waits for it, and tell whether there was one."""
        waiting = [entry for entry in self._open.values() if not entry.checked]
        if waiting:
            self.checked(waiting[-1].document, cancelled)
        return bool(waiting)

    def checked(self, document: Document, cancelled: Callable[[], bool]) -> Checked:
        """Return a document's analysis. Its diagnostics are published when it is made."""
        entry = self._open[document.uri]
        last = entry.checked
        if last and not last.analysis.source:
            return last
        with collector.held_off():
            # Not every editor tells of changes on disk, and a workspace is quick if there are none.
            checked = self._check(entry.document, cancelled)
            if last and checked.analysis is last.analysis and checked.settings == last.settings:
                return last
            entry.checked = checked
            entry.needs_refresh |= last is not None
            self._announce(entry, checked)
        return checked

    def hints(self, checked: Checked, params: types.InlayHintParams) -> list[types.InlayHint]:
        hints = self._open[checked.document.uri].hints
        page = checked.document.page(params.text_document.uri)
        return hints.within(page, params.range) if hints else []

    def annotated(self, checked: Checked, cancelled: Callable[[], bool]) -> types.WorkspaceEdit:
        from mathflow.lsp import annotating

        document = checked.document
        others = [entry.document for entry in self._open.values() if entry.document is not document]
        importers = [entry.document.path for entry in self._dependents(document.path)]
        edits = annotating.edits_for(document, others, importers, cancelled)
        return actions.workspace_edit(checked, edits)

    def analyse(self, path: Path) -> Analysis:
        """Check a file that need not be open."""
        workspace = self._workspace(self._settings(path).scope)
        try:
            return workspace.analyse(path)
        finally:
            if not self._entry_of(path):
                workspace.close(path)

    def generated_source(self, checked: Checked, name: str) -> str:
        path, analysis = checked.document.path, checked.analysis
        if name in analysis.models:
            analysis = self._workspace(checked.settings.scope).analyse_for_the_compiler(path)
        return generated.source_of(analysis, path, name)

    def page_of(self, file: str) -> Page | None:
        if entry := self._entry_of(file):
            return entry.document.pages[0] if None in entry.document.cells else None
        try:
            text = Text(Source.read(file).text, self._encoding)
        except Unreadable:
            return None
        return Page(from_fs_path(file) or file, 0, text)

    def _check(self, document: Document, cancelled: Callable[[], bool]) -> Checked:
        path = document.path
        settings = self._settings(path)
        if settings.excludes(path):
            return Checked(document, Analysis(), settings)
        if sum(len(page.text.content) for page in document.pages) > limits.FILE_BYTES:
            refusal = unreadable(
                path, f"it is larger than the limit of {limits.FILE_BYTES:,} bytes"
            )
            return Checked(document, Analysis([refusal.diagnostic]), settings)
        try:
            analysis = self._workspace(settings.scope).analyse(path, cancelled)
        except Exception as fault:
            analysis = Analysis([_fault_report(path, fault)])
        return Checked(document, analysis, settings)

    def _announce(self, entry: _Open, checked: Checked) -> None:
        published = {report.uri: report for report in reports.by_page(checked, self.page_of)}
        self._clear(entry.published.keys() - published.keys())
        for uri, report in published.items():
            # A notebook may have hundreds of cells, and an edit changes nothing in most of them.
            if len(published) == 1 or report != entry.published.get(uri):
                self._editor.publish(report)
        entry.published = published
        if not entry.hints:
            entry.hints = Hints(checked)
        else:
            entry.hints.update(checked)
            if entry.needs_refresh:
                self._editor.refresh_hints()
        entry.needs_refresh = False

    def _clear(self, uris: Iterable[str]) -> None:
        for uri in uris:
            self._editor.publish(types.PublishDiagnosticsParams(uri, []))

    def _settings(self, path: Path) -> Settings:
        try:
            return settings_for(path)
        except BadSettings as problem:
            if str(problem) not in self._warned:
                self._warned.add(str(problem))
                self._editor.warn(f"{problem}. The default settings are used.")
            return Settings(path.parent)

    def _workspace(self, scope: str) -> Workspace:
        if scope not in self._workspaces:
            workspace = self._workspaces[scope] = Workspace(self._roots, scope)
            for entry in self._open.values():
                workspace.set_text(entry.document.path, entry.document.buffer)
        return self._workspaces[scope]

    def _entry_of(self, file: str | Path) -> _Open | None:
        real = os.path.realpath(file)
        entries = self._open.values()
        return next((e for e in entries if os.path.realpath(e.document.path) == real), None)

    def _dependents(self, path: Path) -> list[_Open]:
        paths = {file for space in self._workspaces.values() for file in space.dependents(path)}
        return [entry for entry in self._open.values() if entry.document.path in paths]

    def _mark_stale(self, entries: Iterable[_Open]) -> None:
        for entry in entries:
            entry.checked, entry.needs_refresh = None, True


def _fault_report(path: Path, fault: Exception) -> diagnostics.Diagnostic:
    return diagnostics.Diagnostic(
        diagnostics.UNCHECKED,
        f"this file is not checked, as mathflow failed on it: {fault!r}",
        Span(str(path), 1, 0, 1, 0),
        fix="this is a fault in mathflow; please report it",
    )
