"""Telling which library, if any, a live function, class or object belongs to."""

from __future__ import annotations

import sys
import sysconfig
import types
from functools import cache, reduce
from typing import Any

import numpy as np
import tensorflow as tf

from mathflow import ops
from mathflow.frontend import library
from mathflow.ops import catalogue
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Axis, Batch, Form, Tensor

_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})
_PRIVATE_HOMES = {"_operator": "operator", "_functools": "functools"}


def name_of(thing: Any) -> str | None:
    """Return the public name of a module, function or class of a library that the checker knows."""
    if isinstance(thing, types.ModuleType):
        return _module_name(thing)
    own = getattr(thing, "__dict__", {})
    if exported := own.get("_api_export_path"):
        paths = [exported] if isinstance(exported, str) else exported
        public = [library.module(path).name for path in paths]
        return next(
            (name for name in public if catalogue.signature(catalogue.canonical(name))), public[0]
        )
    if names := own.get("_tf_api_names"):
        return f"tf.{min(names, key=lambda name: catalogue.signature(catalogue.canonical(f'tf.{name}')) is None)}"
    name = getattr(thing, "__name__", None) or getattr(thing, "_name", None)
    home = "numpy" if isinstance(thing, np.ufunc) else getattr(thing, "__module__", None)
    if not isinstance(name, str) or not isinstance(home, str):
        return None
    top = home.partition(".")[0]
    if top == "tensorflow":
        return _names_with_rules().get(id(thing))
    for module in (_PRIVATE_HOMES.get(top, top), home) if library.is_library(top) else ():
        if getattr(sys.modules.get(module), name, None) is thing and top not in (
            "tensorflow",
            "keras",
        ):
            return library.module(f"{module}.{name}").name
    return None


@cache
def _names_with_rules() -> dict[int, str]:
    """Some functions, such as `tf.transpose`, are wrappers that do not carry their public name."""
    names = (n for n in ops.all_rules() if n.startswith("tf.") and not n.startswith("tf.keras"))
    found = {
        name: reduce(lambda x, y: getattr(x, y, None), name.split(".")[1:], tf) for name in names
    }
    return {id(function): name for name, function in found.items()}


def _module_name(module: types.ModuleType) -> str | None:
    if type(module).__name__ == "KerasLazyLoader":
        return "tf.keras"
    name = module.__name__
    for private in ("._api.v2", "._tf_keras.keras", ".api"):
        name = name.replace(private, "") if name.startswith(("tensorflow", "keras")) else name
    known = library.is_library(name.partition(".")[0]) and name != "mathflow.nn"
    return (
        library.module(name).name
        if known and ".src" not in name and ".python" not in name
        else None
    )


def is_readable(module: str | None, path: str | None, package: str) -> bool:
    """Tell whether code is the user's, or written for mathflow, and so is worth following."""
    top = (module or "").partition(".")[0]
    if module == "mathflow.nn":
        return True
    installed = path is not None and path.startswith(_INSTALLED)
    if top in ("tensorflow", "keras", "numpy", "mathflow") or (
        path is None and top in sys.stdlib_module_names
    ):
        return False
    return not installed or top == package or _uses_mathflow(top)


@cache
def _uses_mathflow(package: str) -> bool:
    modules = [
        module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package
    ]
    values = (value for module in modules for value in list(vars(module).values()))
    return any(
        type(value).__module__.startswith("mathflow") or value is sys.modules["mathflow"]
        for value in values
    )


def is_keras(thing: object, name: str) -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and isinstance(thing, getattr(keras, name))


def dtype_of(dtype: Any) -> DType:
    name = dtype if isinstance(dtype, str) else dtype.name
    is_text = isinstance(dtype, np.dtype) and dtype.kind in "SU"
    return dtypes.STRING if is_text else dtypes.from_name(name) or dtypes.ANY


def form_of(thing: object) -> Form | None:
    if isinstance(thing, tf.Tensor):
        return "tensor"
    if isinstance(thing, np.ndarray | np.generic):
        return "numpy"
    if isinstance(thing, tf.Variable) or is_keras(thing, "Variable"):
        return "variable"
    return (
        "sparse"
        if isinstance(thing, tf.SparseTensor)
        else "ragged"
        if isinstance(thing, tf.RaggedTensor)
        else None
    )


def sizes_of(thing: Any) -> tuple[int | None, ...] | None:
    """Return a tensor's static shape; None if even its rank is not known."""
    shape = thing.shape
    return None if isinstance(shape, tf.TensorShape) and shape.rank is None else tuple(shape)


def type_of(thing: Any, form: Form) -> Tensor:
    sizes = sizes_of(thing)
    axes: list[Axis] = (
        [Batch()] if sizes is None else [Size.fresh() if n is None else Size.of(n) for n in sizes]
    )
    return Tensor(dtype_of(thing.dtype), tuple(axes), form)
