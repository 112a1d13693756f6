"""Telling which library, if any, a live function, class or object belongs to."""

from __future__ import annotations

import sys
import sysconfig
import types
from collections import OrderedDict, defaultdict
from functools import cache, reduce
from typing import Any

import numpy as np
import tensorflow as tf

from mathflow import ops
from mathflow.check import stubs
from mathflow.ops import catalogue
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Form, Shape, Tensor

_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})
_CONTAINERS = (list, tuple, dict, OrderedDict, defaultdict)
NAMESPACES = ("types.SimpleNamespace", "argparse.Namespace", "tf.train.Checkpoint")
_PRIVATE_HOMES = {"_operator": "operator", "_functools": "functools"}


def name_of(thing: Any) -> str | None:
    """Return the public name of a module, function or class of a library that the checker knows."""
    if isinstance(thing, types.ModuleType):
        return _module_name(thing)
    if not isinstance(thing, type) and not _is_known(type(thing).__module__):
        # Asking the user's object for its name could run their `__getattr__`.
        return None
    own = getattr(thing, "__dict__", {})
    if exported := own.get("_api_export_path"):
        paths = [exported] if isinstance(exported, str) else exported
        return _best([stubs.module(path).name for path in paths])
    if names := own.get("_tf_api_names"):
        return _best([f"tf.{name}" for name in names])
    name = getattr(thing, "__name__", None) or getattr(thing, "_name", None)
    home = "numpy" if isinstance(thing, np.ufunc) else getattr(thing, "__module__", None)
    if not isinstance(name, str) or not isinstance(home, str):
        return None
    top = home.partition(".")[0]
    if top == "tensorflow":
        return _names_with_rules().get(id(thing))
    if top == "keras" or not _is_known(home):
        return None
    for module in (_PRIVATE_HOMES.get(top, top), home):
        if getattr(sys.modules.get(module), name, None) is thing:
            return stubs.module(f"{module}.{name}").name
    return None


def class_name(thing: object) -> str:
    """Return the public name of an object's class, or "" if that is no known library's."""
    return name_of(type(thing)) or ""


def package_of(definition: Any) -> str:
    return (getattr(definition, "__module__", None) or "").partition(".")[0]


def in_tensorflow(name: str) -> object:
    """Return what a name such as `tf.nn.relu` refers to, or None."""
    return reduce(lambda owner, part: getattr(owner, part, None), name.split(".")[1:], tf)


def _best(aliases: list[str]) -> str:
    catalogued = (name for name in aliases if catalogue.signature(catalogue.canonical(name)))
    return next(catalogued, aliases[0])


def _is_known(module: str) -> bool:
    top = module.partition(".")[0]
    return stubs.is_library(_PRIVATE_HOMES.get(top, top)) and module != "mathflow.nn"


@cache
def _names_with_rules() -> dict[int, str]:
    """Some functions, such as `tf.transpose`, are wrappers that do not carry their public name."""
    names = (n for n in ops.all_rules() if n.startswith("tf.") and not n.startswith("tf.keras"))
    return {id(in_tensorflow(name)): name for name in names}


def _module_name(module: types.ModuleType) -> str | None:
    if type(module).__name__ == "KerasLazyLoader":
        return "tf.keras"
    name = module.__name__
    for private in ("._api.v2", "._tf_keras.keras", ".api"):
        name = name.replace(private, "") if name.startswith(("tensorflow", "keras")) else name
    is_public = ".src" not in name and ".python" not in name
    return stubs.module(name).name if is_public and _is_known(name) else None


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


def is_functional(thing: object) -> bool:
    return is_keras(thing, "Model") and is_keras(thing, "Function")


def sequential_input(model: Any) -> tuple[str, tuple[int | None, ...]] | None:
    """Return the dtype and the shape to which a sequential model converts its input, if it does.

    Of the sizes, only a last one of 1 has a part in that.
    """
    if getattr(model, "_functional", None) is None:
        return None
    (declared,) = model.inputs
    open_sizes = (None,) * len(declared.shape)
    return declared.dtype, (*open_sizes[1:], 1) if declared.shape[-1:] == (1,) else open_sizes


def is_container(thing: object) -> bool:
    """Tell whether it is a list, a tuple or a dict that does just what the built-in one does."""
    if not isinstance(thing, list | tuple | dict) or hasattr(type(thing), "_fields"):
        return False
    # TensorFlow and Keras wrap those that they track, named tuples included.
    is_wrapper = package_of(type(thing)) in ("tensorflow", "keras")
    return not hasattr(thing, "_fields") if is_wrapper else type(thing) in _CONTAINERS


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
    if isinstance(thing, tf.SparseTensor):
        return "sparse"
    return "ragged" if isinstance(thing, tf.RaggedTensor) else None


def sizes_of(thing: Any) -> tuple[int | None, ...] | None:
    """Return a tensor's static shape; None if even its rank is not known."""
    shape = thing.shape
    return None if isinstance(shape, tf.TensorShape) and shape.rank is None else tuple(shape)


def axes_of(sizes: tuple[int | None, ...] | None) -> Shape:
    if sizes is None:
        return (Batch(),)
    return tuple(Size.fresh() if size is None else Size.of(size) for size in sizes)


def type_of(thing: Any, form: Form) -> Tensor:
    of_keras = is_keras(thing, "Variable")
    return Tensor(dtype_of(thing.dtype), axes_of(sizes_of(thing)), form, of_keras=of_keras)
