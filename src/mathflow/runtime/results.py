"""Holding what a trace returns to the return annotation, as a net under the checker's proof."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mathflow.check.contracts.matching import Matcher, Mismatch, Place
from mathflow.check.state.patterns import Number, Pattern, Step
from mathflow.check.state.values import Value
from mathflow.ops.values import Problem
from mathflow.runtime import direct, structures
from mathflow.runtime.entry import Checked, shape_error
from mathflow.runtime.structures import Leaf
from mathflow.shapes.tensor import Tensor


class _ResultMatcher(Matcher):
    """Passes what a trace may make of a correct result."""

    def _check_number(self, pattern: Number, value: Value, place: Place) -> Value:
        # A Python number comes out of a graph as a tensor.
        return value

    def _check_tensor(self, pattern: Tensor, value: Value, place: Place) -> Value:
        # Whether a value may be None is for a type checker to judge.
        return None if value is None else super()._check_tensor(pattern, value, place)


def check(checked: Checked, annotation: Pattern, result: Any) -> None:
    """Raise if static shapes contradict the annotation. What they leave open stays in `checked`."""
    checked.open_conditions()
    leaves: list[Leaf] = []
    skeleton, _ = structures.split(result, None, leaves)
    value = checked.add({"result": skeleton}, leaves)["result"]
    subject = f"the {{}} of `{checked.function.name}`"
    matcher = _ResultMatcher(checked.ev, checked.bindings, subject, set())
    try:
        matcher.match([(annotation, value, Place((Step("name", "result"),)))])
    except Mismatch as mismatch:
        raise shape_error(checked.function, mismatch.problem) from None


class OpenSizes:
    """Checks, after each run of a graph, the sizes that were not known while it was traced.

    Python does it in under a microsecond for shapes that it saw last. Ops would take several,
    and XLA would drop them.
    """

    def __init__(self, checked: Checked, signature: str, tensors: list[Any]) -> None:
        """`tensors` are the graph's inputs and then its outputs."""
        places, names = checked.places(), checked.names()
        self._conditions = [c for c in checked.open_conditions() if c.symbols <= places.keys()]
        self._places = {s: places[s] for condition in self._conditions for s in condition.symbols}
        self._leaves = sorted({leaf for leaf, _ in self._places.values()})
        position = {id(tensor): index for index, tensor in enumerate(tensors)}
        self._positions = [position[id(checked.leaves[leaf].value)] for leaf in self._leaves]
        self._names = [names[leaf] for leaf in self._leaves]
        self._function, self._signature = checked.function, signature
        self._passed: list[tuple[int, ...]] = []

    def __bool__(self) -> bool:
        return bool(self._conditions)

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        tensors = [*inputs, *outputs]
        shapes = [direct.shape_of(tensors[position]) for position in self._positions]
        if shapes == self._passed:
            return
        by_leaf = dict(zip(self._leaves, shapes, strict=True))
        sizes = {symbol: by_leaf[leaf][axis] for symbol, (leaf, axis) in self._places.items()}
        if not all(condition.holds(sizes) for condition in self._conditions):
            found = (f"`{n}` has shape {list(s)}" for n, s in zip(self._names, shapes, strict=True))
            message = f"the result does not meet the signature {self._signature}"
            raise shape_error(self._function, Problem(f"{message}: {', '.join(found)}"))
        self._passed = shapes
