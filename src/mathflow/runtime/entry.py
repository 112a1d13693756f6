"""Holding a call's arguments to a model's signature, with the matcher that the checker uses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from mathflow import diagnostics
from mathflow.diagnostics import Diagnostic
from mathflow.errors import ShapeError
from mathflow.frontend import containers, functions, models, names, objects, signatures
from mathflow.frontend.evaluator import Evaluator
from mathflow.frontend.expansion import Expansion
from mathflow.frontend.matching import Mismatch
from mathflow.frontend.patterns import Bindings
from mathflow.frontend.values import Function, Instance
from mathflow.ops.values import Refusal
from mathflow.runtime import libraries, structures
from mathflow.runtime.live_scopes import Route
from mathflow.runtime.reflection import Opaque, Reflector, Typed
from mathflow.runtime.structures import Leaf
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Batch, Tensor

_NATURAL = {"float": dtypes.FLOAT32, "int": dtypes.INT32}


def shape_error(function: Function, refusal: Refusal) -> ShapeError:
    span = function.source.span(function.node)
    found = Diagnostic(
        refusal.code,
        refusal.message,
        span,
        refusal.notes,
        refusal.fix,
        function.source.line(span.line),
    )
    return ShapeError(found.render(), [found])


def leaf_type(leaf: Leaf) -> Tensor:
    form = libraries.form_of(leaf.value) or "tensor"
    if not hasattr(leaf.value, "shape") or not hasattr(leaf.value, "dtype"):
        return Tensor(dtypes.ANY, (Batch(),))
    tensor = libraries.type_of(leaf.value, form)
    if not leaf.is_data:
        return tensor
    natural = _NATURAL.get(tensor.dtype.kind, tensor.dtype)
    if not leaf.value.size and leaf.expected and not leaf.expected.dtype.generic:
        natural = leaf.expected.dtype
    elif natural == dtypes.INT32 and leaf.value.size and abs(leaf.value).max() >= 2**31:
        natural = dtypes.INT64
    return replace(tensor, dtype=natural, form="literal")


@dataclass
class Checked:
    """Arguments that meet a signature, as far as their static shapes tell."""

    ev: Evaluator
    types: list[Tensor]
    bindings: Bindings

    def dtype_for(self, index: int, leaf: Leaf) -> DType | None:
        """Return the dtype to convert a leaf to, if it is no tensor yet."""
        own = self.types[index]
        if own.form not in ("numpy", "literal"):
            return None
        wanted = leaf.expected.dtype if leaf.expected else dtypes.ANY
        wanted = self.bindings.dtypes.get(wanted, wanted)
        return own.dtype if wanted.generic else wanted


def check(
    reflector: Reflector,
    function: Function,
    skeleton: dict[str, Any],
    leaves: list[Leaf],
    expansion: Expansion | None,
) -> Checked:
    """Match arguments, given by parameter with their tensors taken out, against a signature."""
    ev, types = reflector.outside(function), [leaf_type(leaf) for leaf in leaves]
    given, typed = functions.Arguments(), iter(map(Typed, types))
    for name, value in structures.joined(skeleton, typed).items():
        given[name] = reflector.reflect(value, Route(None))
    try:
        receiver = next(iter(given.values()), None) if function.owner else None
        if isinstance(receiver, Instance):
            objects.check_attributes(ev, receiver)
        bindings, _ = signatures.arguments(ev, function, given, verify=False, complete=True)
        if expansion:
            models.meet_requirements(ev, expansion, given, bindings)
    except Mismatch as mismatch:
        raise shape_error(function, mismatch.refusal) from None
    return Checked(ev, types, bindings)


def convert(function: Function, leaf: Leaf, dtype: DType | None) -> Any:
    """Make an array a tensor, unless a number in it would not survive that."""
    if dtype is None:
        return leaf.value
    array = np.asarray(leaf.value)
    if dtype.generic or dtype.kind in ("string", "quantized"):
        return tf.convert_to_tensor(array, None if dtype.generic else dtype.name)
    target = tf.as_dtype(dtype.name).as_numpy_dtype
    if array.dtype == target:
        return tf.constant(array)
    with np.errstate(over="ignore"):
        converted = array.astype(target)
    lost = converted != array if dtype.kind == "int" else np.isinf(converted) & np.isfinite(array)
    if lost.any():
        message = (
            f"an argument of `{function.name}` holds {array[lost].flat[0]}, which overflows {dtype}"
        )
        raise shape_error(function, Refusal(message, diagnostics.DTYPE))
    return tf.constant(converted)


class Entry:
    """What a program needs in order to admit a call."""

    def __init__(
        self, reflector: Reflector, expansion: Expansion, pinned: set[Symbol] | None
    ) -> None:
        self.reflector, self.expansion, self.pinned = reflector, expansion, pinned
        self.function, self.is_method = expansion.function, False
        self.expected = {
            name: structures.expected_of(v) for name, v in expansion.parameters.items()
        }
        # The parameters that the generated code takes to be Python's, and so may branch on.
        self.python = {
            name for name, v in expansion.parameters.items() if not containers.holds_tensors(v)
        }

    def check(self, receiver: object, skeleton: dict[str, Any], leaves: list[Leaf]) -> Checked:
        if self.is_method:
            skeleton = {
                names.parameters(self.function.node.args)[0].arg: Opaque(receiver),
                **skeleton,
            }
        return check(self.reflector, self.function, skeleton, leaves, self.expansion)

    def may_relax(self, leaf: Leaf, axis: int, rank: int) -> bool:
        """Tell whether the generated code works when a size is not known while tracing."""
        if self.pinned is None:
            return False
        shape = leaf.expected.shape if leaf.expected else (Batch(),)
        batch = next(
            (index for index, size in enumerate(shape) if isinstance(size, Batch)), len(shape)
        )
        size = (
            shape[axis]
            if axis < batch
            else shape[axis - rank]
            if rank - axis < len(shape) - batch
            else None
        )
        if isinstance(size, Size) and size.symbols <= self.expansion.inputs.keys():
            return size.symbols.isdisjoint(self.pinned)
        return self.pinned <= self.expansion.inputs.keys()
