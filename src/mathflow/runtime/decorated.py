"""What the decorators record of a function. `model.py` adds the calls; all else reads these."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, Literal

from mathflow.errors import SourceError
from mathflow.runtime import snapshots
from mathflow.runtime.unwrapping import unwrap


def defining_class(qualified_name: str, receiver: object) -> type | None:
    """Return the class in whose body a method is written, if it is the receiver's or a base."""
    wanted = qualified_name.rpartition(".")[0]
    lineage = (receiver if isinstance(receiver, type) else type(receiver)).__mro__
    return next((cls for cls in lineage if cls.__qualname__ == wanted), None)


class ModelDefinition:
    """A function under `@mf.model`. Attributes are private, as users hold the object."""

    __name__: str
    __qualname__: str

    def __init__(
        self, function: Callable[..., Any], jit: bool | Literal["auto"], optimize: bool
    ) -> None:
        inner = unwrap(function) if callable(function) else None
        receiver = inner.__self__ if isinstance(inner, types.MethodType) else None
        inner = getattr(inner, "__func__", inner)
        if not isinstance(inner, types.FunctionType):
            raise SourceError(f"`mf.model` needs a function written in Python, not {function!r}")
        functools.update_wrapper(self, inner, updated=())  # type: ignore[arg-type]
        self.__wrapped__ = function
        self._function, self._jit, self._optimize = inner, jit, optimize
        self._snapshot = snapshots.take(inner)
        # The instance, if what was decorated is a bound method.
        self._receiver = receiver
        # The decorators between `@mf.model` and the `def`, which must still run.
        self._wrapper = None if receiver is not None or function is inner else function
        self._owner: type | None = None


class MethodDefinition:
    """A model as it reads through an instance."""

    __func__: ModelDefinition
    __self__: object


class ExternDefinition:
    """A function under `@mf.extern`."""

    __qualname__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise SourceError(f"`mf.extern` needs a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function, inner = function, inspect.unwrap(function)
        self._snapshot = snapshots.take(inner) if isinstance(inner, types.FunctionType) else None
