"""Models with other decorators between `@mf.model` and the `def`."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from mathflow.errors import SourceError
from mathflow.runtime.decorated import ModelDefinition


def around(wrapper: Callable[..., Any], model: ModelDefinition) -> Any:
    """Return the wrapper, traced as `tf.function` would trace it, calling the model inside."""
    return tf.function(_calling(wrapper, model))


def _calling(wrapper: Any, model: ModelDefinition) -> Any:
    """Return a chain of wrappers with the model in the place of its function."""
    if wrapper is model._function:
        return model
    if isinstance(wrapper, types.MethodType):
        return types.MethodType(_calling(wrapper.__func__, model), wrapper.__self__)
    inner = wrapper.__wrapped__
    if isinstance(wrapper, ModelDefinition | tf.types.experimental.PolymorphicFunction):
        return _calling(inner, model)
    if isinstance(wrapper, types.FunctionType):
        cells = wrapper.__closure__ or ()
        if any(_holds(cell, inner) for cell in cells):
            new = types.CellType(_calling(inner, model))
            return _with_closure(wrapper, tuple(new if _holds(c, inner) else c for c in cells))
    elif names := [k for k, v in vars(wrapper).items() if v is inner and k != "__wrapped__"]:
        # The wrapper is an object. It is changed in place, as a copy would not share its state.
        vars(wrapper).update(dict.fromkeys(names, _calling(inner, model)))
        return wrapper
    raise SourceError(
        f"a decorator below `@mf.model` hides `{model.__name__}`; "
        "put `@mf.model` directly above the `def`"
    )


def _with_closure(
    function: types.FunctionType, closure: tuple[types.CellType, ...]
) -> types.FunctionType:
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, closure
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _holds(cell: types.CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:
        return False
