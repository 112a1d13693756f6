"""A document with its analysis, and the way between the checker's places and the editor's."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lsprotocol import types

from mathflow.check.analysis import Analysis
from mathflow.check.syntax.notebook import Notebook
from mathflow.lsp.documents import Document, Page
from mathflow.settings import Settings
from mathflow.shapes.origin import Mention, Span, seen_from, with_mentions

_LONGEST_QUOTE = 40


class Point(NamedTuple):
    """A place in a page. Its line counts from 0, and its column counts characters."""

    page: Page
    line: int
    column: int

    @property
    def position(self) -> types.Position:
        return self.page.text.position(self.line, self.column)


class Extent(NamedTuple):
    start: Point
    end: Point

    @property
    def range(self) -> types.Range:
        return types.Range(self.start.position, self.end.position)

    @property
    def location(self) -> types.Location:
        return types.Location(self.start.page.uri, self.range)


def point_in(page: Page, line: int, byte: int) -> Point:
    line = min(max(line, 0), len(page.text.lines) - 1)
    return Point(page, line, page.text.column_of_byte(line, byte))


def extent_in(page: Page, span: Span, first_line: int = 0) -> Extent:
    """Place a span whose lines count from this line of a page."""
    return Extent(
        point_in(page, first_line + span.line - 1, span.column),
        point_in(page, first_line + span.end_line - 1, span.end_column),
    )


@dataclass(frozen=True, eq=False)
class Checked:
    document: Document
    analysis: Analysis
    settings: Settings

    def reported(self, span: Span, cell: int | None) -> Extent:
        """Place a diagnostic's span, which in a notebook counts from the start of its cell."""
        cells = self.document.cells
        page, lines = cells.get(cell) or next(iter(cells.values()))
        return extent_in(page, span, lines.start)

    def extent(self, span: Span) -> Extent:
        """Place a span of the analysed source, which for a notebook holds all its cells."""
        source = self.analysis.source
        cell, span = source.in_cell(span) if isinstance(source, Notebook) else (None, span)
        return self.reported(span, cell)

    def in_source(self, uri: str, position: types.Position) -> tuple[int, int] | None:
        """Return the line and the byte of the analysed source that a position stands for."""
        source, before = self.analysis.source, 0
        for page, lines in self.document.cells.values():
            if source and page.uri == uri and position.line in lines:
                line = before + position.line - lines.start + 1
                byte = page.text.byte_of_column(position.line, page.text.column(position))
                # IPython's `%time` and the like are not in the analysed line.
                written, python = source.written_line(line).rstrip(), source.line(line).rstrip()
                return line, byte - (len(written) - len(python)) * written.endswith(python)
            before += len(lines)
        return None

    def is_here(self, file: str) -> bool:
        return os.path.realpath(file) == self._real_path

    @cached_property
    def _real_path(self) -> str:
        return os.path.realpath(self.document.path)

    def worded(self, note: str) -> str:
        """Word a note of the analysed source as a diagnostic's would be."""
        source = self.analysis.source
        return self.readable(source.reworded(seen_from(source.path, note))) if source else note

    def readable(self, text: str) -> str:
        """JupyterLab does not tell which cell is which, so there a line is quoted, not numbered."""
        return with_mentions(text, self._quoting) if self.document.is_virtual else text

    def _quoting(self, mention: Mention) -> Mention:
        if mention.cell is None:
            return mention
        start = self.reported(mention.span, mention.cell).start
        code = start.page.text.line(start.line).strip()
        quote = code if len(code) <= _LONGEST_QUOTE else code[: _LONGEST_QUOTE - 3] + "..."
        escaped = quote.replace("{", "{{").replace("}", "}}")
        return mention._replace(form=mention.form.format("{}", f"`{escaped}`"))
