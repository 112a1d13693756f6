"""Python's built-in functions that make, measure or run through sequences."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from mathflow.check import stubs
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import (
    arithmetic,
    branches,
    containers,
    laziness,
    loops,
    opaque,
    subscripts,
    tensors,
)
from mathflow.check.state import joins, observations
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    Dict,
    Either,
    External,
    Instance,
    Invocation,
    List,
    Range,
    Truth,
    Value,
    known_int,
    plain_int,
)
from mathflow.check.stubs.common import as_size, sequence, syntax_of
from mathflow.check.stubs.registry import implements
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes.conditions import all_of, any_of, flag
from mathflow.shapes.size import Size, maximum, minimum
from mathflow.shapes.tensor import Tensor, take_first


def _in_graph(ev: Evaluator, *values: Value) -> bool:
    return ev.traced and any(isinstance(v, Tensor) and v.form != "numpy" for v in values)


@implements("builtins.len")
def _len(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    if isinstance(value, Either):
        return branches.each_option(ev, value, lambda one: _len(ev, call, one), call.node)
    if isinstance(value, Tensor):
        if (split := take_first(value.shape, 1)) is None:
            return ev.fail(call.node, f"a scalar, {value}, has no length")
        if value.form != "numpy":
            ev.observe(call.node, observations.Idiom("len"))
        return plain_int(split[0][0])
    if isinstance(value, Instance) and value.cls.member("__len__") is not UNBOUND:
        return ev.call(ev.attribute(value, "__len__", call.node), call.passing())
    length = containers.length(ev, value)
    return Unknown() if value is None else Size.fresh() if length is None else plain_int(length)


@implements("builtins.range")
def _range(ev: Evaluator, call: Invocation, first: Value, /, *rest: Value) -> Value:
    bounds = [0, first, 1] if not rest else [first, *rest, 1][:3]
    start, stop, step = (as_size(bound) for bound in bounds)
    dtype = next((b.dtype for b in bounds if isinstance(b, Tensor) and b.form != "numpy"), None)
    return NotImplemented if step == 0 else Range(start, stop, step, dtype if ev.traced else None)


def _all_items(ev: Evaluator, call: Invocation, value: Value) -> containers.Items | None:
    laziness.consume(ev, value, to_the_end=True)
    held = containers.spread(ev, value, syntax_of(call, 0))
    # A set goes by hash, which is in order only for the numbers that fit its smallest table.
    is_set = isinstance(value, List) and value.kind == "set" and isinstance(held, tuple)
    if is_set and held and not all(known_int(item) in range(8) for item in containers.parts(held)):
        return containers.as_repeated(ev, held)
    return held


@implements("builtins.list")
def _list(ev: Evaluator, call: Invocation, value: Value = (), /) -> Value:
    return sequence(ev, _all_items(ev, call, value), "list")


@implements("builtins.tuple")
def _tuple(ev: Evaluator, call: Invocation, value: Value = (), /) -> Value:
    return sequence(ev, _all_items(ev, call, value), "tuple")


@implements("builtins.iter")
def _iter(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    if isinstance(value, List) and value.kind == "iterator":
        return value
    if isinstance(value, LibraryObject) and (own := value.iterator(ev)):
        return own
    plain = isinstance(value, List | Dict | Range | LibraryObject | tuple)
    return sequence(ev, containers.items(ev, value, call.node)) if plain else NotImplemented


@implements("builtins.next")
def _next(ev: Evaluator, call: Invocation, iterator: Value, default: Value = UNBOUND, /) -> Value:
    if isinstance(iterator, LibraryObject) and default is UNBOUND:
        method = stubs.method(iterator, "__next__")
        return NotImplemented if method is UNBOUND else ev.call(method, call.passing())
    # One from outside has been advanced by code that is not seen here.
    if not isinstance(iterator, List) or iterator.cell.store is not ev.store:
        return NotImplemented
    laziness.consume(ev, iterator)
    take = partial(ev.call, stubs.method(iterator, "pop"), call.passing(0))
    more = default is UNBOUND or branches.test(ev, iterator, ast.Pass())
    return branches.choose(ev, more, take, lambda: default, call.node)


@implements("builtins.filter")
def _filter(ev: Evaluator, call: Invocation, function: Value, iterable: Value, /) -> Value:
    result = containers.new_list(ev, (), "iterator")

    def step(item: Value) -> bool:
        verdict = item if function is None else ev.call(function, call.passing(item))
        keep = partial(containers.extend, ev, result, (item,))
        branches.choose(ev, branches.test(ev, verdict, ast.Pass()), keep, lambda: None, call.node)
        return True

    loops.each_item(ev, syntax_of(call, 1), iterable, step)
    return result


@implements("builtins.reversed")
def _reversed(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    held = containers.spread(ev, value, syntax_of(call, 0))
    return sequence(ev, held[::-1] if isinstance(held, tuple) else held)


def in_order(
    ev: Evaluator, call: Invocation, iterable: Value, key: Value, reverse: Value
) -> containers.Items | Unknown:
    """Return items sorted, or one that stands for each if their order is not known."""
    held = containers.items(ev, iterable, syntax_of(call, 0))
    if not isinstance(held, tuple):
        if key is not None:
            opaque.call(ev, key, call.passing())
        return Unknown() if held is None else held
    keys = held if key is None else tuple(ev.call(key, call.passing(item)) for item in held)
    known: Any = subscripts.key_of(keys)
    if known is UNBOUND:
        # Pairs go by their first parts alone, if those differ.
        known = subscripts.key_of(tuple(k[:1] if isinstance(k, tuple) else k for k in keys))
    if known is not UNBOUND and isinstance(reverse, bool):
        with suppress(TypeError):
            order = sorted(range(len(held)), key=known.__getitem__, reverse=reverse)
            if len(set(known)) == len(known) or known == subscripts.key_of(keys):
                return tuple(held[index] for index in order)
    return containers.as_repeated(ev, held)


@implements("builtins.sorted")
def _sorted(
    ev: Evaluator, call: Invocation, value: Value, /, key: Value = None, reverse: Value = False
) -> Value:
    held = in_order(ev, call, value, key, reverse)
    # The list is new, so `len` gives one number each time, as it must for a vocabulary.
    is_open = isinstance(held, Unknown) and not ev.traced
    return containers.new_list(
        ev, Repeated(_unknown_item(value), Size.fresh()) if is_open else held
    )


@implements("builtins.enumerate")
def _enumerate(ev: Evaluator, call: Invocation, iterable: Value, start: Value = 0) -> Value:
    if isinstance(iterable, LibraryObject) and (numbered := iterable.numbered()):
        return numbered
    held, first = containers.items(ev, iterable, syntax_of(call, 0)), as_size(start)
    if isinstance(held, tuple):
        return sequence(ev, tuple((plain_int(first + i), item) for i, item in enumerate(held)))
    many = held or Repeated(_unknown_item(iterable), Size.fresh())
    return sequence(ev, Repeated((first + joins.item_count(), many.item), many.length))


def _unknown_item(iterable: Value) -> Value:
    return iterable if isinstance(iterable, Unknown) else Unknown()


@implements("builtins.zip", unspread=True)
def _zip(ev: Evaluator, call: Invocation, *iterables: Value, strict: Value = False) -> Value:
    if call.unspread or not iterables:
        return _unzip(ev, call) if call.unspread else sequence(ev, ())
    columns = [containers.items(ev, v, syntax_of(call, i)) for i, v in enumerate(iterables)]
    lengths = [
        containers.length(ev, column) or Size.of(0) for column in columns if column is not None
    ]
    iterators = [v.cell for v in iterables if isinstance(v, List) and v.kind == "iterator"]
    if len(set(iterators)) < len(iterators):
        return ev.unknown(call.node, "one iterator is read in several places")
    ev.solver.origin = ev.origin("`zip`", call.node)
    if strict is True and not all(ev.solver.equate(lengths[0], other) for other in lengths[1:]):
        return ev.python_error(
            call.node, f"cannot zip lists of {' and '.join(map(str, lengths))} items"
        )
    known = [column for column in columns if isinstance(column, tuple)]
    # Layers have no common type, so a list beside them is taken to have an item for each.
    layers = any(isinstance(item, Instance | LibraryObject) for column in known for item in column)
    if known and None not in columns and (len(known) == len(columns) or strict is True or layers):
        count = min(map(len, known))
        rows = (c if isinstance(c, tuple) else (c.item,) * count for c in columns if c is not None)
        sources = list(map(iter, rows))
        zipped = tuple(zip(*sources, strict=False))
        for iterable, source in zip(iterables, sources, strict=True):
            use_up(ev, iterable, source)
        return sequence(ev, zipped)
    row = tuple(
        _unknown_item(iterable) if column is None else containers.as_repeated(ev, column).item
        for iterable, column in zip(iterables, columns, strict=True)
    )
    shortest = reduce(minimum, lengths) if len(lengths) == len(columns) else Size.fresh()
    return sequence(ev, Repeated(row, ev.solver.facts.simplify(shortest)))


def use_up(ev: Evaluator, iterable: Value, rest: Iterable[Value]) -> None:
    """Leave an iterator with the items that were not taken from it."""
    if not isinstance(iterable, List) or iterable.kind != "iterator":
        return
    # Reading one of unknown length has already left it with any number of its items.
    if not isinstance(iterable.cell.value, Repeated):
        ev.store.mutate(iterable.cell, tuple(rest))


def _unzip(ev: Evaluator, call: Invocation) -> Value:
    """Follow `zip(*rows)` for any number of rows."""
    rows = None if call.args else call.unspread[0]
    held = containers.contents(rows) if isinstance(rows, List) else None
    if len(call.unspread) > 1 or not isinstance(held, Repeated) or not isinstance(held.item, tuple):
        return NotImplemented
    return sequence(ev, tuple(sequence(ev, Repeated(x, held.length), "tuple") for x in held.item))


@implements("builtins.map")
def _map(ev: Evaluator, call: Invocation, function: Value, /, *iterables: Value) -> Value:
    shifted = replace(
        call, syntax={i: call.syntax[i + 1] for i in range(len(iterables)) if i + 1 in call.syntax}
    )
    rows, result = _zip(ev, shifted, *iterables), containers.new_list(ev, (), "iterator")

    def step(row: Value) -> bool:
        containers.extend(ev, result, (ev.call(function, call.passing(*containers.parts(row))),))
        return True

    loops.each_item(ev, call.node, rows, step)
    return result


@implements("builtins.sum")
def _sum(ev: Evaluator, call: Invocation, iterable: Value, /, start: Value = 0) -> Value:
    return fold(
        ev, call, iterable, start, lambda a, b: arithmetic.apply(ev, "add", call.passing(a, b))
    )


def fold(
    ev: Evaluator,
    call: Invocation,
    iterable: Value,
    start: Value,
    combine: Callable[[Value, Value], Value],
) -> Value:
    laziness.consume(ev, iterable, to_the_end=True)
    held = containers.items(ev, iterable, syntax_of(call, 0))
    if held is None:
        return ev.unknown(call.node, "the items here are not known")
    if isinstance(held, tuple):
        return reduce(combine, held) if start is UNBOUND and held else reduce(combine, held, start)
    # A list of unknown length is taken to have an item.
    total = ev.store.new(held.item if start is UNBOUND else combine(start, held.item))
    total.name = "the total"

    def step(item: Value) -> bool:
        ev.store.write(total, combine(branches.resolve(ev, total.value), item))
        return True

    loops.each_item(ev, call.node, sequence(ev, Repeated(held.item, held.length - 1)), step)
    return (
        Size.fresh() if isinstance(total.value, int | Size) else branches.resolve(ev, total.value)
    )


def _extreme(
    name: str,
    ev: Evaluator,
    call: Invocation,
    /,
    *values: Value,
    key: Value = None,
    default: Value = UNBOUND,
) -> Value:
    op, on_sizes, on_numbers = (
        ("tf.maximum", maximum, max) if name == "max" else ("tf.minimum", minimum, min)
    )

    def combine(a: Value, b: Value) -> Value:
        if _in_graph(ev, a, b):
            return tensors.apply_named(ev, op, call.passing(a, b))
        if isinstance(a, int | float) and isinstance(b, int | float):
            return on_numbers(a, b)
        if isinstance(a, int | Size) and isinstance(b, int | Size):
            return plain_int(ev.solver.facts.simplify(on_sizes(a, b)))
        numbers = all(isinstance(side, int | float | Size | Scalar) for side in (a, b))
        return Scalar("float") if numbers else ev.unknown(call.node, "this is not followed")

    if len(values) == 2 and not call.kwargs and ev.traced and containers.holds_tensors(values):
        return tensors.apply_named(ev, op, call)
    iterable = values[0] if len(values) == 1 else values
    if isinstance(iterable, Tensor) and iterable.rank == 1 and iterable.classes and not call.kwargs:
        return ev.call(External(f"numpy.{name}"), call)
    if key is None:
        result = fold(ev, call, iterable, UNBOUND, combine)
    else:
        held = in_order(ev, call, iterable, key, reverse=name == "max")
        result = next(iter(containers.parts(held)), held if isinstance(held, Unknown) else UNBOUND)
    result = default if result is UNBOUND else result
    return NotImplemented if result is UNBOUND else result


for _name in ("max", "min"):
    implements(f"builtins.{_name}")(partial(_extreme, _name))


def _quantify(ev: Evaluator, call: Invocation, iterable: Value, every: bool) -> Value:
    held = containers.items(ev, iterable, syntax_of(call, 0))
    if not isinstance(held, tuple):
        return Truth(flag())
    if _in_graph(ev, *held):
        fix = "use `tf.reduce_all` or `tf.reduce_any`"
        return ev.unsupported(call.node, "Python cannot test tensors one by one in a graph", fix)
    truths = [branches.test(ev, item, ast.Pass()) for item in held]
    if any(truth is (not every) for truth in truths):
        return not every
    undecided = [truth for truth in truths if not isinstance(truth, bool)]
    return Truth((all_of if every else any_of)(*undecided)) if undecided else every


@implements("builtins.all")
def _all(ev: Evaluator, call: Invocation, iterable: Value, /) -> Value:
    return _quantify(ev, call, iterable, every=True)


@implements("builtins.any")
def _any(ev: Evaluator, call: Invocation, iterable: Value, /) -> Value:
    return _quantify(ev, call, iterable, every=False)


@implements(*(f"{module}.tqdm" for module in ("tqdm", "tqdm.auto", "tqdm.notebook")))
def _progress_bar(
    ev: Evaluator, call: Invocation, iterable: Value, /, *args: Value, **options: Value
) -> Value:
    return iterable


@implements(*(f"{module}.trange" for module in ("tqdm", "tqdm.auto", "tqdm.notebook")))
def _progress_range(ev: Evaluator, call: Invocation, /, *bounds: Value, **options: Value) -> Value:
    return ev.call(External("builtins.range"), call.passing(*bounds))
