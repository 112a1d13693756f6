"""The checks that only a run can make, because some size is not known while tracing."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import tensorflow as tf

from mathflow.runtime.entry import Checked
from mathflow.runtime.structures import Leaf
from mathflow.shapes.conditions import Condition, Junction
from mathflow.shapes.size import Atom, Clamp, Size, Symbol

_TESTS = {"==": tf.equal, "!=": tf.not_equal, ">=": tf.greater_equal}


def enforce(name: str, checked: Checked, leaves: list[Leaf], tensors: list[Any]) -> list[Any]:
    """Return the tensors with the static shapes that their annotations give, once all is checked."""
    tensors = [
        _with_known_sizes(tensor, leaf) for tensor, leaf in zip(tensors, leaves, strict=True)
    ]
    places = {
        size.atom: (tensor, axis)
        for tensor, typed in zip(tensors, checked.types, strict=True)
        for axis, size in enumerate(typed.shape)
        if isinstance(size, Size) and isinstance(size.atom, Symbol) and typed.form != "ragged"
    }
    checks = []
    for requirement in checked.ev.solver.requirements:
        if requirement.symbols <= places.keys():
            values = {
                s: tf.shape(places[s][0], tf.int64)[places[s][1]] for s in requirement.symbols
            }
            holds = Junction(
                "or", (*(guard.negated() for guard in requirement.when), requirement.condition)
            )
            shapes = [tf.shape(t) for t in tensors if isinstance(t, tf.Tensor)]
            message = f"the arguments of `{name}` do not meet its signature; their shapes are"
            checks.append(
                tf.debugging.Assert(_truth(holds, values), [message, *shapes], summarize=16)
            )
    if not checks:
        return tensors
    with tf.control_dependencies(checks):
        return [
            tf.identity(tensor) if isinstance(tensor, tf.Tensor) else tensor for tensor in tensors
        ]


def with_known_rank(leaf: Leaf) -> Leaf:
    """Give a tensor of unknown rank the one that it is annotated with, which the run will check."""
    rank = leaf.expected.rank if leaf.expected else None
    unranked = isinstance(leaf.value, tf.Tensor) and leaf.value.shape.rank is None
    return (
        leaf._replace(value=tf.ensure_shape(leaf.value, [None] * rank))
        if unranked and rank is not None
        else leaf
    )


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
    return _value(atom.numerator, values) // _value(atom.divisor, values)
