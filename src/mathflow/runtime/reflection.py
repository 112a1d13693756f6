"""Live objects as the evaluator's values, with a guard on each that an expansion relies on."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import operator
import sys
import types
import typing
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mathflow import annotations, limits
from mathflow.decorator import extern, model
from mathflow.frontend import containers, library, names, objects, patterns
from mathflow.frontend.evaluator import Evaluator
from mathflow.frontend.expansion import Session
from mathflow.frontend.library import keras, standard, subclasses, training
from mathflow.frontend.scopes import Scope
from mathflow.frontend.source import Source
from mathflow.frontend.store import UNBOUND, Cell
from mathflow.frontend.values import (
    Bound,
    Class,
    Dict,
    External,
    Function,
    Instance,
    List,
    Module,
    ShapeOf,
    Subscripted,
    Value,
)
from mathflow.ops import layers
from mathflow.ops.values import Unknown
from mathflow.runtime import libraries, sources
from mathflow.runtime.live_scopes import ClosureScope, Item, LiveScope, ModuleScope, Route
from mathflow.runtime.model import BoundModel, Extern, Model
from mathflow.runtime.snapshots import Snapshot
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_DEFINITIONS = (types.FunctionType, types.ModuleType, type, Model, Extern)
_DEEPEST = 32


class Typed:
    """Stands in a structure for a tensor whose type is worked out already."""

    def __init__(self, type: Tensor) -> None:
        self.type = type


class Opaque:
    """Holds an object that must not be taken apart, though it may be a dataclass."""

    def __init__(self, value: object) -> None:
        self.value = value


class Guard(NamedTuple):
    route: Route
    fingerprint: object

    def holds(self, receiver: object) -> bool:
        return fingerprint(self.route.follow(receiver)) == self.fingerprint


def _class_name(thing: object) -> str:
    return libraries.name_of(type(thing)) or ""


def _is_sequence(thing: object) -> bool:
    return isinstance(thing, list | tuple) and not hasattr(thing, "_fields")


def fingerprint(thing: Any, depth: int = 0) -> object:
    """Return all that reflecting an object looks at, short of its attributes."""
    if type(thing) in _PLAIN or thing is UNBOUND:
        return type(thing), repr(thing) if isinstance(thing, float) else thing
    if form := libraries.form_of(thing):
        return (
            form,
            str(thing.dtype),
            libraries.sizes_of(thing),
            thing.item() if isinstance(thing, np.integer) else None,
        )
    if depth < _DEEPEST and (_is_sequence(thing) or isinstance(thing, dict)):
        items = thing.items() if isinstance(thing, dict) else enumerate(thing)
        return isinstance(thing, tuple), [
            (key, fingerprint(item, depth + 1)) for key, item in items
        ] if len(thing) <= limits.LITERAL_NUMBERS else None
    if isinstance(thing, tf.DType | tf.TensorShape | np.dtype | annotations.Dim):
        return repr(thing)
    if layers.has_rule(name := _class_name(thing)):
        return layers.reflect(name, thing)
    if name == "tf.keras.Sequential":
        return name, fingerprint(thing.layers, depth + 1)
    if isinstance(thing, types.MethodType | BoundModel):
        return _identity(thing.__func__), _identity(thing.__self__)
    # The attributes of the user's objects have guards of their own, as they are read.
    is_users = not isinstance(thing, _DEFINITIONS) and not library.is_library(
        type(thing).__module__.partition(".")[0]
    )
    return _identity(type(thing) if is_users or training.instance_of(name) else thing)


def _identity(thing: object) -> object:
    """Return what equals only that of the same object, without keeping the object alive."""
    # Python hands out one weak reference for as long as its object lives, and it equals itself.
    return id(thing), weakref.ref(thing) if type(thing).__weakrefoffset__ else type(thing)


class Reflector(Session):
    """The session of a live model. `package` is the model's own, whose helpers are followed."""

    def __init__(self, package: str) -> None:
        super().__init__()
        self.package = package
        # None once the expansion is done, after which nothing that is read needs a guard.
        self.guards: list[Guard] | None = []
        self.evaluators: weakref.WeakSet[Evaluator] = weakref.WeakSet()
        self._definitions: dict[int, tuple[object, Value]] = {}
        self._objects: dict[int, tuple[object, Value]] = {}

    def finish(self) -> list[Guard]:
        """Return the guards, and let go of the instances that were read."""
        guards, self.guards = self.guards or [], None
        self._objects.clear()
        return guards

    def outside(self, function: Function, ballot: Any = None) -> Evaluator:
        self.evaluators.add(ev := super().outside(function, ballot))
        return ev

    def in_annotation(self) -> bool:
        return any(ev.in_annotation for ev in self.evaluators)

    def tensorflow_has(self, name: str) -> bool:
        return (
            functools.reduce(
                lambda owner, part: getattr(owner, part, None), name.split(".")[1:], tf
            )
            is not None
        )

    def guarded(self, thing: object, route: Route, scope: Scope) -> Value:
        if self.guards is not None:
            self.guards.append(Guard(route, fingerprint(thing)))
        value = self.reflect(thing, route)
        if isinstance(value, Function) and scope.cls:
            value.owner = value.owner or scope.cls
        # Unlike source, a live object does not tell a size that was written as 1 from any other.
        return (
            value.map_sizes(Size.loosened)
            if isinstance(value, Tensor) and scope.kind == "instance"
            else value
        )

    def reflect(self, thing: Any, route: Route) -> Value:
        if type(thing) in _PLAIN or thing is UNBOUND:
            return thing
        if isinstance(thing, Typed | Opaque):
            return thing.type if isinstance(thing, Typed) else self.reflect(thing.value, route)
        if len(route.steps) > _DEEPEST:
            return Unknown()
        if isinstance(thing, np.integer):
            return int(thing)
        if form := libraries.form_of(thing):
            return libraries.type_of(thing, form)
        lasting = isinstance(thing, _DEFINITIONS)
        known = self._definitions if lasting else self._objects if self.guards is not None else {}
        if id(thing) not in known:
            known[id(thing)] = thing, Unknown()
            found = self._type(thing) or self._definition(thing)
            known[id(thing)] = thing, self._object(thing, route) if found is None else found
        return known[id(thing)][1]

    def _type(self, thing: Any) -> Value:
        """Reflect what annotations are made of. None for anything else."""
        if isinstance(thing, annotations.Dim):
            if isinstance(thing._formula, str):
                return patterns.dim(thing._formula)
            combine, left, right = thing._formula
            sides: list[Any] = [left, right]
            return combine(*(self._type(side) or Size.of(operator.index(side)) for side in sides))
        if isinstance(thing, annotations.TensorAnnotation):
            base = External(f"mathflow.{thing.__name__}")
            return base if thing.axes is None else Subscripted(base, self._all(thing.axes))
        if isinstance(thing, tf.DType | np.dtype) or (
            isinstance(thing, type) and issubclass(thing, np.generic)
        ):
            return libraries.dtype_of(
                thing if isinstance(thing, tf.DType | np.dtype) else thing.__name__
            )
        if isinstance(thing, typing.ForwardRef):
            return thing.__forward_arg__
        if type(thing).__name__ == "TypeAliasType":
            return self.reflect(thing.__value__, Route(None))
        if (origin := typing.get_origin(thing)) is not None:
            union = origin in (typing.Union, types.UnionType)
            arguments = tuple(None if arg is type(None) else arg for arg in typing.get_args(thing))
            return Subscripted(
                External("typing.Union") if union else self.reflect(origin, Route(None)),
                self._all(arguments),
            )
        return None

    def _all(self, things: Any) -> tuple[Value, ...]:
        return tuple(self.reflect(thing, Route(thing)) for thing in things)

    def _definition(self, thing: Any) -> Value:
        """Reflect modules, classes and functions. None for anything else."""
        if thing is model or thing is extern:
            return External("mathflow.model" if thing is model else "mathflow.extern")
        if isinstance(thing, Model):
            with suppress(sources.NoSource):
                if thing._wrapper is None and thing._receiver is None:
                    return self.model(thing)
            return Unknown()
        if isinstance(thing, Extern):
            return self.extern(thing)
        if isinstance(thing, staticmethod | classmethod | property | functools.cached_property):
            inner = (
                getattr(thing, "__func__", None)
                or getattr(thing, "fget", None)
                or getattr(thing, "func", None)
            )
            found = self.reflect(inner, Route(inner))
            if isinstance(found, Function):
                found.binding = (
                    "static"
                    if isinstance(thing, staticmethod)
                    else "class"
                    if isinstance(thing, classmethod)
                    else "property"
                )
            return found
        if isinstance(thing, tf.types.experimental.PolymorphicFunction):
            found = self.reflect(inner := thing.python_function, Route(inner))
            return (
                dataclasses.replace(found, wrapped=True)
                if isinstance(found, Function)
                else Unknown()
            )
        if (callable(thing) or isinstance(thing, types.ModuleType)) and (
            name := libraries.name_of(thing)
        ):
            return External(name)
        if isinstance(thing, types.ModuleType):
            readable = libraries.is_readable(
                thing.__name__, getattr(thing, "__file__", None), self.package
            )
            return Module(self._globals(vars(thing))) if readable else Unknown()
        if isinstance(thing, type):
            return self._class(thing)
        if not isinstance(thing, types.FunctionType):
            return None
        try:
            readable = libraries.is_readable(
                thing.__globals__.get("__name__"), thing.__code__.co_filename, self.package
            )
            return self.function(thing) if readable else Unknown()
        except sources.NoSource:
            return Unknown()

    def _globals(self, namespace: dict[str, Any]) -> Scope:
        if id(namespace) not in self._definitions:
            self._definitions[id(namespace)] = (
                namespace,
                ModuleScope("module", self, namespace, Route(namespace)),
            )
        scope = self._definitions[id(namespace)][1]
        assert isinstance(scope, Scope)
        return scope

    def _closure(self, function: types.FunctionType, snapshot: Snapshot | None) -> Scope:
        scope = ClosureScope(
            "function", self, function, Route(function), self._globals(function.__globals__)
        )
        scope.enclosing = snapshot.enclosing if snapshot else {}
        return scope

    def function(self, function: types.FunctionType, snapshot: Snapshot | None = None) -> Function:
        source, node = sources.locate(function, snapshot.lines if snapshot else None)
        written = {p.arg for p in names.parameters(node.args) if p.annotation}
        written |= {"return"} if getattr(node, "returns", None) else set()
        hints = {name: hint for name, hint in function.__annotations__.items() if name in written}
        return self._described(
            node,
            source,
            self._closure(function, snapshot),
            inspect.signature(function, follow_wrapped=False),
            hints,
        )

    def _described(
        self,
        node: names.FunctionNode,
        source: Source,
        scope: Scope,
        signature: inspect.Signature,
        hints: Mapping[str, Any],
    ) -> Function:
        defaults = {
            name: p.default for name, p in signature.parameters.items() if p.default is not p.empty
        }
        reflected = (
            dict(zip(part, self._all(part.values()), strict=True)) for part in (defaults, hints)
        )
        return Function(node, source, scope, *reflected)

    def model(self, live: Model) -> Function:
        """Reflect a model. Raises `NoSource`."""
        function = self.function(live._function, live._snapshot)
        function.role, function.jit, function.optimize = (
            "model",
            live._jit is not False,
            live._optimize,
        )
        self._definitions[id(live)] = live, function
        return function

    def extern(self, live: Extern) -> Function:
        """Reflect an extern from its signature alone, as it need have no source."""
        signature, inner = inspect.signature(live._function), inspect.unwrap(live._function)
        bare = [
            p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else None)
            for p in signature.parameters.values()
        ]
        name = getattr(live, "__name__", "")
        code = getattr(inner, "__code__", None)
        above = "\n" * (code.co_firstlineno - 1 if code else 0)
        source = Source(
            code.co_filename if code else "<extern>",
            f"{above}def {name if name.isidentifier() else 'extern'}{inspect.Signature(bare)}: ...",
        )
        node = source.tree.body[0]
        assert isinstance(node, ast.FunctionDef)
        scope = self._closure(inner, live._snapshot) if code else self._globals({})
        hints = {name: p.annotation for name, p in signature.parameters.items()} | {
            "return": signature.return_annotation
        }
        function = self._described(
            node,
            source,
            scope,
            signature,
            {k: v for k, v in hints.items() if v is not signature.empty},
        )
        function.role = "extern"
        return function

    def _class(self, live: type) -> Value:
        home = sys.modules.get(live.__module__)
        if issubclass(live, enum.Enum) or not libraries.is_readable(
            live.__module__, getattr(home, "__file__", None), self.package
        ):
            return Unknown()
        members = LiveScope(
            "class", self, live, Route(live), self._globals(vars(home) if home else {})
        )
        cls = members.cls = Class(live.__name__, (), members)
        self._definitions[id(live)] = live, cls
        cls.bases = self._all(live.__bases__)
        hints = inspect.get_annotations(live)
        cls.fields = {
            name: self.reflect(hint, Route(hint))
            for name, hint in hints.items()
            if "ClassVar" not in str(hint)
        }
        if "_fields" in vars(live):
            cls.record, cls.fields = "tuple", dict.fromkeys(vars(live)["_fields"]) | cls.fields
            generated = {
                name: vars(live)["_field_defaults"].get(name, UNBOUND) for name in cls.fields
            }
        elif dataclasses.is_dataclass(live):
            cls.record = "dataclass"
            generated = {field.name: field for field in dataclasses.fields(live)}
        else:
            cls.record, generated = "dict" if typing.is_typeddict(live) else None, {}
        for name, default in generated.items():
            members.cell(name).value = self._default(default)
        for name in ("__init__", "__new__") if cls.record else ():
            # Those that Python wrote for a record have no source, and do what its fields say.
            if not isinstance(members.get(name), Function):
                members.cell(name).value = UNBOUND
        return cls

    def _default(self, default: Any) -> Value:
        if not isinstance(default, dataclasses.Field):
            return self.reflect(default, Route(default))
        value, factory = (
            UNBOUND if part is dataclasses.MISSING else self.reflect(part, Route(part))
            for part in (default.default, default.default_factory)
        )
        return objects.Field(value, factory, default.init)

    def _object(self, thing: Any, route: Route) -> Value:
        if _is_sequence(thing) or isinstance(thing, dict):
            return self._container(thing, route)
        if isinstance(thing, tf.TensorShape):
            return ShapeOf(
                (Batch(),)
                if thing.rank is None
                else tuple(Size.fresh() if n is None else Size.of(n) for n in thing)
            )
        if isinstance(thing, types.MethodType | BoundModel):
            function, receiver = self._all([thing.__func__, thing.__self__])
            return Bound(function, receiver) if isinstance(function, Function) else Unknown()
        if isinstance(thing, functools.partial):
            keywords = dict(zip(thing.keywords, self._all(thing.keywords.values()), strict=True))
            return standard.Partial(self._all([thing.func])[0], self._all(thing.args), keywords)
        if name := _class_name(thing):
            namespace = name in ("types.SimpleNamespace", "argparse.Namespace")
            return (
                self._instance(containers.PLAIN_OBJECT, thing, route)
                if namespace
                else self._library_object(name, thing, route)
            )
        if libraries.is_keras(thing, "Model") and type(thing).__name__ == "Functional":
            return self._functional(thing)
        cls = self.reflect(type(thing), Route(None))
        return self._instance(cls, thing, route) if isinstance(cls, Class) else Unknown()

    def _container(self, thing: Any, route: Route) -> Value:
        if len(thing) > limits.LITERAL_NUMBERS:
            return Unknown()
        if isinstance(thing, dict):
            plain = all(type(key) in _PLAIN for key in thing)
            return Dict(
                Cell(
                    {k: self.reflect(v, route.then(Item(k))) for k, v in thing.items()}
                    if plain
                    else Unknown()
                )
            )
        items = tuple(
            item if type(item) in _PLAIN else self.reflect(item, route.then(Item(i)))
            for i, item in enumerate(thing)
        )
        return items if isinstance(thing, tuple) else List(Cell(items))

    def _instance(self, cls: Class, thing: Any, route: Route) -> Instance:
        instance = Instance(cls, LiveScope("instance", self, thing, route))
        if libraries.is_keras(thing, "Layer"):
            instance.attributes.cell(subclasses.DTYPE).value = libraries.dtype_of(
                thing.compute_dtype
            )
        return instance

    def _library_object(self, name: str, thing: Any, route: Route) -> Value:
        if layers.has_rule(name):
            return keras.KerasLayer(Cell(layers.reflect(name, thing), None, "layer"))
        if name == "tf.keras.Sequential":
            members = [
                self.reflect(layer, route.then(Item(i))) for i, layer in enumerate(thing.layers)
            ]
            return keras.Sequential(List(Cell(tuple(members))))
        if name == "tf.keras.layers.Lambda":
            return keras.Lambda(self._all([thing.function])[0])
        return training.instance_of(name) or Unknown()

    def _functional(self, thing: Any) -> Value:
        batch = Size.fresh()

        def typed(end: Any) -> Value:
            if isinstance(end, list | tuple | dict):
                keys = end if isinstance(end, dict) else range(len(end))
                parts = {key: typed(end[key]) for key in keys}
                return Dict(Cell(parts)) if isinstance(end, dict) else tuple(parts.values())
            tensor = libraries.type_of(end, "tensor")
            return (
                tensor.with_shape([batch, *tensor.shape[1:]])
                if end.shape[:1] == (None,)
                else tensor
            )

        return keras.Functional(typed(thing.input), typed(thing.output))
