"""A document's text, and positions in it as the editor counts them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

from lsprotocol import types

# Python and the protocol agree on these. `str.splitlines` would also split at a form feed.
_LINE_END = re.compile(r"\r\n|\r|\n")
_BOM = "\ufeff"
# For each of the protocol's encodings, Python's codec and the bytes in a unit.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Text:
    """Lines count from 0. A column counts characters, and a `Position` the encoding's units."""

    content: str
    encoding: str

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_END.split(self.content)

    def line(self, number: int) -> str:
        return self.lines[number] if 0 <= number < len(self.lines) else ""

    def position(self, line: int, column: int) -> types.Position:
        codec, unit = _CODECS[self.encoding]
        before = self.line(line)[:column].encode(codec, "surrogatepass")
        return types.Position(line, len(before) // unit)

    def column(self, position: types.Position) -> int:
        """A position past the end of its line is at the end, as the protocol says."""
        codec, unit = _CODECS[self.encoding]
        return _characters(self.line(position.line), codec, position.character * unit)

    def column_of_byte(self, line: int, byte: int) -> int:
        """Convert a column of the checker's, which counts UTF-8 bytes and skips a BOM."""
        start = self._start_of_code(line)
        return start + _characters(self.line(line)[start:], "utf-8", byte)

    def byte_of_column(self, line: int, column: int) -> int:
        before = self.line(line)[self._start_of_code(line) : column]
        return len(before.encode("utf-8", "surrogatepass"))

    def _start_of_code(self, line: int) -> int:
        return int(line == 0 and self.content.startswith(_BOM))

    def changed(self, change: types.TextDocumentContentChangeEvent) -> Text:
        if isinstance(change, types.TextDocumentContentChangeWholeDocument):
            return replace(self, content=change.text)
        start, end = sorted(map(self._offset, (change.range.start, change.range.end)))
        content = self.content[:start] + change.text + self.content[end:]
        return replace(self, content=content)

    def _offset(self, position: types.Position) -> int:
        starts = [0, *(end.end() for end in _LINE_END.finditer(self.content))]
        is_past_the_end = position.line >= len(starts)
        return (
            len(self.content) if is_past_the_end else starts[position.line] + self.column(position)
        )


def _characters(line: str, codec: str, size: int) -> int:
    """Return how many of a line's characters fit in so many bytes."""
    if line.isascii():
        return min(size // len(" ".encode(codec)), len(line))
    for count, character in enumerate(line):
        size -= len(character.encode(codec, "surrogatepass"))
        if size < 0:
            return count
    return len(line)
