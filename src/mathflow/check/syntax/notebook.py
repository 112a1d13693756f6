"""A Jupyter notebook, read as one module made of its code cells."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path
from typing import Any

from mathflow import limits
from mathflow.check.syntax.source import Source, Unreadable, read_bytes, unreadable
from mathflow.diagnostics import Diagnostic

# The cell magics under which the cell is still Python.
_PYTHON_CELL = re.compile(r"\s*%%(time|timeit|capture|prun)\b")
_TIMED = re.compile(r"(\s*)%time ")
_ASSIGNED_MAGIC = re.compile(r"(\s*[\w.,\s]+=\s*)[%!]")
_MAGIC = re.compile(r"(\s*)(?:[%!?]|[\w.*]+\?+\s*$|(?:pip|conda|cd|ls|cat|mkdir|rm)\s+[^=(\s])")
# How messages refer to a line: "(line 8)" and "called from line 8".
_MENTION = re.compile(r"(?:(?<=\()|(?<=from )|(?<=`, ))line (\d+)")


class Notebook(Source):
    def __init__(self, path: str, cells: dict[int, str]) -> None:
        """`cells` holds the code cells, by their position among all cells from 1."""
        texts = [Source(path, text).text for text in cells.values()]
        super().__init__(path, "\n".join(map(_as_python, texts)))
        self._written = Source(path, "\n".join(texts))
        self._numbers = list(cells)
        self._starts = [1]
        for text in texts[:-1]:
            self._starts.append(self._starts[-1] + text.count("\n") + 1)

    @staticmethod
    def read(path: str | Path) -> Notebook:
        try:
            cells = _code_cells(json.loads(read_bytes(path, limits.NOTEBOOK_BYTES)))
        except (ValueError, RecursionError) as error:
            raise unreadable(path, f"it is not valid JSON ({error})") from None
        except (LookupError, TypeError, AttributeError):
            raise unreadable(path, "it is not a notebook of format 4") from None
        if sum(map(len, cells.values())) > limits.FILE_BYTES:
            raise unreadable(path, f"its code is past the limit of {limits.FILE_BYTES:,} bytes")
        return Notebook(str(path), cells)

    def place(self, line: int) -> tuple[int, int]:
        """Return the cell in which a line of the module lies, and its number there."""
        index = bisect_right(self._starts, line) - 1
        return self._numbers[index], line - self._starts[index] + 1

    def by_cell(self, diagnostic: Diagnostic) -> Diagnostic:
        """Return a diagnostic with each of its lines counted from the start of a cell."""
        span = diagnostic.span
        if span.file != self.path or not self._numbers:
            return diagnostic
        cell, line = self.place(span.line)
        return replace(
            diagnostic,
            span=span._replace(line=line, end_line=line + span.end_line - span.line),
            cell=cell,
            notes=tuple(map(self.reworded, diagnostic.notes)),
            text=self._written.line(span.line),
        )

    def reworded(self, note: str) -> str:
        return _MENTION.sub(lambda m: "cell {}, line {}".format(*self.place(int(m[1]))), note)


def _code_cells(notebook: Any) -> dict[int, str]:
    language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    return {
        number: "".join(cell["source"])
        for number, cell in enumerate(notebook["cells"], 1)
        if cell["cell_type"] == "code" and language.lower().startswith("python")
    }


def _as_python(cell: str) -> str:
    """Put Python in the place of IPython's own syntax, line for line."""
    if cell.lstrip().startswith("%%"):
        if not _PYTHON_CELL.match(cell):
            return "\n" * cell.count("\n")
        cell = cell.replace("%%", "##", 1)
    if not any(map(_stand_in, lines := cell.split("\n"))):
        return cell
    # Only the parser can tell a magic from a line within a string or brackets, such as `% n`.
    while (index := _faulty_line(lines)) is not None and (python := _stand_in(lines[index])):
        while lines[index].endswith("\\") and index + 1 < len(lines):
            lines[index], python, index = python, "", index + 1
        lines[index] = python
    return "\n".join(lines)


def _faulty_line(lines: list[str]) -> int | None:
    try:
        Source("<cell>", "\n".join(lines)).parse()
    except Unreadable as error:
        return min(error.diagnostic.span.line, len(lines)) - 1
    return None


def _stand_in(line: str) -> str | None:
    if (found := _TIMED.match(line)) and not line.endswith("\\"):
        # This is as wide as the magic, so columns stay true.
        return f"{found[1]}pass; {line[found.end() :]}"
    if found := _ASSIGNED_MAGIC.match(line):
        return f"{found[1]}get_ipython()"
    return f"{found[1]}pass" if (found := _MAGIC.match(line)) else None
