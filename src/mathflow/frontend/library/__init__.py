"""What the evaluator knows of libraries: their names, and stand-ins for some of their functions.

A stand-in is called as `function(ev, call, *args, **kwargs)`, so its own parameters say which
arguments it takes. Where they do not fit, or it returns `NotImplemented`, the call is opaque.
"""

from __future__ import annotations

import ast
import difflib
import importlib
import math
import operator
import string
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from mathflow.frontend.state.scopes import Scope
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    Class,
    Dict,
    External,
    Function,
    Instance,
    Invocation,
    List,
    Method,
    ShapeOf,
    Value,
)
from mathflow.ops import catalogue, retired
from mathflow.ops.registry import Rule
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

StandIn: TypeAlias = Callable[..., Value]
_StandIn = TypeVar("_StandIn", bound=StandIn)

_FAMILIES = """
    builtins containers control data decorators distribution enums gradients introspection
    iteration keras keras_functions numpy numpy_random operators ragged standard strings
    tensor_array training variables
"""
_STAND_INS: dict[str, StandIn] = {}
_SAME_NAME = {
    "tensorflow": "tf",
    "keras": "tf.keras",
    "tf.compat.v2": "tf",
    "tf.losses": "tf.keras.losses",
    "tf.optimizers": "tf.keras.optimizers",
    "tf.metrics": "tf.keras.metrics",
    "tf.initializers": "tf.keras.initializers",
    "tf.keras.models": "tf.keras",
    "typing_extensions": "typing",
    "tf.keras.ops.numpy": "tf.keras.ops",
    "tf.keras.ops.nn": "tf.keras.ops",
    "tf.keras.ops.linalg": "tf.keras.ops",
    # `keras` has the long names of these losses, and `tf.keras` only the short ones.
    **{
        f"tf.keras.{home}.{long}": f"tf.keras.losses.{short}"
        for home in ("losses", "metrics")
        for long, short in {
            "mean_squared_error": "mse",
            "mean_absolute_error": "mae",
            "mean_absolute_percentage_error": "mape",
            "mean_squared_logarithmic_error": "msle",
            "kl_divergence": "kld",
            "log_cosh": "logcosh",
        }.items()
    },
}
_CONSTANTS: dict[str, Value] = {
    **{f"{m}.{n}": getattr(math, n) for m in ("math", "numpy") for n in ("pi", "e", "inf", "nan")},
    "math.tau": math.tau,
    "numpy.euler_gamma": 0.5772156649015329,
    **{f"sys.float_info.{n}": getattr(sys.float_info, n) for n in ("epsilon", "min", "max")},
    **{f"string.ascii_{n}": getattr(string, f"ascii_{n}") for n in ("lowercase", "uppercase")},
    "tf.newaxis": None,
    "numpy.newaxis": None,
    "numpy.bool_": dtypes.BOOL,
    "typing.TYPE_CHECKING": True,
}


def implements(*names: str, unspread: bool = False) -> Callable[[_StandIn], _StandIn]:
    """Register a stand-in for functions ("math.sqrt") or for methods ("list.append").

    With `unspread` it is called even if some `*args` or `**kwargs` are not known.
    """

    def register(function: _StandIn) -> _StandIn:
        _STAND_INS.update(dict.fromkeys(names, function))
        function.takes_unspread = unspread  # type: ignore[attr-defined]
        return function

    return register


@cache
def _load() -> None:
    for family in _FAMILIES.split():
        importlib.import_module(f"{__name__}.{family}")


def all_names() -> list[str]:
    _load()
    return list(_STAND_INS)


def find(name: str) -> StandIn | None:
    """Return the stand-in for a function. One for `module.*` serves all that the module has."""
    _load()
    exact = _STAND_INS.get(name) or _STAND_INS.get(catalogue.canonical(name))
    family = _STAND_INS.get(name.rpartition(".")[0] + ".*")
    return exact or (family and _for_member(family, name))


@cache
def _for_member(family: StandIn, name: str) -> StandIn:
    def stand_in(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
        return family(ev, call, name)

    return implements(unspread=True)(stand_in)


def method(owner: Value, name: str) -> Value:
    """Return a method of a built-in kind of value, bound to it."""
    kinds: dict[type, str] = {
        List: "list",
        Dict: "dict",
        ShapeOf: "shape",
        tuple: "list",
        str: "str",
    }
    kind = kinds.get(type(owner))
    if isinstance(owner, Tensor):
        kind = {"numpy": "array", "ragged": "ragged", "sparse": "sparse"}.get(owner.form, "tensor")
    elif isinstance(owner, Instance) and owner.cls.record_kind == "tuple":
        kind = "record"
    elif isinstance(owner, Class) and owner.record_kind == "tuple":
        kind = "record class"
    found = kind and find(f"{kind}.{name}")
    return Method(found, owner) if found else UNBOUND


def is_library(top: str) -> bool:
    return top in ("tensorflow", "keras", "numpy", "mathflow") or top in sys.stdlib_module_names


def module(name: str) -> External:
    path = ""
    for part in name.split("."):
        path = f"{path}.{part}".lstrip(".")
        path = _SAME_NAME.get(path, path)
    return External(path)


def imported(scope: Scope, owner: str, name: str) -> Value:
    """Return `owner.name`, without asking whether it exists."""
    path = f"{owner}.{name}"
    if path == "mathflow.nn":
        return scope.import_module(path)
    if path in _CONSTANTS:
        return _CONSTANTS[path]
    constant = catalogue.constant(path) if owner.startswith("tf") else None
    if owner in ("tf", "tf.dtypes", "numpy") and (dtype := dtypes.from_name(constant or name)):
        return dtype
    return constant or module(path)


def exports(owner: str, name: str) -> bool:
    """Tell whether `from owner import *` is known to bind the name."""
    if owner == "mathflow":
        return name in sys.modules["mathflow"].__all__
    return (
        name in catalogue.members(owner)
        if catalogue.is_module(owner)
        else hasattr(sys.modules.get(owner), name)
    )


def member(ev: Evaluator, owner: str, name: str, node: ast.AST) -> Value:
    """Return `owner.name`, and refuse a name that TensorFlow does not have."""
    path = f"{owner}.{name}"
    if owner.startswith("tf") and not name.startswith("_"):
        if instead := retired.replacement(path):
            return ev.unsupported(
                node, f"`{path}` is from TensorFlow 1 and is gone", f"use {instead}"
            )
        listed = catalogue.is_module(owner) and "keras" not in owner
        if listed and name not in catalogue.members(owner) and not ev.session.tensorflow_has(path):
            close = _closest(owner, name)
            fix = f"did you mean `{close}`?" if close else "see `mathflow ops` for what it has"
            return ev.unsupported(node, f"TensorFlow has no `{path}`", fix)
    return imported(ev.frame.scope, owner, name)


def _closest(owner: str, name: str) -> str | None:
    homes = [
        home for home in ("tf", "tf.math", "tf.nn", "tf.linalg") if name in catalogue.members(home)
    ]
    close = difflib.get_close_matches(name, catalogue.members(owner), n=1)
    return f"{homes[0]}.{name}" if homes else f"{owner}.{close[0]}" if close else None


def is_model(decorator: Value) -> bool:
    from mathflow.frontend.library.decorators import ModelOptions

    return decorator == External("mathflow.model") or isinstance(decorator, ModelOptions)


def instance_of(ev: Evaluator, name: str | None) -> Value | None:
    """Return any instance of a library's class, for a parameter that is annotated with it."""
    from mathflow.frontend.library import training

    return training.instance_of(name) if name else None


def enumeration(cls: Class) -> Value:
    from mathflow.frontend.library import enums

    return enums.of_class(cls)


def formatted(ev: Evaluator, template: Value, values: Value) -> Value:
    """Return `template % values`."""
    from mathflow.frontend.library import strings

    return strings.computed(ev, operator.mod, template, values)


def with_ragged(ev: Evaluator, rule: Rule, call: Invocation) -> Value:
    """Apply a rule to ragged or sparse operands. `NotImplemented` if it takes none."""
    from mathflow.frontend.library import ragged

    return ragged.apply(ev, rule, call)


def inherited(ev: Evaluator, instance: Instance, name: str) -> Value:
    """Return an attribute that an instance has from `tf.Module` or from Keras."""
    from mathflow.frontend.library import subclasses

    return subclasses.inherited(ev, instance, name)


def initialize(ev: Evaluator, instance: Instance, call: Invocation) -> None:
    if (initializer := inherited(ev, instance, "__init__")) is not UNBOUND:
        ev.call(initializer, call)


def prepare(ev: Evaluator, instance: Instance, function: Function, arguments: list[Value]) -> None:
    """Do what Keras would before it runs a method: build the layer."""
    from mathflow.frontend.library import subclasses

    subclasses.prepare(ev, instance, function, arguments)
