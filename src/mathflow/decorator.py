"""`@model` and `@extern`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from mathflow.errors import MathflowError
from mathflow.runtime.model import Extern, Model

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _ModelDecorator:
    """Checks a function's shapes, and runs it as generated TensorFlow source.

    `jit` is False, True to compile with XLA, or "auto" to time both on the calls that come.
    `optimize=False` keeps the arithmetic exactly as it is written.
    """

    @overload
    def __call__(self, function: Callable[..., Any], /) -> Model: ...

    @overload
    def __call__(
        self, *, jit: bool | Literal["auto"] = False, optimize: bool = True
    ) -> _ModelDecorator: ...

    def __call__(self, function: Any = None, /, **options: Any) -> Any:
        options = self._options | options
        if stray := options.keys() - {"jit", "optimize"}:
            raise MathflowError(f"`mf.model` takes `jit` and `optimize`, not `{min(stray)}`")
        if options["jit"] not in (False, True, "auto"):
            raise MathflowError(f'`jit` must be False, True or "auto", not {options["jit"]!r}')
        if function is None:
            return _ModelDecorator(**options)
        if isinstance(function, staticmethod | classmethod):
            return type(function)(self(function.__func__, **options))
        return Model(function, **options)

    def __init__(self, jit: bool | Literal["auto"] = False, optimize: bool = True) -> None:
        self._options: dict[str, Any] = {"jit": jit, "optimize": optimize}


model = _ModelDecorator()


def extern(function: _Function) -> _Function:
    """Trusts a function's annotated signature without reading its body, and verifies each call."""
    wrapped: Any = Extern(function)
    result: _Function = wrapped
    return result
