"""Optimizers, metrics, initializers and random generators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow import ops
from mathflow.frontend.library import StandIn, implements
from mathflow.frontend.library.iteration import as_size
from mathflow.frontend.semantics import containers, tensors
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    External,
    Invocation,
    Method,
    Special,
    Truth,
    Value,
)
from mathflow.ops.call import Call
from mathflow.ops.literals import Repeated
from mathflow.ops.values import Refusal, Scalar
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import flag
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_SCALAR = Tensor.of(dtypes.FLOAT32)
_VARIABLE_LISTS = {
    f"{prefix}{noun}"
    for prefix in ("", "trainable_", "non_trainable_")
    for noun in ("variables", "weights")
}
# The metrics that may have several thresholds or classes.
_MAYBE_VECTORS = [
    "Metric",
    "Precision",
    "Recall",
    "TruePositives",
    "TrueNegatives",
    "FalsePositives",
    "FalseNegatives",
    "F1Score",
    "FBetaScore",
    "R2Score",
]
# The metrics that pair labels with predictions as a loss does.
_LIKE_LOSSES = {
    "SparseCategoricalAccuracy": "SparseCategoricalCrossentropy",
    "CategoricalAccuracy": "CategoricalCrossentropy",
    "MeanSquaredError": "MeanSquaredError",
    "RootMeanSquaredError": "MeanSquaredError",
    "MeanAbsoluteError": "MeanAbsoluteError",
}


def variable(tensor: Tensor) -> Tensor:
    return Tensor(tensor.dtype, tensor.shape, "variable")


def any_variables(ev: Evaluator) -> Value:
    """Return a list such as `model.trainable_variables`, whose items differ in type."""
    return containers.new_list(ev, Repeated(variable(Tensor(dtypes.ANY, (Batch(),))), Size.fresh()))


@implements(unspread=True)
def nothing(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return None


def common_attribute(ev: Evaluator, name: str) -> Value:
    """Return an attribute that every layer, model and `tf.Module` has."""
    if name in _VARIABLE_LISTS:
        return any_variables(ev)
    if name == "losses":
        return containers.new_list(ev, Repeated(Tensor.of(dtypes.ANY), Size.fresh()))
    if name in ("built", "trainable"):
        return Truth(flag())
    if name in ("compile", "summary", "add_loss", "load_weights", "set_weights"):
        return Method(nothing, None)
    return {"name": Scalar("string"), "optimizer": Optimizer()}.get(name, UNBOUND)


def for_each_source(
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
    title: str = "Metric"

    def attribute(self, ev: Evaluator, name: str) -> Value:
        methods: dict[str, StandIn] = {
            "update_state": _update_metric,
            "reset_state": nothing,
            "result": lambda ev, call, metric: self.result,
        }
        if name in methods:
            return Method(methods[name], self)
        return Scalar("string") if name == "name" else UNBOUND

    @property
    def result(self) -> Tensor:
        return Tensor(dtypes.ANY, (Batch(),) if self.title in _MAYBE_VECTORS else ())

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        _update_metric(ev, call, self, *call.args, **call.kwargs)
        return self.result


def _update_metric(
    ev: Evaluator, call: Invocation, metric: Metric, /, *args: Value, **kwargs: Value
) -> Value:
    loss = _LIKE_LOSSES.get(metric.title)
    if loss and len(args) >= 2 and all(isinstance(arg, Tensor) for arg in args[:2]):
        compare = ev.call(External(f"tf.keras.losses.{loss}"), call.passing())
        ev.call(compare, call.passing(*args[:2]))
    return None


@dataclass(frozen=True)
class Regularizer(Special):
    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return Tensor.of(dtypes.ANY)


@dataclass(frozen=True)
class Constraint(Special):
    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return for_each_source(ev, call, call.values[0], ()) if call.values else NotImplemented


@dataclass(frozen=True)
class MovingAverage(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        methods: dict[str, StandIn] = {"apply": nothing, "average": lambda ev, call, _, var: var}
        return Method(methods[name], self) if name in methods else UNBOUND


@dataclass(frozen=True)
class Initializer(Special):
    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return tensors.apply_named(ev, "tf.zeros", call.passing(*call.args, **call.kwargs))


@dataclass(frozen=True)
class RandomGenerator(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("make_seeds", "split"):
            return Method(_make_seeds if name == "make_seeds" else _split, self)
        return Method(_draw, name) if name in ("normal", "uniform", "truncated_normal") else UNBOUND


@implements("tf.random.get_global_generator")
def _global_generator(ev: Evaluator, call: Invocation) -> Value:
    return RandomGenerator()


def _split(ev: Evaluator, call: Invocation, generator: RandomGenerator, count: Value = 1) -> Value:
    return containers.new_list(ev, containers.repeat(ev, (generator,), as_size(count)))


def _make_seeds(ev: Evaluator, call: Invocation, _: RandomGenerator, count: Value = 1) -> Value:
    return tensors.apply_named(ev, "tf.zeros", call.passing((2, count), dtypes.INT64))


def _draw(ev: Evaluator, call: Invocation, name: str, /, *args: Value, **kwargs: Value) -> Value:
    return tensors.apply_named(ev, f"tf.random.{name}", call.passing(*args, **kwargs))


_CLASSES: dict[str, Special] = {
    "tf.keras.optimizers.schedules.": Schedule(),
    "tf.keras.optimizers.": Optimizer(),
    "tf.keras.Optimizer": Optimizer(),
    "tf.keras.metrics.": Metric(),
    "tf.keras.Metric": Metric(),
    "tf.keras.initializers.": Initializer(),
    "tf.random.Generator": RandomGenerator(),
    "tf.keras.regularizers.": Regularizer(),
    "tf.keras.constraints.": Constraint(),
    "tf.train.ExponentialMovingAverage": MovingAverage(),
}


def instance_of(name: str) -> Value | None:
    if name in ("tf.DType", "tf.dtypes.DType"):
        return dtypes.ANY
    if name == "tf.GradientTape":
        from mathflow.frontend.library.gradients import Tape

        return Tape()
    is_class = name.endswith((".l1", ".l2", ".l1_l2")) or any(
        part[:1].isupper() for part in name.split(".")
    )
    if name.startswith("tf.keras.metrics.") and is_class:
        return Metric(name.rpartition(".")[2])
    return next(
        (kind for prefix, kind in _CLASSES.items() if name.startswith(prefix) and is_class), None
    )


@implements(*(f"{prefix}*" for prefix in _CLASSES if prefix.endswith(".")), "tf.random.Generator.*")
def _construct(ev: Evaluator, call: Invocation, name: str) -> Value:
    if name.startswith("tf.keras.metrics.") and (
        loss := ops.find(name.replace("metrics", "losses"))
    ):
        return tensors.apply(ev, loss, call.passing(*call.args, **call.kwargs))
    # An initializer also goes by a lower-case name, such as `he_normal`.
    alias = name.startswith("tf.keras.initializers.") and not name.endswith("serialize")
    return Initializer() if alias else instance_of(name) or NotImplemented


@implements("tf.train.ExponentialMovingAverage")
def _moving_average(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return MovingAverage()


@implements(
    *(
        f"tf.{name}_initializer"
        for name in ("zeros", "ones", "constant", "random_normal", "random_uniform")
    )
)
def _initializer(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return Initializer()
