"""Concrete functions, for SavedModel and for other tools that want one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mathflow.errors import MathflowError
from mathflow.runtime import structures
from mathflow.runtime.structures import Expected, Leaf
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


def trace(
    name: str,
    call: Callable[[tuple[Any, ...], dict[str, Any]], Any],
    given: inspect.BoundArguments,
    expected: Mapping[str, Expected],
) -> Any:
    """Trace `call` for the given arguments, and for all that the others' annotations admit."""

    def serve(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs)

    bare = [p.replace(annotation=p.empty) for p in given.signature.parameters.values()]
    serve.__name__ = name
    serve.__dict__["__signature__"] = inspect.Signature(bare)
    leaves: list[Leaf] = []
    skeleton, _ = structures.split(given.arguments, expected, leaves)
    given.arguments = structures.joined(skeleton, map(_input, leaves))
    for parameter in bare:
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        required = parameter.default is parameter.empty and not variadic
        if required and parameter.name not in given.arguments:
            given.arguments[parameter.name] = _spec(expected[parameter.name], parameter.name)
    function = tf.function(serve, autograph=False)
    return function.get_concrete_function(*given.args, **given.kwargs)


def _input(leaf: Leaf) -> Any:
    """Let an array or a list stand for a tensor of the annotated dtype."""
    is_array = isinstance(leaf.value, np.ndarray | np.generic)
    if is_array and leaf.expected and not leaf.expected.dtype.generic:
        return tf.TensorSpec(leaf.value.shape, leaf.expected.dtype.name)
    return tf.convert_to_tensor(leaf.value.tolist()) if leaf.is_data else leaf.value


def _spec(expected: Expected, name: str) -> Any:
    """Return the `tf.TensorSpec`s that admit all that an annotation does."""
    if isinstance(expected, Tensor) and not expected.dtype.generic:
        sizes = [axis.value for axis in expected.shape if isinstance(axis, Size)]
        return tf.TensorSpec(None if expected.rank is None else sizes, expected.dtype.name, name)
    if isinstance(expected, dict) and all(isinstance(key, int) for key in expected):
        return tuple(_spec(part, f"{name}_{index}") for index, part in expected.items())
    raise MathflowError(
        f"the annotation of `{name}` does not fix what to trace with:"
        " pass a value or a `tf.TensorSpec` for it to `get_concrete_function`"
    )
