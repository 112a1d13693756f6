"""Forward accumulators and custom gradients."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.state.values import Bound, Function, Instance, Invocation, Value
from mathflow.check.stubs.common import for_each_source
from mathflow.check.stubs.registry import implements, stands_for


@dataclass(frozen=True)
class Accumulator(LibraryObject):
    pass


stands_for(Accumulator(), "tf.autodiff.ForwardAccumulator")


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
