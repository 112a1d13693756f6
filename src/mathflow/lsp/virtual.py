"""JupyterLab's notebooks, which it sends as one text: the code cells, two blank lines apart."""

import ast
from itertools import pairwise
from pathlib import Path

from mathflow.check.syntax.source import Source, Unreadable

# JupyterLab says that the text lies in a copy of the notebook's folder, under this one.
_FOLDER = ".virtual_documents"


def real_path(path: Path) -> Path:
    """Return where the notebook itself is, since its imports and settings are found from there."""
    return Path(*(part for part in path.parts if part != _FOLDER))


def cell_lines(lines: list[str]) -> list[range]:
    """Guess the lines of each cell. A real cell may be taken for several, but never two for one."""
    starts = [
        number
        for number in range(2, len(lines))
        if lines[number - 2 : number] == ["", ""] and lines[number][:1].strip()
    ]
    try:
        inside = _lines_inside_statements(Source("", "\n".join(lines)).parse())
    except Unreadable:
        inside = set()
    bounds = [0, *(start for start in starts if start not in inside), len(lines)]
    return [range(start, end) for start, end in pairwise(bounds)]


def _lines_inside_statements(module: ast.Module) -> set[int]:
    """Blank lines within a long string or a list do not end a cell."""
    return {line for node in module.body for line in range(node.lineno, node.end_lineno or 0)}
