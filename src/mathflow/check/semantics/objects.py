"""The user's classes: making instances, reading their attributes and calling them."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from mathflow.check.contracts import hints, making, matching
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.library_objects import Field, LibraryObject
from mathflow.check.semantics import containers, unseen
from mathflow.check.state.patterns import (
    Step,
)
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Bound, Dict, Function, Instance, Invocation, List, Value
from mathflow.check.stubs.keras import subclasses
from mathflow.check.syntax import effects
from mathflow.ops.values import Unknown
from mathflow.shapes.tensor import Tensor

_DEFAULT = (int, float, str, tuple, Tensor, List, Dict, type(None))


@dataclass(frozen=True)
class Attributes(LibraryObject):
    """What `vars(instance)` and `instance.__dict__` give."""

    instance: Instance

    def escape(self) -> tuple[Value, ...]:
        return (self.instance,)


def bind(ev: Evaluator, member: Value, owner: Instance | Class, node: ast.AST) -> Value:
    """Return a class's member as it reads through the class or an instance."""
    if isinstance(member, LibraryObject) and isinstance(owner, Instance):
        return member.as_member(owner)
    if _has_method(member, "__get__"):
        instance, cls = (owner, owner.cls) if isinstance(owner, Instance) else (None, owner)
        return _call_method(ev, member, "__get__", node, instance, cls)
    if not isinstance(member, Function) or member.binding == "static":
        return member
    if member.binding == "class":
        return Bound(member, owner.cls if isinstance(owner, Instance) else owner)
    if isinstance(owner, Class):
        return member
    if member.binding in ("property", "cached"):
        value = ev.call(Bound(member, owner), Invocation(node, indirect=True))
        if member.binding == "cached" and owner.attributes.store is ev.store:
            ev.store.write(owner.attributes.cell(member.name), value)
        return value
    return Bound(member, owner)


def _has_method(value: Value, name: str) -> bool:
    return isinstance(value, Instance) and value.cls.member(name) is not UNBOUND


def _call_method(ev: Evaluator, owner: Value, name: str, node: ast.AST, *args: Value) -> Value:
    assert isinstance(owner, Instance)
    method = bind(ev, owner.cls.member(name), owner, node)
    return ev.call(method, Invocation(node, args, indirect=True))


def assign(ev: Evaluator, instance: Instance, name: str, value: Value, node: ast.AST) -> None:
    """Assign an attribute as `instance.name = value` does. UNBOUND deletes it."""
    if value is UNBOUND and _has_method(instance, "__delattr__"):
        _call_method(ev, instance, "__delattr__", node, name)
    elif value is not UNBOUND and isinstance(instance.cls.member("__setattr__"), Function):
        _call_method(ev, instance, "__setattr__", node, name, value)
    else:
        assign_directly(ev, instance, name, value, node)


def assign_directly(
    ev: Evaluator, instance: Instance, name: str, value: Value, node: ast.AST
) -> None:
    """Assign an attribute as `object.__setattr__` does."""
    member = instance.cls.member(name)
    is_property = isinstance(member, Function) and member.binding == "property"
    if name == "__dict__":
        unseen.forget_attributes(ev, instance)
    if is_property or _has_method(member, "__set__"):
        setter = member.setter if isinstance(member, Function) else None
        if isinstance(setter, Function) and value is not UNBOUND:
            ev.call(Bound(setter, instance), Invocation(node, (value,), indirect=True))
        elif not is_property and value is not UNBOUND:
            _call_method(ev, member, "__set__", node, instance, value)
        else:
            unseen.forget_attributes(ev, instance)
        return
    cell = instance.attributes.cell(name)
    if cell.value is UNBOUND and isinstance(member, _DEFAULT) and value is not UNBOUND:
        # A path that does not come by here still sees the class's value.
        cell.value = member
    subclasses.assign(ev, instance, name, value)
    for other in ev.store.aliases(instance.attributes):
        if isinstance(other, Scope):
            ev.store.write(other.cell(name), Unknown())


def attribute(ev: Evaluator, instance: Instance, name: str, node: ast.AST) -> Value:
    if _has_method(instance, "__getattribute__"):
        return ev.unknown(node, f"`{instance.cls.name}` defines `__getattribute__`")
    value = instance.attributes.get(name)
    if value is UNBOUND or _has_method(instance.cls.member(name), "__set__"):
        value = bind(ev, instance.cls.member(name), instance, node)
        if name == "build" and isinstance(value, Bound):
            return subclasses.wrapped_build(instance, value)
    if isinstance(value, Unknown | Field) or value is UNBOUND:
        value = _declared_value(ev, instance, name, value)
    if value is UNBOUND:
        return instance.cls if name == "__class__" else subclasses.inherited(ev, instance, name)
    if not instance.outside:
        return value
    path = f"`{_as_written(node)}`" if isinstance(node, ast.Attribute) else f"`{name}`"
    if isinstance(value, Unknown):
        return ev.unknown(node, f"the type of {path} is not known")
    return containers.loosen(
        containers.sourced(ev, value, path) if isinstance(value, Tensor) else value
    )


def _as_written(node: ast.Attribute) -> str:
    return ".".join(effects.chain(node)) or ast.unparse(node)


def own_attribute(ev: Evaluator, instance: Instance, name: str) -> Value:
    """Return what an instance holds itself, or else what its class declares of that attribute."""
    value = instance.attributes.get(name)
    return _declared_value(ev, instance, name, value) if isinstance(value, Unknown) else value


def _declared_value(ev: Evaluator, instance: Instance, name: str, value: Value) -> Value:
    if name not in instance.cls.all_fields() or not instance.outside:
        return UNBOUND if isinstance(value, Field) else value
    pattern = hints.of_fields(ev, instance.cls)[name]
    if hints.has_tensors(ev, pattern) and not hints.is_enforced(ev, pattern):
        return Unknown()
    factory = making.ValueFactory(ev, matching.sizes_of(ev, instance), "`{}`")
    made = factory.make(pattern, (Step("name", "self"), Step("attribute", name)))
    instance.attributes.cell(name).value = made
    return made


def construct(ev: Evaluator, cls: Class, call: Invocation) -> Value:
    if cls.member("__new__") is not UNBOUND and not cls.record_kind:
        return NotImplemented
    if cls.record_kind == "dict":
        return containers.new_dict(ev, Unknown() if call.args or call.unspread else {**call.kwargs})
    instance = containers.new_instance(ev, cls, {})
    if instance.outside:
        loosened = {name: containers.loosen(value) for name, value in call.kwargs.items()}
        call = replace(call, args=tuple(map(containers.loosen, call.args)), kwargs=loosened)
    initializer = cls.member("__init__")
    if isinstance(initializer, Function):
        ev.call(Bound(initializer, instance), replace(call, indirect=True))
    elif cls.record_kind and (refused := _fill_record(ev, instance, call)):
        return refused
    else:
        ev.call(subclasses.inherited(ev, instance, "__init__"), call)
    if Mode.SETUP not in ev.mode:
        ev.session.constructed(instance, ev)
    return instance


def _fill_record(ev: Evaluator, record: Instance, call: Invocation) -> Unknown | None:
    cls = record.cls
    defaults = {name: cls.member(name) for name in cls.all_fields()}
    order = [name for name, d in defaults.items() if not isinstance(d, Field) or d.init]
    named = {name for owner in cls.classes() for name in owner.keyword_only}
    named |= {name for name, d in defaults.items() if isinstance(d, Field) and d.keyword_only}
    positional = [name for name in order if name not in named]
    given = dict(zip(positional, call.args, strict=False)) | call.kwargs
    if len(call.args) > len(positional) or not given.keys() <= set(order):
        return ev.python_error(
            call.node, f"cannot make a `{cls.name}`: its fields are {', '.join(order)}"
        )
    for name, default in defaults.items():
        value = given.get(name, Unknown() if call.unspread else default)
        if isinstance(value, Field):
            value = (
                value.default
                if value.factory is UNBOUND
                else ev.call(value.factory, call.passing())
            )
        elif value is UNBOUND:
            return ev.python_error(call.node, f"cannot make a `{cls.name}`: `{name}` is missing")
        ev.store.write(record.attributes.cell(name), value)
    making.finish_record(ev, record, call.node)
    return None


def call(ev: Evaluator, instance: Instance, call: Invocation) -> Value:
    method = instance.cls.member("__call__")
    if method is UNBOUND:
        method = subclasses.inherited(ev, instance, "__call__")
    return (
        NotImplemented
        if method is UNBOUND
        else ev.call(bind(ev, method, instance, call.node), call)
    )
