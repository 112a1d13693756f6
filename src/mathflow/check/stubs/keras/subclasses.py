"""What the user's subclasses of `tf.Module`, Keras layers and Keras models inherit."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from mathflow.check import stubs
from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import (
    Bound,
    External,
    Function,
    Instance,
    Invocation,
    ShapeOf,
    Truth,
    Value,
)
from mathflow.check.stubs.common import variable
from mathflow.check.stubs.keras import training
from mathflow.check.stubs.registry import Stub, returning
from mathflow.check.syntax import names
from mathflow.ops import layers
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import flag
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Batch, Tensor

_LAYERS = {"tf.keras.layers.Layer", "tf.keras.Layer", "tf.keras.Model", "tf.keras.Sequential"}
_METRICS = {"tf.keras.metrics.Metric", "tf.keras.Metric"}
_LOSSES = {"tf.keras.losses.Loss", "tf.keras.Loss"}
# What an instance holds for Keras, under names that no attribute of the user's can have. The model
# is what the base class makes of the arguments that a subclass hands it: a model, or a layer.
MODEL, COMPUTE_DTYPE, VARIABLE_DTYPE = "the model", "compute dtype", "variable dtype"


def _bases(instance: Instance) -> set[str]:
    return {base.name for base in instance.cls.lineage() if isinstance(base, External)}


def is_own_layer(instance: Instance) -> bool:
    """Tell whether all that it inherits from outside the user's code is what every layer has."""
    lineage = instance.cls.lineage()
    return _bases(instance) <= _LAYERS and not any(isinstance(base, Unknown) for base in lineage)


def extended_layer(cls: Class) -> str | None:
    """Return the layer with a rule of which a class changes no more than `call`, if any."""
    bases = (base.name for base in cls.lineage() if isinstance(base, External))
    base = next((name for name in bases if ".layers." in name and layers.has_rule(name)), None)
    own = ("build", "convolution_op", "compute_output_shape")
    return base if base and all(cls.member(name) is UNBOUND for name in own) else None


def inherited(ev: Evaluator, instance: Instance, name: str) -> Value:
    bases, model = _bases(instance), instance.attributes.get(MODEL)
    is_layer = bool(bases & _LAYERS) or isinstance(model, LibraryObject)
    if name == "__init__":
        return Stub(_initialize, (instance,), unspread=True)
    runs_own_call = name == "__call__" and instance.cls.member("call") is not UNBOUND
    if isinstance(model, LibraryObject) and not runs_own_call:
        for found in (stubs.method(model, name), model.attribute(ev, name)):
            if found is not UNBOUND:
                return found
    if bases & _METRICS and name in ("dtype", "reset_state"):
        return dtypes.ANY if name == "dtype" else returning(None)
    if (is_layer or bases & _METRICS) and name in ("add_weight", "add_variable"):
        return Stub(_add_weight, (instance,))
    if is_layer and name in ("dtype", "compute_dtype", "variable_dtype"):
        return _dtype(instance, COMPUTE_DTYPE if name == "compute_dtype" else VARIABLE_DTYPE)
    if name == "__call__" and any(base.endswith(".LearningRateSchedule") for base in bases):
        return training.SCHEDULE
    if name == "__call__" and (is_layer or bases & (_METRICS | _LOSSES)):
        method = _call_layer if is_layer else _call_metric if bases & _METRICS else _call_loss
        return Stub(method, (instance,))
    return training.common_attribute(ev, name) if is_layer or "tf.Module" in bases else UNBOUND


def read_dtype(dtype: Value) -> DType:
    """Read the `dtype` argument of Keras's classes. A mixed policy may stand for either of two."""
    return dtypes.FLOAT32 if dtype is None else dtypes.from_name(str(dtype)) or dtypes.ANY


def _dtype(instance: Instance, which: str = COMPUTE_DTYPE) -> DType:
    found = instance.attributes.get(which)
    return found if isinstance(found, DType) else dtypes.FLOAT32


def _initialize(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    bases, kept = _bases(instance), dict[str, Value]()
    if kwargs.get("dtype") is not None:
        kept |= dict.fromkeys((COMPUTE_DTYPE, VARIABLE_DTYPE), read_dtype(kwargs["dtype"]))
    if "autocast" in kwargs:
        kept["autocast"] = kwargs["autocast"]
    if bases & _LOSSES:
        kept["reduction"] = Unknown() if args else kwargs.get("reduction", "sum_over_batch_size")
    if "tf.keras.Sequential" in bases:
        kept[MODEL] = ev.call(External("tf.keras.Sequential"), call.passing(*args, **kwargs))
    elif "tf.keras.Model" in bases and (len(args) == 2 or "outputs" in kwargs):
        kept[MODEL] = ev.call(External("tf.keras.Model"), call.passing(*args, **kwargs))
    elif not call.unspread and (base := extended_layer(instance.cls)):
        kept[MODEL] = ev.call(External(base), call.passing(*args, **kwargs))
    for name, value in kept.items():
        ev.store.write(instance.attributes.cell(name), value)
    return None


def _add_weight(
    ev: Evaluator,
    call: Invocation,
    instance: Instance,
    /,
    shape: Value = None,
    *args: Value,
    dtype: Value = None,
    **options: Value,
) -> Value:
    if isinstance(shape, str):
        return NotImplemented
    zeros = call.passing(
        () if shape is None else shape, _dtype(instance) if dtype is None else dtype
    )
    made = tensors.apply_named(ev, "tf.zeros", zeros)
    return variable(made, of_keras=True) if isinstance(made, Tensor) else made


def _shapes(ev: Evaluator, inputs: Value) -> Value:
    return containers.map_leaves(
        ev, inputs, lambda x: ShapeOf(x.shape) if isinstance(x, Tensor) else Unknown()
    )


def _build(ev: Evaluator, instance: Instance, given: dict[str, Value], node: ast.AST) -> None:
    """Run `build` once, on the shapes of the arguments of `call`."""
    build, first = instance.cls.member("build"), next(iter(given.values()), None)
    extends = instance.attributes.get(MODEL) is not UNBOUND and extended_layer(instance.cls)
    if extends and len(given) == 1:
        ev.call(
            inherited(ev, instance, "build"), Invocation(node, (_shapes(ev, first),), indirect=True)
        )
    built = instance.attributes.get("built") is True and not instance.shared
    if built or not isinstance(build, Function):
        return
    # A lone parameter gets the first argument's shape. Among several, `x_shape` is that of `x`.
    wanted = [parameter.arg.removesuffix("_shape") for parameter in build.node.args.args[1:]]
    inputs = [first] if len(wanted) == 1 else map(given.get, wanted)
    shapes = tuple(_shapes(ev, value) for value in inputs)
    ev.store.write(instance.attributes.cell("built"), True)
    with ev.leniently():
        ev.call(Bound(build, instance), Invocation(node, shapes, indirect=True))


def prepare(ev: Evaluator, instance: Instance, method: Function, given: dict[str, Value]) -> None:
    """Do what Keras would before it runs a method: build the layer."""
    if _bases(instance) & _LAYERS and instance.attributes.store is not None:
        _build(ev, instance, given if method.name == "call" else {}, method.node)


def autocast(ev: Evaluator, value: Value, dtype: DType | None) -> Value:
    """Convert a layer's argument: arrays become tensors, and floats take the dtype, if any."""

    def convert(leaf: Value) -> Value:
        if not isinstance(leaf, Tensor):
            return leaf
        form = "tensor" if leaf.form in ("numpy", "literal") else leaf.form
        return replace(
            leaf, dtype=dtype if dtype and leaf.dtype.kind == "float" else leaf.dtype, form=form
        )

    converts = isinstance(value, Tensor) or containers.holds_tensors(value)
    return containers.map_leaves(ev, value, convert) if converts else value


def _call_layer(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    method = instance.cls.member("call")
    if not isinstance(method, Function) or not (args or kwargs):
        return NotImplemented
    dtype = None if instance.attributes.get("autocast") is False else _dtype(instance)
    args = tuple(autocast(ev, value, dtype) for value in args)
    kwargs = {name: autocast(ev, value, dtype) for name, value in kwargs.items()}
    taken = [parameter.arg for parameter in names.parameters(method.node.args)][1:]
    given = dict(zip(taken, args, strict=False)) | kwargs
    _build(ev, instance, given, call.node)
    if "training" in taken and "training" not in given:
        # Keras hands on the `training` of the layer that is calling.
        kwargs["training"] = Truth(flag())
    elif "training" not in taken and not method.node.args.kwarg:
        kwargs.pop("training", None)

    def run(**mask: Value) -> Value:
        return ev.call(Bound(method, instance), call.passing(*args, **kwargs, **mask))

    inputs = next(iter(given.values()), None)
    if "mask" in taken and "mask" not in given and isinstance(inputs, Tensor) and inputs.rank:
        return _with_mask_if_needed(ev, run, Tensor(dtypes.BOOL, inputs.shape[:-1]))
    return run()


def _with_mask_if_needed(ev: Evaluator, run: Callable[..., Value], mask: Tensor) -> Value:
    """Keras hands on the mask that an input carries, which no type shows.

    So a layer that cannot do without one is taken to get one.
    """
    start, mark = ev.checkpoint(), ev.store.mark()
    for arguments in ({}, {"mask": mask}):
        result = run(**arguments)
        if ev.exhausted or not (ev.failed_since(start) or isinstance(result, Unknown)):
            return result
        ev.roll_back(start)
        ev.store.rewind(mark)
    return run()


def _call_loss(
    ev: Evaluator,
    call: Invocation,
    instance: Instance,
    y_true: Value,
    y_pred: Value,
    sample_weight: Value = None,
) -> Value:
    method = instance.cls.member("call")
    if isinstance(method, Function) and isinstance(y_true, Tensor) and isinstance(y_pred, Tensor):
        # A live loss does not show the dtype to which it casts.
        dtype = _dtype(instance) if instance.attributes.store else dtypes.ANY
        ev.call(
            Bound(method, instance), call.passing(*(y.with_dtype(dtype) for y in (y_true, y_pred)))
        )
    reduced = instance.attributes.get("reduction") in ("sum_over_batch_size", "sum", "mean")
    return Tensor(dtypes.ANY, () if reduced else (Batch(),))


def _call_metric(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    ev.call(ev.attribute(instance, "update_state", call.node), call.passing(*args, **kwargs))
    return ev.call(ev.attribute(instance, "result", call.node), call.passing())
