"""`math`, `functools`, `itertools`, `operator` and `copy`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend import arithmetic, containers
from mathflow.frontend.library import implements
from mathflow.frontend.library.builtins import fold, sequence, through_floats
from mathflow.frontend.store import UNBOUND
from mathflow.frontend.values import Invocation, Special, Truth, Value, known_int, plain_int
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes.conditions import flag
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor, as_shape, count_of

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_WHOLE = {"isqrt", "gcd", "lcm", "comb", "perm", "factorial"}
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "ceil": math.ceil,
    "floor": math.floor,
    "trunc": math.trunc,
}


@implements("math.*")
def _math(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.removeprefix("math.")
    if ev.traced and any(isinstance(v, Tensor) and v.form != "numpy" for v in call.args):
        return ev.unsupported(call.node, f"`{path}` cannot take a tensor", f"use `tf.math.{name}`")
    ev.pin(*call.args)
    if name in _ROUNDINGS and call.args:
        return through_floats(call.args[0], _ROUNDINGS[name])
    numbers = [known_int(v) if isinstance(v, Size) else v for v in call.args]
    if all(isinstance(n, int | float) and (name not in _WHOLE or abs(n) < 10_000) for n in numbers):
        with suppress(ArithmeticError, AttributeError, TypeError, ValueError):
            return containers.loosen(getattr(math, name)(*numbers))
    return (
        Size.fresh()
        if name in _WHOLE
        else Truth(flag())
        if name.startswith("is")
        else Scalar("float")
    )


@implements("math.prod")
def product(ev: Evaluator, call: Invocation, factors: Value, /) -> Value:
    held = containers.spread(ev, factors, call.node)
    sizes = [f for f in containers.parts(held) if isinstance(f, int | Size | Batch)]
    if isinstance(held, tuple) and len(sizes) == len(held):
        return plain_int(count_of(as_shape(sizes)))
    return fold(ev, call, factors, 1, lambda a, b: arithmetic.apply(ev, "mul", call.passing(a, b)))


@implements("operator.*")
def _operator(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.removeprefix("operator.")
    known = name in arithmetic.OPERATORS.values() and call.args
    return arithmetic.apply(ev, name, call.passing(*call.args)) if known else NotImplemented


@dataclass(frozen=True, eq=False)
class Partial(Special):
    function: Value
    args: tuple[Value, ...]
    kwargs: dict[str, Value]

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if call.unspread:
            return NotImplemented
        return ev.call(
            self.function, call.passing(*self.args, *call.args, **self.kwargs | call.kwargs)
        )


@implements("functools.partial")
def _partial(
    ev: Evaluator, call: Invocation, function: Value, /, *args: Value, **kwargs: Value
) -> Value:
    return Partial(function, args, kwargs)


@implements("functools.reduce")
def _reduce(
    ev: Evaluator, call: Invocation, function: Value, items: Value, start: Value = UNBOUND, /
) -> Value:
    result = fold(
        ev, call.passing(), items, start, lambda a, b: ev.call(function, call.passing(a, b))
    )
    return NotImplemented if result is UNBOUND else result


@implements("itertools.chain")
def _chain(ev: Evaluator, call: Invocation, *iterables: Value) -> Value:
    result = containers.new_list(ev, (), "iterator")
    for iterable in iterables:
        containers.extend(ev, result, containers.items(ev, iterable, call.node))
    return result


@implements("itertools.pairwise")
def _pairwise(ev: Evaluator, call: Invocation, iterable: Value, /) -> Value:
    held = containers.items(ev, iterable, call.node)
    if isinstance(held, Repeated):
        return sequence(ev, Repeated((held.item, held.item), Size.fresh()))
    return sequence(ev, None if held is None else tuple(itertools.pairwise(held)))


@implements("copy.copy", "copy.deepcopy")
def _copy(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    plain = all(
        isinstance(leaf, Tensor | int | float | Size | str | Unknown)
        for leaf in containers.leaves(value)
    )
    return containers.map_leaves(ev, value, lambda leaf: leaf) if plain else NotImplemented
