"""Finding the syntax of a live function, and making sure that it is the code that Python has."""

from __future__ import annotations
import __future__

import ast
import inspect
import types
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

from mathflow.check.syntax import names
from mathflow.check.syntax.names import FunctionNode
from mathflow.check.syntax.source import Source, Unreadable, deep_recursion
from mathflow.runtime import introspection, snapshots

# These and the constants decide what a code object does.
_BEHAVIOUR = attrgetter(
    *("co_code", "co_exceptiontable", "co_names", "co_varnames", "co_freevars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)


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
    """Return a function's file and syntax. `lines` is the file as it was at decoration."""
    path, current = function.__code__.co_filename, snapshots.current_lines(function)
    if found := _locate_in(current, function):
        snapshots.LAST_GOOD_TEXT[path] = current
        return found
    for text in _timed_cells(function):
        if found := _locate_in(text, function):
            return found
    earlier = [text for text in (lines, snapshots.LAST_GOOD_TEXT.get(path)) if text]
    if not current and not earlier:
        raise NoSource(
            f"Python has no source for it (it comes from {path})",
            "define it in a file or a notebook cell, not at the prompt or in `exec`",
        )
    # AutoGraph would run whatever the file holds now. It leaves a function with this mark alone.
    vars(function)["autograph_info__"] = None
    for text in earlier:
        if found := _locate_in(text, function):
            return found
    raise NoSource(
        f"{path} has changed since it was imported, or an import hook rewrote it",
        "reload the module, or start Python again",
    )


def _timed_cells(function: types.FunctionType) -> Iterator[list[str]]:
    """Yield the code of each `%%time` cell, the latest first. Only the history has kept it."""
    get_ipython = function.__globals__.get("get_ipython")
    if get_ipython is None or not function.__code__.co_filename.startswith("<timed "):
        return
    for cell in reversed((shell := get_ipython()).history_manager.input_hist_raw):
        magic, _, body = cell.lstrip().partition("\n")
        if magic.split()[:1] == ["%%time"]:
            yield shell.transform_cell(body).splitlines(keepends=True)


def _locate_in(
    lines: list[str], function: types.FunctionType
) -> tuple[Source, FunctionNode] | None:
    source = _source(function.__code__.co_filename, "".join(lines))
    with suppress(Unreadable, SyntaxError), deep_recursion():
        node = _find(source, function.__code__)
        if node and _has_defaults(function, node) and _is_compiled_from(function, source, node):
            return source, node
    return None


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
    # Of several lambdas on one line, it is the innermost whose body holds all its instructions.
    places = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def holds_all(body: ast.expr) -> bool:
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return bool(places) and all(start <= first and last <= end for first, last in places)

    lambdas = (node for node in reversed(nodes) if isinstance(node, ast.Lambda))
    return next((node for node in lambdas if holds_all(node.body)), None)


def _has_defaults(function: types.FunctionType, node: FunctionNode) -> bool:
    """Compare constant defaults with the source. An edit to one does not show in the bytecode."""
    live = defaults_of(introspection.signature(function, follow_wrapped=False))
    written = names.defaults(node.args)
    return len(live) == len(written) and all(
        not isinstance(syntax, ast.Constant)
        or (type(value) is type(syntax.value) and value == syntax.value)
        for value, syntax in zip(live.values(), written.values(), strict=True)
    )


def defaults_of(signature: inspect.Signature) -> dict[str, object]:
    return {name: p.default for name, p in signature.parameters.items() if p.default is not p.empty}


def _is_compiled_from(function: types.FunctionType, source: Source, node: FunctionNode) -> bool:
    code = function.__code__
    flags = code.co_flags & __future__.annotations.compiler_flag
    # A notebook compiles each statement by itself, which changes a few instructions.
    top = next(s for s in source.tree.body if node.lineno <= (s.end_lineno or s.lineno))
    trees = [source.tree, top]
    if (rewriter := function.__globals__.get("@pytest_ar")) is not None:
        config = getattr(function.__globals__.get("__loader__"), "config", None)
        trees = [_as_pytest_rewrites(source, rewriter, config)]
    key, wanted = (code.co_name, code.co_firstlineno), _instructions(code)
    return any(
        _instructions(fresh) == wanted
        for tree in trees
        for fresh in _compiled(source, tree, flags).get(key, ())
    )


@lru_cache(maxsize=16)
def _as_pytest_rewrites(source: Source, rewriter: Any, config: object) -> ast.Module:
    tree = Source(source.path, source.text).tree
    with warnings.catch_warnings(action="ignore"):
        rewriter.rewrite_asserts(tree, source.text.encode(), source.path, config)
    return tree


@lru_cache(maxsize=64)
def _compiled(
    source: Source, tree: ast.AST, flags: int
) -> dict[tuple[str, int], list[types.CodeType]]:
    """Return the code of each function in a module or a statement, by name and first line."""
    whole = ast.Module([tree], []) if isinstance(tree, ast.stmt) else tree
    assert isinstance(whole, ast.Module)
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        # From text, since a tree is limited in depth by Python's C stack from 3.12 on.
        given = source.text if whole is source.tree else whole
        module = compile(given, source.path, "exec", flags, dont_inherit=True)
    found: dict[tuple[str, int], list[types.CodeType]] = {}
    for code in nested_code(module):
        found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return found


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _constants(code: types.CodeType) -> list[str]:
    plain = (c for c in code.co_consts if not isinstance(c, types.CodeType))
    return [repr(sorted(map(repr, c)) if isinstance(c, frozenset) else c) for c in plain]


def _instructions(code: types.CodeType) -> list[object]:
    return [(_BEHAVIOUR(inner), _constants(inner)) for inner in nested_code(code)]
