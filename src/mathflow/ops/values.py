"""What a rule is handed and what it hands back, besides tensors, sizes and plain Python data.

An argument is a `Tensor`, a `DType`, a `Size` (a Python int whose value is symbolic), None, a
number, a string, a slice, `...`, a list or tuple of these, a `Scalar` or an `Unknown`. A list of
sizes may hold a `Batch`, as `x.shape[:-1]` does when `x` is `Float32[..., D]`.
"""

from __future__ import annotations

from typing import TypeAlias

from mathflow import diagnostics
from mathflow.records import record
from mathflow.shapes.dtypes import Kind
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


@record()
class Repeated:
    """A list of `length` items of one type, such as one that a loop filled."""

    item: object
    length: Size


@record()
class Scalar:
    """A Python bool, float, complex or string whose value is not known."""

    kind: Kind


@record()
class Unknown:
    """A value of which nothing is known. `loss` says why, unless that was reported already."""

    loss: Origin | None = None
    # It comes from outside the program, as a setting does, and not from any tensor in it.
    external: bool = False


@record()
class Named:
    """Several results that have names, as those of `tf.math.top_k` do."""

    fields: dict[str, Result]


Result: TypeAlias = "Tensor | Named | Unknown | Repeated | list[Result] | tuple[Result, ...] | None"


class Problem(Exception):
    """The call is wrong."""

    def __init__(
        self,
        message: str,
        code: str = diagnostics.SHAPE,
        notes: tuple[str, ...] = (),
        fix: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.notes, self.fix = message, code, notes, fix


class UnknownResult(Exception):
    """The call may be right, but its result cannot be worked out. The message says why."""
