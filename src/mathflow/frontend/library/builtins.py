"""Python's built-in functions."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal

from mathflow import diagnostics
from mathflow.frontend import (
    arithmetic,
    attributes,
    branches,
    calls,
    containers,
    joins,
    library,
    loops,
    objects,
    observations,
    tensors,
)
from mathflow.frontend.library import implements
from mathflow.frontend.store import UNBOUND
from mathflow.frontend.values import (
    Bound,
    Class,
    Dict,
    Either,
    External,
    Function,
    Instance,
    Invocation,
    List,
    Range,
    ShapeOf,
    Special,
    Subscripted,
    Truth,
    Value,
    known_int,
    plain_int,
)
from mathflow.ops.literals import Repeated, describe
from mathflow.ops.values import Lost, Refusal, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import Condition, all_of, any_of, flag
from mathflow.shapes.size import Size, maximum, minimum
from mathflow.shapes.tensor import Tensor, take_first

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


def in_graph(ev: Evaluator, *values: Value) -> bool:
    """Tell whether a builtin is given a graph's tensor, which only AutoGraph lets it take."""
    found = ev.traced and any(isinstance(v, Tensor) and v.form != "numpy" for v in values)
    ev.needs_autograph |= found
    return found


def syntax_of(call: Invocation, index: int) -> ast.AST:
    return call.syntax.get(index, call.node)


@implements("builtins.len")
def _len(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    if isinstance(value, Either):
        return branches.each_option(ev, value, lambda one: _len(ev, call, one), call.node)
    if isinstance(value, Tensor):
        if (split := take_first(value.shape, 1)) is None:
            return ev.fail(call.node, f"a scalar, {value}, has no length")
        if value.form != "numpy":
            ev.observe(call.node, observations.Special("len"))
            containers.note_sizes_read(ev, split[0])
        return plain_int(split[0][0])
    if isinstance(value, Instance) and value.cls.member("__len__") is not UNBOUND:
        return ev.call(ev.attribute(value, "__len__", call.node), call.passing())
    if isinstance(value, Unknown):
        ev.needs_autograph = True
        ev.pin_everything()
    length = containers.length(ev, value)
    return Unknown() if value is None else Size.fresh() if length is None else plain_int(length)


@implements("builtins.range")
def _range(ev: Evaluator, call: Invocation, first: Value, /, *rest: Value) -> Value:
    bounds = [0, first, 1] if not rest else [first, *rest, 1][:3]
    if any(isinstance(bound, Unknown) for bound in bounds):
        ev.needs_autograph = True
    start, stop, step = (_as_size(bound) for bound in bounds)
    dtype = next((b.dtype for b in bounds if isinstance(b, Tensor) and b.form != "numpy"), None)
    return NotImplemented if step == 0 else Range(start, stop, step, dtype if ev.traced else None)


def _as_size(value: Value) -> Size:
    if isinstance(value, Tensor) and value.contents and not value.shape:
        value = value.contents[0]
    return Size.of(value) if isinstance(value, int | Size) else Size.fresh(signed=True)


def sequence(
    ev: Evaluator,
    held: containers.Items | None,
    kind: Literal["list", "tuple", "iterator", "set"] = "iterator",
) -> Value:
    if kind == "tuple" and isinstance(held, tuple):
        return held
    return containers.new_list(ev, Unknown() if held is None else held, kind)


@implements("builtins.list")
def _list(ev: Evaluator, call: Invocation, value: Value = (), /) -> Value:
    return sequence(ev, containers.spread(ev, value, syntax_of(call, 0)), "list")


@implements("builtins.tuple")
def _tuple(ev: Evaluator, call: Invocation, value: Value = (), /) -> Value:
    return sequence(ev, containers.spread(ev, value, syntax_of(call, 0)), "tuple")


@implements("builtins.reversed")
def _reversed(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    held = containers.spread(ev, value, syntax_of(call, 0))
    return sequence(ev, held[::-1] if isinstance(held, tuple) else held)


@implements("builtins.sorted")
def _sorted(
    ev: Evaluator, call: Invocation, value: Value, /, key: Value = None, reverse: Value = False
) -> Value:
    held = containers.items(ev, value, syntax_of(call, 0))
    if isinstance(held, tuple) and key is None and isinstance(reverse, bool):
        keys: list[Any] = [item[0] if isinstance(item, tuple) and item else item for item in held]
        if {type(first) for first in keys} in ({str}, {int}) and len(set(keys)) == len(keys):
            order = sorted(range(len(held)), key=keys.__getitem__, reverse=reverse)
            return sequence(ev, tuple(held[index] for index in order), "list")
    if isinstance(key, Function | Bound):
        calls.opaque(ev, key, call.passing())
    return sequence(ev, None if held is None else containers.as_repeated(ev, held), "list")


@implements("builtins.enumerate")
def _enumerate(ev: Evaluator, call: Invocation, iterable: Value, start: Value = 0) -> Value:
    held, first = containers.items(ev, iterable, syntax_of(call, 0)), _as_size(start)
    if isinstance(held, tuple):
        return sequence(ev, tuple((plain_int(first + i), item) for i, item in enumerate(held)))
    many = held or Repeated(_unknown_item(iterable), Size.fresh())
    return sequence(ev, Repeated((first + joins.varying_size(), many.item), many.length))


def _unknown_item(iterable: Value) -> Value:
    return iterable if isinstance(iterable, Unknown) else Unknown()


@implements("builtins.zip")
def _zip(ev: Evaluator, call: Invocation, *iterables: Value, strict: Value = False) -> Value:
    columns = [containers.items(ev, v, syntax_of(call, i)) for i, v in enumerate(iterables)]
    lengths = [
        containers.length(ev, column) or Size.of(0) for column in columns if column is not None
    ]
    if strict is True and not all(ev.solver.equate(lengths[0], other) for other in lengths[1:]):
        return ev.fail(call.node, f"cannot zip lists of {' and '.join(map(str, lengths))} items")
    known = [column for column in columns if isinstance(column, tuple)]
    if len(known) == len(columns):
        return sequence(ev, tuple(zip(*known, strict=False)))
    row = tuple(
        _unknown_item(iterable) if column is None else containers.as_repeated(ev, column).item
        for iterable, column in zip(iterables, columns, strict=True)
    )
    shortest = reduce(minimum, lengths) if len(lengths) == len(columns) else Size.fresh()
    return sequence(ev, Repeated(row, ev.solver.facts.simplify(shortest)))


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
    held = containers.items(ev, iterable, syntax_of(call, 0))
    if held is None:
        return ev.unknown(call.node, "the items here are not known")
    if isinstance(held, tuple):
        return reduce(combine, held) if start is UNBOUND and held else reduce(combine, held, start)
    # A list of unknown length is taken to have an item; then what it adds up to has settled.
    total = combine(held.item if start is UNBOUND else start, held.item)
    return Size.fresh() if isinstance(total, int | Size) else total


def _extreme(ev: Evaluator, call: Invocation, values: tuple[Value, ...], largest: bool) -> Value:
    def combine(a: Value, b: Value) -> Value:
        ev.pin(a, b)
        if in_graph(ev, a, b):
            return tensors.apply_named(
                ev, "tf.maximum" if largest else "tf.minimum", call.passing(a, b)
            )
        if isinstance(a, int | float) and isinstance(b, int | float):
            return max(a, b) if largest else min(a, b)
        if isinstance(a, int | Size) and isinstance(b, int | Size):
            return plain_int(ev.solver.facts.simplify((maximum if largest else minimum)(a, b)))
        numbers = all(isinstance(side, int | float | Size | Scalar) for side in (a, b))
        return Scalar("float") if numbers else ev.unknown(call.node, "this is not followed")

    if len(values) == 2 and ev.traced and containers.holds_tensors(values):
        return tensors.apply_named(ev, "tf.maximum" if largest else "tf.minimum", call)
    result = fold(ev, call, values[0] if len(values) == 1 else values, UNBOUND, combine)
    return NotImplemented if result is UNBOUND else result


@implements("builtins.max")
def _max(ev: Evaluator, call: Invocation, first: Value, /, *rest: Value) -> Value:
    return _extreme(ev, call, (first, *rest), largest=True)


@implements("builtins.min")
def _min(ev: Evaluator, call: Invocation, first: Value, /, *rest: Value) -> Value:
    return _extreme(ev, call, (first, *rest), largest=False)


def _quantify(ev: Evaluator, call: Invocation, iterable: Value, every: bool) -> Value:
    held = containers.items(ev, iterable, syntax_of(call, 0))
    if not isinstance(held, tuple):
        return Truth(flag())
    if in_graph(ev, *held):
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


@implements("builtins.abs")
def _abs(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    if isinstance(value, int | float | complex):
        return abs(value)
    if isinstance(value, Size):
        return plain_int(maximum(value, -value))
    return value if isinstance(value, Scalar) else arithmetic.apply(ev, "abs", call)


@implements("builtins.pow")
def _pow(ev: Evaluator, call: Invocation, base: Value, exponent: Value, /) -> Value:
    return arithmetic.apply(ev, "pow", call.passing(base, exponent))


@implements("builtins.divmod")
def _divmod(ev: Evaluator, call: Invocation, a: Value, b: Value, /) -> Value:
    return tuple(arithmetic.apply(ev, name, call.passing(a, b)) for name in ("floordiv", "mod"))


def _cast_in_graph(ev: Evaluator, call: Invocation, result: Tensor) -> Tensor:
    """Have `int(x)` or `float(x)` become the `tf.cast` that AutoGraph would make of it."""
    ev.needs_autograph |= 0 not in call.syntax or ev.frame.context.native
    if 0 in call.syntax:
        ev.observe(call.node, observations.Special("identity"))
        ev.observe(call.syntax[0], observations.Lifted(result, cast=True))
    return result


@implements("builtins.int")
def _int(ev: Evaluator, call: Invocation, value: Value = 0, /) -> Value:
    if isinstance(value, Tensor) and ev.traced and value.form != "numpy":
        return _cast_in_graph(ev, call, value.with_dtype(dtypes.INT32))
    ev.pin(value)
    if isinstance(value, int | Size):
        return value if isinstance(value, Size) else int(value)
    if isinstance(value, Unknown):
        ev.needs_autograph = True
    return through_floats(value, int)


def through_floats(value: Value, rounding: Callable[[float], int]) -> Value:
    """Return a size that was computed through floats, which makes it flexible."""
    if isinstance(value, float) and math.isfinite(value):
        return Size.of(rounding(value)).loosened()
    return (
        _as_size(value)
        if isinstance(value, int | Size) or getattr(value, "contents", None)
        else Size.fresh()
    )


@implements("builtins.round")
def _round(ev: Evaluator, call: Invocation, value: Value, digits: Value = None) -> Value:
    return through_floats(value, round) if digits is None else Scalar("float")


@implements("builtins.float")
def _float(ev: Evaluator, call: Invocation, value: Value = 0.0, /) -> Value:
    if isinstance(value, Tensor) and ev.traced and value.form != "numpy":
        return _cast_in_graph(ev, call, value.with_dtype(dtypes.FLOAT32))
    ev.pin(value)
    ev.needs_autograph |= isinstance(value, Unknown)
    number = known_int(value) if isinstance(value, Size) else value
    with suppress(ValueError, OverflowError):
        if isinstance(number, int | float | str):
            return float(number)
    return Scalar("float")


@implements("builtins.bool")
def _bool(ev: Evaluator, call: Invocation, value: Value = False, /) -> Value:
    if isinstance(value, Tensor) and ev.traced and value.form != "numpy":
        return ev.unsupported(
            call.node, "a tensor in a model has no Python truth", "use it as it is, in an `if`"
        )
    return arithmetic.as_value(branches.test(ev, value, ast.Pass()))


@implements("builtins.str", "builtins.repr", "builtins.format", "str.format", "str.join")
def _str(ev: Evaluator, call: Invocation, /, *values: Value, **named: Value) -> Value:
    calls.show(ev, (*values, *named.values()))
    return Scalar("string")


@implements("builtins.print", unspread=True)
def _print(ev: Evaluator, call: Invocation, /, *values: Value, **options: Value) -> Value:
    calls.show(ev, values)
    return None


@implements("builtins.slice")
def _slice(ev: Evaluator, call: Invocation, first: Value, /, *rest: Value) -> Value:
    return slice(first, *rest[:2])


@implements("builtins.dict", "collections.OrderedDict")
def _dict(ev: Evaluator, call: Invocation, source: Value = (), /, **entries: Value) -> Value:
    result = containers.new_dict(ev, {})
    ev.call(library.method(result, "update"), call.passing(source, **entries))
    return result


@implements("builtins.getattr")
def _getattr(
    ev: Evaluator, call: Invocation, owner: Value, name: Value, default: Value = UNBOUND, /
) -> Value:
    if not isinstance(name, str):
        return NotImplemented
    present = True if default is UNBOUND else _has(ev, owner, name)
    return branches.choose(
        ev,
        present,
        lambda: ev.attribute(owner, name, ast.copy_location(ast.Pass(), call.node)),
        lambda: default,
        call.node,
    )


def _has(ev: Evaluator, owner: Value, name: Value) -> bool | Condition:
    if not isinstance(owner, Instance) or not isinstance(name, str):
        return flag()
    found = owner.attributes.get(name) is not UNBOUND or owner.cls.member(name) is not UNBOUND
    return found or flag()


@implements("builtins.hasattr")
def _hasattr(ev: Evaluator, call: Invocation, owner: Value, name: Value, /) -> Value:
    return arithmetic.as_value(_has(ev, owner, name))


@implements("builtins.setattr", "builtins.object.__setattr__")
def _setattr(ev: Evaluator, call: Invocation, owner: Value, name: Value, value: Value, /) -> Value:
    if not isinstance(name, str):
        return NotImplemented
    attributes.write(ev, owner, name, value)
    return None


@implements("builtins.callable")
def _callable(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    plain = value is None or isinstance(value, str | Tensor | int | float)
    return isinstance(value, Function | Bound) or (not plain and Truth(flag()))


_TYPE_NAMES: dict[type, set[str]] = {
    bool: {"bool", "int"},
    Truth: {"bool", "int"},
    int: {"int"},
    Size: {"int"},
    float: {"float"},
    str: {"str"},
    tuple: {"tuple"},
    Dict: {"dict"},
    ShapeOf: set(),
    Tensor: set(),
    Function: set(),
    type(None): set(),
}
_PLAIN_TYPES = {"bool", "int", "float", "str", "tuple", "list", "dict"}


@implements("builtins.isinstance")
def _isinstance(ev: Evaluator, call: Invocation, value: Value, types: Value, /) -> Value:
    ev.pin(value)
    return arithmetic.as_value(_is_instance(value, types))


def _is_instance(value: Value, types: Value) -> bool | Condition:
    if isinstance(value, Either):
        arms = (_is_instance(arm, types) for arm in (value.then, value.otherwise))
        return joins.either_truth(value.condition, *arms)
    if isinstance(types, tuple | Subscripted):
        answers = [
            _is_instance(value, one) for one in (types if isinstance(types, tuple) else types.args)
        ]
        return True in answers or (any(answer is not False for answer in answers) and flag())
    if isinstance(value, Instance) and (types in value.cls.lineage() or isinstance(types, Class)):
        return types in value.cls.lineage() or (not value.exact and flag())
    kinds = {value.kind} if isinstance(value, List) else _TYPE_NAMES.get(type(value))
    name = types.name.removeprefix("builtins.") if isinstance(types, External) else None
    if kinds is not None and (name in _PLAIN_TYPES or isinstance(types, Class)):
        # A parameter that is annotated as a list takes any sequence.
        either = (
            isinstance(value, List)
            and isinstance(value.cell.value, Repeated)
            and name in ("list", "tuple")
        )
        return flag() if either else name in kinds
    return flag()


@implements("builtins.type")
def _type(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    return value.cls if isinstance(value, Instance) and value.exact else NotImplemented


@dataclass(frozen=True)
class Super(Special):
    instance: Instance
    after: Class

    def attribute(self, ev: Evaluator, name: str) -> Value:
        member = self.instance.cls.member(name, self.after)
        if member is UNBOUND:
            return library.inherited(ev, self.instance, name)
        return objects.bind(ev, member, self.instance, ast.Pass())


@implements("builtins.super")
def _super(ev: Evaluator, call: Invocation, cls: Value = None, instance: Value = None, /) -> Value:
    function = ev.frame.function
    if cls is None and function and function.node.args.args:
        cls, instance = function.owner, ev.frame.scope.get(function.node.args.args[0].arg)
    return (
        Super(instance, cls)
        if isinstance(cls, Class) and isinstance(instance, Instance)
        else NotImplemented
    )


@implements("builtins.locals", "builtins.globals", "builtins.eval", "builtins.exec")
def _introspect(ev: Evaluator, call: Invocation, /, *args: Value) -> Value:
    message = "a model runs as generated source, whose variables are not those written here"
    return ev.unsupported(
        call.node, message, "name the values directly, or do this in an `@mf.extern` function"
    )


@implements("typing.cast")
def _cast(ev: Evaluator, call: Invocation, hint: Value, value: Value, /) -> Value:
    return value


@implements("builtins.reveal_type", "typing.reveal_type")
def _reveal_type(ev: Evaluator, call: Invocation, value: Value, /) -> Value:
    ev.observe(call.node, observations.Special("identity"))
    shown = value
    if isinstance(value, List) and containers.parts(value) and not containers.holds_tensors(value):
        with suppress(Lost, Refusal):
            shown = describe(tensors.as_data(ev, value, call.node), ev.solver).tensor()
    ev.reveal(
        syntax_of(call, 0),
        Refusal(f'Revealed type is "{containers.spell(shown)}"', diagnostics.REVEAL),
    )
    return value
