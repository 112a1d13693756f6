"""Finding the syntax of a live function, and making sure that it is the code that Python has."""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from functools import lru_cache

from mathflow.frontend.names import FunctionNode
from mathflow.frontend.source import Source, Unreadable, deep_recursion
from mathflow.runtime import snapshots


class NoSource(Exception):
    def __init__(self, why: str, fix: str) -> None:
        super().__init__(why)
        self.fix = fix


@lru_cache(maxsize=64)
def _source(path: str, text: str) -> Source:
    return Source(path, text)


def locate(
    function: types.FunctionType, lines: list[str] | None = None
) -> tuple[Source, FunctionNode]:
    code, path = function.__code__, function.__code__.co_filename
    candidates = [
        lines,
        snapshots.LATEST_TEXT.get(path),
        linecache.getlines(path, function.__globals__),
    ]
    texts = dict.fromkeys("".join(candidate) for candidate in candidates if candidate)
    if not texts:
        raise NoSource(
            f"Python has no source for it (it comes from {path})",
            "define it in a file or a notebook cell, not at the plain prompt or in `exec`",
        )
    for text in texts:
        source = _source(path, text)
        try:
            node = _find(source, code)
            if node and _is_compiled_from(function, source, node):
                return source, node
        except (Unreadable, SyntaxError):
            continue
    raise NoSource(
        f"{path} has changed since it was imported, so its text is not the code that Python has",
        "reload the module, or start Python again",
    )


@lru_cache(maxsize=64)
def _functions(source: Source) -> dict[tuple[str, int], list[FunctionNode]]:
    found: dict[tuple[str, int], list[FunctionNode]] = {}
    for node in ast.walk(source.tree):
        if isinstance(node, FunctionNode):
            first = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
            found.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
    return found


def _find(source: Source, code: types.CodeType) -> FunctionNode | None:
    nodes = _functions(source).get((code.co_name, code.co_firstlineno), [])
    if len(nodes) <= 1:
        return nodes[0] if nodes else None
    # Of several lambdas on one line, it is the one whose whole body some instruction stands for.
    places = set(code.co_positions())
    bodies = ((node, node.body) for node in nodes if isinstance(node, ast.Lambda))
    return next(
        (
            n
            for n, b in bodies
            if (b.lineno, b.end_lineno, b.col_offset, b.end_col_offset) in places
        ),
        None,
    )


def _is_compiled_from(function: types.FunctionType, source: Source, node: FunctionNode) -> bool:
    code = function.__code__
    flags = code.co_flags & __future__.annotations.compiler_flag
    # A notebook compiles each statement by itself, which changes a few instructions.
    top = next(s for s in source.tree.body if node.lineno <= (s.end_lineno or s.lineno))
    # pytest rewrites `assert` into code that holds all the names and constants that it had.
    rewritten = "@pytest_ar" in function.__globals__ and any(
        isinstance(n, ast.Assert) for n in ast.walk(node)
    )
    for statement in (None, top):
        for fresh in _compiled(source, statement, flags).get(
            (code.co_name, code.co_firstlineno), ()
        ):
            if _instructions(fresh) == _instructions(code) or (
                rewritten and _words(fresh) <= _words(code)
            ):
                return True
    return False


@lru_cache(maxsize=64)
def _compiled(
    source: Source, statement: ast.stmt | None, flags: int
) -> dict[tuple[str, int], list[types.CodeType]]:
    tree = source.tree if statement is None else ast.Module([statement], [])
    with warnings.catch_warnings(action="ignore"), deep_recursion():
        module = compile(
            tree,
            source.path,
            "exec",
            flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT,
            True,
            sys.flags.optimize,
        )
    found: dict[tuple[str, int], list[types.CodeType]] = {}
    for code in _nested(module):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _constants(code: types.CodeType) -> list[str]:
    plain = (c for c in code.co_consts if not isinstance(c, types.CodeType))
    return [repr(sorted(map(repr, c)) if isinstance(c, frozenset) else c) for c in plain]


def _instructions(code: types.CodeType) -> list[object]:
    return [(c.co_code, c.co_names, c.co_varnames, _constants(c)) for c in _nested(code)]


def _words(code: types.CodeType) -> set[str]:
    return {word for c in _nested(code) for word in (*c.co_names, *c.co_varnames, *_constants(c))}
