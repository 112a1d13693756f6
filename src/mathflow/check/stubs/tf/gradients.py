"""Gradient tapes, forward accumulators and custom gradients."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Bound, Function, Instance, Invocation, Value
from mathflow.check.stubs.common import any_variables, for_each_source
from mathflow.check.stubs.registry import implements, returning, stands_for
from mathflow.shapes.tensor import Tensor


@dataclass(frozen=True)
class Tape(LibraryObject):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name == "watched_variables":
            return returning(any_variables(ev))
        return returning(None) if name in ("watch", "reset", "stop_recording") else UNBOUND


@dataclass(frozen=True)
class Accumulator(LibraryObject):
    pass


stands_for(Tape(), "tf.GradientTape")
stands_for(Accumulator(), "tf.autodiff.ForwardAccumulator")


@implements("Tape.gradient")
def _gradient(
    ev: Evaluator,
    call: Invocation,
    _: Tape,
    target: Value,
    sources: Value,
    output_gradients: Value = None,
    **options: Value,
) -> Value:
    return for_each_source(ev, sources)


@implements("Tape.jacobian")
def _jacobian(
    ev: Evaluator, call: Invocation, _: Tape, target: Value, sources: Value, **options: Value
) -> Value:
    return (
        for_each_source(ev, sources, target.shape) if isinstance(target, Tensor) else NotImplemented
    )


@implements("Tape.batch_jacobian")
def _batch_jacobian(
    ev: Evaluator, call: Invocation, _: Tape, target: Value, source: Value, **options: Value
) -> Value:
    if isinstance(target, Tensor) and isinstance(source, Tensor) and source.rank:
        return source.with_shape([*target.shape, *source.shape[1:]])
    return NotImplemented


@implements("Accumulator.jvp")
def _tangent(
    ev: Evaluator, call: Invocation, _: Accumulator, primals: Value, **options: Value
) -> Value:
    return for_each_source(ev, primals)


@dataclass(frozen=True)
class CustomGradient(LibraryObject):
    """A function that gives its result together with the function for its gradient."""

    function: Function | Bound

    def as_member(self, instance: Instance) -> Value:
        plain = self.function
        return CustomGradient(Bound(plain, instance)) if isinstance(plain, Function) else self

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        if call.unspread:
            return NotImplemented
        pair = ev.call(self.function, call.passing(*call.args, **call.kwargs))
        return pair[0] if isinstance(pair, tuple) and len(pair) == 2 else NotImplemented


@implements("tf.custom_gradient")
def _custom_gradient(ev: Evaluator, call: Invocation, f: Value) -> Value:
    return CustomGradient(f) if isinstance(f, Function | Bound) else NotImplemented
