"""Lists, tuples, dicts and shapes: their lengths, their items, and copies with other sizes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeAlias

from mathflow import limits
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.library_objects import ArrayLike, LibraryObject
from mathflow.check.semantics import laziness
from mathflow.check.state import joins, observations
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    Dict,
    Either,
    Instance,
    Invocation,
    List,
    ListKind,
    NoGradient,
    Range,
    ShapeOf,
    Value,
    known_int,
    options,
    plain_int,
)
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Scalar, Unknown
from mathflow.shapes.conditions import at_least
from mathflow.shapes.origin import Origin
from mathflow.shapes.size import Size, ceil_divide, maximum
from mathflow.shapes.tensor import Batch, Tensor, take_first

Items: TypeAlias = tuple[Value, ...] | Repeated
_NEVER_NESTED = (Tensor, Size, int, float, str)
_NESTED = (List, Dict, Repeated, dict, tuple, list, Either)
_DEEPEST_SHOWN = 6
# The class of an object that is nothing but its attributes.
PLAIN_OBJECT = Class("object", (), Scope("class"))


def new_list(
    ev: Evaluator,
    items: Iterable[Value] | Repeated | Unknown,
    kind: ListKind = "list",
) -> List:
    return List(
        ev.store.new(items if isinstance(items, Repeated | Unknown) else tuple(items)), kind
    )


def new_dict(ev: Evaluator, entries: dict[Any, Value] | Repeated | Unknown) -> Dict:
    return Dict(ev.store.new(entries))


def new_instance(ev: Evaluator, cls: Class, attributes: dict[str, Value]) -> Instance:
    instance = Instance(
        cls, Scope("instance", store=ev.store), Mode.GUESS not in ev.mode, not ev.traced
    )
    for name, value in attributes.items():
        ev.store.write(instance.attributes.cell(name), value)
    return instance


@cache
def result_class(fields: tuple[str, ...]) -> Class:
    """Return the class of an op's named results."""
    return Class("result", (), Scope("class"), dict.fromkeys(fields), "tuple")


def fields_of(record: Instance) -> dict[str, Value]:
    return {name: record.attributes.get(name) for name in record.cls.all_fields()}


def is_named_tuple(value: Value) -> bool:
    return isinstance(value, Instance) and value.cls.record_kind == "tuple"


def loosen(value: Value) -> Value:
    """Make the numbers in a value flexible, as those from an instance or a closure are."""
    match value:
        case bool():
            return value
        case int() | Size() if known_int(value) is not None:
            return Size.of(value).loosened()
        case Tensor():
            # An axis written as 1 is there to be stretched or tiled; no named size is meant by it.
            return value.map_sizes(lambda s: s if s.value in (None, 1) else s.loosened())
        case tuple():
            return tuple(map(loosen, value))
        case List() | Dict() if not value.loose:
            return replace(value, loose=True)
        case Either(condition, then, otherwise):
            return Either(condition, loosen(then), loosen(otherwise))
    return value


def contents(container: List | Dict) -> object:
    held = container.cell.value
    if held is UNBOUND or (isinstance(container, List) and container.is_stale):
        return Unknown()
    if not container.loose:
        return held
    if isinstance(held, Repeated):
        return Repeated(loosen(held.item), held.length)
    return {k: loosen(v) for k, v in held.items()} if isinstance(held, dict) else loosen(held)


def opened(value: Value) -> object:
    """Return the contents of a list or a dict, and any other value as it is."""
    return contents(value) if isinstance(value, List | Dict) else value


def length(ev: Evaluator, value: Value) -> Size | None:
    match value:
        case Range(start, stop, step):
            sign = 1 if (step.value or 1) > 0 else -1
            count = maximum(ceil_divide((stop - start) * sign, step * sign), 0)
            return ev.solver.facts.simplify(count) if step.value or not _signed(step) else None
        case ShapeOf(axes):
            return length(ev, axes)
        case List(is_stale=True):
            return None
        case List() | Dict():
            ev.literal_uses.record(value, "python")
            return length(ev, value.cell.value)
        case Repeated():
            return value.length
        case tuple():
            batches = [axis.rank for axis in value if isinstance(axis, Batch)]
            return sum(batches, Size.of(len(value) - len(batches)))
        case dict() | str() | bytes():
            return Size.of(len(value))
        case Instance() if is_named_tuple(value):
            return Size.of(len(value.cls.all_fields()))
        case ArrayLike() if split := take_first(value.as_array().shape, 1):
            return split[0][0]
    return None


def _signed(size: Size) -> bool:
    return any(symbol.signed for symbol in size.symbols)


def spread(ev: Evaluator, value: Value, node: ast.AST) -> Items | None:
    """Return what iterating gives, leaving any `...` of a shape in place. None if unknown."""
    match value:
        case tuple():
            return value
        case str() if len(value) <= limits.UNROLLED_ITERATIONS:
            return tuple(value)
        case ShapeOf(axes):
            return tuple(plain_int(a) if isinstance(a, Size) else a for a in axes)
        case Range():
            return _range_items(ev, value)
        case List():
            ev.literal_uses.record(value, "python")
            held = contents(value)
            if value.kind == "iterator":
                # Whatever reads it may stop at any item.
                laziness.consume(ev, value)
                rest = Repeated(held.item, Size.fresh()) if isinstance(held, Repeated) else None
                ev.store.mutate(value.cell, rest or Unknown())
            if isinstance(held, tuple) and value.cell in ev.store.summaries:
                return tuple(map(joins.one_of, held))
            return held if isinstance(held, tuple | Repeated) else None
        case Dict():
            held = contents(value)
            if isinstance(held, Repeated):
                return Repeated(Scalar("string"), held.length)
            return tuple(held) if isinstance(held, dict) else None
        case Instance() if is_named_tuple(value):
            return tuple(ev.attribute(value, name, node) for name in value.cls.all_fields())
        case Instance() if value.cls.member("__iter__") is not UNBOUND:
            method = ev.attribute(value, "__iter__", node)
            iterator = ev.call(method, Invocation(node, indirect=True))
            if not isinstance(iterator, Instance):
                return spread(ev, iterator, node)
            # The user's own iterator is not followed, but what its `__next__` changes is forgotten.
            advance = ev.attribute(iterator, "__next__", node)
            ev.call(Unknown(), Invocation(node, (advance,), indirect=True))
        case LibraryObject() if (known := value.items(ev)) is not None:
            return known
        case Tensor():
            return _rows(ev, value, node)
    ev.used_as_tensor(value, node)
    return None


def items(ev: Evaluator, value: Value, node: ast.AST) -> Items | None:
    """Return what iterating gives. None if that is not known."""
    found = spread(ev, value, node)
    if isinstance(found, tuple) and any(isinstance(item, Batch) for item in found):
        return Repeated(joins.varying_size(), length(ev, found) or Size.fresh())
    return found


def _range_items(ev: Evaluator, span: Range) -> Items:
    count = length(ev, span)
    count = Size.fresh() if count is None else count
    if (known := ev.solver.value(count)) is not None and known <= limits.UNROLLED_ITERATIONS:
        return tuple(plain_int(span.start + span.step * index) for index in range(known))
    return Repeated(span.start + span.step * joins.varying_size(), count)


def may_hold_objects(tensor: Tensor) -> bool:
    """Tell whether an element of an array may be a string, a list or an array, and no number."""
    return tensor.form == "numpy" and tensor.dtype.kind in ("any", "string", "other")


def _rows(ev: Evaluator, tensor: Tensor, node: ast.AST) -> Items | None:
    if (split := take_first(tensor.shape, 1)) is None:
        ev.fail(node, f"cannot iterate over a scalar, {tensor}")
        return None
    (count,), rest = split
    if tensor.form != "numpy" and ev.traced:
        # A graph's tensors cannot be iterated, so the generated source unstacks this one.
        ev.observe(node, observations.Idiom("unstack"))
    if not rest and not ev.proving and may_hold_objects(tensor):
        return Repeated(Unknown(), count)
    row = Tensor(tensor.dtype, rest, "numpy" if tensor.form == "numpy" else "tensor")
    if (known := ev.solver.value(count)) is None or known > limits.UNROLLED_ITERATIONS:
        return Repeated(row, count)
    if tensor.contents is not None and not rest and len(tensor.contents) == known:
        return tuple(row.with_contents([element]) for element in tensor.contents)
    return (row,) * known


def as_repeated(ev: Evaluator, held: Items) -> Repeated:
    if isinstance(held, Repeated):
        return held
    return Repeated(joins.summary(ev.store, ev.solver, list(held)), Size.of(len(held)))


def concatenate(ev: Evaluator, a: Items | None, b: Items | None) -> Items | Unknown:
    if a is None or b is None:
        return Unknown()
    if isinstance(a, tuple) and isinstance(b, tuple):
        if len(a) + len(b) > limits.LITERAL_NUMBERS:
            raise limits.LimitError(f"a list is past the limit of {limits.LITERAL_NUMBERS:,} items")
        return a + b
    kinds = [item for side in (a, b) for item in (side if isinstance(side, tuple) else [side.item])]
    total = sum((length(ev, side) or Size.of(0) for side in (a, b)), Size.of(0))
    return Repeated(joins.summary(ev.store, ev.solver, kinds), total)


def extend(ev: Evaluator, target: List, more: Items | None) -> None:
    ev.literal_uses.record(target, "python")
    if target.kind == "iterator" and target.first_item_at is None:
        target.first_item_at = len(ev.findings)
    held = target.cell.value
    known = held if isinstance(held, tuple | Repeated) else None
    ev.store.mutate(target.cell, concatenate(ev, known, more))


def repeat(ev: Evaluator, held: Items, times: Size) -> Items:
    count = ev.solver.value(times)
    if (
        isinstance(held, tuple)
        and count is not None
        and len(held) * count <= limits.LITERAL_NUMBERS
    ):
        return held * count
    if not ev.solver.decide(at_least(times, 0)):
        times = maximum(times, 0)
    many = as_repeated(ev, held)
    return Repeated(many.item, many.length * times)


def parts(value: Value) -> list[Value]:
    """Return the values directly inside one, in the order of `tf.nest.flatten`."""
    match value:
        case List() | Dict():
            return parts(value.cell.value)
        case Repeated():
            return [value.item]
        case dict():
            return [value[key] for key in sorted(value, key=str)]
        case tuple() | list():
            return list(value)
        case Either():
            return options(value)
        case Instance() if value.cls.record_kind:
            return list(fields_of(value).values())
    return []


def leaves(value: Value) -> Iterator[Value]:
    pending, allowance = [(value, 0)], limits.Allowance()
    while pending:
        value, depth = pending.pop()
        if isinstance(value, _NEVER_NESTED):
            yield value
            continue
        inner = parts(value)
        if depth < limits.CALL_DEPTH and (inner or isinstance(value, _NESTED)):
            allowance.spend(len(inner))
            pending += [(part, depth + 1) for part in reversed(inner)]
        else:
            yield value


def bound_depth(held: Iterable[Value]) -> None:
    """Refuse a tree so deep that a walk over it may never end, as its parts can be shared."""
    above: set[int] = set()
    for _ in range(limits.TREE_DEPTH):
        # A link back to a parent adds no level.
        nested = (v for v in held if isinstance(v, List | Dict | tuple) and id(v) not in above)
        if len(branches := list(islice(nested, 4))) < 2:
            return
        above.update(map(id, branches))
        held = chain.from_iterable(map(parts, branches))
    raise limits.LimitError(f"a tree of data is past the limit of {limits.TREE_DEPTH} levels")


def has_choice(value: Value) -> bool:
    """Tell whether a branch decides a part of a structure, whose leaves then mix both arms."""
    pending, allowance = [value], limits.Allowance()
    while pending and not isinstance(pending[-1], Either):
        allowance.spend(len(inner := parts(pending.pop())))
        pending += inner
    return bool(pending)


def holds_tensors(value: Value) -> bool:
    return any(isinstance(leaf, Tensor) and leaf.form != "numpy" for leaf in leaves(value))


def map_leaves(ev: Evaluator, value: Value, change: Callable[[Value], Value]) -> Value:
    """Return a copy of a structure with `change` applied to what is no container."""
    if isinstance(value, _NEVER_NESTED):
        return change(value)
    visit = partial(map_leaves, ev, change=change)
    match value:
        case List() | Dict():
            return replace(value, cell=ev.store.new(visit(value.cell.value)))
        case Repeated(item, count):
            return Repeated(visit(item), count)
        case dict():
            # In the order of `parts`, and kept in their own.
            return value | {key: visit(value[key]) for key in sorted(value, key=str)}
        case tuple():
            return tuple([visit(item) for item in value])
        case Either(condition, then, otherwise):
            return Either(condition, visit(then), visit(otherwise))
        case Instance() if value.cls.record_kind and not value.outside:
            fields = {name: visit(item) for name, item in fields_of(value).items()}
            return replace(new_instance(ev, value.cls, fields), outside=False, exact=value.exact)
    return change(value)


def map_sizes(ev: Evaluator, value: Value, change: Callable[[Size], Size]) -> Value:
    def visit(leaf: Value) -> Value:
        if isinstance(leaf, ShapeOf):
            return ShapeOf(tuple(change(a) if isinstance(a, Size) else a for a in leaf.axes))
        if isinstance(leaf, Tensor):
            return leaf.map_sizes(change)
        return plain_int(change(leaf)) if isinstance(leaf, Size) else leaf

    if isinstance(value, Repeated):
        return Repeated(value.item, change(value.length))
    if isinstance(value, List) and isinstance(value.cell.value, Repeated):
        return replace(value, cell=ev.store.new(map_sizes(ev, value.cell.value, change)))
    return map_leaves(ev, value, visit)


def format_type(value: Value, within: tuple[object, ...] = ()) -> str:
    """Return a value's type as an annotation would write it. `within` are the lists around it."""
    if isinstance(value, List | Dict):
        if value.cell in within or len(within) > _DEEPEST_SHOWN:
            return "Any"
        within += (value.cell,)
    nested = partial(format_type, within=within)
    match value:
        case Tensor():
            return repr(value)
        case Size():
            return "int" if value.flexible else f"Annotated[int, {value}]"
        case Scalar(kind):
            return "str" if kind == "string" else kind
        case tuple():
            return f"tuple[{', '.join(map(nested, value)) or '()'}]"
        case List() | Dict() | Either():
            kinds = list(dict.fromkeys(map(nested, parts(value)[:50])))
            inner = " | ".join(kinds) or "Any"
            if isinstance(value, List):
                return f"tuple[{inner}, ...]" if value.kind == "tuple" else f"list[{inner}]"
            return f"dict[str, {inner}]" if isinstance(value, Dict) else inner
        case Instance() if is_named_tuple(value):
            fields = ", ".join(f"{name}: {nested(v)}" for name, v in fields_of(value).items())
            return f"{value.cls.name}({fields})"
        case Instance():
            return value.cls.name
        case ShapeOf(axes):
            return f"TensorShape([{', '.join(map(str, axes))}])"
        case NoGradient():
            return "None"
        case None | bool() | int() | float() | complex() | str() | bytes():
            return "None" if value is None else type(value).__name__
    return {"Truth": "bool", "DType": "DType", "Range": "range"}.get(type(value).__name__, "Any")


def sourced(ev: Evaluator, tensor: Tensor, text: str) -> Tensor:
    """Say in messages that the sizes of a captured tensor come from `text`."""

    def stamp(size: Size) -> Size:
        old = size.origin
        if old and old.span and ev.in_plain_code:
            # Plain code shows what made the size, which is often far from this name.
            return size
        return size.with_origin(
            Origin(text, old.span if old else None, bool(old and old.deliberate), captured=True)
        )

    contents = None if tensor.form == "variable" else tensor.contents
    return replace(tensor.map_sizes(stamp), contents=contents, eager=tensor.form == "tensor")
