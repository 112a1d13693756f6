"""Turning generated source into a function whose tracebacks point at the user's own lines."""

from __future__ import annotations

import ast
import itertools
import linecache
import types
import warnings
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

from mathflow import diagnostics
from mathflow.check.syntax.source import deep_recursion
from mathflow.compile.lowering import Capture
from mathflow.errors import ShapeError
from mathflow.rewrite import Generated
from mathflow.rewrite.module import Printed
from mathflow.runtime import autograph
from mathflow.runtime.live import sources
from mathflow.runtime.live.scopes import ClosureScope, LiveScope, ModuleScope
from mathflow.runtime.tracebacks import GENERATED
from mathflow.shapes.origin import Span

_numbers = itertools.count(1)
_Placed = ast.stmt | ast.expr | ast.arg | ast.keyword | ast.excepthandler | ast.alias | ast.pattern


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
        if kind == "default" and isinstance(scope, ClosureScope):
            return scope.default(original)
        return scope.value(original)


def load(generated: Generated, home: dict[str, Any], for_autograph: bool) -> Callable[..., Any]:
    """Run the module and return its entry. `home` holds the globals of the user's function."""
    entry, printed, spans = generated.graph.entry, generated.printed, generated.printed.spans
    path = f"{GENERATED}{entry.name} {next(_numbers)}>"
    linecache.cache[path] = (len(printed.source), None, printed.source.splitlines(True), path)
    namespace = _Namespace(__name__=path, __package__=home.get("__package__"))
    namespace.bindings = generated.bindings
    weakref.finalize(namespace, linecache.cache.pop, path, None)
    with deep_recursion():
        for statement in ast.parse(printed.source).body:
            if isinstance(statement, ast.Assign):
                # A constant is there to be read. What runs looks up the live object.
                continue
            span = spans[statement.lineno - 1]
            if span is None or not isinstance(statement, ast.FunctionDef):
                exec(_compile(statement, path), namespace)
            elif not (for_autograph and _define_converted(statement, namespace, printed, span)):
                _move(statement, lambda line: spans[line - 1], span)
                exec(_compile(statement, span.file), namespace)
    if name := printed.support.get("_ShapeError"):
        namespace[name] = lambda message: _shape_error(message, entry.span)
    function: Callable[..., Any] = namespace[entry.name]
    return function


def _compile(statement: ast.stmt, path: str) -> types.CodeType:
    return compile(ast.Module([statement], []), path, "exec", dont_inherit=True)


def _shape_error(message: str, span: Span) -> ShapeError:
    return ShapeError(message, [diagnostics.Diagnostic(diagnostics.SHAPE, message, span)])


def _move(function: ast.stmt, span_of: Callable[[int], Span | None], default: Span) -> None:
    """Give each node the position of the user's code that its line stands for."""
    for node in ast.walk(function):
        if isinstance(node, _Placed):
            span = span_of(node.lineno)
            span = span if span and span.file == default.file else default
            node.lineno, node.col_offset, node.end_lineno, node.end_col_offset = span[1:]


def _define_converted(
    definition: ast.FunctionDef, namespace: _Namespace, printed: Printed, span: Span
) -> bool:
    """Define a function as AutoGraph rewrites it, but on the user's lines. False if it cannot."""
    try:
        function, syntax, origins = autograph.convert(
            definition, namespace, printed.support.values()
        )
    except Exception as error:
        # `tf.function` too goes on with the function as it is.
        reason = f"AutoGraph cannot convert `{definition.name}`, so it runs as it is: {error}"
        warnings.warn_explicit(reason, UserWarning, span.file, span.line)
        return False
    _move(syntax, lambda line: printed.spans[origins[line] - 1], span)
    codes = sources.nested_code(_compile(syntax, span.file))
    code = next(code for code in codes if code.co_name == function.__code__.co_name)
    function.__code__ = code.replace(co_name=definition.name)
    namespace[definition.name] = function
    return True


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
