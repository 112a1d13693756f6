"""`StackedRNNCells`, which hands the output of each cell to the next."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.keras import base
from mathflow.check.stubs.keras.base import Identity
from mathflow.check.stubs.keras.members import StandardLayer
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Unknown


@dataclass(eq=False)
class StackedCells(StandardLayer):
    identity: Identity
    cells: tuple[Value, ...]
    # The `state_size` of each.
    sizes: tuple[Value, ...]

    def sublayers(self) -> list[Value]:
        return list(self.cells)

    def particular(self, ev: Evaluator, name: str) -> Value:
        listed = {"cells": self.cells, "state_size": self.sizes}.get(name)
        return UNBOUND if listed is None else containers.new_list(ev, listed)

    def forward(self, ev: Evaluator, call: Invocation) -> Value:
        if len(call.args) != 2:
            return NotImplemented
        x, states, finals = call.args[0], list(containers.leaves(call.args[1])), []
        counts = [len(list(containers.leaves(size))) for size in self.sizes]
        if len(states) != sum(counts):
            return NotImplemented
        for cell, count in zip(self.cells, counts, strict=True):
            own, states = containers.new_list(ev, states[:count]), states[count:]
            result = ev.call(cell, call.passing(x, own))
            if len(pair := containers.parts(result)) != 2:
                return result if isinstance(result, Unknown) else NotImplemented
            x = pair[0]
            finals.append(pair[1])
        return x, containers.new_list(ev, finals)


@implements("tf.keras.layers.StackedRNNCells")
def _stacked_cells(ev: Evaluator, call: Invocation, cells: Value, **options: Value) -> Value:
    held = containers.items(ev, cells, call.node)
    # A lone cell has its states in another structure.
    if not isinstance(held, tuple) or len(held) < 2:
        return NotImplemented
    sizes = tuple(ev.attribute(cell, "state_size", call.node) for cell in held)
    return StackedCells(base.identify(ev, call, "StackedRNNCells", options), held, sizes)
