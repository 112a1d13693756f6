"""What a class's annotations say of all its instances, and one that stands for them all."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from mathflow.check.contracts import hints, making, matching, signatures
from mathflow.check.semantics import containers, functions, objects
from mathflow.check.state import patterns
from mathflow.check.state.observations import Context
from mathflow.check.state.patterns import (
    Anything,
    Bindings,
    Fixed,
    Many,
    Number,
    Object,
    Path,
    Pattern,
    Step,
)
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    Class,
    Dict,
    Function,
    Instance,
    List,
    Value,
)
from mathflow.check.syntax import names
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.check.evaluator import Evaluator

_DEEPEST = 6
_SET_UP = ("__init__", "__post_init__", "build")
_KINDS_OF_DEFAULTS: dict[type, Number] = {
    bool: Number("bool"),
    int: Number("int"),
    float: Number("float"),
    str: Number("string"),
}


def general_parameters(
    ev: Evaluator,
    function: Function,
    factory: making.ValueFactory,
    skip_first: bool,
    in_object: Path = (),
) -> dict[str, Value]:
    """Return the most general value of each parameter."""
    declared, values = hints.of_function(ev, function), {}
    for parameter in names.parameters(function.node.args)[skip_first:]:
        name, default = parameter.arg, function.defaults.get(parameter.arg)
        pattern = declared.get(name) or _KINDS_OF_DEFAULTS.get(type(default), Anything())
        factory.span = function.source.span(parameter)
        path = (*in_object, Step("attribute" if in_object else "name", name))
        values[name] = factory.make(signatures.parameter_pattern(function, name, pattern), path)
        # How an object is set up is fixed by such defaults far more often than it is chosen.
        settled = isinstance(default, str) or isinstance(values[name], Unknown)
        if in_object and settled and name in function.defaults:
            values[name] = default
    return values


def describes_itself(ev: Evaluator, cls: Class, depth: int = 0) -> bool:
    """Tell whether a class's annotations leave nothing open but sizes, numbers and flags."""

    def tells(pattern: Pattern | None) -> bool:
        match pattern:
            case Number(kind):
                return kind != "string"
            case Fixed(items):
                return all(map(tells, items))
            case Object(inner):
                return depth < _DEEPEST and describes_itself(ev, inner, depth + 1)
        return pattern is not None and hints.has_tensors(ev, pattern)

    if _set_later(cls):
        return False
    initializer = cls.member("__init__")
    try:
        if not isinstance(initializer, Function):
            return all(map(tells, hints.of_fields(ev, cls).values()))
        declared = hints.of_function(ev, initializer)
    except Problem:
        return True
    spec = initializer.node.args
    taken = {p.arg for p in (*spec.args[1:], *spec.kwonlyargs)} - {"name"}
    guessed = {k: _KINDS_OF_DEFAULTS.get(type(v)) for k, v in initializer.defaults.items()}
    told = all(tells(declared.get(name) or guessed.get(name)) for name in taken)
    return told and not spec.vararg


def _attribute_nodes(cls: Class, chosen: Callable[[Function], bool]) -> list[ast.Attribute]:
    members = (c.members.get(name) for c in cls.classes() for name in c.members.names())
    methods = (member for member in members if isinstance(member, Function) and chosen(member))
    return [node for m in methods for node in ast.walk(m.node) if isinstance(node, ast.Attribute)]


def _set_later(cls: Class) -> bool:
    """Tell whether plain methods, such as `compile` or `fit`, give an instance its attributes."""
    nodes = _attribute_nodes(cls, lambda m: m.role != "model" and m.name not in _SET_UP)
    return any(isinstance(node.ctx, ast.Store) for node in nodes)


def general_instance(ev: Evaluator, cls: Class, factory: making.ValueFactory, path: Path) -> Value:
    """Return an instance that stands for every one that the class can make."""
    fields = hints.of_fields(ev, cls)
    if cls.record_kind == "dict":
        return containers.new_dict(
            ev, {k: factory.make(p, (*path, Step("item", k))) for k, p in fields.items()}
        )
    instance = containers.new_instance(ev, cls, {})
    instance.exact, instance.outside = False, not cls.record_kind
    initializer = cls.member("__init__")
    if isinstance(initializer, Function):
        _initialize(ev, instance, initializer, factory, path)
    for name, pattern in fields.items():
        given = instance.attributes.get(name) is not UNBOUND or (
            not cls.record_kind and cls.member(name) is not UNBOUND
        )
        overrides = hints.has_tensors(ev, pattern) and not isinstance(pattern, Object | Many)
        if overrides or (not given and cls.record_kind):
            value = factory.make(pattern, (*path, Step("attribute", name)))
            # A parameter's object may be any; that of `self` is read again when the model runs.
            default = UNBOUND if factory.inputs and factory.shared is not None else cls.member(name)
            ev.store.write(
                instance.attributes.cell(name), default if isinstance(default, str) else value
            )
    if cls.record_kind and not isinstance(initializer, Function):
        with ev.leniently():
            objects.finish_record(ev, instance, ast.Pass())
    instance.sizes = Bindings(dict(factory.bindings.sizes)) if factory.shared is None else None
    return instance


def _initialize(
    ev: Evaluator,
    instance: Instance,
    initializer: Function,
    factory: making.ValueFactory,
    path: Path,
) -> None:
    """Run `__init__` on the most general arguments."""
    own = making.ValueFactory(ev, factory.bindings, "`{}`", declare=factory.declare, shared=set())
    with ev.leniently(), suppress(Problem):
        arguments = general_parameters(ev, initializer, own, skip_first=True, in_object=path)
        spec = initializer.node.args
        if spec.vararg:
            arguments[spec.vararg.arg] = ()
        if spec.kwarg:
            arguments[spec.kwarg.arg] = containers.new_dict(ev, {})
        arguments[names.parameters(spec)[0].arg] = instance
        frame = functions.open_frame(ev, initializer, Context(initializer, native=True), arguments)
        frame.bindings = factory.bindings
        functions.run(ev, frame)


def forget_what_changes(ev: Evaluator, instance: Value, method: Function) -> None:
    """Give up on placeholders, such as `self.cache = None`, that other methods fill in."""
    if not isinstance(instance, Instance):
        return
    nodes = _attribute_nodes(
        instance.cls, lambda other: other.node is not method.node and other.name not in _SET_UP
    )
    changed = {node.attr for node in nodes if isinstance(node.ctx, ast.Store)}
    changed |= {
        n.value.attr
        for n in nodes
        if n.attr in ("append", "extend") and isinstance(n.value, ast.Attribute)
    }
    for name in changed:
        value = instance.attributes.get(name)
        empty = isinstance(value, List | Dict) and not containers.parts(value)
        if value is None or isinstance(value, bool) or empty:
            ev.store.write(instance.attributes.cell(name), Unknown())


def declared_attributes(ev: Evaluator, cls: Class) -> dict[str, Pattern]:
    """Return the pattern of each attribute that is annotated, or made from annotated sizes."""
    if cls.declared is None:
        cls.declared = {}
        with suppress(Problem):
            cls.declared = _made_from_names(ev, cls) | hints.of_fields(ev, cls)
    return cls.declared


def _made_from_names(ev: Evaluator, cls: Class) -> dict[str, Pattern]:
    """Run `__init__` with each size name standing for itself, and see where the names land."""
    initializer = cls.member("__init__")
    if not isinstance(initializer, Function):
        return {}
    if not any(hints.has_tensors(ev, p) for p in hints.of_function(ev, initializer).values()):
        return {}
    factory = making.ValueFactory(ev, Bindings(), "`{}`")
    instance = containers.new_instance(ev, cls, {})
    _initialize(ev, instance, initializer, factory, (Step("name", "self"),))
    back = {s: Size.of(name) for name, size in factory.bindings.sizes.items() for s in size.symbols}

    def renamed(size: Size) -> Size:
        return (
            size.substitute(back).with_origin(size.origin)
            if size.symbols and size.symbols <= back.keys()
            else patterns.UNNAMED
        )

    found: dict[str, Pattern] = {}
    for name in instance.attributes.names():
        value = instance.attributes.get(name)
        if isinstance(value, Size) and renamed(value) is not patterns.UNNAMED:
            found[name] = Number("int", renamed(value))
        elif isinstance(value, Tensor) and value.rank is not None and value.symbols & back.keys():
            sizes = [axis for axis in value.shape if isinstance(axis, Size)]
            found[name] = Tensor(
                value.dtype, tuple(s if s.value is not None else renamed(s) for s in sizes)
            )
    return found


def sizes_of(ev: Evaluator, instance: Instance) -> Bindings:
    """Return the sizes that the names of an instance's class stand for."""
    if instance.sizes:
        return instance.sizes.copy()
    matcher = matching.Matcher(ev, Bindings(), "`{}`", {instance.cls})
    if declared_attributes(ev, instance.cls):
        matcher.bind([(Object(instance.cls), instance, matching.Place((Step("name", "self"),)))])
    return matcher.bindings


def check_attributes(ev: Evaluator, instance: Instance) -> None:
    """Hold an instance to its class's annotations. Raises `Mismatch`."""
    matcher = matching.Matcher(ev, Bindings(), "`{}`", {instance.cls})
    with ev.quietly():
        matcher.match([(Object(instance.cls), instance, matching.Place((Step("name", "self"),)))])
