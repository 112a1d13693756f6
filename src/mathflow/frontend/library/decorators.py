"""mathflow's own functions, and the decorators whose effect on a function is known."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mathflow import diagnostics
from mathflow.frontend.library import implements
from mathflow.frontend.library.standard import Partial
from mathflow.frontend.semantics import containers
from mathflow.frontend.semantics.objects import Field
from mathflow.frontend.state import patterns
from mathflow.frontend.state.scopes import Scope
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    Bound,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Invocation,
    Method,
    Special,
    Value,
)
from mathflow.ops.values import Refusal

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


@implements("mathflow.Dim")
def _dim(ev: Evaluator, call: Invocation, name: Value) -> Value:
    return patterns.dim(name) if isinstance(name, str) and name.isidentifier() else NotImplemented


@implements("mathflow.dims")
def _dims(ev: Evaluator, call: Invocation, names: Value) -> Value:
    if not isinstance(names, str):
        return NotImplemented
    return tuple(map(patterns.dim, names.replace(",", " ").split()))


@dataclass(frozen=True)
class ModelOptions(Special):
    jit: bool
    optimize: bool

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if len(call.args) != 1 or not isinstance(function := call.args[0], Function):
            return NotImplemented
        if isinstance(function.node, ast.Lambda):
            return NotImplemented
        if isinstance(call.node, ast.Call) and call.node.args and not call.indirect:
            # `fast = mf.model(f)` leaves `f` itself a plain function.
            function = replace(function)
            ev.session.defined(function, ev, promoted=True)
        function.role, function.jit, function.optimize = "model", self.jit, self.optimize
        return function


@implements("mathflow.model")
def _model(
    ev: Evaluator,
    call: Invocation,
    function: Value = None,
    *,
    jit: Value = False,
    optimize: Value = True,
) -> Value:
    options = ModelOptions(jit is not False, optimize is not False)
    return options if function is None else options.call(ev, replace(call, args=(function,)))


@implements("mathflow.extern")
def _extern(ev: Evaluator, call: Invocation, function: Value) -> Value:
    return replace(function, role="extern") if isinstance(function, Function) else NotImplemented


@implements("builtins.staticmethod")
def _static(ev: Evaluator, call: Invocation, function: Value) -> Value:
    if isinstance(function, Function):
        function.binding = "static"
    return function


@implements("builtins.classmethod")
def _class_method(ev: Evaluator, call: Invocation, function: Value) -> Value:
    if isinstance(function, Function):
        function.binding = "class"
    return function


@implements("builtins.property", "functools.cached_property")
def _property(ev: Evaluator, call: Invocation, function: Value) -> Value:
    return (
        replace(function, binding="property") if isinstance(function, Function) else NotImplemented
    )


@implements(
    "tf.function",
    "tf.Module.with_name_scope",
    "tf.recompute_grad",
    "tf.grad_pass_through",
    "functools.cache",
    "functools.lru_cache",
)
def _transparent(
    ev: Evaluator, call: Invocation, /, function: Value = None, **options: Value
) -> Value:
    """A wrapper that keeps a function's types, and through which calls must still go."""
    if isinstance(function, Bound):
        return Bound(replace(function.function, wrapped=True), function.receiver)
    if isinstance(function, Function):
        return replace(function, wrapped=True)
    if isinstance(function, External | Instance | Special):
        return Partial(function, (), {})
    return (
        Method(_apply_later, None)
        if function is None or isinstance(function, int)
        else NotImplemented
    )


def _apply_later(ev: Evaluator, call: Invocation, _: None, function: Value) -> Value:
    return _transparent(ev, call, function)


@implements("tf.custom_gradient")
def _custom_gradient(ev: Evaluator, call: Invocation, function: Value) -> Value:
    return Method(_forward_pass, function) if isinstance(function, Function) else NotImplemented


def _forward_pass(
    ev: Evaluator, call: Invocation, function: Value, /, *args: Value, **kwargs: Value
) -> Value:
    ev.needs_autograph = True
    pair = ev.call(function, call.passing(*args, **kwargs))
    return pair[0] if isinstance(pair, tuple) and len(pair) == 2 else NotImplemented


@implements("abc.abstractmethod", "typing.final", "typing.override", "typing.no_type_check")
def _unchanged(ev: Evaluator, call: Invocation, decorated: Value) -> Value:
    return decorated


@implements("functools.wraps")
def _wraps(ev: Evaluator, call: Invocation, wrapped: Value) -> Value:
    return Method(lambda ev, call, _, wrapper: wrapper, None)


@implements("dataclasses.dataclass", "attrs.define", "attrs.frozen")
def _dataclass(ev: Evaluator, call: Invocation, cls: Value = None, **options: Value) -> Value:
    if isinstance(cls, Class):
        cls.record = "dataclass"
        return cls
    return Method(lambda ev, call, _, cls: _dataclass(ev, call, cls), None)


@implements("dataclasses.field")
def _field(
    ev: Evaluator,
    call: Invocation,
    default: Value = UNBOUND,
    default_factory: Value = UNBOUND,
    init: Value = True,
    **options: Value,
) -> Value:
    return Field(default, default_factory, init is not False)


@implements("dataclasses.replace", "record._replace")
def _replace(ev: Evaluator, call: Invocation, record: Value, /, **changes: Value) -> Value:
    if not isinstance(record, Instance):
        return NotImplemented
    if stray := changes.keys() - record.cls.all_fields().keys():
        return ev.refuse(
            call.node,
            Refusal(f"`{record.cls.name}` has no field `{min(stray)}`", diagnostics.SHAPE),
        )
    fields = {name: ev.attribute(record, name, call.node) for name in record.cls.all_fields()}
    return containers.new_instance(ev, record.cls, fields | changes)


@implements("dataclasses.astuple")
def _as_tuple(ev: Evaluator, call: Invocation, record: Value) -> Value:
    fields = _as_dict(ev, call, record)
    held = containers.contents(fields) if isinstance(fields, Dict) else None
    return tuple(held.values()) if isinstance(held, dict) else NotImplemented


@implements("dataclasses.asdict", "record._asdict")
def _as_dict(ev: Evaluator, call: Invocation, record: Value) -> Value:
    if not isinstance(record, Instance):
        return NotImplemented
    return containers.new_dict(
        ev, {k: ev.attribute(record, k, call.node) for k in record.cls.all_fields()}
    )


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


@implements("types.SimpleNamespace", "argparse.Namespace")
def _namespace(ev: Evaluator, call: Invocation, /, **attributes: Value) -> Value:
    return containers.new_instance(ev, containers.PLAIN_OBJECT, attributes)
