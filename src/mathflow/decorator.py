"""`@model` and `@extern`."""

from __future__ import annotations

from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from mathflow.errors import MathflowError

if TYPE_CHECKING:
    # Were it to follow this import, a user's type checker would read all of mathflow and libcst.
    runtime: Any
else:
    from mathflow.runtime import model as runtime

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Parameters = ParamSpec("_Parameters")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result", covariant=True)


class Model(Protocol[_Parameters, _Result]):
    """What mypy knows of a model."""

    __name__: str

    def __call__(self, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...

    @overload
    def __get__(
        self: Model[Concatenate[Any, _Rest], _Result],
        instance: object,
        owner: type | None = None,
        /,
    ) -> Model[_Rest, _Result]: ...

    def check(self) -> None:
        """Expand the model now, and raise if it has an error."""

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return a traced function. Without arguments it takes all that the annotations admit."""

    @property
    def signature(self) -> str:
        """The inferred type, with its requirements."""

    @property
    def graph(self) -> Any:
        """The typed nodes."""

    @property
    def source(self) -> str:
        """The generated module, which is what runs."""


class _ModelDecorator:
    """Checks a function's shapes, and runs it as generated TensorFlow source.

    `jit` is False, True to compile with XLA, or "auto" to time both on the calls that come.
    `optimize=False` keeps the arithmetic exactly as it is written.
    """

    __name__ = "model"

    @overload
    def __call__(
        self, function: Callable[_Parameters, _Result], /
    ) -> Model[_Parameters, _Result]: ...

    @overload
    def __call__(
        self, /, *, jit: bool | Literal["auto"] = False, optimize: bool = True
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
        return runtime.Model(function, **options)

    def __init__(self, jit: bool | Literal["auto"] = False, optimize: bool = True) -> None:
        self._options: dict[str, Any] = {"jit": jit, "optimize": optimize}


class _UntypedDecorator(Protocol):
    """For pyright, which would not let a `Model` override a method or be a static one."""

    @overload
    def __call__(self, function: Callable[..., Any], /) -> Any: ...

    @overload
    def __call__(
        self, /, *, jit: bool | Literal["auto"] = False, optimize: bool = True
    ) -> _UntypedDecorator: ...


MYPY = False
if MYPY:
    model: _ModelDecorator
else:
    model: _UntypedDecorator = _ModelDecorator()


def extern(function: _Function) -> _Function:
    """Trusts a function's annotated signature without reading its body, and verifies each call."""
    wrapped: Any = runtime.Extern(function)
    result: _Function = wrapped
    return result
