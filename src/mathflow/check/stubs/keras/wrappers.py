"""The Keras layers that run the user's code: a function, or a layer along a sequence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Dict, Function, Instance, Invocation, Value
from mathflow.check.stubs.keras import subclasses, training
from mathflow.check.stubs.registry import implements
from mathflow.check.syntax import names
from mathflow.ops.checks import Checks
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

_Stacker: TypeAlias = Callable[[Value], Value]


def around(name: str, inner: Value, settings: dict[str, Value]) -> LibraryObject | None:
    """Return the layer of a class that wraps `inner`, if it is one of these."""
    sequences, state = (settings.get(f"return_{key}", False) for key in ("sequences", "state"))
    match name.removeprefix("tf.keras.layers."), inner:
        case "TimeDistributed", Instance() | LibraryObject():
            return TimeDistributed(inner)
        case "RNN", Instance() | LibraryObject() if isinstance(sequences, bool) and isinstance(
            state, bool
        ):
            return Recurrent(inner, sequences, state)
        case "Bidirectional", Recurrent(return_state=False) if "backward_layer" not in settings:
            merge = settings.get("merge_mode", "concat")
            return Bidirectional(inner, merge == "concat") if isinstance(merge, str) else None
    return None


@dataclass(frozen=True, eq=False)
class TimeDistributed(LibraryObject):
    inner: Value

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return self.inner if name in ("cell", "layer") else training.common_attribute(ev, name)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        x = call.args[0] if len(call.args) == 1 else None
        if not isinstance(x, Tensor) or (x.rank or 0) < 3:
            return NotImplemented
        batch, steps, *rest = x.shape

        def over_time(leaf: Value) -> Value:
            if not isinstance(leaf, Tensor):
                return leaf
            return leaf.with_shape([*leaf.shape[:1], steps, *leaf.shape[1:]])

        return self.run(ev, call, x.with_shape([batch, *rest]), over_time)

    def run(self, ev: Evaluator, call: Invocation, step: Tensor, over_time: _Stacker) -> Value:
        return containers.map_leaves(ev, ev.call(self.inner, call.passing(step)), over_time)


@dataclass(frozen=True, eq=False)
class Recurrent(TimeDistributed):
    return_sequences: bool
    return_state: bool

    def run(self, ev: Evaluator, call: Invocation, step: Tensor, over_time: _Stacker) -> Value:
        states = list(containers.leaves(self._initial_state(ev, call, step.shape[0])))
        if not all(isinstance(state, Tensor) for state in states):
            return NotImplemented
        result = ev.call(self.inner, call.passing(step, containers.new_list(ev, states)))
        if len(pair := containers.parts(result)) != 2:
            return result if isinstance(result, Unknown) else NotImplemented
        output, finals = pair[0], list(containers.leaves(pair[1]))
        checks = Checks("RNN", ev.solver)
        checks.subject = "the state that the cell returns does not fit its `state_size`"
        try:
            for before, after in zip(states, finals, strict=False):
                if isinstance(before, Tensor) and isinstance(after, Tensor):
                    checks.same_shape(before.shape, after.shape)
        except Problem as problem:
            return ev.refuse(call.node, problem)
        output = containers.map_leaves(ev, output, over_time) if self.return_sequences else output
        return (output, *finals) if self.return_state else output

    def _initial_state(self, ev: Evaluator, call: Invocation, batch: Value) -> Value:
        cell = self.inner
        if (given := call.kwargs.get("initial_state")) is not None:
            return given
        if isinstance(cell, Instance) and cell.cls.member("get_initial_state") is not UNBOUND:
            method = ev.attribute(cell, "get_initial_state", call.node)
            return ev.call(method, call.passing(batch_size=batch))
        sizes = containers.leaves(ev.attribute(cell, "state_size", call.node))
        return tuple(
            tensors.apply_named(ev, "tf.zeros", call.passing((batch, size)))
            if isinstance(size, int | Size)
            else None
            for size in sizes
        )


@dataclass(frozen=True, eq=False)
class Bidirectional(LibraryObject):
    inner: Recurrent
    concatenates: bool

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return training.common_attribute(ev, name)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        one = NotImplemented if "initial_state" in call.kwargs else self.inner.call(ev, call)
        if not isinstance(one, Tensor) or not self.concatenates:
            return one
        return tensors.apply_named(ev, "tf.concat", call.passing((one, one), -1))


@dataclass(frozen=True, eq=False)
class Lambda(LibraryObject):
    function: Value
    arguments: dict[str, Value]
    dtype: DType

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return training.common_attribute(ev, name)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        function, arguments = self.function, self.arguments
        taken = names.parameters(function.node.args) if isinstance(function, Function) else []
        if not call.args or any(parameter.arg in ("mask", "training") for parameter in taken):
            return NotImplemented
        inputs = subclasses.autocast(ev, call.args[0], self.dtype)
        return ev.call(function, call.passing(inputs, **arguments))


def lambda_layer(function: Value, arguments: Value, dtype: DType) -> Lambda | None:
    held = containers.contents(arguments) if isinstance(arguments, Dict) else arguments or {}
    return Lambda(function, held, dtype) if isinstance(held, dict) else None


@implements("tf.keras.layers.Lambda")
def _lambda(
    ev: Evaluator,
    call: Invocation,
    function: Value,
    output_shape: Value = None,
    *,
    arguments: Value = None,
    dtype: Value = None,
    name: Value = None,
) -> Value:
    return lambda_layer(function, arguments, subclasses.read_dtype(dtype)) or NotImplemented
