"""Reflecting what annotations are made of: sizes, dtypes, tensor types and generic aliases."""

from __future__ import annotations

import operator
import types
import typing
from typing import Any

import numpy as np
import tensorflow as tf

from mathflow.annotations import Dim, TensorAnnotation
from mathflow.check.state import patterns
from mathflow.check.state.values import External, Subscripted, Value
from mathflow.runtime.live import libraries
from mathflow.runtime.live.scopes import Reflector
from mathflow.shapes.size import Size


def reflect(reflector: Reflector, thing: Any) -> Value:
    """Return None for what is no part of an annotation."""
    if isinstance(thing, Dim):
        return _size(thing)
    if isinstance(thing, TensorAnnotation):
        base = External(f"mathflow.{thing.__name__}")
        return base if thing.axes is None else Subscripted(base, reflector.each(thing.axes))
    if isinstance(thing, tf.DType | np.dtype):
        return libraries.dtype_of(thing)
    if isinstance(thing, type) and issubclass(thing, np.generic):
        return libraries.dtype_of(thing.__name__)
    if isinstance(thing, typing.ForwardRef):
        return thing.__forward_arg__
    # What a `type` statement makes, from Python 3.12 on.
    if type(thing).__name__ == "TypeAliasType":
        return reflector.fixed(thing.__value__)
    if (origin := typing.get_origin(thing)) is None:
        return None
    is_union = origin in (typing.Union, types.UnionType)
    arguments = (None if part is type(None) else part for part in typing.get_args(thing))
    generic = External("typing.Union") if is_union else reflector.fixed(origin)
    return Subscripted(generic, reflector.each(arguments))


def _size(size: Dim | typing.SupportsIndex) -> Any:
    if not isinstance(size, Dim):
        return Size.of(operator.index(size))
    if isinstance(size._formula, str):
        return patterns.dim(size._formula)
    combine, left, right = size._formula
    return combine(_size(left), _size(right))
