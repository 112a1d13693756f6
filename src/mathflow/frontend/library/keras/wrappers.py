"""The Keras layers that run the user's code: a function, or a layer along a sequence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from mathflow.frontend.library.keras import training
from mathflow.frontend.library.registry import implements
from mathflow.frontend.semantics import containers, tensors
from mathflow.frontend.state.values import Instance, Invocation, Special, Value
from mathflow.ops.checks import Checks
from mathflow.ops.values import Refusal, Unknown
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_Stacker: TypeAlias = Callable[[Value], Value]


def around(name: str, call: Invocation) -> Special | None:
    """Return the layer that a constructor makes, if it is one of these."""
    if len(call.args) != 1 or not isinstance(inner := call.args[0], Instance | Special):
        return None
    if name == "tf.keras.layers.TimeDistributed":
        return TimeDistributed(inner)
    sequences, state = (call.kwargs.get(f"return_{key}", False) for key in ("sequences", "state"))
    if name == "tf.keras.layers.RNN" and isinstance(sequences, bool) and isinstance(state, bool):
        return Recurrent(inner, sequences, state)
    return None


@dataclass(frozen=True, eq=False)
class TimeDistributed(Special):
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
        sizes = list(containers.leaves(ev.attribute(self.inner, "state_size", call.node)))
        if not all(isinstance(size, int | Size) for size in sizes):
            return NotImplemented
        zeros = (call.passing((step.shape[0], size)) for size in sizes)
        states = [tensors.apply_named(ev, "tf.zeros", each) for each in zeros]
        result = ev.call(self.inner, call.passing(step, containers.new_list(ev, states)))
        if not isinstance(result, tuple) or len(result) != 2:
            return result if isinstance(result, Unknown) else NotImplemented
        output, finals = result[0], list(containers.leaves(result[1]))
        checks = Checks("RNN", ev.solver)
        checks.subject = "the state that the cell returns does not fit its `state_size`"
        try:
            for before, after in zip(states, finals, strict=False):
                if isinstance(before, Tensor) and isinstance(after, Tensor):
                    checks.same_shape(before.shape, after.shape)
        except Refusal as refusal:
            return ev.refuse(call.node, refusal)
        output = containers.map_leaves(ev, output, over_time) if self.return_sequences else output
        return (output, *finals) if self.return_state else output


@dataclass(frozen=True, eq=False)
class Lambda(Special):
    function: Value

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        return ev.call(self.function, call.passing(*call.args[:1]))


@implements("tf.keras.layers.Lambda")
def _lambda(
    ev: Evaluator, call: Invocation, function: Value, output_shape: Value = None, name: Value = None
) -> Value:
    return Lambda(function)
