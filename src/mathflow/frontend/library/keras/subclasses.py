"""What the user's subclasses of `tf.Module`, Keras layers and Keras models inherit."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from mathflow.frontend import library
from mathflow.frontend.library.common import variable
from mathflow.frontend.library.keras import training
from mathflow.frontend.library.registry import StandIn, returning
from mathflow.frontend.semantics import containers, tensors
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    Bound,
    External,
    Function,
    Instance,
    Invocation,
    ShapeOf,
    Special,
    Truth,
    Value,
)
from mathflow.frontend.syntax import names
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import flag
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_LAYERS = {"tf.keras.layers.Layer", "tf.keras.Layer", "tf.keras.Model"}
_METRICS = {"tf.keras.metrics.Metric", "tf.keras.Metric"}
_LOSSES = {"tf.keras.losses.Loss", "tf.keras.Loss"}
# Where a subclass that hands its layers or its ends to Keras keeps the model that they make.
_MODEL = "the model"
# Where a layer's compute dtype is kept. No attribute of the user's can have this name.
DTYPE = "compute dtype"


def _bases(instance: Instance) -> set[str]:
    return {base.name for base in instance.cls.lineage() if isinstance(base, External)}


def inherited(ev: Evaluator, instance: Instance, name: str) -> Value:
    bases = _bases(instance)
    is_layer = bool(bases & _LAYERS)
    if name == "__init__":
        return StandIn(_initialize, (instance,), unspread=True)
    if isinstance(model := instance.attributes.get(_MODEL), Special):
        found = model if name in ("__call__", "call") else model.attribute(ev, name)
        return library.method(model, name) if found is UNBOUND else found
    if bases & _METRICS and name in _METRIC_METHODS:
        return StandIn(_METRIC_METHODS[name], (instance,))
    if bases & _METRICS and name in ("dtype", "reset_state"):
        return dtypes.ANY if name == "dtype" else returning(None)
    if is_layer and name in _LAYER_METHODS:
        return StandIn(_LAYER_METHODS[name], (instance,))
    if is_layer and name in ("dtype", "compute_dtype", "variable_dtype"):
        return _dtype(instance)
    if name == "__call__" and any(base.endswith(".LearningRateSchedule") for base in bases):
        return training.SCHEDULE
    if name == "__call__" and bases & _LOSSES:
        return StandIn(_call_loss, (instance,))
    return training.common_attribute(ev, name) if is_layer or "tf.Module" in bases else UNBOUND


def _dtype(instance: Instance) -> DType:
    found = instance.attributes.get(DTYPE)
    return found if isinstance(found, DType) else dtypes.FLOAT32


def _initialize(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    if (dtype := kwargs.get("dtype")) is not None:
        ev.store.write(instance.attributes.cell(DTYPE), dtypes.from_name(str(dtype)) or dtypes.ANY)
    bases = _bases(instance)
    if bases & _LOSSES:
        reduction = Unknown() if args else kwargs.get("reduction", "sum_over_batch_size")
        ev.store.write(instance.attributes.cell("reduction"), reduction)
    maker = "tf.keras.Sequential" if "tf.keras.Sequential" in bases else None
    if "tf.keras.Model" in bases and (len(args) == 2 or "outputs" in kwargs):
        maker = "tf.keras.Model"
    if maker and instance.cls.member("call") is UNBOUND:
        model = ev.call(External(maker), call.passing(*args, **kwargs))
        ev.store.write(instance.attributes.cell(_MODEL), model)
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
    return variable(made) if isinstance(made, Tensor) else made


def _build(ev: Evaluator, instance: Instance, inputs: Value, node: ast.AST) -> None:
    build = instance.cls.member("build")
    if not isinstance(build, Function) or (
        instance.attributes.get("built") is True and not instance.shared
    ):
        return
    shapes = containers.map_leaves(
        ev, inputs, lambda x: ShapeOf(x.shape) if isinstance(x, Tensor) else Unknown()
    )
    wanted = len(build.node.args.args) - 1
    ev.store.write(instance.attributes.cell("built"), True)
    with ev.leniently():
        ev.call(
            Bound(build, instance),
            Invocation(node, (shapes, *[Unknown()] * (wanted - 1))[:wanted], indirect=True),
        )


def prepare(ev: Evaluator, instance: Instance, method: Function, arguments: list[Value]) -> None:
    if _bases(instance) & _LAYERS and instance.attributes.store is not None:
        _build(
            ev,
            instance,
            arguments[0] if arguments and method.name == "call" else Unknown(),
            method.node,
        )


def _call_layer(
    ev: Evaluator, call: Invocation, instance: Instance, /, *args: Value, **kwargs: Value
) -> Value:
    method = instance.cls.member("call")
    if not isinstance(method, Function) or not args:
        return NotImplemented

    def autocast(leaf: Value) -> Value:
        if not isinstance(leaf, Tensor):
            return leaf
        floating = leaf.dtype.kind == "float" and instance.attributes.get("autocast") is not False
        form = "tensor" if leaf.form in ("numpy", "literal") else leaf.form
        return replace(leaf, dtype=_dtype(instance) if floating else leaf.dtype, form=form)

    args = tuple(
        containers.map_leaves(ev, arg, autocast)
        if containers.holds_tensors(arg) or isinstance(arg, Tensor)
        else arg
        for arg in args
    )
    _build(ev, instance, args[0], call.node)
    taken = [parameter.arg for parameter in names.parameters(method.node.args)]
    if "training" in taken[len(args) + 1 :]:
        # Keras hands on the `training` of the layer that is calling.
        kwargs.setdefault("training", Truth(flag()))
    elif not method.node.args.kwarg:
        kwargs.pop("training", None)
    return ev.call(Bound(method, instance), call.passing(*args, **kwargs))


def _call_loss(
    ev: Evaluator,
    call: Invocation,
    instance: Instance,
    y_true: Value,
    y_pred: Value,
    sample_weight: Value = None,
) -> Value:
    ev.needs_autograph = True
    ev.pin_everything()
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


_LAYER_METHODS: dict[str, Callable[..., Value]] = {
    "__call__": _call_layer,
    "add_weight": _add_weight,
    "add_variable": _add_weight,
}
_METRIC_METHODS: dict[str, Callable[..., Value]] = {
    "__call__": _call_metric,
    "add_weight": _add_weight,
    "add_variable": _add_weight,
}
