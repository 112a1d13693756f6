"""The `random` module, with which scripts pick and shuffle their samples."""

from __future__ import annotations

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.values import Invocation, List, Range, Value
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Repeated
from mathflow.shapes.size import Size


@implements("random.randint", "random.randrange")
def _integer(ev: Evaluator, call: Invocation, /, *bounds: Value) -> Value:
    return NotImplemented if ev.proving else Size.fresh(signed=True)


@implements("random.sample", "random.choices")
def _sample(ev: Evaluator, call: Invocation, population: Value, /, k: Value) -> Value:
    is_sequence = isinstance(population, List | Range | tuple) and not ev.proving
    held = containers.items(ev, population, call.node) if is_sequence else None
    # The second argument of `choices` is its weights.
    if not held or not isinstance(k, int | Size):
        return NotImplemented
    return containers.new_list(ev, Repeated(containers.as_repeated(ev, held).item, as_size(k)))
