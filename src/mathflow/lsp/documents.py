"""What the editor has open.

pygls can keep this too, but it splits lines at form feeds, which corrupts such a file at its
first edit, and it changes its documents in place, under the thread that checks them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import to_fs_path

from mathflow.check.workspace import Buffer
from mathflow.lsp import virtual
from mathflow.lsp.text import Text


class Page(NamedTuple):
    """What the protocol calls a text document: a script, or one cell of a notebook."""

    uri: str
    version: int
    text: Text
    is_python: bool = True


class Cell(NamedTuple):
    """The lines of a page that the checker takes for one cell, or for a whole script."""

    page: Page
    lines: range

    @property
    def code(self) -> str:
        return "\n".join(self.page.text.lines[self.lines.start : self.lines.stop])


@dataclass(frozen=True, eq=False)
class Document:
    """A script or a notebook, as it was at one moment."""

    uri: str
    pages: tuple[Page, ...]
    has_page_per_cell: bool = False

    @cached_property
    def path(self) -> Path:
        if (path := to_fs_path(self.uri)) and "\0" not in path:
            return virtual.real_path(Path(path))
        # A new buffer or an old revision gets a name that no file has and no import finds.
        return Path.cwd() / f"<{quote(self.uri, safe='', errors='replace')}>"

    @property
    def is_virtual(self) -> bool:
        return not self.has_page_per_cell and self.path.suffix.lower() == ".ipynb"

    @cached_property
    def cells(self) -> dict[int | None, Cell]:
        """By the checker's number for each, which for a script is None."""
        if self.is_virtual:
            (page,) = self.pages
            found = virtual.cell_lines(page.text.lines)
            return {number: Cell(page, lines) for number, lines in enumerate(found, 1)}
        return {
            number if self.has_page_per_cell else None: Cell(page, range(len(page.text.lines)))
            for number, page in enumerate(self.pages, 1)
            if page.is_python
        }

    @property
    def buffer(self) -> Buffer:
        if None in self.cells:
            return self.pages[0].text.content
        return {number: cell.code for number, cell in self.cells.items() if number}

    def page(self, uri: str) -> Page:
        return next(page for page in self.pages if page.uri == uri)


class Documents:
    """Each method that takes a message returns the document that it opened, changed or closed."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._open: dict[str, Document] = {}

    def holding(self, uri: str) -> Document | None:
        """Return the document that has a page, if it is open."""
        return next((d for d in self._open.values() if any(p.uri == uri for p in d.pages)), None)

    def is_current(self, document: Document) -> bool:
        return self._open.get(document.uri) is document

    def open_script(self, item: types.TextDocumentItem) -> Document:
        page = Page(item.uri, item.version, Text(item.text, self._encoding))
        return self._put(Document(item.uri, (page,)))

    def change_script(self, params: types.DidChangeTextDocumentParams) -> Document | None:
        if not (document := self._open.get(params.text_document.uri)):
            return None
        page = _changed(document.pages[0], params.text_document, params.content_changes)
        return self._put(replace(document, pages=(page,)))

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> Document:
        notebook = params.notebook_document
        pages = self._cell_pages(notebook.cells, params.cell_text_documents, ())
        return self._put(Document(notebook.uri, tuple(pages), has_page_per_cell=True))

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> Document | None:
        document, change = self._open.get(params.notebook_document.uri), params.change.cells
        # Running a cell changes only its metadata.
        if not document or not change or not (change.structure or change.text_content):
            return None
        pages = list(document.pages)
        if change.structure:
            splice, opened = change.structure.array, change.structure.did_open or ()
            new = self._cell_pages(splice.cells or (), opened, pages)
            pages[splice.start : splice.start + splice.delete_count] = new
        for edit in change.text_content or ():
            pages = [
                _changed(page, edit.document, edit.changes)
                if page.uri == edit.document.uri
                else page
                for page in pages
            ]
        return self._put(replace(document, pages=tuple(pages)))

    def close(self, uri: str) -> Document | None:
        return self._open.pop(uri, None)

    def close_all(self) -> None:
        self._open.clear()

    def _put(self, document: Document) -> Document:
        self._open[document.uri] = document
        return document

    def _cell_pages(
        self,
        cells: Iterable[types.NotebookCell],
        opened: Iterable[types.TextDocumentItem],
        known: Iterable[Page],
    ) -> list[Page]:
        """A cell that has only moved is not sent again, and is among the known pages."""
        pages = {page.uri: page for page in known}
        for item in opened:
            text = Text(item.text, self._encoding)
            pages[item.uri] = Page(item.uri, item.version, text, item.language_id == "python")
        unsent = Page("", 0, Text("", self._encoding), is_python=False)
        return [pages.get(cell.document) or unsent._replace(uri=cell.document) for cell in cells]


def _changed(
    page: Page,
    to: types.VersionedTextDocumentIdentifier,
    changes: Iterable[types.TextDocumentContentChangeEvent],
) -> Page:
    text = page.text
    for change in changes:
        text = text.changed(change)
    return page._replace(version=to.version, text=text)
