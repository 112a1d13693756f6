"""The checks that only a run can make, because some size is not known while tracing."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import tensorflow as tf

from mathflow.runtime.entry import Checked
from mathflow.runtime.structures import Leaf
from mathflow.shapes.conditions import Condition, Junction
from mathflow.shapes.size import Atom, Clamp, Size, Symbol
from mathflow.shapes.tensor import Batch

_TESTS = {"==": tf.equal, "!=": tf.not_equal, ">=": tf.greater_equal}


def enforce(checked: Checked, signature: str, tensors: list[Any]) -> list[Any]:
    """Return the tensors as they are once all is checked, with the sizes that are annotated."""
    pairs = zip(tensors, checked.leaves, strict=True)
    tensors = [_with_known_sizes(tensor, leaf) for tensor, leaf in pairs]
    truths = [*_requirements(checked, tensors), *_shared_axes(checked, tensors)]
    if not truths:
        return tensors
    with tf.control_dependencies([_assertion(checked, signature, tensors, truths)]):
        return [tf.identity(t) if isinstance(t, tf.Tensor) else t for t in tensors]


def enforce_result(checked: Checked, signature: str) -> None:
    """Assert what is still open. The result stays itself, with the mask that Keras put on it."""
    tensors = [leaf.value for leaf in checked.leaves]
    if truths := [*_requirements(checked, tensors)]:
        _assertion(checked, signature, tensors, truths)


def _assertion(checked: Checked, signature: str, tensors: list[Any], truths: list[Any]) -> Any:
    report = [f"these shapes do not meet the signature {signature}:"]
    for name, tensor in zip(checked.names(), tensors, strict=True):
        report += [f"`{name}`", tf.shape(tensor)] if _is_dense(tensor) else []
    return tf.debugging.Assert(reduce(tf.logical_and, truths), report, summarize=16)


def _is_dense(value: Any) -> bool:
    return isinstance(value, tf.Tensor | tf.Variable)


def _requirements(checked: Checked, tensors: list[Any]) -> Iterator[Any]:
    """Yield the truth of each requirement that static shapes left open."""
    places = {
        s: (tensors[i], axis) for s, (i, axis) in checked.places().items() if _is_dense(tensors[i])
    }
    for condition in checked.open_conditions():
        if condition.symbols <= places.keys():
            values = {s: tf.shape(places[s][0], tf.int64)[places[s][1]] for s in condition.symbols}
            yield _truth(condition, values)


def _shared_axes(checked: Checked, tensors: list[Any]) -> Iterator[Any]:
    """Yield whether `...` is the same throughout, where a rank is not known."""
    sharing: dict[Batch, list[tuple[Any, slice]]] = {}
    for tensor, leaf in zip(tensors, checked.leaves, strict=True):
        shape = leaf.expected.shape if leaf.expected and _is_dense(tensor) else ()
        for at, axis in enumerate(shape):
            if isinstance(axis, Batch):
                sharing.setdefault(axis, []).append(
                    (tensor, slice(at, at + 1 - len(shape) or None))
                )
    for group in sharing.values():
        if len(group) > 1 and any(tensor.shape.rank is None for tensor, _ in group):
            first, *others = (tf.shape(tensor)[axes] for tensor, axes in group)
            for other in others:
                # Joined both ways, the two can be compared even where their lengths differ.
                same = tf.equal(tf.concat([first, other], 0), tf.concat([other, first], 0))
                yield tf.equal(tf.size(first), tf.size(other)) & tf.reduce_all(same)


def with_known_rank(leaf: Leaf) -> Leaf:
    """Give a tensor of unknown rank the one that it is annotated with, which the run will check."""
    rank = leaf.expected.rank if leaf.expected else None
    unranked = isinstance(leaf.value, tf.Tensor) and leaf.value.shape.rank is None
    if rank is None or not unranked:
        return leaf
    return leaf._replace(value=tf.ensure_shape(leaf.value, [None] * rank))


def _with_known_sizes(tensor: Any, leaf: Leaf) -> Any:
    if not isinstance(tensor, tf.Tensor) or not leaf.expected or leaf.expected.rank is None:
        return tensor
    sizes = [size.value if isinstance(size, Size) else None for size in leaf.expected.shape]
    news = any(
        size is not None and known is None for size, known in zip(sizes, tensor.shape, strict=True)
    )
    return tf.ensure_shape(tensor, sizes) if news else tensor


def _truth(condition: Condition, values: dict[Symbol, Any]) -> Any:
    if isinstance(condition, Junction):
        combine = tf.logical_and if condition.word == "and" else tf.logical_or
        return reduce(combine, (_truth(part, values) for part in condition.parts))
    return _TESTS[condition.relation](_value(condition.size, values), 0)


def _value(size: Size, values: dict[Symbol, Any]) -> Any:
    terms = (
        math.prod((_atom(a, values) for a in monomial), start=c)
        for monomial, c in size.terms.items()
    )
    return reduce(operator.add, terms, tf.constant(0, tf.int64))


def _atom(atom: Atom, values: dict[Symbol, Any]) -> Any:
    if isinstance(atom, Symbol):
        return values[atom]
    if isinstance(atom, Clamp):
        return tf.maximum(_value(atom.operand, values), 0)
    # A divisor can be zero only under a guard that is false, or beside a requirement that fails.
    divisor = _value(atom.divisor, values)
    return _value(atom.numerator, values) // tf.where(divisor == 0, tf.ones_like(divisor), divisor)
