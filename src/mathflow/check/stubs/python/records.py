"""Dataclasses, named tuples and namespaces."""

from __future__ import annotations

import ast

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import Field
from mathflow.check.semantics import containers
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Instance, Invocation, Value
from mathflow.check.stubs.common import fields_of
from mathflow.check.stubs.python.functions import Partial
from mathflow.check.stubs.registry import Stub, implements


@implements("dataclasses.dataclass", "attrs.define", "attrs.frozen")
def _dataclass(ev: Evaluator, call: Invocation, cls: Value = None, **options: Value) -> Value:
    if not isinstance(cls, Class):
        return Partial(Stub(_dataclass), (), options)
    cls.record, fields = "dataclass", list(cls.fields)
    first = 0 if options.get("kw_only") is True else len(fields)
    for index, (name, hint) in enumerate(list(cls.fields.items())):
        if isinstance(hint, ast.expr) and ast.unparse(hint).endswith("KW_ONLY"):
            first = min(first, index)
            del cls.fields[name]
    cls.keyword_only = frozenset(fields[first:])
    return cls


@implements("dataclasses.field")
def _field(
    ev: Evaluator,
    call: Invocation,
    default: Value = UNBOUND,
    default_factory: Value = UNBOUND,
    init: Value = True,
    kw_only: Value = False,
    **options: Value,
) -> Value:
    return Field(default, default_factory, init is not False, kw_only is True)


@implements("dataclasses.replace", "record._replace")
def _replace(ev: Evaluator, call: Invocation, record: Value, /, **changes: Value) -> Value:
    if not isinstance(record, Instance) or not record.cls.record_kind:
        return NotImplemented
    cls, fields = record.cls, fields_of(ev, record, call.node)
    if stray := changes.keys() - fields.keys():
        return ev.python_error(call.node, f"`{cls.name}` has no field `{min(stray)}`")
    if cls.record_kind == "tuple":
        return containers.new_instance(ev, cls, fields | changes)
    # A dataclass is made afresh, so `__post_init__` works out its derived fields again.
    derived = {name for name in fields if isinstance(f := cls.member(name), Field) and not f.init}
    kept = {name: value for name, value in fields.items() if name not in derived}
    return ev.call(cls, call.passing(**kept | changes))


@implements("dataclasses.astuple")
def _as_tuple(ev: Evaluator, call: Invocation, record: Value) -> Value:
    if not isinstance(record, Instance):
        return NotImplemented
    return tuple(fields_of(ev, record, call.node).values())


@implements("dataclasses.fields")
def _fields(ev: Evaluator, call: Invocation, record: Value) -> Value:
    cls = record.cls if isinstance(record, Instance) else record
    if not isinstance(cls, Class):
        return NotImplemented
    return tuple(_namespace(ev, call, name=name) for name in cls.all_fields())


@implements("record._asdict")
def _as_dict(ev: Evaluator, call: Invocation, record: Value) -> Value:
    if not isinstance(record, Instance):
        return NotImplemented
    return containers.new_dict(ev, fields_of(ev, record, call.node))


@implements("dataclasses.asdict")
def _as_nested_dict(ev: Evaluator, call: Invocation, record: Value) -> Value:
    """It copies the collections inside, and turns the dataclasses there into dicts too."""

    def converted(value: Value) -> Value:
        if isinstance(value, Instance) and value.cls.record_kind == "dataclass":
            return _as_nested_dict(ev, call, value)
        return containers.map_leaves(ev, value, lambda leaf: leaf)

    if not isinstance(record, Instance):
        return NotImplemented
    fields = fields_of(ev, record, call.node)
    return containers.new_dict(ev, {name: converted(value) for name, value in fields.items()})


@implements("collections.namedtuple")
def _named_tuple(
    ev: Evaluator, call: Invocation, name: Value, fields: Value, *, defaults: Value = ()
) -> Value:
    names = (
        fields.replace(",", " ").split() if isinstance(fields, str) else containers.parts(fields)
    )
    if not isinstance(name, str) or not names or not all(isinstance(n, str) for n in names):
        return NotImplemented
    members = Scope("class", ev.frame.scope, ev.store)
    for field, default in zip(names[::-1], containers.parts(defaults)[::-1], strict=False):
        ev.store.write(members.cell(str(field)), default)
    return Class(name, (), members, dict.fromkeys(map(str, names)), "tuple")


@implements("typing.NamedTuple")
def _typed_tuple(ev: Evaluator, call: Invocation, name: Value, fields: Value) -> Value:
    pairs = [containers.parts(pair) for pair in containers.parts(fields)]
    if any(len(pair) != 2 for pair in pairs):
        return NotImplemented
    cls = _named_tuple(ev, call, name, tuple(field for field, _ in pairs))
    if isinstance(cls, Class):
        cls.fields = {str(field): hint for field, hint in pairs}
    return cls


@implements("record class._make")
def _make(ev: Evaluator, call: Invocation, cls: Class, iterable: Value) -> Value:
    held = containers.items(ev, iterable, call.node)
    return ev.call(cls, call.passing(*held)) if isinstance(held, tuple) else NotImplemented


@implements("types.SimpleNamespace", "argparse.Namespace", "tf.train.Checkpoint")
def _namespace(ev: Evaluator, call: Invocation, /, **attributes: Value) -> Value:
    return containers.new_instance(ev, containers.PLAIN_OBJECT, attributes)
