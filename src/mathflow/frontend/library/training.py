"""Variables, gradient tapes, optimizers, metrics, initializers and distribution."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mathflow import ops
from mathflow.frontend import containers, tensors
from mathflow.frontend.library import StandIn, implements
from mathflow.frontend.store import UNBOUND
from mathflow.frontend.values import (
    Bound,
    External,
    Function,
    Invocation,
    Method,
    ShapeOf,
    Special,
    Value,
)
from mathflow.ops.call import Call
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Lost, Refusal, Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_SCALAR = Tensor.of(dtypes.FLOAT32)


def variable(tensor: Tensor) -> Tensor:
    return Tensor(tensor.dtype, tensor.shape, "variable")


def any_variables(ev: Evaluator) -> Value:
    """Return a list such as `model.trainable_variables`, whose items differ in type."""
    return containers.new_list(ev, Repeated(variable(Tensor(dtypes.ANY, (Batch(),))), Size.fresh()))


@implements(unspread=True)
def nothing(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return None


@implements("tf.Variable")
def _variable(
    ev: Evaluator,
    call: Invocation,
    initial_value: Value,
    trainable: Value = None,
    *,
    dtype: Value = None,
    shape: Value = None,
    **options: Value,
) -> Value:
    if isinstance(initial_value, Function | Bound):
        initial_value = ev.call(initial_value, call.passing())
    tensor = tensors.apply_named(ev, "tf.convert_to_tensor", call.passing(initial_value, dtype))
    if not isinstance(tensor, Tensor):
        return tensor
    declared = None if shape is None else ev.call(External("tf.TensorShape"), call.passing(shape))
    return variable(tensor.with_shape(declared.axes) if isinstance(declared, ShapeOf) else tensor)


@implements("tensor.assign", "tensor.assign_add", "tensor.assign_sub")
def _assign(
    ev: Evaluator,
    call: Invocation,
    target: Tensor,
    value: Value = None,
    *,
    delta: Value = None,
    **options: Value,
) -> Value:
    given = delta if value is None else value
    c = Call("assign", {"value": tensors.as_data(ev, given, call.node)}, ev.solver)
    c.subject, ev.solver.origin = (
        f"cannot update a variable of {target}",
        ev.origin("the update", call.node),
    )
    ev.ballot.vote(given, "tensor")
    try:
        new = c.tensor("value", dtype=None if target.dtype == dtypes.ANY else target.dtype)
        c.same_shape(target.shape, new.shape)
    except Refusal as refusal:
        return ev.refuse(call.node, refusal)
    except Lost:
        ev.used_as_tensor(given, call.node)
    if 1 in call.syntax and (
        tensors.may_be_tensor(given) or getattr(given, "form", "") == "literal"
    ):
        tensors.lift(ev, given, call.syntax[1], target.dtype)
    return target


@implements(*(f"tensor.scatter_nd_{name}" for name in ("update", "add", "sub", "max", "min")))
def _scatter_nd(
    ev: Evaluator, call: Invocation, target: Tensor, indices: Value, updates: Value
) -> Value:
    tensors.apply_named(ev, "tf.tensor_scatter_nd_update", call.passing(target, indices, updates))
    return target


@implements("tensor.read_value", "tensor.value")
def _read(ev: Evaluator, call: Invocation, source: Tensor) -> Value:
    return source.with_shape(source.shape)


@implements("tensor.numpy")
def _numpy(ev: Evaluator, call: Invocation, source: Tensor) -> Value:
    return replace(source, form="numpy")


@implements("tensor.get_shape")
def _get_shape(ev: Evaluator, call: Invocation, source: Tensor) -> Value:
    ev.pin_everything()
    return ShapeOf(source.shape)


@implements("tensor.set_shape")
def _set_shape(ev: Evaluator, call: Invocation, source: Tensor, shape: Value) -> Value:
    ev.pin(*containers.leaves(shape))
    tensors.apply_named(ev, "tf.ensure_shape", call.passing(source, shape))
    return None


@dataclass(frozen=True)
class Tape(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        methods: dict[str, StandIn] = {
            "gradient": _gradient,
            "jacobian": _jacobian,
            "batch_jacobian": _batch_jacobian,
        }
        if name == "watched_variables":
            return Method(lambda ev, call, tape: any_variables(ev), self)
        return Method(methods.get(name, nothing), self)


@implements("tf.GradientTape")
def _tape(
    ev: Evaluator,
    call: Invocation,
    persistent: Value = False,
    watch_accessed_variables: Value = True,
) -> Value:
    return Tape()


def _for_each_source(
    ev: Evaluator,
    call: Invocation,
    sources: Value,
    leading: tuple[Size | Batch, ...],
    skip: int = 0,
) -> Value:
    def gradient(source: Value) -> Value:
        return (
            source.with_shape([*leading, *source.shape[skip:]])
            if isinstance(source, Tensor)
            else source
        )

    return containers.map_leaves(ev, sources, gradient)


def _gradient(
    ev: Evaluator,
    call: Invocation,
    tape: Tape,
    target: Value,
    sources: Value,
    output_gradients: Value = None,
    **options: Value,
) -> Value:
    return _for_each_source(ev, call, sources, ())


def _jacobian(
    ev: Evaluator, call: Invocation, tape: Tape, target: Value, sources: Value, **options: Value
) -> Value:
    return (
        _for_each_source(ev, call, sources, target.shape)
        if isinstance(target, Tensor)
        else NotImplemented
    )


def _batch_jacobian(
    ev: Evaluator, call: Invocation, tape: Tape, target: Value, source: Value, **options: Value
) -> Value:
    ranked = isinstance(source, Tensor) and source.rank
    return (
        _for_each_source(ev, call, source, target.shape, skip=1)
        if isinstance(target, Tensor) and ranked
        else NotImplemented
    )


@dataclass(frozen=True)
class Optimizer(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        methods: dict[str, StandIn] = {
            "apply_gradients": _apply_gradients,
            "apply": _apply,
            "build": nothing,
        }
        if name in methods:
            return Method(methods[name], self)
        if name in ("variables", "trainable_variables"):
            return any_variables(ev)
        # Keras has changed the dtype of its step counter from one version to the next.
        known = {"iterations": variable(Tensor.of(dtypes.ANY)), "learning_rate": variable(_SCALAR)}
        return known.get(name, UNBOUND)


def _apply_gradients(
    ev: Evaluator, call: Invocation, optimizer: Optimizer, grads_and_vars: Value
) -> Value:
    for pair in containers.parts(containers.items(ev, grads_and_vars, call.node)):
        match containers.parts(pair):
            case [Tensor() as gradient, Tensor() as target]:
                c = Call("apply_gradients", {}, ev.solver)
                c.subject = f"cannot apply a gradient of {gradient} to a variable of {target}"
                try:
                    c.same_shape(
                        gradient.shape,
                        target.shape,
                        fix="list gradients and variables in one order",
                    )
                except Refusal as refusal:
                    return ev.refuse(call.node, refusal)
    return optimizer.attribute(ev, "iterations")


def _apply(
    ev: Evaluator,
    call: Invocation,
    optimizer: Optimizer,
    grads: Value,
    trainable_variables: Value = None,
) -> Value:
    if trainable_variables is not None:
        pairs = ev.call(
            External("builtins.zip"), call.passing(grads, trainable_variables, strict=True)
        )
        _apply_gradients(ev, call, optimizer, pairs)
    return None


@dataclass(frozen=True)
class Schedule(Special):
    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return _SCALAR


@dataclass(frozen=True)
class Metric(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("update_state", "reset_state"):
            return Method(nothing, self)
        return self if name == "result" else Scalar("string") if name == "name" else UNBOUND

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        # Most metrics are scalars, but those with several thresholds or classes are not.
        return Tensor(dtypes.ANY, (Batch(),))


@dataclass(frozen=True)
class Initializer(Special):
    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return tensors.apply_named(ev, "tf.zeros", call.passing(*call.args, **call.kwargs))


@dataclass(frozen=True)
class RandomGenerator(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        return Method(_draw, name) if name in ("normal", "uniform", "truncated_normal") else UNBOUND


def _draw(ev: Evaluator, call: Invocation, name: str, /, *args: Value, **kwargs: Value) -> Value:
    return tensors.apply_named(ev, f"tf.random.{name}", call.passing(*args, **kwargs))


@dataclass(frozen=True)
class ReplicaContext(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name == "all_reduce":
            return Method(
                lambda ev, call, context, reduce_op, value, options=None: _for_each_source(
                    ev, call, value, ()
                ),
                self,
            )
        known = {
            "num_replicas_in_sync": Size.fresh(),
            "replica_id_in_sync_group": Tensor.of(dtypes.INT32),
        }
        return known.get(name, UNBOUND)


_CLASSES: dict[str, Special] = {
    "tf.keras.optimizers.schedules.": Schedule(),
    "tf.keras.optimizers.": Optimizer(),
    "tf.keras.Optimizer": Optimizer(),
    "tf.keras.metrics.": Metric(),
    "tf.keras.Metric": Metric(),
    "tf.keras.initializers.": Initializer(),
    "tf.random.Generator": RandomGenerator(),
    "tf.GradientTape": Tape(),
}


def instance_of(name: str) -> Value | None:
    if name in ("tf.DType", "tf.dtypes.DType"):
        return dtypes.ANY
    is_class = any(part[:1].isupper() for part in name.split("."))
    return next(
        (kind for prefix, kind in _CLASSES.items() if name.startswith(prefix) and is_class), None
    )


@implements(*(f"{prefix}*" for prefix in _CLASSES if prefix.endswith(".")), "tf.random.Generator.*")
def _construct(ev: Evaluator, call: Invocation, name: str) -> Value:
    if name.startswith("tf.keras.metrics.") and (
        loss := ops.find(name.replace("metrics", "losses"))
    ):
        return tensors.apply(ev, loss, call.passing(*call.args, **call.kwargs))
    return instance_of(name) or NotImplemented


@implements(
    *(
        f"tf.{name}_initializer"
        for name in ("zeros", "ones", "constant", "random_normal", "random_uniform")
    )
)
def _initializer(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return Initializer()


@implements("tf.distribute.get_replica_context")
def _replica_context(ev: Evaluator, call: Invocation) -> Value:
    return ReplicaContext()
