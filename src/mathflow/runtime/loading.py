"""Turning generated source into a function whose tracebacks point at the user's own lines."""

from __future__ import annotations

import ast
import itertools
import linecache
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

from mathflow import diagnostics
from mathflow.emit import Generated
from mathflow.errors import ShapeError
from mathflow.frontend.lowering import Capture
from mathflow.frontend.source import deep_recursion
from mathflow.runtime.live_scopes import ClosureScope, LiveScope, ModuleScope
from mathflow.shapes.origin import Span

_numbers = itertools.count(1)


class _Cell:
    """An outside variable that `global` or `nonlocal` lets a model assign."""

    def __init__(self, scope: ModuleScope | ClosureScope, name: str) -> None:
        self._scope, self._name = scope, name

    @property
    def value(self) -> object:
        return self._scope.value(self._name)

    @value.setter
    def value(self, value: object) -> None:
        self._scope.assign(self._name, value)


class _Namespace(dict[str, Any]):
    """The generated module's globals, in which each captured name reads the live object."""

    bindings: dict[str, Capture]

    def __missing__(self, name: str) -> object:
        scope, original, kind = self.bindings[name]
        assert isinstance(scope, LiveScope)
        if kind == "cell" and isinstance(scope, ModuleScope | ClosureScope):
            return _Cell(scope, original)
        return (
            scope.default(original)
            if kind == "default" and isinstance(scope, ClosureScope)
            else scope.value(original)
        )


def load(generated: Generated, home: dict[str, Any], for_autograph: bool) -> Callable[..., Any]:
    """Run the module and return its entry. `home` holds the globals of the user's function."""
    entry, spans = generated.graph.entry, generated.printed.spans
    path = f"<mathflow {entry.name} {next(_numbers)}>"
    linecache.cache[path] = (len(generated.source), None, generated.source.splitlines(True), path)
    namespace = _Namespace(__name__=path, __package__=home.get("__package__"))
    namespace.bindings = generated.bindings
    weakref.finalize(namespace, linecache.cache.pop, path, None)
    with deep_recursion():
        for statement in ast.parse(generated.source).body:
            if isinstance(statement, ast.Assign):
                continue
            span = spans[statement.lineno - 1]
            # AutoGraph reads a function's source back by its lines, so those must stay true.
            if span and not for_autograph:
                _move_to_users_lines(statement, spans, span)
            code = compile(
                ast.Module([statement], []),
                span.file if span and not for_autograph else path,
                "exec",
                dont_inherit=True,
            )
            exec(code, namespace)
    if name := generated.printed.support.get("_ShapeError"):
        namespace[name] = lambda message: _shape_error(message, entry.span)
    function: Callable[..., Any] = namespace[entry.name]
    return _through_autograph(function, path, spans) if for_autograph else function


def _shape_error(message: str, span: Span) -> ShapeError:
    return ShapeError(message, [diagnostics.Diagnostic(diagnostics.SHAPE, message, span)])


def _move_to_users_lines(function: ast.stmt, spans: tuple[Span | None, ...], default: Span) -> None:
    for node in ast.walk(function):
        if isinstance(
            node,
            ast.stmt
            | ast.expr
            | ast.arg
            | ast.keyword
            | ast.excepthandler
            | ast.alias
            | ast.pattern,
        ):
            span = spans[node.lineno - 1] or default
            span = span if span.file == default.file else default
            node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = span[1:]


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


@cache
def _converted_call() -> Callable[..., Any]:
    converted: Callable[..., Any] = tf.autograph.to_graph(_call)
    return converted


def with_autograph(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function as `tf.function` would call it from converted code."""
    return (
        function(*args, **kwargs)
        if tf.executing_eagerly()
        else _converted_call()(function, args, kwargs)
    )


def _through_autograph(
    function: Callable[..., Any], path: str, spans: tuple[Span | None, ...]
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return with_autograph(function, *args, **kwargs)
        except Exception as error:
            frames = getattr(getattr(error, "ag_error_metadata", None), "translated_stack", ())
            places = [
                spans[frame.lineno - 1] for frame in reversed(frames) if frame.filename == path
            ]
            if span := next(filter(None, reversed(places)), None):
                _raise_at(span, function.__name__, error)
            raise

    return call


def _raise_at(span: Span, name: str, error: Exception) -> None:
    """Raise from a frame at the user's line, which the code that AutoGraph wrote has none of."""
    tree = ast.parse("raise error")
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = span[1:]
    exec(compile(tree, span.file, "exec").replace(co_name=name), {"error": error})
