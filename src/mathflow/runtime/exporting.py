"""Concrete functions, for SavedModel and for other tools that want one."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from mathflow.errors import MathflowError
from mathflow.runtime.programs import Program
from mathflow.runtime.structures import EVERY, Expected
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.runtime.runner import Runner


def trace(
    runner: Runner, program: Program, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    """Return a `tf.function` that runs the model inline, and its trace for these arguments."""

    def serve(*args: Any, **kwargs: Any) -> Any:
        return runner.call(args, kwargs)

    bare = [p.replace(annotation=p.empty) for p in runner.signature.parameters.values()]
    serve.__name__ = runner.model.__name__
    serve.__dict__["__signature__"] = inspect.Signature(bare)
    bound = runner.signature.bind_partial(*args, **kwargs)
    for parameter in bare:
        required = parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        )
        if required and parameter.name not in bound.arguments:
            bound.arguments[parameter.name] = _spec(
                program.entry.expected[parameter.name], parameter.name
            )
    function = tf.function(serve, autograph=False)
    return function, function.get_concrete_function(*bound.args, **bound.kwargs)


def _spec(expected: Expected, name: str) -> Any:
    """Return the `tf.TensorSpec`s that admit all that an annotation does."""
    if isinstance(expected, Tensor) and not expected.dtype.generic:
        sizes = [axis.value for axis in expected.shape if isinstance(axis, Size)]
        return tf.TensorSpec(None if expected.rank is None else sizes, expected.dtype.name, name)
    if (
        isinstance(expected, dict)
        and EVERY not in expected
        and all(isinstance(key, int) for key in expected)
    ):
        return tuple(_spec(part, f"{name}_{index}") for index, part in expected.items())
    raise MathflowError(
        f"the annotation of `{name}` does not fix what to trace with:"
        " pass a value or a `tf.TensorSpec` for it to `get_concrete_function`"
    )
