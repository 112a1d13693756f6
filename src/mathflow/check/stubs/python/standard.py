"""`math`, `itertools`, `operator`, `copy`, and a few more of the standard library's functions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from mathflow import limits
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import arithmetic, containers, subscripts
from mathflow.check.state import joins
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    Dict,
    External,
    Instance,
    Invocation,
    List,
    Truth,
    Value,
    known_int,
    plain_int,
)
from mathflow.check.stubs.common import as_size, fields_of, rebuilt, sequence, through_floats
from mathflow.check.stubs.python import iteration
from mathflow.check.stubs.registry import implements
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Scalar
from mathflow.shapes.conditions import flag
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor, as_shape, count_of

_WHOLE = {"isqrt", "gcd", "lcm", "comb", "perm", "factorial"}
# For each, how many of its arguments are iterables. 0 stands for all of them.
_REARRANGING = {"product": 0, "zip_longest": 0, "combinations": 1, "permutations": 1, "islice": 1}
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "ceil": math.ceil,
    "floor": math.floor,
    "trunc": math.trunc,
}


@implements("math.*")
def _math(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.removeprefix("math.")
    if ev.traced and any(isinstance(v, Tensor) and v.in_graph for v in call.args):
        return ev.unsupported(call.node, f"`{path}` cannot take a tensor", f"use `tf.math.{name}`")
    if name in _ROUNDINGS and call.args:
        return through_floats(call.args[0], _ROUNDINGS[name])
    numbers = [known_int(v) if isinstance(v, Size) else v for v in call.args]
    known = all(
        isinstance(n, int | float) and (name not in _WHOLE or abs(n) < 10_000) for n in numbers
    )
    if known and not call.kwargs:
        with suppress(ArithmeticError, AttributeError, TypeError, ValueError):
            return containers.loosen(getattr(math, name)(*numbers))
    if name in _WHOLE:
        return Size.fresh()
    return Truth(flag()) if name.startswith("is") else Scalar("float")


@implements("math.prod")
def product(ev: Evaluator, call: Invocation, factors: Value, /) -> Value:
    held = containers.spread(ev, factors, call.node)
    sizes = [f for f in containers.parts(held) if isinstance(f, int | Size | Batch)]
    if isinstance(held, tuple) and len(sizes) == len(held):
        return plain_int(count_of(as_shape(sizes)))
    return iteration.fold(
        ev, call, factors, 1, lambda a, b: arithmetic.apply(ev, "mul", call.passing(a, b))
    )


@implements("operator.*")
def _operator(ev: Evaluator, call: Invocation, path: str) -> Value:
    name = path.removeprefix("operator.")
    known = name in arithmetic.OPERATORS.values() and call.args
    return arithmetic.apply(ev, name, call.passing(*call.args)) if known else NotImplemented


@implements("functools.reduce")
def _reduce(
    ev: Evaluator, call: Invocation, function: Value, items: Value, start: Value = UNBOUND, /
) -> Value:
    result = iteration.fold(
        ev, call.passing(), items, start, lambda a, b: ev.call(function, call.passing(a, b))
    )
    return NotImplemented if result is UNBOUND else result


@implements("itertools.chain")
def _chain(ev: Evaluator, call: Invocation, *iterables: Value) -> Value:
    result = containers.new_list(ev, (), "iterator")
    for iterable in iterables:
        containers.extend(ev, result, containers.items(ev, iterable, call.node))
    return result


@implements("itertools.chain.from_iterable")
def _flatten(ev: Evaluator, call: Invocation, iterables: Value, /) -> Value:
    held = containers.items(ev, iterables, call.node)
    return _chain(ev, call, *held) if isinstance(held, tuple) else NotImplemented


@implements("itertools.*")
def _rearrange(ev: Evaluator, call: Invocation, path: str) -> Value:
    """Run a function that only picks among the items of its operands."""
    name = path.removeprefix("itertools.")
    if name not in _REARRANGING or not call.args:
        return NotImplemented
    count = _REARRANGING[name] or len(call.args)
    columns = [containers.items(ev, arg, call.node) for arg in call.args[:count]]
    numbers = subscripts.key_of((call.args[count:], tuple(call.kwargs.values())))
    if not isinstance(numbers, tuple) or not all(isinstance(c, tuple) for c in columns):
        return NotImplemented
    most = limits.UNROLLED_ITERATIONS
    if all(n is None or (isinstance(n, int) and n <= most) for part in numbers for n in part):
        with suppress(TypeError, ValueError):
            options = dict(zip(call.kwargs, numbers[1], strict=True))
            sources = [iter(containers.parts(column)) for column in columns]
            picked = getattr(itertools, name)(*sources, *numbers[0], **options)
            if len(rows := tuple(itertools.islice(picked, most + 1))) <= most:
                iteration.use_up(ev, call.args[0], sources[0])
                return sequence(ev, rows)
    return NotImplemented


@implements("itertools.accumulate")
def _accumulate(
    ev: Evaluator, call: Invocation, iterable: Value, func: Value = None, *, initial: Value = None
) -> Value:
    def combine(total: Value, item: Value) -> Value:
        return ev.call(func or External("operator.add"), call.passing(total, item))

    held = containers.items(ev, iterable, call.node)
    if not isinstance(held, tuple):
        return NotImplemented
    return sequence(ev, tuple(itertools.accumulate(held, combine, initial=initial)))


@implements("itertools.pairwise")
def _pairwise(ev: Evaluator, call: Invocation, iterable: Value, /) -> Value:
    held = containers.items(ev, iterable, call.node)
    if isinstance(held, Repeated):
        return sequence(ev, Repeated((held.item, held.item), Size.fresh()))
    return sequence(ev, None if held is None else tuple(itertools.pairwise(held)))


@implements("itertools.repeat")
def _repeat(ev: Evaluator, call: Invocation, item: Value, /, times: Value = None) -> Value:
    count = Size.fresh() if times is None else as_size(times)
    return sequence(ev, containers.repeat(ev, (item,), count))


@implements("itertools.cycle")
def _cycle(ev: Evaluator, call: Invocation, iterable: Value, /) -> Value:
    held = containers.items(ev, iterable, call.node)
    return _repeat(ev, call, containers.as_repeated(ev, held).item) if held else NotImplemented


@implements("itertools.count")
def _count(ev: Evaluator, call: Invocation, start: Value = 0) -> Value:
    return (
        _repeat(ev, call, joins.varying_size(signed=True))
        if isinstance(start, int)
        else NotImplemented
    )


@implements("copy.copy")
def _copy(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    if isinstance(value, List | Dict):
        return replace(value, cell=ev.store.new(value.cell.value))
    if isinstance(value, Instance) and value.cls.record_kind:
        return containers.new_instance(ev, value.cls, fields_of(ev, value, call.node))
    return NotImplemented if isinstance(value, Instance | LibraryObject) else value


@implements("copy.deepcopy")
def _deep_copy(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    plain = not any(isinstance(leaf, Instance | LibraryObject) for leaf in containers.leaves(value))
    return rebuilt(ev, value, lambda leaf: leaf, call.node) if plain else NotImplemented


@implements("random.shuffle")
def _shuffle(ev: Evaluator, call: Invocation, target: Value, /) -> Value:
    held = containers.items(ev, target, call.node) if isinstance(target, List) else None
    if not isinstance(target, List) or held is None:
        return NotImplemented
    ev.store.mutate(target.cell, containers.as_repeated(ev, held))
    return None


@implements("random.random", "random.uniform", "random.gauss", "time.time", "time.perf_counter")
def _any_float(ev: Evaluator, call: Invocation, /, *bounds: Value) -> Value:
    return Scalar("float")
