"""One traced graph of a model, and the shapes that it serves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow.runtime import libraries, structures

# For each input, its sizes, with None for those that may be any. None for what has no plain shape.
Shapes: TypeAlias = tuple[tuple[int | None, ...] | None, ...]


def as_result(value: Any) -> Any:
    """Convert what `tf.function` would convert in a result."""
    data = isinstance(value, bool | int | float | complex | str | bytes | np.ndarray | np.generic)
    return tf.convert_to_tensor(value) if data or libraries.form_of(value) == "variable" else value


def flat(
    run: Callable[..., Any], name: str, keep: Callable[[Any], None]
) -> Callable[..., list[Any]]:
    """Return `run` as a function to a list of tensors. `keep` gets the structure around them."""

    def traced(*inputs: Any) -> list[Any]:
        outputs: list[structures.Leaf] = []
        keep(structures.split(run(*inputs), None, outputs)[0])
        return [leaf.value for leaf in outputs]

    traced.__name__ = name
    return traced


class Trace:
    def __init__(
        self, name: str, run: Callable[..., Any], inputs: list[Any], shapes: Shapes, jit: bool
    ) -> None:
        self.shapes = shapes
        self._skeleton: Any = None
        specs = [
            value if shape is None else tf.TensorSpec(shape, value.dtype)
            for value, shape in zip(inputs, shapes, strict=True)
        ]
        function = tf.function(
            flat(run, name, self._keep), autograph=False, jit_compile=jit or None
        )
        self.concrete = function.get_concrete_function(*specs)

    def _keep(self, skeleton: Any) -> None:
        self._skeleton = skeleton

    def serves(self, shapes: Shapes) -> bool:
        return all(
            own is None
            or given is None
            or all(a in (None, b) for a, b in zip(own, given, strict=True))
            for own, given in zip(self.shapes, shapes, strict=True)
        )

    def __call__(self, inputs: list[Any]) -> Any:
        return structures.joined(self._skeleton, iter(self.concrete(*inputs)))
