"""Models with other decorators between `@mf.model` and the `def`."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def around(
    wrapper: Callable[..., Any], function: object, model: Callable[..., Any]
) -> Callable[..., Any]:
    """Return the wrapper, traced as `tf.function` would trace it, calling the model inside."""
    traced: Callable[..., Any] = tf.function(_calling(wrapper, function, model))
    return traced


def _calling(wrapper: Any, function: object, model: Callable[..., Any]) -> Any:
    """Copy a chain of wrappers, with the model in each closure that held the function."""
    if wrapper is function:
        return model
    if isinstance(wrapper, tf.types.experimental.PolymorphicFunction):
        return _calling(wrapper.python_function, function, model)
    inner = getattr(wrapper, "__wrapped__", None)
    if inner is None or not isinstance(wrapper, types.FunctionType):
        return wrapper
    replacement = types.CellType(_calling(inner, function, model))
    closure = tuple(
        replacement if _holds(cell, inner) else cell for cell in wrapper.__closure__ or ()
    )
    copy = types.FunctionType(
        wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, closure
    )
    copy.__kwdefaults__ = wrapper.__kwdefaults__
    return copy


def _holds(cell: types.CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:
        return False
