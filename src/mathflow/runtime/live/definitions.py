"""Reflecting modules, functions and classes."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

import tensorflow as tf

from mathflow.check.library_objects import Field
from mathflow.check.state.scopes import Class, Scope
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Bound, External, Function, Module, Value
from mathflow.check.stubs.python import enums
from mathflow.check.stubs.tf.gradients import CustomGradient
from mathflow.check.syntax import names
from mathflow.check.syntax.source import Source
from mathflow.ops.values import Unknown
from mathflow.runtime import introspection
from mathflow.runtime.decorated import ExternDefinition, ModelDefinition
from mathflow.runtime.live import libraries, sources
from mathflow.runtime.live.scopes import ClosureScope, Getter, LiveScope, Reflector, Route
from mathflow.runtime.snapshots import Snapshot

# For each kind of descriptor, the attribute that holds its function, and how it binds that.
_DESCRIPTORS: dict[type, tuple[str, Literal["static", "class", "property", "cached"]]] = {
    staticmethod: ("__func__", "static"),
    classmethod: ("__func__", "class"),
    property: ("fget", "property"),
    functools.cached_property: ("func", "cached"),
}
# What these decorators make of a function.
_CACHED: type = type(functools.cache(abs))
_NAME_SCOPED = tf.Module.with_name_scope(lambda: None).__code__
_WITH_GRADIENT: type = type(tf.custom_gradient(abs))


def reflect(reflector: Reflector, thing: Any) -> Value:
    """Return None for what is no module, function or class."""
    if isinstance(thing, ExternDefinition):
        return extern(reflector, thing)
    if type(thing) in _DESCRIPTORS:
        attribute, binding = _DESCRIPTORS[type(thing)]
        return _altered(reflector.fixed(getattr(thing, attribute)), binding=binding)
    if isinstance(thing, tf.types.experimental.PolymorphicFunction):
        return _altered(reflector.fixed(thing.python_function), wrapped=True)
    if type(thing) is _CACHED or (inspect.isfunction(thing) and thing.__code__ is _NAME_SCOPED):
        return _altered(reflector.fixed(vars(thing)["__wrapped__"]), wrapped=True)
    if type(thing) is _WITH_GRADIENT:
        return _with_gradient(reflector, thing)
    if (callable(thing) or inspect.ismodule(thing)) and (name := libraries.name_of(thing)):
        return External(name)
    if isinstance(thing, types.ModuleType):
        readable = reflector.follows(thing.__name__, vars(thing).get("__file__"))
        return Module(reflector.globals(vars(thing))) if readable else Unknown()
    if isinstance(thing, type):
        return _class(reflector, thing)
    return (
        _readable(reflector, thing)
        if isinstance(thing, ModelDefinition | types.FunctionType)
        else None
    )


def set_owner(reflector: Reflector, function: Function, owner: type | None) -> None:
    """Say in which class a method is written, which `super()` and private names go by."""
    if owner and isinstance(cls := reflector.fixed(owner), Class):
        function.owner = cls


def _altered(function: Value, **changes: Any) -> Value:
    return dataclasses.replace(function, **changes) if isinstance(function, Function) else Unknown()


def _with_gradient(reflector: Reflector, live: Any) -> Value:
    function = reflector.fixed(live.__wrapped__)
    if live._f is not live.__wrapped__:
        # TensorFlow wrote the gradient, as `tf.recompute_grad` does.
        return _altered(function, wrapped=True)
    return CustomGradient(function) if isinstance(function, Function | Bound) else Unknown()


def _readable(reflector: Reflector, live: ModelDefinition | types.FunctionType) -> Value:
    try:
        if isinstance(live, ModelDefinition):
            is_bare = live._wrapper is None and live._receiver is None
            return model(reflector, live) if is_bare else Unknown()
        readable = reflector.follows(live.__globals__.get("__name__"), live.__code__.co_filename)
        return _function(reflector, live, None) if readable else Unknown()
    except sources.NoSource:
        return Unknown()


def model(reflector: Reflector, live: ModelDefinition) -> Function:
    """Raises `NoSource`."""
    function = _function(reflector, live._function, live._snapshot)
    function.role, function.optimize = "model", live._optimize
    function.jit = live._jit is not False
    reflector.remember(live, function)
    return function


def _function(
    reflector: Reflector, live: types.FunctionType, snapshot: Snapshot | None
) -> Function:
    source, node = sources.locate(live, snapshot.lines if snapshot else None)
    # Guarded because IPython's autoreload replaces them on the same function object.
    for part in ("__code__", "__defaults__", "__kwdefaults__"):
        reflector.guard(getattr(live, part), Route(live, (Getter(part),)))
    # `functools.wraps` gives a wrapper the annotations of another function.
    written = {parameter.arg for parameter in names.parameters(node.args) if parameter.annotation}
    written |= {"return"} if getattr(node, "returns", None) else set()
    hints = {
        name: hint for name, hint in introspection.annotations_of(live).items() if name in written
    }
    defaults = sources.defaults_of(introspection.signature(live, follow_wrapped=False))
    scope = _closure(reflector, live, snapshot)
    return Function(node, source, scope, _named(reflector, defaults), _named(reflector, hints))


def extern(reflector: Reflector, live: ExternDefinition) -> Function:
    """Reflect an extern from its signature alone, as it need have no source."""
    signature, inner = introspection.signature(live._function), inspect.unwrap(live._function)
    is_python = isinstance(inner, types.FunctionType)
    source = _stub(getattr(live, "__name__", ""), signature, inner.__code__ if is_python else None)
    node = source.tree.body[0]
    assert isinstance(node, ast.FunctionDef)
    scope = _closure(reflector, inner, live._snapshot) if is_python else reflector.globals({})
    hints = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    hints["return"] = signature.return_annotation
    hints = {name: hint for name, hint in hints.items() if hint is not signature.empty}
    defaults = _named(reflector, sources.defaults_of(signature))
    return Function(node, source, scope, defaults, _named(reflector, hints), role="extern")


def _stub(name: str, signature: inspect.Signature, code: types.CodeType | None) -> Source:
    """Return a `def` with no body and no annotations, on the line of the real one."""
    bare = inspect.Signature(
        [
            p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else None)
            for p in signature.parameters.values()
        ]
    )
    path, line = (code.co_filename, code.co_firstlineno) if code else ("<extern>", 1)
    definition = f"def {name if name.isidentifier() else 'extern'}{bare}: ..."
    return Source(path, "\n" * (line - 1) + definition)


def _closure(reflector: Reflector, live: types.FunctionType, snapshot: Snapshot | None) -> Scope:
    enclosing = snapshot.enclosing if snapshot else {}
    return ClosureScope(reflector, live, reflector.globals(live.__globals__), enclosing)


def _named(reflector: Reflector, things: Mapping[str, object]) -> dict[str, Value]:
    return {name: reflector.fixed(thing) for name, thing in things.items()}


def _class(reflector: Reflector, live: type) -> Value:
    home = getattr(sys.modules.get(live.__module__), "__dict__", {})
    if issubclass(live, enum.Enum):
        return enums.Enumeration(_named(reflector, live.__members__))
    if not reflector.follows(live.__module__, home.get("__file__")):
        return Unknown()
    members = LiveScope("class", reflector, live, Route(live), reflector.globals(home))
    cls = members.cls = Class(live.__name__, (), members)
    # Remembered before its fields are read, since their annotations may name the class.
    reflector.remember(live, cls)
    cls.bases = reflector.each(live.__bases__)
    hints = introspection.annotations_of(live)
    cls.fields = _named(reflector, {k: h for k, h in hints.items() if "ClassVar" not in str(h)})
    _describe_record(reflector, live, cls)
    return cls


def _describe_record(reflector: Reflector, live: type, cls: Class) -> None:
    """Put back the defaults that were written, in place of what Python generated from them."""
    own, defaults = vars(live), {}
    if issubclass(live, tuple) and "_field_defaults" in own:
        cls.record, cls.fields = "tuple", dict.fromkeys(own["_fields"]) | cls.fields
        defaults = dict.fromkeys(cls.fields, UNBOUND) | _named(reflector, own["_field_defaults"])
    elif dataclasses.is_dataclass(live):
        cls.record = "dataclass"
        cls.fields.pop("_", None)
        defaults = {field.name: _field(reflector, field) for field in dataclasses.fields(live)}
    elif typing.is_typeddict(live):
        cls.record = "dict"
    for name, default in defaults.items():
        cls.members.cell(name).value = default
    for name in ("__init__", "__new__") if cls.record else ():
        # Those that Python wrote have no source, and do what the fields say.
        if not isinstance(cls.members.get(name), Function):
            cls.members.cell(name).value = UNBOUND


def _field(reflector: Reflector, field: dataclasses.Field[Any]) -> Value:
    default, factory = (
        UNBOUND if part is dataclasses.MISSING else reflector.fixed(part)
        for part in (field.default, field.default_factory)
    )
    return Field(default, factory, field.init, field.kw_only is True)
