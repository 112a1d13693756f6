"""Capturing a function's concrete source with libcst: what Python's own tree leaves out.

The generated source keeps the user's comments and paragraphs, which only a concrete syntax tree
holds. Evaluation walks `ast` instead: it is ten times quicker to build with positions, and has no
trouble with long sums or large literals.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property

import libcst as cst

from mathflow.check.syntax.names import FunctionNode
from mathflow.check.syntax.source import Source

# libcst takes about 5 ms for this much text, and comments on larger functions are not worth more.
_MOST_CHARACTERS = 20_000
_DIRECTIVES = ("type:", "noqa", "fmt:", "pyright:", "pylint:", "ruff:", "pragma")


class Comments:
    """Those of one function. libcst is loaded when the first is asked for."""

    def __init__(self, source: Source, function: FunctionNode) -> None:
        self._source, self._function = source, function

    def on(self, statement: ast.stmt) -> tuple[str, ...]:
        """Return a statement's comment lines, with "" for a blank line above it."""
        return self._by_place.get(_place(statement), ())

    @cached_property
    def _by_place(self) -> dict[object, tuple[str, ...]]:
        found = _capture(self._source, self._function)
        return {_place(statement): texts for statement, texts in found.items()}


def _place(statement: ast.stmt) -> object:
    """Lowering rebuilds some statements, which keep their kind and their position."""
    return type(statement), getattr(statement, "lineno", 0), getattr(statement, "col_offset", 0)


def _capture(source: Source, function: FunctionNode) -> dict[ast.stmt, tuple[str, ...]]:
    import libcst as cst

    text = "\n".join(source.lines[function.lineno - 1 : function.end_lineno]) + "\n"
    if isinstance(function, ast.Lambda) or len(text) > _MOST_CHARACTERS:
        return {}
    try:
        # An indented `def` is parsed inside a block: dedenting would change multi-line strings.
        parsed = cst.parse_statement("if 1:\n" + text if function.col_offset else text)
    except (cst.ParserSyntaxError, RecursionError):
        return {}
    definition = parsed.body.body[0] if isinstance(parsed, cst.If) else parsed
    if not isinstance(definition, cst.FunctionDef):
        return {}
    return dict(_pair(function.body, definition.body))


def _pair(
    block: list[ast.stmt], suite: cst.BaseSuite
) -> Iterator[tuple[ast.stmt, tuple[str, ...]]]:
    import libcst as cst

    remaining = iter(block)
    for line in suite.body if isinstance(suite, cst.IndentedBlock) else ():
        above = [empty.comment for empty in getattr(line, "leading_lines", ())]
        if isinstance(line, cst.SimpleStatementLine):
            beside = [line.trailing_whitespace.comment] if line.trailing_whitespace.comment else []
            first, *_ = (next(remaining) for _ in line.body)
            yield first, _texts([*above, *beside])
            continue
        yield (statement := next(remaining)), _texts(above)
        yield from _pair_blocks(statement, line)


def _pair_blocks(
    statement: ast.stmt, line: cst.CSTNode
) -> Iterator[tuple[ast.stmt, tuple[str, ...]]]:
    import libcst as cst

    if isinstance(line, cst.If | cst.For | cst.While | cst.With | cst.FunctionDef):
        yield from _pair(getattr(statement, "body", []), line.body)
    orelse, others = getattr(line, "orelse", None), getattr(statement, "orelse", [])
    if isinstance(orelse, cst.Else):
        yield from _pair(others, orelse.body)
    elif isinstance(orelse, cst.If):
        yield from _pair_blocks(others[0], orelse)


def _texts(found: Sequence[cst.Comment | None]) -> tuple[str, ...]:
    texts = [comment.value.lstrip("#").strip() if comment else "" for comment in found]
    return tuple(text for text in texts if not text.startswith(_DIRECTIVES))
